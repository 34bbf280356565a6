"""The runner that hands its runs to a cluster. The job itself stays in this process."""

import asyncio
import logging
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray

from snaffle.cluster import workspace_archive
from snaffle.cluster.limits import SharedMeter
from snaffle.cluster.local_resume import LocalResumeRunner
from snaffle.cluster.messages import Order
from snaffle.cluster.pool import Pool
from snaffle.harness import Harness
from snaffle.improve.roles import REPOSITORY, VALIDATOR
from snaffle.models import Meter, rate_limit
from snaffle.run import Run
from snaffle.run.grading import Grade
from snaffle.run.sandbox_config import policy_of
from snaffle.run.start_state import remember_origin
from snaffle.run.workspaces import work_folder
from snaffle.task import Task
from snaffle.workspace.copy import Workspace

log = logging.getLogger(__name__)

ARCHIVES_KEPT = 8


@dataclass(frozen=True, kw_only=True)
class RayRunner(LocalResumeRunner):
    pool: Pool
    _archives: dict[object, asyncio.Task[Any]] = field(default_factory=dict)
    _warned_of: set[Path] = field(default_factory=set)

    def share(self, meter: Meter, job: str) -> Meter:
        return SharedMeter.taking_over(meter, self.store, job)

    async def run(
        self, task: Task, harness: Harness, *, role: str = "run", sample: int = 0, branch: bool = False
    ) -> Run:
        """Run a task on a worker. An agent's commits come back as changed files alone, not on a branch."""
        name = self.identify(task, harness, role, sample)
        folder = work_folder(self.store, name)
        # It is finished, or its files are on this machine: on its disk, or with its container engine.
        mounts_ours = not {REPOSITORY, VALIDATOR}.isdisjoint(task.environment.mounts)
        if self.store.result(name) or Workspace.exists(folder) or task.environment.contained or mounts_ours:
            return await super().run(task, harness, role=role, sample=sample, branch=branch)
        if role == "run":
            remember_origin(self.store, name, task, harness.root, hidden=self.hidden, policy=policy_of(harness))
        run: Run = await self._send(name, task.blind(), harness, role=role, sample=sample)
        if run.request:  # It waits for a person, whose answer takes it up here.
            await self._workspace(folder, task, harness)
        return run

    async def score(self, task: Task, harness: Harness, run: Run) -> Grade:
        name = f"{run.id}-grade"
        if self.store.trace(name) or not task.grade or task.environment.contained:
            return await super().score(task, harness, run)
        grade: Grade = await self._send(name, task, harness, graded=replace(run, trace=()))
        return grade

    async def _send(self, name: str, task: Task, harness: Harness, **work: Any) -> Any:
        project = await self._archive(task, harness) if task.files is None else None
        meter = self.job_meter
        order = Order(
            name,
            task,
            harness,
            job=self.job,
            model=self.model.name,
            small=self.model.profile.small,
            backend=self.backend.name,
            hidden=self.hidden,
            budget=meter.budget if meter else None,
            minutes=meter.minutes if meter else 0,
            rate=rate_limit.current().rate,
            **work,
        )
        return await self.pool.do(order, project)

    async def _archive(self, task: Task, harness: Harness) -> object:
        """The packed workspace. Tasks that start from the same files share one, which Ray sends to each node once."""
        key = (
            harness.id,
            repr(task.environment),
            task.project_commit,
            task.hidden_paths,
            *sorted(task.uncommitted.items()),
        )
        packing = self._archives.pop(key, None) or asyncio.create_task(self._pack(task, harness))
        self._archives[key] = packing
        if len(self._archives) > ARCHIVES_KEPT:
            del self._archives[next(iter(self._archives))]
        return await asyncio.shield(packing)

    async def _pack(self, task: Task, harness: Harness) -> object:
        with tempfile.TemporaryDirectory(dir=self.store.folder) as scratch:
            workspace = await self._workspace(Path(scratch), task, harness)
            for folder in sorted({workspace.path / name for name in workspace.mounted} - self._warned_of):
                log.warning("Warning: %s is not sent. A node sees it only if it has it at the same path.", folder)
                self._warned_of.add(folder)
            return await asyncio.to_thread(lambda: ray.put(workspace_archive.pack(workspace)))
