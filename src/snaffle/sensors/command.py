"""The sensor that runs a command: a formatter, a linter, a type checker, tests, coverage, an audit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from snaffle.sensors import old_failures
from snaffle.sensors.output import coverage
from snaffle.sensors.sensor import CommandRun, Sensor, SensorContext, judgement
from snaffle.sensors.shell import breakage, commands_for, run_command
from snaffle.sensors.test_results import NONE_RAN
from snaffle.text import shortened
from snaffle.trace import Judgement
from snaffle.workspace.tree import Change

LONGEST_HEADING = 120
MOST_LINES = 10
OLD = "Already failing before this run; fix these only if the task calls for it:"
HIDING = (
    "It failed before this run too, and that stopped it before its end, so nothing shows that the work breaks nothing. "
    "Fix the old failure, or have the command go on after one."
)


@dataclass(frozen=True)
class CommandFaults:
    """What one run of the command found."""

    new: str = ""
    old: str = ""
    faults: int = 0
    hiding: bool = False
    """Whether an old failure stopped the command, so that there may be new ones behind it."""


class CommandSensor(Sensor):
    async def inspect(self, context: SensorContext, paths: Sequence[str]) -> Judgement:
        work = context.sandbox.workspace.changes()
        judged = await self._judge(context, paths)
        return replace(judged, context=self._rewritten(work, context.sandbox.workspace.changes()) if work else "")

    async def _judge(self, context: SensorContext, paths: Sequence[str]) -> Judgement:
        settings, problems = self.settings, []
        try:
            commands = list(commands_for(old_failures.marked(settings.run), paths))
        except ValueError as error:
            return judgement(settings, str(error))
        for command in commands:
            now = await run_command(context.sandbox, command, settings)
            if cause := breakage(now.result):
                return judgement(settings, f"`{settings.run}` {cause}.\n{shortened(_said(now))}".strip())
            sort_out = self._failure if now.result.status else self._success
            problems.append(await sort_out(context, command, now, paths))
        new = shortened("\n".join(each.new for each in problems if each.new))
        old = shortened("\n".join(each.old for each in problems if each.old), 600)
        faults = sum(each.faults for each in problems)
        if new or not old:
            return judgement(settings, f"{new}\n{OLD}\n{old}" if old else new, faults=faults)
        if any(each.hiding for each in problems) and settings.on_fail != "degrade":
            return judgement(settings, f"`{settings.run}` fails. {HIDING}\n{old}", faults=0, action="ask")
        # Old failures alone don't stop the work, but nor may they pass unseen.
        return judgement(settings, f"{OLD}\n{old}", faults=0, action="degrade")

    async def _failure(
        self, context: SensorContext, command: str, now: CommandRun, paths: Sequence[str]
    ) -> CommandFaults:
        settings, files = self.settings, {*context.sandbox.workspace.files, *paths}
        count = sum(map(len, old_failures.failures_of(now, command, files)))
        heading, said = f"`{settings.run}` fails with status {now.result.status}.", _said(now)
        whole = said if said and len(heading) > LONGEST_HEADING else f"{heading}\n{said}".strip()
        before = await context.before(command, settings) if context.before and count else None
        if not before or before.result.status != now.result.status:
            return CommandFaults(whole, faults=count or 1)
        failures = old_failures.compare(settings, command, now, before, files)
        owed = old_failures.still_owed(context.instruction, settings, failures)
        new, old = [*failures.new, *owed], [line for line in failures.old if line not in owed]
        if not old:
            return CommandFaults(whole, faults=len(new))
        listed = "\n".join([f"{heading} To fix:" if owed else f"{heading} New:", *new]) if new else ""
        return CommandFaults(listed, "\n".join(old), len(new), failures.hiding)

    async def _success(
        self, context: SensorContext, command: str, now: CommandRun, paths: Sequence[str]
    ) -> CommandFaults:
        settings = self.settings
        if NONE_RAN.search(now.output) and context.before and "{file" not in settings.run:
            before = await context.before(command, settings)
            if before and not NONE_RAN.search(before.output):
                return CommandFaults(f"`{settings.run}` no longer runs any test.\n{_said(now)}", faults=1)
        if not settings.coverage:
            return CommandFaults()
        if (percent := coverage(now.output)) is None:
            return CommandFaults(
                f"`{settings.run}` printed no total coverage. Have it print a report as text.", faults=1
            )
        if percent >= settings.floor:
            return CommandFaults()
        problem = f"Coverage is {percent:g} %, below the floor of {settings.floor:g} %."
        before = await context.before(command, settings) if context.before else None
        if before and (then := coverage(before.output)) is not None and percent >= then:
            return CommandFaults(old=problem)
        return CommandFaults(f"{problem} Add tests.\n{_said(now)}", faults=1)

    def _rewritten(self, work: Sequence[Change], now: Sequence[Change]) -> str:
        """What the command changed in the files of the work, for the agent, which must know if an edit is gone."""
        after, notes = {change.path: change.after for change in now}, []
        for change in work:
            if (entry := after.get(change.path, change.before)) == change.after or not change.after:
                continue
            lost = _lost_lines(change.after.content, entry.content if entry else b"")
            notes.append("\n- ".join([f"It rewrote {change.path}{', and took out:' if lost else '.'}", *lost]))
        return "\n".join(notes)


def _lost_lines(written: bytes, now: bytes) -> list[str]:
    """The lines that held a word which is now gone. A formatter only moves words about."""
    before, after = (text.decode(errors="replace") for text in (written, now))
    gone = Counter(re.findall(r"\w+", before)) - Counter(re.findall(r"\w+", after))
    kept = {line.strip() for line in after.splitlines()}
    lines = (line.strip() for line in before.splitlines() if line.strip() not in kept)
    return [line[:200] for line in lines if not gone.keys().isdisjoint(re.findall(r"\w+", line))][:MOST_LINES]


def _said(run: CommandRun) -> str:
    lines = (line for line in run.output.split("\n") if line != old_failures.REACHED)
    return "\n".join(line for line in lines if "generated xml file" not in line).strip()
