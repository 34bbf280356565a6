"""A process on a node. It makes many runs at a time, and keeps nothing that the store does not have."""

import asyncio
import os
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from snaffle.cluster import checkpoint, workspace_archive
from snaffle.cluster.lease import LeasedStore
from snaffle.cluster.limits import NodeMeter, SharedRateLimit
from snaffle.cluster.messages import Failure, Order, WorkerSetup
from snaffle.cluster.tables import run_holders
from snaffle.errors import InputError, SnaffleError
from snaffle.harness import Harness
from snaffle.models import connect, rate_limit
from snaffle.run import Run, Runner
from snaffle.run.grading import Grade
from snaffle.sandbox import choose_backend
from snaffle.secrets import DATABASE_URL
from snaffle.store import Store
from snaffle.task import Task
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Tree

_connect = cache(connect)


@dataclass(frozen=True)
class NodeRunner(Runner):
    store: LeasedStore
    project: bytes | None = None
    """The packed workspace, for a task that works on the project."""

    async def _workspace(self, folder: Path, task: Task, harness: Harness, after: str = "") -> Workspace:
        if self.project:
            workspace = await asyncio.to_thread(workspace_archive.unpack, self.project, folder, self.hidden)
        else:
            workspace = await super()._workspace(folder, task, harness, after)
        if not after:  # A grade is one step, so it has no files to keep.
            await asyncio.to_thread(checkpoint.restore, self.store, folder.name, folder)
            self.store.checkpoint = await asyncio.to_thread(checkpoint.Checkpoint, folder, folder.name)
        return workspace


class Worker:
    async def open(self, setup: WorkerSetup) -> Failure | None:
        """Check that this node can work for the job."""
        os.environ.update(setup.variables)
        os.environ.setdefault(DATABASE_URL, setup.database)
        try:
            if version("snaffle") != setup.release:
                raise InputError(f"It has snaffle {version('snaffle')}. Install {setup.release} on every node.")
            self._store = Store()
            with self._store.transaction() as connection:
                if not connection.scalar(select(run_holders.c.run).where(run_holders.c.run == setup.mark)):
                    raise InputError(f"Its {DATABASE_URL} names another database. Correct it there, or unset it.")
            self._folder, self._lock = _own_folder(self._store.folder / "cluster")
        except SnaffleError as error:
            return _failure(error)
        return None

    async def do(self, order: Order, project: bytes | None) -> Run | Grade | Failure:
        try:
            store = LeasedStore(self._store, order.name, self._folder / uuid.uuid4().hex)
            try:
                store.folder.mkdir(parents=True)
                return await self._do(order, project, store)
            finally:
                await asyncio.to_thread(Tree(store.folder).remove)
                store.close()
        except SnaffleError as error:
            return _failure(error)

    async def _do(self, order: Order, project: bytes | None, store: LeasedStore) -> Run | Grade:
        for source in order.task.environment.mounts.values():
            if not Path(source).is_dir():
                raise InputError(f"{order.task.id} needs the folder {source}. Put it at that path on every node.")
        if order.budget:
            store.meter = NodeMeter(store, order.job, order.budget, order.minutes)
        model = _connect(order.model, small=order.small, agent=order.harness.settings.agent)
        backend, hidden = choose_backend(order.backend), (*order.hidden, self._store.folder)
        runner = NodeRunner(model, backend, store, order.job, store.meter, hidden, project=project)
        with rate_limit.keeping(SharedRateLimit(store, order.rate)):
            if order.graded:
                return await runner.score(order.task, order.harness, order.graded)
            return await runner.run(order.task, order.harness, role=order.role, sample=order.sample)


def _failure(error: SnaffleError) -> Failure:
    where = f"On {socket.gethostname()}: " if isinstance(error, InputError) else ""
    return Failure(type(error), f"{where}{error}", vars(error))


def _own_folder(top: Path) -> tuple[Path, FileLock]:
    """A new folder, and the lock that keeps it this worker's. What dead workers left on this node is removed."""
    top.mkdir(exist_ok=True)
    with FileLock(top / "sweep"):
        for file in top.glob("*.lock"):
            with suppress(Timeout), FileLock(file, timeout=0):
                Tree(file.with_suffix("")).remove()
                file.unlink()
        folder = top / uuid.uuid4().hex
        lock = FileLock(folder.with_suffix(".lock"), thread_local=False)
        lock.acquire()
    return folder, lock
