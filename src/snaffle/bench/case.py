"""A run that is to be scored, and its score."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from snaffle.errors import SnaffleError
from snaffle.harness import Harness
from snaffle.jobs.workers import CEILING
from snaffle.models import Meter
from snaffle.run import Run
from snaffle.run.workspaces import inspecting, open_workspace, work_folder
from snaffle.sandbox import Backend, Sandbox
from snaffle.store import Store
from snaffle.task import Task
from snaffle.trace import Usage

if TYPE_CHECKING:
    from snaffle.bench.rubric import Judge


class ScoringError(SnaffleError):
    """The judge or the verifier gave no score."""


class CriterionRuling(BaseModel):
    criterion: str
    passed: bool
    reasoning: str = ""


class Score(BaseModel):
    value: float = Field(ge=0, le=1)
    """1 is a pass."""
    share: float | None = None
    """The share of the criteria that passed."""
    tests: tuple[float, float] | None = None
    """The tests passed and run, where the value is no more than that ratio."""
    rulings: list[CriterionRuling] = []
    notes: list[str] = []
    """What a reader of the score must know, such as a deliverable that could not be read."""


@dataclass(frozen=True)
class Case:
    task: Task
    run: Run
    folder: Path
    """The task's own folder, with its graders."""
    backend: Backend
    store: Store
    harness: Harness
    """A harness with the user's sandbox settings and nothing else."""
    hidden: tuple[Path, ...]
    judge: "Judge | None" = None
    texts: dict[tuple[str, ...], str] = field(default_factory=dict)
    """What has been read of the deliverable, which all of the judges share."""
    job: str = ""
    meter: Meter = field(default_factory=lambda: Meter(CEILING, "judging"))
    """With `job`: where a verifier's own model calls are recorded and counted."""
    costs: list[Usage] = field(default_factory=list)
    """What those calls cost for this case."""

    @asynccontextmanager
    async def sandbox(self, task: Task, run: Run | None, scratch: tuple[str, ...] = ()) -> AsyncIterator[Sandbox]:
        """A fresh sandbox for `task`, with the files as `run` left them. `scratch` are empty folders to make."""
        task = task.blind()
        after = run.id if run else ""
        folder = work_folder(self.store, f"{self.run.id}-{uuid.uuid4().hex[:8]}")
        workspace = await open_workspace(folder, task, self.harness, (*self.hidden, self.store.folder), after)
        changes = {change.path: change.after for change in run.changes} if run else {}
        async with inspecting(self.backend, workspace, task, self.harness, changes, after, scratch) as opened:
            yield opened
