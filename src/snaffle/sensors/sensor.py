"""What a sensor is, and what it may look at."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

from snaffle.harness.settings import SensorSettings
from snaffle.models import MeteredModel
from snaffle.registry import Registry
from snaffle.sandbox import Result
from snaffle.store import Journal
from snaffle.trace import Judgement
from snaffle.verdict import Action, Verdict
from snaffle.workspace.protocol import WorkingTree


@dataclass(frozen=True)
class CommandRun:
    result: Result
    report: bytes = b""
    """The JUnit XML that a failing suite wrote."""

    @property
    def output(self) -> str:
        return f"{self.result.stdout}\n{self.result.stderr}".strip()


Before = Callable[[str, SensorSettings], Awaitable[CommandRun | None]]


class Executor(Protocol):
    """Where the work is: a `Sandbox`, or the user's own project as `InPlace`."""

    @property
    def workspace(self) -> WorkingTree: ...

    async def run(self, command: str, *, env: Mapping[str, str] = {}, seconds: float | None = None) -> Result: ...

    async def read(self, path: str) -> bytes: ...


@dataclass(frozen=True)
class SensorContext:
    """What a sensor may use."""

    sandbox: Executor
    journal: Journal
    instruction: str = ""
    model: MeteredModel | None = None
    before: Before | None = None
    """Runs a sensor's command on the project as it was before the work. It gives None if that can't be had."""
    start_head: str | None = None
    """The commit that the work began on, if that is known. It is empty where there was none."""


@dataclass(frozen=True)
class Sensor(ABC):
    """A kind of sensor. Another package adds one by a subclass, named in the entry point group `snaffle.sensors`."""

    settings: SensorSettings

    needs_model: ClassVar[bool] = False
    """Such a sensor runs last, and only on work that nothing cheaper has stopped."""
    slow: ClassVar[bool] = False
    """Such a sensor runs after the quick ones."""

    def readable_paths(self) -> Sequence[str]:
        """What the sandbox must be able to read for it, outside the project."""
        return ()

    @abstractmethod
    async def inspect(self, context: SensorContext, paths: Sequence[str]) -> Judgement:
        """Judge the work on these changed files."""

    async def record(self, context: SensorContext, paths: Sequence[str]) -> Judgement:
        """`inspect`, as a step of the journal. A model's calls are steps of their own."""
        if self.needs_model:
            return context.journal.note(await self.inspect(context, paths))
        return await context.journal.step(Judgement, partial(self.inspect, context, paths))


KINDS: Registry[type[Sensor]] = Registry(
    "kind of sensor",
    "snaffle.sensors",
    {
        "command": "snaffle.sensors.command:CommandSensor",
        "steps": "snaffle.sensors.browser:BrowserSensor",
        "rubric": "snaffle.sensors.rubric:RubricSensor",
    },
)


def sensor_of(settings: SensorSettings) -> Sensor:
    return KINDS.load(settings.kind_name)(settings)


def needs_model(sensors: Iterable[SensorSettings]) -> bool:
    return any(sensor_of(each).needs_model for each in sensors)


def readable_paths(sensors: Iterable[SensorSettings]) -> list[str]:
    return [path for each in sensors for path in sensor_of(each).readable_paths()]


def judgement(settings: SensorSettings, problem: str, *, faults: int = 1, action: Action | None = None) -> Judgement:
    """A sensor's judgement: a pass if there is no problem, and otherwise `action`, or what its `on_fail` calls for."""
    source = f"sensor {settings.name}"
    if not problem:
        return Judgement(Verdict("allow", "It passes.", source))
    failure: Action = "deny" if settings.on_fail == "retry" else settings.on_fail
    return Judgement(Verdict(action or failure, problem, source), faults=faults)
