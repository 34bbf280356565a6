"""The project's sensors, on the files that have changed since a run began."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory

from snaffle.event_loop import in_background
from snaffle.guard import judge_for, sensors_for
from snaffle.harness import Harness
from snaffle.models import Meter, MeteredModel
from snaffle.sensors import Inspector, SensorFinding
from snaffle.sensors.in_place import InPlace
from snaffle.store import Journal
from snaffle.workspace.snapshot import Snapshot


class SharedSensors:
    """The snapshot and the judge that a guard's runs share. Only the background loop uses them."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness

    async def watch(self, journal: Journal, meter: Meter, instruction: str) -> "RunInspector | None":
        """Start to watch a run's work. None where there is no sensor, or the project can't be written."""

        async def start() -> RunInspector:
            work = InPlace(self._snapshot, self._snapshot.take(), self.harness.settings.sandbox)
            model = self._judge and replace(self._judge, journal=journal, meter=meter)
            return RunInspector(sensors_for(self.harness, work, journal, instruction=instruction, model=model), work)

        active = self.harness.sensors and os.access(self.harness.root, os.W_OK)
        return await asyncio.wrap_future(in_background(start())) if active else None

    @cached_property
    def _judge(self) -> MeteredModel | None:
        return judge_for(self.harness, Journal())

    @cached_property
    def _snapshot(self) -> Snapshot:
        self._folder = TemporaryDirectory(prefix="snaffle-")
        return Snapshot(str(self.harness.root), self._folder.name)


class RunInspector:
    """One run's inspector, which works on the background loop and at one moment at a time."""

    def __init__(self, inspector: Inspector, work: InPlace) -> None:
        self._inspector, self._work = inspector, work
        self._turn = asyncio.Lock()

    def watches(self, moment: str) -> bool:
        return self._inspector.watches(moment)

    async def after_write(self) -> list[SensorFinding]:
        return await self._in_turn(self._inspector.after_write)

    async def before_commit(self) -> list[SensorFinding]:
        return await self._in_turn(self._inspector.before_commit)

    async def at_finish(self, check: str | None, output: str) -> list[SensorFinding]:
        async def if_changed() -> list[SensorFinding]:
            return await self._inspector.at_finish(check, output) if self._work.changes() else []

        return await self._in_turn(if_changed)

    async def _in_turn(self, inspect: Callable[[], Awaitable[list[SensorFinding]]]) -> list[SensorFinding]:
        async def locked() -> list[SensorFinding]:
            async with self._turn:
                return await inspect()

        return await asyncio.wrap_future(in_background(locked()))
