"""Rules for the user's own tools: by their names, and as the shell or file tools that they are."""

import inspect
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.oversight import unmatched
from snaffle.rules import Rule, arguments_named, call_from_words
from snaffle.rules.protocol import WRITING
from snaffle.trace import Call
from snaffle.verdict import Action, Verdict

KINDS = ("Bash", "Read", "Write", "Edit", "Grep", "Glob", "WebFetch", "WebSearch")
ALIAS = re.compile(rf"({'|'.join(KINDS)})\((\w+)\)")

Predicate = Callable[[Call], object]
"""A rule written in Python: it gets the call, and says whether it matches."""
OUTCOMES = {"allow": "is allowed by", "ask": "needs approval under", "deny": "is denied by"}
STRICTNESS = ("allow", "ask", "deny")


class ToolRules:
    def __init__(
        self,
        harness: Harness,
        more: Mapping[Action, Sequence[str | Predicate]],
        tools: Mapping[str, str | Sequence[str]],
    ) -> None:
        given = [(action, rule) for action, rules in more.items() for rule in rules]
        self._predicates = [(action, rule) for action, rule in given if callable(rule)]
        if any(inspect.iscoroutinefunction(predicate) for _, predicate in self._predicates):
            raise InputError("A rule can't be async. Make it a plain function that takes the call.")
        added = [Rule.parse(action, rule, "Guard") for action, rule in given if not callable(rule)]
        self._rules, self._policy = (*harness.rules, *added), harness.policy_for(more=added)
        self._permissions = harness.settings.permissions
        self._aliases = {
            tool: [_parse(tool, text) for text in ([said] if isinstance(said, str) else said)]
            for tool, said in tools.items()
        }

    def require_arguments(self, tool: str, arguments: Collection[str] | None) -> None:
        """Raise if a rule for this tool tests an argument that it lacks, and so could never hold."""
        for rule in self._rules:
            if arguments is not None and rule.tool == tool:
                for name in set(arguments_named(rule)).difference(arguments):
                    has = f"Its arguments are: {', '.join(arguments)}." if arguments else "It has none."
                    raise InputError(f'The rule {rule} tests "{name}", but {tool} has no such argument. {has}')

    def decide(self, call: Call) -> Verdict:
        """The strictest verdict on any reading of the call."""
        verdicts = [verdict for _, verdict in self.verdicts(call)]
        return max(verdicts, key=lambda verdict: (STRICTNESS.index(verdict.action), bool(verdict.source)))

    def verdicts(self, call: Call) -> list[tuple[Call, Verdict]]:
        """Each reading of the call with its verdict. One that no rule names yields to one that is allowed."""
        own, *others = ((each, self._verdict(each)) for each in self._readings(call))
        if named := [verdict for verdict in (own[1], *self._by_predicates(call)) if verdict.source]:
            own = call, max(named, key=lambda verdict: STRICTNESS.index(verdict.action))
        if own[1].action == "allow":
            others = [each for each in others if each[1].source]
        ruled = [own, *others] if own[1].source or not others else others
        return [(each, self._settled(verdict)) for each, verdict in ruled]

    def commits(self, call: Call) -> bool:
        commands = (each.input["command"] for each in self._readings(call) if each.tool == "Bash")
        return any(self._policy.commits(command) for command in commands)

    def writes(self, call: Call) -> bool:
        return any(each.tool in WRITING for each in self._readings(call))

    def _by_predicates(self, call: Call) -> Iterator[Verdict]:
        for action, predicate in self._predicates:
            name = getattr(predicate, "__name__", type(predicate).__name__).replace("<lambda>", "in Python")
            try:
                matches = bool(predicate(call))
            except Exception as error:
                yield Verdict("deny", f"The rule {name} raised {error!r}, so {call.tool} is denied.", "guard failure")
                continue
            if matches:
                yield Verdict(action, f"{call.tool} {OUTCOMES[action]} the rule {name}.", f"{name} (Guard)")

    def _readings(self, call: Call) -> Iterator[Call]:
        yield call
        for kind, field, argument in self._aliases.get(call.tool, ()):
            rest = {name: value for name, value in call.input.items() if name != argument}
            for value in _values(kind, call.input.get(argument)):
                yield Call(kind, rest | {field: os.fspath(value) if isinstance(value, os.PathLike) else value})

    def _verdict(self, call: Call) -> Verdict:
        """The policy's verdict. A relative path starts in the working folder, as it will for the tool."""
        return self._policy.decide(call.tool, call.input, Path.cwd())

    def _settled(self, verdict: Verdict) -> Verdict:
        verdict = unmatched(self._permissions, verdict)
        return verdict if verdict.source else Verdict("allow", verdict.reason)


def _parse(tool: str, text: str) -> tuple[str, str, str]:
    """The kind of tool, the field that its rules read, and the argument that holds it."""
    if not (found := ALIAS.fullmatch(str(text).strip())):
        raise InputError(
            f'tools: "{tool}" is given as {text!r:.80}. Write KIND(ARGUMENT), such as "Bash(cmd)" or "Write(path)", '
            f"where KIND is one of {', '.join(KINDS)}."
        )
    (field,) = call_from_words([found[1], found[2]])[1]
    return found[1], field, found[2]


def _values(kind: str, given: object) -> Sequence[object]:
    """An argument's values. A list may be one command's words or several commands, so it is read both ways."""
    if not isinstance(given, list | tuple) or not given:
        return [given]
    if kind != "Bash":
        return given
    words = list(map(str, given))
    return list(dict.fromkeys([shlex.join(words), *words]))
