"""Going on, in this process, with runs that a cluster left unfinished."""

import asyncio
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from snaffle.cluster import checkpoint
from snaffle.harness import Harness
from snaffle.run import Runner
from snaffle.task import Task
from snaffle.workspace.copy import Workspace


@dataclass(frozen=True)
class LocalResumeRunner(Runner):
    @classmethod
    def like(cls, runner: Runner, **more: Any) -> Self:
        return cls(**{field.name: getattr(runner, field.name) for field in fields(Runner)}, **more)

    async def _workspace(self, folder: Path, task: Task, harness: Harness, after: str = "") -> Workspace:
        """A new workspace with the run's checkpoint laid on it. From then on, its files on this disk count."""
        workspace = await super()._workspace(folder, task, harness, after)
        await asyncio.to_thread(checkpoint.restore, self.store, folder.name, folder)
        with self.store.transaction() as connection:
            checkpoint.discard(connection, folder.name)
        return workspace
