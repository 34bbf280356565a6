"""A stdio MCP server inside the sandbox. It runs on two named pipes, and a command carries each message."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.client._transport import TransportStreams as Streams
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from snaffle.agents.mcp.limits import ServerError
from snaffle.errors import SandboxError
from snaffle.harness import McpServer
from snaffle.sandbox import Sandbox
from snaffle.text import shortened

__all__ = ["VARIABLE", "StdioServer", "Streams"]

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
MOST_LINES = 1000
"""The lines that a server may print before it answers."""

# A pipe that is opened to read and write never blocks, and never ends for the server between two messages.
START = """pipes=$(mktemp -d) && mkfifo "$pipes/in" "$pipes/out" || exit
exec 5<>"$pipes/in" 6<>"$pipes/out"; set -m
(exec env {command}) <&5 >&6 2>"$pipes/log" 5>&- 6>&- &
echo $! >"$pipes/pid"; echo "$pipes"
"""
SEND = 'exec 3<>"$PIPES/out" 4<"$PIPES/out" 3>&-; cat 1<>"$PIPES/in"'
RECEIVE = """; IFS= read -r line <&4 && printf %s "$line" || { tail -c 2000 "$PIPES/log" >&2; exit 1; }"""
STOP = 'kill -KILL -- "-$(cat "$PIPES/pid")"; rm -r "$PIPES"'


class StdioServer:
    def __init__(self, server: McpServer, sandbox: Sandbox) -> None:
        self._server, self._sandbox = server, sandbox
        self.failure = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        server, sandbox = self._server, self._sandbox
        words = [*(f"{name}={value}" for name, value in server.env.items()), *server.command]
        start = START.format(command=" ".join(map(_shell_word, words)))
        started = await sandbox.run(start, env={"CLAUDE_PROJECT_DIR": str(sandbox.workspace.path)})
        if started.status:
            raise ServerError(started.stderr.strip())
        self._env, self.failure = {"PIPES": started.stdout.strip()}, ""
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](MOST_LINES)
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](MOST_LINES)
        carrier = asyncio.create_task(self._carry(from_client, to_client))
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            carrier.cancel()
            with suppress(SandboxError):
                await sandbox.run(STOP, env=self._env)

    async def _carry(
        self, from_client: ObjectReceiveStream[SessionMessage], to_client: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        """Carry the client's messages.

        The sandbox runs one command at a time, so the server is read only while it owes an answer.
        """
        due: set[object] = set()
        async with from_client, to_client:
            try:
                async for sent in from_client:
                    if isinstance(sent.message, types.JSONRPCRequest):
                        due.add(sent.message.id)
                    line = sent.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
                    await (self._converse(line, due, to_client) if due else self._exchange(SEND, line))
            except (ServerError, SandboxError) as error:
                self.failure = str(error)

    async def _converse(
        self, line: str, due: set[object], to_client: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        """Send a line, and read until the server has answered or has a question of its own."""
        for number in range(MOST_LINES):
            with suppress(ValidationError):  # Many servers print a banner.
                printed = await self._exchange(SEND + RECEIVE, "" if number else line)
                message = types.jsonrpc_message_adapter.validate_json(printed, by_name=False)
                await to_client.send(SessionMessage(message))
                if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
                    due.discard(message.id)
                if not due or isinstance(message, types.JSONRPCRequest):
                    return
        raise ServerError(f"it printed {MOST_LINES} lines and no answer.")

    async def _exchange(self, script: str, line: str) -> str:
        result = await self._sandbox.run(script, stdin=line, env=self._env)
        if result.timed_out:
            raise ServerError("it gave no answer within sandbox.seconds.")
        if result.truncated:
            raise ServerError("its answer is larger than sandbox.output_kb.")
        if result.status:
            raise ServerError(f"it stopped. {shortened(result.stderr.strip(), 600)}".strip())
        return result.stdout


def _shell_word(word: str) -> str:
    """Quote a word, but leave each `${NAME}` to the sandbox's shell, which has only the variables in `scope.env`."""
    quoted, end = "", 0
    for match in VARIABLE.finditer(word):
        if match[2] is None:
            otherwise = "?is not set, or is not in scope.env"
        else:
            otherwise = ":-" + re.sub(r'[$`"\\]', r"\\\g<0>", match[2])
        quoted += f'{shlex.quote(word[end : match.start()])}"${{{match[1]}{otherwise}}}"'
        end = match.end()
    return quoted + shlex.quote(word[end:])
