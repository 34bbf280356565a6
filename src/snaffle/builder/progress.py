"""What a build remembers besides its branch, so that the same command goes on where it stopped."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, TypeAdapter

from snaffle.errors import StoreError
from snaffle.files import atomic_write
from snaffle.harness.settings import SensorSettings
from snaffle.trace import Usage
from snaffle.versioned import load_versioned

FILE = "build.json"


class CheckEvidence(BaseModel):
    task: str
    """The id of the task that the check belongs to. In a replay, that is an earlier task."""
    about: str
    """The criterion, the task's `check`, or a sensor."""
    passed: bool
    seen: str
    screenshot: str | None = None

    def __str__(self) -> str:
        return f"{self.about}\n{self.seen}"


class TaskState(BaseModel):
    """The work on one task."""

    terms: str = ""
    """A hash of the criteria and the check that this work was judged by."""
    rounds: int = 0
    """The number of rounds that are over."""
    last_round: int = 0
    """After this round, the task waits for a person."""
    base: str = ""
    """The commit of the branch that this round builds on. Empty between rounds."""
    start: str = ""
    """`base` with the work of the earlier rounds."""
    stage: Literal["generating", "stopped", "generated", "evaluated"] = "generating"
    candidate: str = ""
    """The latest attempt."""
    conflicts: list[str] = []
    summary: str = ""
    feedback: str = ""
    checks: list[SensorSettings] = []
    """The evaluator's checks, each named by its criterion."""
    objections: list[CheckEvidence] = []
    evidence: list[CheckEvidence] = []
    request: str = ""
    runs: dict[str, Usage] = {}

    @property
    def usage(self) -> Usage:
        return sum(self.runs.values(), Usage())

    @property
    def failures(self) -> list[CheckEvidence]:
        return [each for each in self.evidence if not each.passed]


class BuildProgress(BaseModel):
    version: Literal[1]
    job: str
    start: str
    branch: str = ""
    plans: int = 0
    """How often the planner was asked. Asking again must not replay its last answer."""
    efforts: dict[str, TaskState] = {}
    """Each task's state, by its key."""
    excused: list[tuple[str, str]] = []
    """The checks that a person has accepted as failing: a task's id, and what the check is about."""

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        file = folder / FILE
        return load_versioned(file, TypeAdapter(cls), "Delete it to start anew.") if file.exists() else None

    def save(self, folder: Path) -> None:
        try:
            atomic_write(folder / FILE, self.model_dump_json(exclude_defaults=True).encode())
        except OSError as error:
            raise StoreError(f"{folder} can't be written: {error.strerror}. Fix that, and run it again.") from None
