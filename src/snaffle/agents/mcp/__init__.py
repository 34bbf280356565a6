"""The harness's MCP servers, as tools of the native agent."""

import asyncio
import json
import logging
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING

from snaffle.agents.mcp.limits import MOST_TOOLS, ServerError
from snaffle.agents.session import Session
from snaffle.harness import McpServer
from snaffle.memory.procedural import SERVER_TOOLS
from snaffle.models import ToolSpec
from snaffle.trace import Call, Note, ToolResult

if TYPE_CHECKING:
    from snaffle.agents.mcp.connection import Connection

log = logging.getLogger(__name__)

LONGEST_NAME = 64
LONGEST_DESCRIPTION = 4000


class Servers:
    def __init__(self, session: Session) -> None:
        self._session = session
        able = session.model.profile.tool_calls and session.harness.settings.tools.action == "calls"
        self._servers = {each.name: each for each in session.harness.mcp_servers if able and _is_for_us(each)}
        self._connections: dict[str, Connection] = {}
        self._tools: dict[str, tuple[str, ToolSpec]] | None = None

    async def specs(self) -> list[ToolSpec]:
        """The servers' tools.

        They are a step of the journal, so a resumed run offers the same whichever servers are up.
        """
        if self._tools is None and self._servers:
            listed = json.loads((await self._session.journal.step(Note, self._list)).text)
            self._tools = {name: (server, ToolSpec(**spec)) for name, (server, spec) in listed.items()}
        return [replace(spec, name=name) for name, (_, spec) in (self._tools or {}).items()]

    async def call(self, call: Call) -> ToolResult:
        assert self._tools
        server, spec = self._tools[call.tool]
        try:
            text, failed = await self._connection(server).call(spec.name, call.input)
        except ServerError as error:
            text, failed = f'The MCP server "{server}" failed: {error}', True
        return ToolResult(call, error=text, failed=True) if failed else ToolResult(call, text)

    async def close(self) -> None:
        """Stop the servers. A later call starts its server again."""
        await asyncio.gather(*(each.close() for each in self._connections.values()))

    async def _list(self) -> Note:
        tools: dict[str, tuple[str, dict[str, object]]] = {}
        for server in self._servers:
            try:
                offered = await self._connection(server).tools()
            except ServerError as error:
                log.warning('Warning: the MCP server "%s" is left out: %s', server, error)
                continue
            for spec in offered:
                name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{spec.name}")
                if self._session.policy.denies_outright(name):  # Switched off, so it need not cost any context.
                    continue
                if len(name) > LONGEST_NAME or name in tools or len(tools) >= MOST_TOOLS:
                    limits = f"{MOST_TOOLS} tools, with distinct names of up to {LONGEST_NAME} characters"
                    log.warning("Warning: %s is left out. A model can be given %s.", name, limits)
                else:
                    tools[name] = server, vars(replace(spec, description=spec.description[:LONGEST_DESCRIPTION]))
        return Note(SERVER_TOOLS, json.dumps(tools))

    def _connection(self, server: str) -> "Connection":
        try:
            from snaffle.agents.mcp.connection import Connection  # Slow to import.
        except ImportError as error:
            raise ServerError("This needs mcp 2. Run: pip install -U mcp") from error
        if server not in self._connections:
            self._connections[server] = Connection(self._servers[server], self._session.sandbox)
        return self._connections[server]


def _is_for_us(server: McpServer) -> bool:
    """Whether a run uses a server.

    One of the user's own level needs the real home, and snaffle's memory is built in.
    """
    words = [PurePath(word).name for word in server.command]
    is_memory = ("snaffle", "mcp") in pairwise(words)
    return server.enabled and bool(server.command or server.url) and not server.path.startswith("~") and not is_memory
