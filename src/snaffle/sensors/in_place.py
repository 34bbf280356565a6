"""The user's own project, in place of a sandbox. Sensors run there as any hook does: unconfined, on the real files."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from snaffle.harness.settings import SandboxSettings
from snaffle.sandbox import Result
from snaffle.workspace.in_place import InPlaceWorkspace
from snaffle.workspace.snapshot import Snapshot


class InPlace:
    """Runs commands in the user's project. Its workspace has the changes since the tree `start`."""

    def __init__(self, snapshot: Snapshot, start: str, limits: SandboxSettings, named: Sequence[str] = ()) -> None:
        self.workspace = InPlaceWorkspace(snapshot, start, named)
        self.path, self.changes, self._limits = self.workspace.path, self.workspace.changes, limits

    async def read(self, path: str) -> bytes:
        return (self.path / path).read_bytes()

    async def run(self, command: str, *, env: Mapping[str, str] = {}, seconds: float | None = None) -> Result:
        own = [str(self.path / name / "bin") for name in (".venv", "venv") if (self.path / name).is_dir()]
        env = {**os.environ, **env, "PATH": os.pathsep.join([*own, os.environ.get("PATH", os.defpath)])}
        # Files, not pipes, which a process that is left behind would hold open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = await asyncio.create_subprocess_exec(
                *("bash", "-c", command),
                cwd=self.path,
                env=env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), seconds or self._limits.seconds)
            finally:
                if timed_out := process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
            return Result(await process.wait(), self._text(out), self._text(err), timed_out)

    def _text(self, file: IO[bytes]) -> str:
        """The end of a command's output, where tools put their summary."""
        file.seek(max(0, file.seek(0, os.SEEK_END) - self._limits.output_kb * 1024))
        return file.read().decode(errors="replace")
