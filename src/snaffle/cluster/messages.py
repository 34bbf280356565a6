"""What goes to a worker, and what comes back when it can't be done."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snaffle.errors import SnaffleError
from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.run import Run
from snaffle.task import Task


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker is given when it starts."""

    variables: dict[str, str]
    database: str
    release: str
    """The version of snaffle that it must have."""
    mark: str
    """A row of `run_holders`, by which a node that has another address for the database proves that it is the same."""


@dataclass(frozen=True)
class Order:
    """A run to make or, with `graded`, one to grade."""

    name: str
    task: Task
    harness: Harness
    job: str
    model: str
    small: bool
    backend: str
    hidden: tuple[Path, ...]
    budget: Budget | None
    minutes: float
    """The minutes of the budget that have passed."""
    rate: float | None
    role: str = "run"
    sample: int = 0
    graded: Run | None = None


@dataclass(frozen=True)
class Failure:
    """An error as a value. Ray would wrap a raised one, and put a traceback in its message."""

    kind: type[SnaffleError]
    message: str
    fields: dict[str, Any]

    @property
    def error(self) -> SnaffleError:
        error = self.kind.__new__(self.kind, self.message)
        vars(error).update(self.fields)
        return error
