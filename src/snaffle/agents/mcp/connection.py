"""One MCP server, connected when it is first needed and again after it has failed."""

import asyncio
import json
import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from snaffle.agents.mcp.limits import MOST_TOOLS, ServerError
from snaffle.agents.mcp.stdio import VARIABLE, StdioServer, Streams
from snaffle.harness import McpServer
from snaffle.models import ToolSpec
from snaffle.sandbox import Sandbox
from snaffle.sandbox.proxy import Proxy
from snaffle.secrets import DATABASE_URL, redact

GRACE_SECONDS = 10


class Connection:
    def __init__(self, server: McpServer, sandbox: Sandbox) -> None:
        self._server, self._sandbox = server, sandbox
        self._stdio = StdioServer(server, sandbox)
        self._holder: asyncio.Task[None] | None = None

    async def tools(self) -> list[ToolSpec]:
        found: list[types.Tool] = []
        async with self._client() as client:
            cursor = None
            for _ in range(MOST_TOOLS):
                page = await client.list_tools(cursor=cursor)
                found += page.tools
                if not (cursor := page.next_cursor):
                    break
        return [ToolSpec(tool.name, tool.description or "", tool.input_schema) for tool in found]

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether it is an error."""
        async with self._client() as client:
            result = await client.call_tool(tool, arguments)
        text = "\n".join(map(_text, result.content)) or json.dumps(result.structured_content or "").strip('"')
        return text[: self._sandbox.confinement.output_kb * 1024], result.is_error

    async def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            self._closing.set()
            if self._ready.cancelled():  # The run was stopped while the server was starting.
                holder.cancel()
            await asyncio.wait([holder])

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        if not self._holder or self._holder.done():
            self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._closing = asyncio.Event()
            self._holder = asyncio.create_task(self._hold())
        try:
            yield await self._ready
        except Exception as error:  # A server can send anything, and the library raises what it meets.
            # After an error that the server itself reports, it is still there, with its state.
            if not isinstance(error, MCPError) or error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):
                await self.close()
            raise ServerError(redact(self._stdio.failure or _cause(error))) from error

    async def _hold(self) -> None:
        """Keep the connection open.

        This is a task of its own, since a transport that fails cancels the task that opened it.
        """
        transport = self._stdio.open() if self._server.command else _remote(self._server, self._sandbox)
        seconds = self._sandbox.confinement.seconds
        if self._server.command:
            seconds += GRACE_SECONDS
        try:
            async with Client(transport, mode="legacy", read_timeout_seconds=seconds) as client:
                self._ready.set_result(client)
                await self._closing.wait()
        except Exception as error:
            with suppress(asyncio.InvalidStateError):
                self._ready.set_exception(error)


@asynccontextmanager
async def _remote(server: McpServer, sandbox: Sandbox) -> AsyncIterator[Streams]:
    """Connect to a remote server through a proxy, so that no redirect and no name leads outside `scope.network`."""
    url, proxy = httpx2.URL(_expanded(server.url)), Proxy(sandbox.confinement.network)
    if not any(host.names(url.host, url.port or (443 if url.scheme == "https" else 80)) for host in proxy.hosts):
        raise ServerError(f"{url.host} is not in scope.network. Add it there, in snaffle.toml.")
    headers = {name: _expanded(value) for name, value in server.headers.items()}
    async with AsyncExitStack() as stack:
        listener = socket.create_server(("127.0.0.1", 0))
        proxy.serve(listener)
        stack.callback(proxy.close)

        def http(*_: object, **__: object) -> httpx2.AsyncClient:
            address, timeout = f"http://127.0.0.1:{listener.getsockname()[1]}", httpx2.Timeout(30, read=None)
            return httpx2.AsyncClient(headers=headers, proxy=address, timeout=timeout)

        if server.transport == "sse":
            yield await stack.enter_async_context(sse_client(str(url), httpx_client_factory=http))
        else:
            client = await stack.enter_async_context(http())
            yield await stack.enter_async_context(streamable_http_client(str(url), http_client=client))


def _expanded(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        found = (os.environ.get(match[1]) if match[1] != DATABASE_URL else None) or match[2]
        if found is None:
            raise ServerError(f"it needs the variable {match[1]}, which is not set.")
        return found

    return VARIABLE.sub(value, text)


def _text(block: types.ContentBlock) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return text if isinstance(text, str) else f"[{getattr(block, 'uri', None) or f'{block.type} left out'}]"


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
