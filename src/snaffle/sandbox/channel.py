"""The host's end of one runner: start it, call it, and stop it with all that it started."""

import asyncio
import json
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from snaffle.errors import SandboxError
from snaffle.sandbox import processes
from snaffle.sandbox.backends.protocol import Launch

MAX_REPLY = 2**29
START_SECONDS = 60
STOP_SECONDS = 10
WATCH_SECONDS = 0.2


class Channel:
    def __init__(self, launch: Launch, gauge: processes.Gauge, report: Callable[[str], None]) -> None:
        self.launch = launch
        # A socket, not a pipe: a command could open a pipe again through /proc, and write replies into it.
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._busy = self._closed = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            try:
                self.process = subprocess.Popen(
                    launch.command,
                    stdin=theirs.fileno(),
                    stdout=self._log,
                    stderr=self._log,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                self._log.close()
                raise
        self._watcher = asyncio.create_task(self._watch(gauge, report))

    async def greet(self, listen: int | None) -> socket.socket | None:
        """Wait for the runner. If asked to listen on a port, it hands back the socket."""
        try:
            return await self.fetch({"folder": str(self.launch.folder), "env": dict(self.launch.env), "listen": listen})
        except (ConnectionError, TimeoutError):
            if self._closed:
                raise SandboxError("The sandbox was closed while it started.") from None
            self._log.seek(0)
            said = self._log.read(4096).decode(errors="replace").strip()
            raise SandboxError(f"The sandbox could not start: {said}") from None

    async def fetch(self, request: dict[str, object]) -> socket.socket | None:
        """Send a request that is answered by one byte, and return the socket that may come with that byte."""
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        with self._using():
            await self._send(request)
            loop.add_reader(self._socket, readable.set)
            try:
                await asyncio.wait_for(readable.wait(), START_SECONDS)
            finally:
                loop.remove_reader(self._socket)
            answer, descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
        if self._closed or not answer:
            raise ConnectionResetError
        return socket.socket(fileno=descriptors[0]) if descriptors else None

    def alive(self) -> bool:
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return True
        except OSError:
            pass
        return False

    async def call(self, request: dict[str, object]) -> dict[str, Any]:
        """Send a request, and return the reply. Raises ConnectionError when the runner dies."""
        reply = bytearray()
        with self._using():
            await self._send(request)
            while not reply.endswith(b"\n"):
                chunk = await asyncio.get_running_loop().sock_recv(self._socket, 2**16)
                if not chunk or len(reply) > MAX_REPLY:
                    raise ConnectionResetError
                reply += chunk
        try:
            return dict(json.loads(reply))
        except (ValueError, TypeError) as error:
            raise SandboxError("The sandbox gave an answer that makes no sense.") from error

    def close(self) -> None:
        """End every process. It blocks for those milliseconds, so that no cancellation can cut it short."""
        self._watcher.cancel()
        # When its child dies, bubblewrap or the supervisor ends the rest, and only then exits.
        if self.process.poll() is None:
            processes.kill(processes.children(self.process.pid))
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._log.close()
        self._closed = True
        if not self._busy:
            self._socket.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Mark a call as in flight.

        It closes the socket itself, since the event loop must not be waiting on it then.
        """
        self._busy = True
        try:
            yield
        finally:
            self._busy = False
            if self._closed:
                self._socket.close()

    async def _watch(self, gauge: processes.Gauge, report: Callable[[str], None]) -> None:
        while self.process.returncode is None:
            await asyncio.sleep(WATCH_SECONDS)
            # Not in a thread, so that the report is there before the result of the command that was killed.
            if note := gauge.enforce(self.process.pid):
                report(note)

    async def _send(self, message: dict[str, object]) -> None:
        await asyncio.get_running_loop().sock_sendall(self._socket, json.dumps(message).encode() + b"\n")
