"""Checks each conversation against the instructions that it had. An occasion that is in doubt is not counted."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from snaffle.harness import layout
from snaffle.learn import edits
from snaffle.learn.commands import commands
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.detectors.unchecked import is_done, usual
from snaffle.learn.instructions.stale import dead_names, mentions
from snaffle.learn.instructions.statements import Ban, Duty, Statement, describe, statements
from snaffle.learn.instructions.steps import RequiredStep, hook_text
from snaffle.learn.instructions.versions import InstructionVersions
from snaffle.learn.report import Cost, Finding, InstructionReport, Quotation, Status
from snaffle.learn.tally import Detection, DetectorContext, brief
from snaffle.rules import Policy, Rule
from snaffle.rules.rule import READERS, WRITERS
from snaffle.text import counted

MINUTES = 2
TRIGGERS = {"git commit": "commit", "git push": "push", "gh pr create": "pull request"}
OCCASIONS = {"start": "conversation", "finish": "turn"}
WAIVES = re.compile(r"(?i)\b(?:skip|without|no need|don'?t (?:run|bother)|do not run|just (?:commit|push))\b")

Occasion = tuple[Action, bool | None]
"""Where an instruction applied, and whether it was kept. None if that can't be told."""


@dataclass
class AuditedStatement:
    statement: Statement
    judge: Callable[[Conversation], Iterator[Occasion]] | None
    conversations: int = 0
    """The number of conversations that had this instruction."""
    kept: int = 0
    unclear: int = 0
    endings: Counter[str] = field(default_factory=Counter)

    @property
    def key(self) -> str:
        check = self.statement.check
        return f"instruction {describe(check) if isinstance(check, Duty) else brief(self.statement.text, 200)}"


class InstructionAudit:
    def __init__(self, context: DetectorContext, versions: InstructionVersions, more: Sequence[Statement] = ()) -> None:
        """`more` are statements to which a model has given checks."""
        self._context, self._versions = context, versions
        self._parsed = lru_cache(maxsize=16)(self._parse)
        self._audited: list[AuditedStatement] = []
        seen: set[tuple[str, Ban | Duty]] = set()
        lines = {(each.path, each.line) for each in more}
        parsed = [each for each in todays_statements(context) if (each[0].path, each[0].line) not in lines]
        for each, always_on in (*parsed, *((each, True) for each in more)):
            if not (each.check and always_on):
                self._audited.append(AuditedStatement(each, None))
            elif (each.path, each.check) not in seen:
                self._audited.append(AuditedStatement(each, self._judge(each.check)))
                seen.add((each.path, each.check))
        self._dead = list(dead_names(context.harness, context.files))

    def see(self, conversation: Conversation) -> None:
        judged: set[str] = set()
        for each in self._audited:
            if not each.judge or not self._holds(each.statement, conversation) or each.key in judged:
                continue
            judged.add(each.key)
            each.conversations += 1
            for action, kept in each.judge(conversation):
                each.kept += kept is True
                each.unclear += kept is None
                if kept is False:
                    check = each.statement.check
                    said = f"skipped before this: {check.verb} {check.target}" if isinstance(check, Duty) else ""
                    self._context.tallies[each.key].add(conversation, action, said)
            each.endings.update(
                posixpath.splitext(path)[1] for call in conversation.actions for path in call.edited_code
            )

    def _holds(self, statement: Statement, conversation: Conversation) -> bool:
        """Whether the conversation's agent had been given this instruction."""
        content = self._versions.seen_by(conversation, statement.path)
        return bool(content and {statement.text, statement.check} & self._parsed(statement.path, content))

    def found(self) -> list[Detection]:
        broken = {each.key: each for each in self._audited if self._broken(each)}
        return [*map(self._explain, broken.values()), *self._out_of_date()]

    def reports(self) -> list[InstructionReport]:
        stale = {(each.path, each.line): f"{each.fault}." for each in self._dead}
        for path, tally in self._context.under("failure path "):
            looked = f"{path} does not exist, and {counted(tally.conversations, 'conversation')} looked for it."
            places = mentions(self._context.harness, self._context.files, path)
            stale |= {(file, line): looked for file, line, _ in places}
        found = [
            each for each in map(self._report, self._audited) if each.broken or (each.path, each.line) not in stale
        ]
        for (path, line), detail in stale.items():
            text = self._context.harness.files[path].decode(errors="replace").split("\n")[line - 1]
            found.append(
                InstructionReport(path=path, line=line, status="out of date", text=brief(text, 400), detail=detail)
            )
        return sorted(found, key=lambda each: (each.path, each.line))

    def _broken(self, audited: AuditedStatement) -> int:
        return self._context.tallies[audited.key].count if audited.conversations else 0

    def _report(self, audited: AuditedStatement) -> InstructionReport:
        statement, broken = audited.statement, self._broken(audited)
        status: Status = "can't tell"
        if not audited.judge:
            detail = "No tool call shows whether it is kept."
        elif broken:
            status = "broken"
            detail = f"Broken {counted(broken, 'time')}, kept {audited.kept}, and unclear {audited.unclear}."
        elif audited.kept:
            status, detail = "followed", f"Kept {counted(audited.kept, 'time')}, and unclear {audited.unclear}."
        elif audited.unclear:
            detail = "You may have asked for an exception, or a git hook or a sub-agent may have done it."
        elif audited.conversations:
            status, detail = "never applied", f"It did not come up in {counted(audited.conversations, 'conversation')}."
        elif self._versions.is_tracked(statement.path):
            status = "never applied"
            detail = "No conversation had it: it is newer, or in a file that the agent does not load."
        else:
            detail = "Git does not have this file, so what it said then is not known."
        evidence = self._context.tallies[audited.key].evidence[::-1] if broken else []
        return InstructionReport(
            path=statement.path,
            line=statement.line,
            status=status,
            text=brief(statement.text, 400),
            detail=detail,
            occasions=broken + audited.kept,
            broken=broken,
            evidence=evidence,
        )

    def _explain(self, audited: AuditedStatement) -> Detection:
        context, statement, check = self._context, audited.statement, audited.statement.check
        where, broken, edit = f"{statement.path}:{statement.line}", self._broken(audited), None
        if isinstance(check, Ban):
            summary = f'{where} was broken {counted(broken, "time")}: "{brief(statement.text, 90)}"'
            advice = "Make it a rule, which the agent can't overlook."
            ruled = {rule.text for rule in context.harness.rules}
            deny, ask = ([rule for rule in rules if rule not in ruled] for rules in (check.deny, check.ask))
            edit = edits.add_rules(f"Enforce {where} by a rule", summary, deny=deny, ask=ask) if deny or ask else None
        else:
            assert check
            occasions = counted(broken + audited.kept, OCCASIONS.get(check.moment, check.moment))
            summary = f"{where} was skipped in {broken} of {occasions}: {describe(check)}"
            advice = "Make it a sensor, which runs whether or not the agent remembers."
            if check.verb == "run" and check.moment != "start" and not check.target.startswith("/"):
                key, endings = commands(check.target)[0].key, usual(audited.endings)
                when: Literal["commit", "finish"] = "finish" if check.moment == "finish" else "commit"
                edit = edits.add_sensor(context.harness, check.target, key, when, endings, summary)
            else:
                advice = "Move it to the top of the file, or drop it if it no longer matters."
        return Detection(context.finding(audited.key, summary, advice, MINUTES), edit)

    def _out_of_date(self) -> Iterator[Detection]:
        """Dead names that no conversation has tripped over yet."""
        context = self._context
        for dead in {(each.path, each.fault): each for each in reversed(self._dead)}.values():
            if f"failure path {dead.name}" not in context.tallies:
                where = f"{dead.path}:{dead.line}"
                summary, edit = f"{where} is out of date: {dead.fault}", None
                if dead.right:
                    summary += f"; the file is `{dead.right}`"
                    edit = edits.mend(context.harness, dead.path, dead.name, dead.right, summary)
                finding = Finding(
                    key=f"stale {dead.path} {dead.fault}",
                    kind="stale",
                    summary=summary,
                    advice="Correct it, or remove it.",
                    count=1,
                    conversations=0,
                    cost=Cost(minutes=0.5),
                    evidence=[Quotation(run="", time=0, quote=brief(dead.text, 300), result=where)],
                )
                yield Detection(finding, edit)

    def _parse(self, path: str, content: bytes) -> set[object]:
        found = statements(path, content, self._context.files, every=True)
        return {*(each.text for each in found), *(each.check for each in found if each.check)}

    def _judge(self, check: Ban | Duty) -> Callable[[Conversation], Iterator[Occasion]]:
        harness, files = self._context.harness, self._context.files
        if isinstance(check, Ban):
            rules = [Rule.parse("deny", text, "instruction") for text in (*check.deny, *check.ask)]
            policy = Policy(rules, harness.root, harness.origin.home, write=("/",))
            return lambda conversation: _ban_occasions(check, policy, conversation)
        step = RequiredStep.of(check, files)
        hooked = {moment for moment in ("commit", "push") if step.is_run_by(hook_text(files, moment))}
        return lambda conversation: _duty_occasions(step, hooked, conversation)


def todays_statements(context: DetectorContext, every: bool = False) -> Iterator[tuple[Statement, bool]]:
    """The statements in the project's own instruction files, each with whether it is always on."""
    for part in context.harness.instructions:
        if layout.in_project(part.path):
            for statement in statements(part.path, context.harness.files[part.path], context.files, every):
                yield statement, not part.globs


def _ban_occasions(ban: Ban, policy: Policy, conversation: Conversation) -> Iterator[Occasion]:
    """Each call that breaks a ban. A conversation that used the same program or tool with no such call kept it."""
    patterns = [rule.pattern for rule in policy.rules]
    programs = {rule.pattern.split()[0] for rule in policy.rules if rule.tool == "Bash" and rule.pattern}
    on_files = any(rule.tool != "Bash" for rule in policy.rules)
    telling = {word for text in patterns for word in re.findall(r"[a-z][\w.-]{2,}", text.lower())} - {"git"}
    said, near, clean = "", None, True
    for action in conversation.actions:
        if action.kind in ("prompt", "command"):
            said += f" {action.text.lower()}" if action.size <= len(action.text) else " …"
        if not action.ran or not action.in_project:
            continue
        if action.tool == "Bash" and any(program in action.text for program in programs):
            given = {"command": action.text}
        elif on_files and action.outcome == "ok" and (action.tool in WRITERS or action.tool in READERS):
            given = {"file_path": action.text, "path": action.text}
        else:
            continue
        near, verdict = action, policy.decide(action.tool, given, policy.project / action.cwd)
        if verdict.action == "deny" and verdict.source.endswith("(instruction)"):
            elsewhere = action.tool == "Bash" and _leaves_project(action, str(policy.project))
            wanted = any(word in said for word in telling) or "…" in said
            # Where the instruction is to ask first, the user's yes may be in any words.
            clean = False
            yield action, None if elsewhere or wanted or any(rule in verdict.source for rule in ban.ask) else False
    if near and clean:
        yield near, True


def _duty_occasions(step: RequiredStep, hooked: set[str], conversation: Conversation) -> Iterator[Occasion]:
    """Each moment at which a step was due. It is skipped only if it was not taken since code was first changed."""
    moment = step.duty.moment
    words: set[str] = set()
    changed = in_doubt = False
    sees_sub_agents = any(action.thread for action in conversation.actions)
    said = ""
    for action in conversation.actions:
        if action.kind == "prompt":
            said = action.text
        if action.edited_code and not changed:
            if moment == "start":
                yield action, step.is_taken(words) or (None if in_doubt else False)
                return
            changed, in_doubt = True, False
            if step.duty.verb == "run":
                words = set()
        in_doubt = (
            in_doubt
            or (action.tool == "Agent" and not sees_sub_agents)
            or (action.outcome == "refused" and action.tool == "Bash")
        )
        reached = moment == "finish" and action.kind == "finish" and is_done(action)
        words |= step.words_in(action, None)
        for command in commands(action.text) if action.tool == "Bash" and action.ran else ():
            if not (trigger := TRIGGERS.get(command.name)):
                if not reached:
                    words |= step.words_in(action, command)
                in_doubt = in_doubt or step.may_take(command)
            elif action.outcome == "ok" and action.in_project and "--dry-run" not in command.words:
                in_doubt = in_doubt or trigger in hooked
                reached = reached or trigger == moment
        if changed and reached:
            yield action, step.is_taken(words) or (None if in_doubt or WAIVES.search(said) else False)
            changed, words = False, set()


def _leaves_project(action: Action, project: str) -> bool:
    folders = re.findall(r"(?:\bcd|\s-C)\s+[\"']?([/~$.][^\s\"';&]*)", action.text)
    return any(not f"{folder}/".startswith((f"{project}/", "./")) for folder in folders)
