"""What an adapter says about its benchmark, and where adapters are found."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import ClassVar

from snaffle.bench.case import Case, Score
from snaffle.errors import InputError
from snaffle.registry import Registry
from snaffle.run import Run
from snaffle.sandbox import Backend, Sandbox
from snaffle.task import Task

BENCHMARKS: "Registry[type[Benchmark]]" = Registry(
    "benchmark",
    "snaffle.benchmarks",
    {
        "lab": "snaffle.bench.lab:Lab",
        "jobbench": "snaffle.bench.jobbench:JobBench",
        "workbuddy": "snaffle.bench.workbuddy:WorkBuddy",
        "harbor": "snaffle.bench.harbor:Harbor",
    },
)


@dataclass(frozen=True)
class Source:
    """A git repository, or `hf:OWNER/NAME` for a data set on Hugging Face."""

    address: str
    revision: str
    paths: tuple[str, ...] = ()
    """The files to take from Hugging Face. Default: all."""


class Benchmark(ABC):
    """An adapter has to find tasks, read one, and score a run. The rest has defaults."""

    source: ClassVar[Source | None] = None
    homes: ClassVar[tuple[str, ...]] = ("github.com", "githubusercontent.com", "huggingface.co", "hf.co")
    """Where its answers can be had. An agent reaches neither these hosts nor their subdomains."""
    judges: ClassVar[tuple[str, ...]] = ()
    """The models that its standard result uses. Empty if a verifier scores it."""
    attempts: ClassVar[int] = 1
    sizes: ClassVar[Mapping[str, int]] = {}
    """How many tasks each subset of the pinned version has. The key "" is for the whole."""
    notice: ClassVar[str] = ""
    """Terms to accept before fetching it."""
    scratch: ClassVar[tuple[str, ...]] = ()
    """Empty folders that the agent's sandbox needs, such as those of `before_closing`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def find(self, data: Path) -> Mapping[str, Path]:
        """The folder of each task, whole or not, by its id. The first part of an id with a `/` names its subset."""

    @abstractmethod
    def read(self, id: str, folder: Path) -> Task:
        """Read one task, or raise InputError. What scores the task goes in `grade_files` and `extra`, which are hidden.

        `extra["warnings"]` may list what limits the task's score, and `extra["web"]` says that it expects a network.
        """

    @abstractmethod
    async def score(self, case: Case) -> Score:
        """Score a run. Raises ScoringError when it can't tell, which is never a zero."""

    async def before_closing(self, case: Case, sandbox: Sandbox) -> None:
        """Look at the agent's sandbox while its processes still live. The run has only its id as yet."""
        return

    async def score_solution(self, case: Case) -> Score | None:
        """The score of the task's own solution, if it has one."""
        return None

    def obstacles(self, task: Task) -> Iterator[str]:
        """Why a task that could be read can't be run."""
        yield from ()

    def limits(self, task: Task) -> Iterator[str]:
        """What keeps a task's score from being the one that its authors would get."""
        yield from task.extra.get("warnings", ())

    def needs(self, tasks: Sequence[Task], backend: Backend) -> Iterator[str]:
        """What this machine lacks to score these tasks."""
        yield from ()

    def uncontained(self, task: Task) -> Task:
        """The nearest thing to a task in a container that the ordinary sandbox can run."""
        raise InputError("It needs a container. Leave out --engine none.")

    def has_work(self, task: Task, run: Run) -> bool:
        """Whether a run delivered anything. In a container its work may lie outside the workspace."""
        return bool(run.changes or (task.environment.contained and run.results))

    def average(self, attempts: Sequence[Score]) -> float:
        return fmean(score.value for score in attempts)

    def source_of(self, subset: str | None) -> Source | None:
        return self.source

    def prepare(self, data: Path, own: Path) -> Path:
        """The folder with the tasks, given what was fetched. Whatever has to be made goes into `own`."""
        return data


def load_benchmark(name: str) -> Benchmark:
    adapter = BENCHMARKS.load(name)
    if not (isinstance(adapter, type) and issubclass(adapter, Benchmark)):
        raise InputError(f'The adapter of "{name}" must be a subclass of snaffle.bench.Benchmark.')
    try:
        return adapter(name.lower())
    except Exception as error:
        raise InputError(f'The adapter of "{name}" can\'t be loaded: {error!r}. Install it again.') from error
