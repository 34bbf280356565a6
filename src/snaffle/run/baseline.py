"""Running a sensor on the project as it was before the work, to tell old failures from new ones."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from snaffle.errors import SnaffleError
from snaffle.harness import Harness
from snaffle.harness.settings import SensorSettings
from snaffle.run.sandbox_config import confinement
from snaffle.sandbox import Sandbox, choose_backend
from snaffle.sensors.in_place import InPlace
from snaffle.sensors.sensor import CommandRun
from snaffle.sensors.shell import run_command
from snaffle.workspace.copy import Workspace


class Baseline:
    """The project before the work, in a sandbox. It costs nothing until a sensor fails, and runs each command once."""

    def __init__(self, like: Sandbox | Callable[[], Sandbox]) -> None:
        """`like` is the sandbox that the work is in, or a function that makes one with the old files."""
        self._like = like
        self._sandbox: Sandbox | None = None
        self._results: dict[str, CommandRun] = {}
        self._closing = AsyncExitStack()

    @classmethod
    def in_place(cls, harness: Harness, work: InPlace, folder: Path, state: Path) -> Self:
        """A baseline for work on the user's own files. Its copy is made in `folder`, and can't see `state`."""

        def make() -> Sandbox:
            backend = choose_backend(harness.settings.sandbox.backend)
            files = {
                change.path: change.before.content if change.before else None for change in work.workspace.changes()
            }
            past = Workspace.create(
                folder, project=harness.root, copy_project=True, files=files, hidden=[state], secrets=["*"], state=state
            )
            return Sandbox(backend, past, confinement(harness))

        return cls(make)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def __call__(self, command: str, settings: SensorSettings) -> CommandRun | None:
        try:
            self._sandbox = self._sandbox or await self._open()
        except SnaffleError:  # Then every failure counts as new.
            return None
        if command not in self._results:
            self._results[command] = await run_command(self._sandbox, command, settings)
        return self._results[command]

    async def _open(self) -> Sandbox:
        if isinstance(like := self._like, Sandbox):
            sandbox = Sandbox(like.backend, await asyncio.to_thread(like.workspace.twin), like.confinement)
        else:
            sandbox = await asyncio.to_thread(like)
        self._closing.callback(sandbox.workspace.remove)
        return await self._closing.enter_async_context(sandbox)
