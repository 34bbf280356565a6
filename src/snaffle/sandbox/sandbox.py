"""Commands and file tools, run in one long-lived confined process."""

import asyncio
import base64
import errno
import json
import os
import socket
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from snaffle.errors import SandboxError
from snaffle.files import require_room
from snaffle.sandbox import access, toolchains
from snaffle.sandbox.backends.protocol import Backend, Launch, LaunchPlan
from snaffle.sandbox.channel import Channel
from snaffle.sandbox.disk import DiskLimit
from snaffle.sandbox.path_policy import Confinement, PathPolicy, denies_reading
from snaffle.sandbox.processes import Gauge
from snaffle.sandbox.proxy import LISTEN_HOST, Proxy
from snaffle.sandbox.withheld import missed_secrets, withheld_note
from snaffle.text import some
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Tree

PROXY_PORT = 3128
MAX_READ = 128 * 2**20
SEARCH_SECONDS = 30
GRACE_SECONDS = 5
SMALL_VIEW = 200
LAUNCH_OUTPUT = 8 * 2**20
FOREVER = 10**8
RESTARTED = "the sandbox was restarted, so background processes are gone and temporary files may be"


@dataclass(frozen=True)
class Result:
    """How a command ended, and what it printed."""

    status: int
    stdout: str
    stderr: str
    timed_out: bool = False
    truncated: bool = False


class Sandbox:
    """Runs commands and file tools in a workspace, one at a time. Use it with `async with`.

    The file tools raise OSError, with a message that is fit for a model.
    """

    def __init__(self, backend: Backend, workspace: Workspace, confinement: Confinement) -> None:
        self.backend, self.workspace, self.confinement = backend, workspace, confinement
        self._disk = DiskLimit(workspace, confinement.disk_mb)
        self.gauge = Gauge(confinement.memory_mb, self._disk)
        self._extra = access.requested(workspace, confinement)
        self._paths = PathPolicy(workspace, confinement)
        self._proxy = Proxy(confinement.network)
        self._lock = asyncio.Lock()
        self._channel: Channel | None = None
        self._scratch: Path | None = None
        self._listener: socket.socket | None = None
        self._notes: list[str] = []
        self._overlay_edits = 0

    async def __aenter__(self) -> Self:
        view = self.workspace.view
        with ExitStack() as stack:
            scratch = Path(tempfile.mkdtemp(prefix="snaffle-")).resolve()
            stack.callback(Tree(scratch).remove)
            # So that it can be found and freed, should this process be killed.
            link = self.workspace.folder / scratch.name
            link.symlink_to(scratch)
            stack.callback(link.unlink, missing_ok=True)
            self._disk.scratch = scratch
            if denies_reading(self.confinement.policy):
                stack.enter_context(self.workspace.withholding(self._paths.secrets))
            view.fences.append(self._paths.forbidden)
            stack.callback(view.fences.remove, self._paths.forbidden)
            self._scratch, self._closing = scratch, stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        # Nothing here awaits, so that a cancellation can't cut it short.
        with self._closing:
            self._scratch = None
            self._stop()
            if self._paths.active and Workspace.exists(self.workspace.folder):
                self.workspace.view.undo(self._paths.forbidden)

    def may_write(self, path: str) -> bool:
        """Whether the rules and the write scope let a path of the project change."""
        return not self._paths.forbidden(os.path.normpath(self.workspace.prefix + path))

    async def run(
        self, command: str, *, stdin: str = "", env: Mapping[str, str] = {}, seconds: float | None = None
    ) -> Result:
        """Run a command with bash, starting in the workspace."""
        seconds = self.confinement.seconds if seconds is None else seconds
        async with self._lock:
            channel = await self._start()
            outward, arguments = channel.launch.outward, _command(channel.launch, command, stdin, env, seconds)
            try:
                result = Result(**await self._call(channel, "run", arguments, seconds))
            except (ConnectionError, TimeoutError) as error:
                timed_out = isinstance(error, TimeoutError)
                result = Result(124 if timed_out else 137, "", "", timed_out)
                self._notes.append(RESTARTED)
            except OSError as error:
                result = Result(126, "", f"The command could not start: {error}\n")
            if result.status:
                require_room(self.workspace.folder)
                if missed := missed_secrets(self.workspace, command, result.stdout + result.stderr):
                    self._notes.append(missed)
            if self._disk.passed():
                self._notes.append(self.gauge.stopped("disk_limit", self._disk.note))
            if result.timed_out:
                self.gauge.stopped("time_limit", f"the command was stopped at its limit of {seconds:g} s")
            notes = await self.tidy()
        gap = "\n" if notes and result.stderr[-1:] not in ("", "\n") else ""
        return replace(result, stdout=outward(result.stdout), stderr=outward(result.stderr) + gap + notes)

    async def launch(
        self, command: str, *, stdin: str = "", env: Mapping[str, str] = {}, home: Mapping[str, bytes] = {}
    ) -> Result:
        """Like `run`, but with no time limit, and other calls go on meanwhile. `home` is written there first.

        Cancelling it ends every process in the sandbox.
        """
        async with self._lock:
            channel = await self._start()
            outward = channel.launch.outward
            files = {name: base64.b64encode(data).decode() for name, data in home.items()}
            arguments = _command(channel.launch, command, stdin, env, FOREVER)
            line = await self._fetch(channel, "launch", files=files, limit=LAUNCH_OUTPUT, **arguments)
        reader, writer = await asyncio.open_connection(sock=line)
        try:
            reply = json.loads(await reader.read() or "{}")
        except BaseException:
            self._stop()
            raise
        finally:
            writer.close()
        if "value" not in reply:
            return Result(137, "", reply.get("error") or await self.tidy() or RESTARTED)
        result = Result(**reply["value"])
        return replace(result, stdout=outward(result.stdout), stderr=outward(result.stderr) + await self.tidy())

    async def listen(self) -> socket.socket:
        """A listening socket that commands reach on their loopback interface."""
        async with self._lock:
            if self.backend.own_network:
                return await self._fetch(await self._start(), "listen", host=LISTEN_HOST)
            if not self._listener:
                self._listener = self._closing.enter_context(socket.create_server(("127.0.0.1", 0)))
                self._stop()  # The port is allowed when the runner starts.
            return self._listener.dup()

    def reconfine(self, *, read: Iterable[Path], withhold: Collection[str]) -> None:
        """Show more paths, and keep these variables out. If that changes anything, the sandbox restarts."""
        paths = tuple(dict.fromkeys([*self.confinement.read, *map(str, read)]))
        wanted = replace(self.confinement, read=paths, env=tuple(n for n in self.confinement.env if n not in withhold))
        if wanted != self.confinement:
            self.confinement, self._extra = wanted, access.requested(self.workspace, wanted)
            self._stop()

    def inward(self, text: str) -> str:
        """Text for a launched command, with the view's path for that of the project."""
        return self._channel.launch.inward(text) if self._channel else text

    def outward(self, text: str) -> str:
        """Text from a launched command, with the project's own path for that of the view."""
        return self._channel.launch.outward(text) if self._channel else text

    async def tidy(self) -> str:
        """Take back what commands must not change, and say what the sandbox has done to them since the last time."""
        if undone := await self._undo():
            self._notes.append(undone)
        notes = "".join(f"snaffle: {note}\n" for note in dict.fromkeys(self._notes))
        self._notes.clear()
        return notes

    async def read(self, path: str | Path) -> bytes:
        name = self._in_view(path)
        if name and self._paths.secret(name):
            raise _error(errno.EACCES, f"{path}: A rule denies reading this file")
        if name in self.workspace.manifest.secrets and not self.workspace.view.tree.mode(name):
            raise _error(errno.EACCES, withheld_note(self.workspace.relative(name)))
        return base64.b64decode(await self._use("read", path, limit=MAX_READ))

    async def write(self, path: str | Path, data: bytes) -> None:
        """Write a file, and make the folders above it."""
        name = self._in_view(path)
        if name and self._paths.must_undo(name):
            raise _error(errno.EACCES, f"{path}: This file is protected or outside the write scope")
        await self._use("write", path, data=base64.b64encode(data).decode())
        if undone := await self._undo():  # It went through a link.
            raise _error(errno.EACCES, f"{path}: {undone}")

    async def glob(self, pattern: str, path: str | Path = ".") -> list[str]:
        """The files that match, sorted. Knows `*`, `**`, `?`, `[a-z]` and `{a,b}`."""
        return list(await self._use("glob", path, pattern=pattern, mounted=self.workspace.mounted))

    async def grep(self, pattern: str, path: str | Path = ".") -> list[str]:
        """The lines that match a Python regular expression, as `file:line:text`."""
        return list(await self._use("grep", path, pattern=pattern, mounted=self.workspace.mounted))

    def _in_view(self, path: str | Path) -> str | None:
        full, top = os.path.normpath(self.workspace.path / path), f"{self.workspace.top}/"
        return full.removeprefix(top) if full.startswith(top) and not str(path).startswith("~/") else None

    async def _use(self, tool: str, path: str | Path, **arguments: Any) -> Any:
        async with self._lock:
            channel = await self._start()
            arguments["path"] = channel.launch.inward(str(path))
            if tool == "glob":
                arguments["pattern"] = channel.launch.inward(arguments["pattern"])
            try:
                value = await self._call(channel, tool, arguments, min(self.confinement.seconds, SEARCH_SECONDS))
            except OSError as error:
                require_room(self.workspace.folder)
                raise _error(error.errno, f"{path}: {str(error) or RESTARTED}") from None
        return list(map(channel.launch.outward, value)) if isinstance(value, list) else value

    async def _call(self, channel: Channel, call: str, arguments: Mapping[str, object], seconds: float) -> Any:
        if call != "write":
            arguments = {"limit": self.confinement.output_kb * 1024, **arguments}
        try:
            # The runner keeps time itself, unless a command has stopped it.
            async with asyncio.timeout(seconds + GRACE_SECONDS):
                reply = await channel.call({"call": call, "arguments": arguments, "seconds": seconds})
        except BaseException:
            self._stop()
            raise
        if "error" in reply:
            raise OSError(reply["error"]) if call == "run" else _error(reply["errno"], reply["error"])
        return reply["value"]

    async def _fetch(self, channel: Channel, call: str, **arguments: object) -> socket.socket:
        try:
            if handed := await channel.fetch({"call": call, "arguments": arguments}):
                return handed
            raise ConnectionResetError
        except BaseException as error:
            self._stop()
            if isinstance(error, OSError):
                raise SandboxError("The sandbox stopped answering.") from error
            raise

    async def _undo(self) -> str:
        self._require_open()
        if not self._paths.active:
            return ""
        undo = partial(self.workspace.view.undo, self._paths.must_undo)
        # For a small view, the trip to a thread costs more than the look.
        paths = undo() if len(self.workspace.view.files) < SMALL_VIEW else await asyncio.to_thread(undo)
        undone = some(map(self.workspace.relative, paths), 5)
        return f"undid changes to {undone}: protected or outside the write scope" if paths else ""

    async def _start(self) -> Channel:
        self._require_open()
        edits = self.workspace.view.overlay.edits
        if self._channel and self._channel.alive() and edits == self._overlay_edits:
            return self._channel
        self._stop()
        self._overlay_edits = edits
        try:
            port = PROXY_PORT if self._proxy.hosts else None
            if port and not self.backend.own_network:
                shared = socket.create_server(("127.0.0.1", 0))
                self._proxy.serve(shared)
                port = shared.getsockname()[1]
            launch = await asyncio.to_thread(self._prepare, port)
            self._require_open()
            self._channel = channel = Channel(launch, self.gauge, self._notes.append)
            if listener := await channel.greet(port if self.backend.own_network else None):
                self._proxy.serve(listener)
        except BaseException as error:
            self._stop()
            if isinstance(error, OSError):
                raise SandboxError(f"The sandbox could not start: {error}") from error
            raise
        return channel

    def _prepare(self, port: int | None) -> Launch:
        scratch, workspace, confinement = self._require_open(), self.workspace, self.confinement
        env = toolchains.environment(workspace, offline=not confinement.network)
        env |= {name: os.environ[name] for name in confinement.env if name in os.environ}
        if port:
            env |= self._proxy.environment(port)
        # Another sandbox could swap a path for a link just before it is mounted. Then undoing alone must do.
        frozen = self._paths.frozen() if self._paths.active and len(workspace.view.fences) == 1 else ()
        readable, masked = access.access(workspace, confinement.policy, self._extra)
        ports = tuple(filter(None, [port, self._listener.getsockname()[1] if self._listener else None]))
        return self.backend.launch(
            LaunchPlan(workspace, readable, masked, frozen, env, confinement.memory_mb, scratch, ports)
        )

    def _require_open(self) -> Path:
        if not self._scratch:
            raise SandboxError("The sandbox is not open. Use it inside `async with`.")
        return self._scratch

    def _stop(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()
        self._proxy.close()


def _command(launch: Launch, command: str, stdin: str, env: Mapping[str, str], seconds: float) -> dict[str, object]:
    env = {**launch.env, **{name: launch.inward(value) for name, value in env.items()}}
    return {"command": launch.inward(command), "stdin": launch.inward(stdin), "env": env, "seconds": seconds}


def _error(number: int | None, message: str) -> OSError:
    """An OSError of the usual subclass, such as FileNotFoundError, but with no "[Errno 2]" in its text."""
    error = type(OSError(number, ""))(message)
    error.errno = number
    return error
