"""The format of `report.json`."""

from typing import Any, Literal

from pydantic import BaseModel

from snaffle.improve.estimate import Estimate
from snaffle.improve.evaluation.statistics import LEAST_SAVING
from snaffle.improve.lessons import EditFinding
from snaffle.trace import Usage

Result = Literal["improved", "cheaper", "inconclusive", "no gain", "worse", "unmeasured", "untested"]
ADOPTED = ("improved", "cheaper")
Basis = Literal["measured", "judged"]


class Entrant(BaseModel):
    """A run that is to be scored."""

    run: str
    usage: Usage
    """Its own, and that of the runs that it was chosen from."""


class TaskReport(BaseModel):
    id: str
    split: str
    domain: str
    base: float | None = None
    final: float | None = None
    status: str = "unfinished"
    """Of the run whose deliverable was kept, as are the next four."""
    reason: str = ""
    run: str | None = None
    harness: str | None = None
    deliverable: str | None = None
    findings: list[EditFinding] = []
    entrants: dict[str, list[Entrant]] = {}
    """In a job that is scored afterwards: by row, one for each attempt."""


class Sealed(BaseModel):
    n: int = 0
    base: float | None = None
    same_budget: float | None = None
    improved: float | None = None
    interval: tuple[float, float] | None = None
    """The confidence interval of the gain from base to improved."""
    basis: Basis = "measured"
    """Judged when some task has no grade, so that a model compared the deliverables."""
    use: int = 1
    """This is the nth harness to be tried on these tasks."""
    level: float = 0.95
    """The confidence level of the interval's lower end. It rises with each use."""
    wins: int = 0
    losses: int = 0
    intervals: dict[str, tuple[float, float]] = {}
    """The 95 % interval of each of the three scores."""
    calls: dict[str, float] = {}
    """The mean calls for a task, under each of the three."""
    repeats: int = 1
    """The runs of each side on each task. A task's score is their mean."""
    cost_unit: Literal["usd", "tokens"] = "tokens"
    costs: dict[str, float] = {}
    """The mean cost of a task in that unit, under each of the three."""
    cost_change: float | None = None
    """The change from base to improved, as a share of the base's cost."""
    cost_interval: tuple[float, float] | None = None
    worst_loss: float | None = None
    """The largest loss of score that the tasks do not rule out."""
    margin: float | None = None
    """For `cheaper`, that loss must be smaller than this."""

    @property
    def costs_less(self) -> bool:
        """Whether the cost is surely lower, and by enough to matter."""
        return bool(self.cost_interval and self.cost_interval[1] < 0 and (self.cost_change or 0) <= -LEAST_SAVING)


class Duel(BaseModel):
    """How a challenger did against the best harness of its time, on the learn tasks."""

    challenger: str
    champion: str
    wins: int
    losses: int
    """With `wins`: in pairs of runs. A close call has several on a task."""
    tasks: int
    kept: bool = False
    saving: float = 0.0


class EditReport(BaseModel):
    name: str
    component: str
    author: str
    evidence: str
    tested: bool = True
    """False when no run has tried it."""


class Progress(BaseModel):
    """Where the search stood after one of its steps."""

    stage: Literal["base", "adapt", "choose"]
    label: str
    sound: float
    """The mean score on the learn tasks: of any harness while adapting to each, and else of the leading one."""
    usage: Usage
    """What the job had spent by then."""


class LessonReport(BaseModel):
    id: str
    domain: str
    cue: str
    lesson: str
    confidence: float
    runs: list[str]
    against: list[str]
    retired: bool


class Report(BaseModel):
    version: Literal[1] = 1
    job: str
    folder: str
    settings: dict[str, Any]
    stopped: str | None
    """Why the job ended early."""
    result: Result
    adopted: bool
    sealed: Sealed
    edits: list[EditReport]
    tasks: list[TaskReport]
    duels: list[Duel]
    lessons: list[LessonReport]
    dropped: dict[str, str]
    rejected: list[str]
    runs: dict[str, int]
    """By role."""
    failed_runs: int
    usage: Usage
    progress: list[Progress] = []
    pruned: list[str] = []
    """The edits that the gain did not need."""
    warnings: list[str] = []
    estimate: Estimate | None = None
    """What the job was expected to cost, after its pilot."""
