"""Decides a command line: each program in it against the Bash rules, and each file against the path rules."""

from snaffle.fast_imports import Iterable, Sequence, cached_property
from snaffle.rules import reasons
from snaffle.rules.built_in import BUILT_IN, CANARY, SELF_APPROVAL
from snaffle.rules.files import FileRules
from snaffle.rules.limits import MAX_COMMAND, PIECE, SEARCH, LimitError, WorkLimit
from snaffle.rules.paths import Globber
from snaffle.rules.reasons import Ruling
from snaffle.rules.rule import Rule
from snaffle.rules.shell.arguments import program_name
from snaffle.rules.shell.commands import CommandPattern
from snaffle.rules.shell.dangers import may_lose_work
from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.invocation import Invocation
from snaffle.rules.shell.programs import SEARCHERS
from snaffle.rules.shell.state import State
from snaffle.rules.shell.words import HOLE
from snaffle.rules.wildcard import modern

_NOT_A_NAME = frozenset("*'\"\\$~=(){}<>|&;")
_RECURSIVE = "--recursive --directories"
_OPERATORS = frozenset("|&;\n")


class IndexedRule:
    """A rule whose pattern is parsed when a command first comes near it."""

    def __init__(self, rule: Rule, home: str) -> None:
        self.rule, self.home = rule, home
        self.advice: dict[str, str] = {}
        """What to do instead, by program."""

    @cached_property
    def pattern(self) -> CommandPattern:
        return CommandPattern(self.rule.pattern, self.home)

    @cached_property
    def exceptions(self) -> list[CommandPattern]:
        return [CommandPattern(pattern, self.home) for pattern in self.rule.exempts("Bash")]

    def exempts(self, call: Invocation) -> bool:
        return bool(self.rule.exceptions) and any(pattern.covers(call) for pattern in self.exceptions)


class Index:
    """Rules by program and first operand, so that a decision costs the same among 2 rules or 2,000."""

    def __init__(self, entries: Iterable[IndexedRule]) -> None:
        self.anywhere: list[IndexedRule] = []
        self.by_program: dict[str, list[IndexedRule]] = {}
        self._by_operand: dict[str, dict[str, list[IndexedRule]]] = {}
        programs: dict[str, str] = {}
        for entry in entries:
            pattern = modern(entry.rule.pattern)
            first = pattern.split(maxsplit=1)[0] if pattern else "*"
            if first not in programs:
                programs[first] = program_name(first).partition(" ")[0] if _NOT_A_NAME.isdisjoint(first) else ""
            if programs[first] and _OPERATORS.isdisjoint(pattern):
                self.by_program.setdefault(programs[first], []).append(entry)
            else:
                self.anywhere.append(entry)

    def near(self, call: Invocation) -> list[IndexedRule]:
        arguments = call.arguments
        program = arguments.program
        if program not in self.by_program:
            return self.anywhere
        groups = self._by_operand.get(program) or self._group(program)
        found = groups[""]
        if not arguments.optional:
            return groups.get(arguments.operands[0], found) if arguments.operands else found
        for operand in dict.fromkeys(arguments.operands[: len(arguments.optional) + 1]):
            if operand and operand in groups:
                found = groups[operand] if found is groups[""] else found + groups[operand]
        return found

    def _group(self, program: str) -> dict[str, list[IndexedRule]]:
        groups: dict[str, list[IndexedRule]] = {"": []}
        for entry in self.by_program[program]:
            meaning = entry.pattern.meaning
            first = meaning.operands[0] if meaning and meaning.operands else ""
            files = meaning and meaning.entry.operands and not meaning.depth
            groups.setdefault("" if files or not _NOT_A_NAME.isdisjoint(first) else first, []).append(entry)
        general = groups.pop("") + self.anywhere
        self._by_operand[program] = {"": general} | {first: entries + general for first, entries in groups.items()}
        return self._by_operand[program]


class Shell:
    """The Bash rules of a project, indexed."""

    def __init__(self, rules: Sequence[Rule], files: FileRules) -> None:
        self.files = files
        entries = [IndexedRule(rule, files.home) for rule in rules]
        self.allows = Index(entry for entry in entries if entry.rule.action == "allow")
        self.stops = Index(entry for entry in entries if entry.rule.action != "allow")
        self.has_deny = any(rule.action == "deny" and rule.source not in (BUILT_IN, SELF_APPROVAL) for rule in rules)

    def decide(self, line: str, cwd: str) -> Ruling:
        if len(line) > MAX_COMMAND:
            raise LimitError(f"it is longer than {MAX_COMMAND:,} characters")
        budget = WorkLimit()
        effects = Effects(line, State(self.files.home, (cwd,), budget))
        asked = None
        for at, call in enumerate(effects.calls):
            for entry in self.stops.near(call):
                if (entry.rule.action == "deny" or not asked) and self._stops(entry, effects.calls, at):
                    if entry.rule.action == "deny":
                        return reasons.denied(entry.rule, f"`{call.text:.200}`", self._instead(entry, call))
                    asked = reasons.asked(entry.rule, f"`{call.text:.200}`")
        if effects.accesses and (ruling := self._accesses(effects, budget)):
            if ruling.action == "deny":
                return ruling
            asked = asked or ruling
        if ruling := self._search(effects, budget):
            return ruling
        if memo := self.files.memo:
            calls = effects.settled_calls()
            memo.folders += [call.folders[0] for call in calls]
            memo.committing = next((call.folders[0] for call in calls if call.arguments.name == "git commit"), "")
        if loss := self._loss(effects, budget):
            if loss.action == "deny":
                return loss
            asked = Ruling("ask", f"{asked.reason} {loss.reason}", asked.source) if asked else loss
        if not effects.calls or not effects.parsed:
            for rule in (entry.rule for entry in self.stops.anywhere if not entry.rule.pattern):
                if rule.action == "deny":
                    return reasons.denied(rule, "The command", reasons.OTHER_WAY)
                asked = asked or reasons.asked(rule, "The command")
        if asked:
            return asked
        if effects.unknown and (self.has_deny or (self.files.built_in and "snaffle" in line)):
            return reasons.unknown(effects.unknown[0])
        for call in effects.open_calls():
            if possible := self._might_stop(call, budget):
                return reasons.undecided(possible, f"`{call.text:.200}`")
        return self._allow(line, effects)

    # Each of the next three imports its part, since most commands need none and the hook starts afresh every time.
    def _accesses(self, effects: Effects, budget: WorkLimit) -> Ruling | None:
        from snaffle.rules.shell.accesses import decide_accesses

        return decide_accesses(effects, self.files, budget)

    def _search(self, effects: Effects, budget: WorkLimit) -> Ruling | None:
        calls = [call for call in effects.settled_calls() if call.arguments.name in SEARCHERS and not call.remote]
        if not any(
            call.arguments.program != "grep" or call.arguments.has(_RECURSIVE) or HOLE in "".join(call.words)
            for call in calls
        ):
            return None
        from snaffle.rules.searches import stop_search
        from snaffle.rules.shell.grep import searches_in

        for call in calls:
            for search in searches_in(call, self.files, Globber(budget)):
                budget.spend(SEARCH * len(search.roots))
                if ruling := stop_search(search, self.files, f"`{call.text:.200}`"):
                    return ruling
        return None

    def _loss(self, effects: Effects, budget: WorkLimit) -> Ruling | None:
        built_in = self.files.built_in
        if not built_in or built_in.lost_work == "allow" or not may_lose_work(effects):
            return None
        from snaffle.rules.lost_work import stop_loss

        return stop_loss(effects, self.files, Globber(budget))

    def _stops(self, entry: IndexedRule, calls: Sequence[Invocation], at: int) -> bool:
        pattern, call = entry.pattern, calls[at]
        if not entry.rule.pattern:
            # A catch-all yields to its exceptions just where an allow rule would apply.
            return (call.needs_allow or not entry.rule.exceptions) and not entry.exempts(call)
        if pattern.steps:
            following = iter(calls[at + 1 : at + 4 * len(pattern.steps)])
            first, *others = pattern.steps
            found = first.means(call) and all(any(step.means(later) for later in following) for step in others)
        else:
            found = pattern.means(call)
        return found and not entry.exempts(call)

    def _might_stop(self, call: Invocation, budget: WorkLimit) -> Rule | None:
        """A deny or ask rule that the call's unknown words could complete."""
        arguments = call.arguments
        if not (entries := self.stops.by_program.get(arguments.program)):
            return None
        unknown_verb = HOLE in "".join(arguments.operands[: len(arguments.optional) + 1])
        for entry in entries if unknown_verb else self.stops.near(call):
            budget.spend(PIECE * len(call.words) + len(call.line))
            is_canary = entry.rule.pattern.startswith(CANARY)
            if not is_canary and entry.pattern.might_mean(call) and not entry.exempts(call):
                return entry.rule
        return None

    def _allow(self, line: str, effects: Effects) -> Ruling:
        used: dict[IndexedRule, tuple[Rule, str]] = {}
        for call in effects.calls:
            if not call.needs_allow:
                continue
            near = self.allows.near(call)
            if call.wrapped:
                near = near + self.allows.by_program.get(call.wrapped.partition(" ")[0], [])
            for entry in near:
                if entry.pattern.covers(call) and not (entry.rule.exceptions and entry.exempts(call)):
                    if entry not in used:
                        used[entry] = entry.rule, f"`{call.text[:200]}`"
                    break
            else:
                part = call.prefix + call.line
                return self._whole(line) or reasons.unmatched(f"`{part.strip():.200}`")
        if not used or not effects.parsed:
            return self._whole(line) or reasons.unmatched("the command")
        return reasons.allowed(used.values())

    def _whole(self, line: str) -> Ruling | None:
        """A rule for all of Bash, or one that spells out this very line."""
        for entry in self.allows.anywhere:
            if entry.rule.pattern in ("", line.strip()) and not entry.rule.exceptions:
                return reasons.allowed([(entry.rule, "The command")])
        return None

    def _instead(self, entry: IndexedRule, call: Invocation) -> str:
        program = call.arguments.program if call.arguments.program in self.allows.by_program else ""
        if program not in entry.advice:
            near = [other.rule.text for other in self.allows.by_program.get(program, ())]
            meaning = entry.pattern.meaning
            flags = [flag.rstrip("*") for flag in meaning.flags] if meaning else []
            entry.advice[program] = reasons.instead_of_command(flags, [*entry.rule.exceptions, *near])
        return entry.advice[program]
