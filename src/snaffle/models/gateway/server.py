"""The gateway: the one server that an outside agent can reach. It serves model calls and hooks, and nothing else."""

import asyncio
import json
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from aiohttp import web

from snaffle.errors import ModelError
from snaffle.models.gateway import DIALECTS, HOOK_PATH
from snaffle.models.gateway.dialect import UNREADABLE, Dialect, fetched_url
from snaffle.models.gateway.exchange import Exchange, RefusedError, Upstream
from snaffle.models.gateway.relay import Relay
from snaffle.models.gateway.translation import Translation
from snaffle.models.metered_model import MeteredModel
from snaffle.models.model import Request
from snaffle.models.remote import RemoteModel
from snaffle.trace import Reply

MAX_REQUEST = 64 * 2**20


class Listener(Protocol):
    async def hook(self, message: bytes, recorded: Callable[[str], Awaitable[None]]) -> str:
        """What the agent's hook is to print. `recorded` waits until the reply that made a call is in the trace."""

    async def before_call(self, request: Request) -> None: ...


@dataclass(frozen=True)
class CallOptions:
    """What a run adds to each call of its agent."""

    sample: int = 0
    effort: str | None = None
    max_tokens: int | None = None
    own_program: bool = False
    """The agent is the user's program. Its options are kept in translation, and an unknown API ends its run."""

    def adjust(self, request: Request) -> Request:
        """The request with the run's options. A vendor's agent sets its own for its vendor's models, so those go."""
        asked = request if self.own_program else Request(request.messages, request.tools, request.schema)
        longest = min(filter(None, (asked.max_tokens, self.max_tokens)), default=None)
        return replace(asked, sample=self.sample, effort=self.effort, max_tokens=longest)


class Gateway:
    """The server. An error from the model or the listener ends it, and comes out of `attend`."""

    def __init__(self, metered: MeteredModel, key: str, options: CallOptions) -> None:
        self._key = key
        self.replies: list[Reply] = []
        self._metered, self._options = metered, options
        self._exchanges: set[Exchange] = set()
        self._handlers: set[asyncio.Task[object]] = set()
        self._heard = time.monotonic()
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        model = metered.inner
        self._upstreams: dict[str, Upstream] = dict.fromkeys(DIALECTS, Translation(model, options.adjust))
        if isinstance(model, RemoteModel) and model.endpoint:
            self._upstreams |= dict.fromkeys(model.endpoint.paths, Relay(model, model.endpoint, options.max_tokens))

    @property
    def outage(self) -> str:
        """How the provider's latest answer broke off, if it did."""
        return max(upstream.outage for upstream in self._upstreams.values())

    @asynccontextmanager
    async def serving(self, listening: socket.socket, listener: Listener) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_REQUEST)
        for path, dialect in DIALECTS.items():
            app.router.add_post(path, partial(self._handle, partial(self._call, listener, dialect)))
        app.router.add_post(HOOK_PATH, partial(self._handle, partial(self._hook, listener)))
        if self._options.own_program:
            app.router.add_get("/v1/models", partial(self._handle, self._models))
            app.router.add_route("*", "/{path:.*}", partial(self._handle, self._unknown))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        try:
            await runner.setup()
            await web.SockSite(runner, listening).start()
            yield
        finally:
            self._fail(ConnectionAbortedError("the run is over"))
            for handler in self._handlers:
                handler.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)
            await runner.cleanup()
            for upstream in set(self._upstreams.values()):
                await upstream.close()

    async def attend(self, agent: asyncio.Future[Any], patience: float) -> None:
        """Wait for the agent's end. It hangs, with TimeoutError, once it has asked nothing for `patience` seconds."""
        while not (agent.done() or self._failure.done()):
            left = patience if self._handlers else self._heard + patience - time.monotonic()
            if left <= 0:
                raise TimeoutError
            await asyncio.wait([agent, self._failure], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            raise self._failure.result()

    async def _recorded(self, call: str) -> None:
        """Wait until the reply that made a call is in the trace. An agent acts on a call as soon as it streams in."""
        for exchange in [each for each in self._exchanges if call and call.encode() in each.sent]:
            await exchange.recorded.wait()

    async def _handle(
        self, serve: Callable[[web.Request], Awaitable[web.StreamResponse]], request: web.Request
    ) -> web.StreamResponse:
        given = (request.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "authorization"))
        key = next(filter(None, given), "").removeprefix("Bearer ")
        if not secrets.compare_digest(key.encode(errors="replace"), self._key.encode()):
            return RefusedError("This is not the run's key.", 401).response()
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            if not self._failure.done():
                return await serve(request)
        except RefusedError as error:
            return error.response()
        except web.HTTPRequestEntityTooLarge:
            return RefusedError(f"The request is larger than {MAX_REQUEST >> 20} MiB.", 413).response()
        except ConnectionError:
            return RefusedError("The request was cut off.").response()
        except Exception as error:
            self._fail(error)
        finally:
            self._handlers.discard(handler)
            self._heard = time.monotonic()
        return RefusedError("The run was stopped.").response()

    async def _hook(self, listener: Listener, request: web.Request) -> web.StreamResponse:
        return web.Response(text=await listener.hook(await request.read(), self._recorded))

    async def _models(self, request: web.Request) -> web.StreamResponse:
        """The list of models, which clients ask for to check their connection."""
        model = {"id": self._metered.name.partition(":")[2], "object": "model", "created": 1, "owned_by": ""}
        return web.json_response({"object": "list", "data": [model], "has_more": False})

    async def _unknown(self, request: web.Request) -> web.StreamResponse:
        """End the run. A program that swallowed an error here would give an answer that is not its own."""
        raise ModelError(
            f"The program called {request.method} {request.path[:200]}, an API that the gateway does not serve. "
            f"It serves {', '.join(DIALECTS)}."
        )

    async def _call(self, listener: Listener, dialect: Dialect, request: web.Request) -> web.StreamResponse:
        try:
            given = json.loads(await request.read())
            body = dialect.confine(given) | {"model": given["model"]}
            conversation, url = dialect.read(body), fetched_url(body | {"tools": None})
        except UNREADABLE as error:
            raise RefusedError(f"The request can't be read: {error!r}") from error
        if url:
            raise RefusedError("The provider may not fetch a URL. Send the content itself.")
        if given.get("previous_response_id") or given.get("conversation"):
            raise RefusedError("A conversation that is kept at the provider can't be traced. Send all of its input.")
        await listener.before_call(conversation)
        self._exchanges.add(exchange := Exchange(request, dialect, body))
        try:
            self.replies.append(await self._metered.pay(partial(self._answer, exchange)))
        finally:
            self._exchanges.remove(exchange)
            exchange.recorded.set()
        return exchange.response

    async def _answer(self, exchange: Exchange) -> Reply:
        try:
            return await self._upstreams[exchange.dialect.path].answer(exchange)
        except asyncio.CancelledError:  # The call has left, so it counts.
            return exchange.answer(self._metered.name).reply

    def _fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_result(error)
