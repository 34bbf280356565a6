"""Which sensors run at which moment, and in what order."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

from pathspec import GitIgnoreSpec

from snaffle.harness.settings import SensorSettings, Settings
from snaffle.sensors import builtin
from snaffle.sensors.old_failures import asks_for_a_fix
from snaffle.sensors.sensor import Sensor, SensorContext, needs_model, sensor_of
from snaffle.trace import Judgement, Note
from snaffle.verdict import Verdict

DELETED = ""
NOTHING_CHANGED = Judgement(Verdict("allow", "Nothing has changed, so the sensor was not run."))
Judged = list[tuple[Sensor, Judgement]]


@dataclass(frozen=True)
class SensorFinding:
    """A verdict that is no pass."""

    verdict: Verdict
    retry: bool = True
    """Whether the agent gets to correct it."""
    faults: int = 1
    cheap: bool = True

    def __str__(self) -> str:
        named = self.verdict.source.startswith("sensor ")
        return f"{self.verdict.source}: {self.verdict.reason}" if named else self.verdict.reason


class Inspector:
    """Runs a harness's sensors after a write, before a commit, and at the finish."""

    def __init__(self, settings: Settings, context: SensorContext, delivers: bool = True) -> None:
        self._settings = settings
        self._context = context
        self._delivers = delivers
        self._seen: dict[str, str] = {}
        self._committed = False

    async def after_write(self) -> list[SensorFinding]:
        """Run the `write` sensors on whatever a file tool or a command has changed since the last time."""
        if not (sensors := self._at("write")):
            return []
        changed = {path: state for path, state in (await self._changed()).items() if self._seen.get(path) != state}
        if not changed:
            return []
        judged = await self._judge(sensors, changed)
        self._seen = await self._changed()  # A formatter's own changes are no reason to run it again.
        # A context that lists lines says that a formatter has taken them out of the agent's edit.
        undone = [Verdict("degrade", each.context, each.verdict.source) for _, each in judged if "\n- " in each.context]
        return [*_findings(judged), *map(SensorFinding, undone)]

    async def before_commit(self) -> list[SensorFinding]:
        """Run the `commit` sensors, and return the findings that bar the commit."""
        found = await self.inspect(self._at("commit"), await self._changed())
        barring = [each for each in found if each.verdict.action != "degrade"]
        self._committed |= not barring
        return barring

    async def at_finish(self, check: str | None, output: str) -> list[SensorFinding]:
        """Run all the sensors. Those of a write or a commit run again, as the agent may have changed more since."""
        watch, context = self._settings.watch, self._context
        own = []
        if watch.tests:
            own.append(partial(builtin.tests, context))
        if check:
            own.append(partial(builtin.check, context, check))
        elif watch.deliverable and self._delivers:
            own.append(partial(builtin.deliverable, context, output))
        if self.watches("commit") and not self._committed:
            self._committed = await self._head_moved()
        sensors = self._at("write", "finish", "commit") if self._committed else self._at("write", "finish")
        changed = await self._changed() if sensors else {}
        cheap = [each for each in sensors if not needs_model([each])]
        judged = await self._judge(cheap, changed)
        if any(each.context for _, each in judged[1:]):  # The files that land are not those that the first ones saw.
            judged = await self._judge(cheap, changed)
        found = _findings(judged)
        for inspect in own:
            verdict = (await context.journal.step(Judgement, inspect)).verdict
            if verdict.action != "allow":
                found.append(SensorFinding(verdict))
        return await self.inspect([each for each in sensors if needs_model([each])], changed, found)

    async def inspect(
        self, sensors: Sequence[SensorSettings], changed: dict[str, str], found: Sequence[SensorFinding] = ()
    ) -> list[SensorFinding]:
        """What was `found` already, and what these sensors find in the `changed` files."""
        return [*found, *_findings(await self._judge(sensors, changed, found))]

    async def _judge(
        self, sensors: Sequence[SensorSettings], changed: dict[str, str], found: Sequence[SensorFinding] = ()
    ) -> Judged:
        """Run sensors, the quick ones first. A model is paid to judge only work that nothing cheaper has stopped."""
        judged: Judged = []
        for sensor in sorted(map(sensor_of, sensors), key=lambda each: (each.needs_model, each.slow)):
            settings, context = sensor.settings, self._context
            paths = list(GitIgnoreSpec.from_lines(settings.files or ["*"]).match_files(changed))
            per_file = "{file" in settings.run
            if per_file:
                paths = [path for path in paths if changed[path] != DELETED]
            stopped = any(each.verdict.action != "degrade" for each in (*found, *_findings(judged)))
            if sensor.needs_model and stopped:
                continue
            is_the_task = settings.when == "finish" and asks_for_a_fix(context.instruction, settings)
            if not paths and (per_file or sensor.needs_model or (settings.files and not is_the_task)):
                continue
            if not changed and not is_the_task and settings.when != "commit":
                judged.append((sensor, context.journal.note(NOTHING_CHANGED)))
                continue
            if settings.when == "commit":  # What bars a commit does so whether or not it is new.
                context = replace(context, before=None)
            judged.append((sensor, await sensor.record(context, paths)))
        return judged

    async def _head_moved(self) -> bool:
        """Whether anything has made a commit, such as a script."""
        context = self._context

        async def look() -> str:
            return (await context.sandbox.run("git rev-parse -q --verify HEAD")).stdout.strip()

        if context.start_head is None:
            return False
        return await context.journal.later_note("HEAD", look) not in (None, context.start_head)

    def watches(self, moment: str) -> bool:
        return bool(self._at(moment))

    def _at(self, *moments: str) -> list[SensorSettings]:
        return [sensor for sensor in self._settings.sensors if sensor.when in moments]

    async def _changed(self) -> dict[str, str]:
        """Each changed path with a hash of its content, as a step of the journal."""

        async def look() -> Note:
            changes = self._context.sandbox.workspace.changes()
            states = {c.path: sha256(c.after.content).hexdigest()[:12] if c.after else DELETED for c in changes}
            return Note("changed", json.dumps(states))

        return dict(json.loads((await self._context.journal.step(Note, look)).text))


def _findings(judged: Judged) -> list[SensorFinding]:
    return [
        SensorFinding(
            each.verdict,
            retry=sensor.settings.on_fail == "retry" and each.verdict.action != "ask",
            faults=each.faults,
            cheap=not sensor.needs_model,
        )
        for sensor, each in judged
        if each.verdict.action != "allow"
    ]
