"""One model call of an agent, from its request to the last byte of the answer."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from aiohttp import web

from snaffle.models.gateway.dialect import Answer, Dialect, Json, read_answer
from snaffle.models.prices import priced
from snaffle.trace import Reply

TOO_LONG = "prompt is too long"
"""With the code `context_length_exceeded`, the words by which every agent knows a full context."""


class RefusedError(Exception):
    """This request can't be served, though another may. The agent is told, and decides."""

    def __init__(self, message: str, status: int = 400, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def response(self) -> web.Response:
        """The error in a shape that the clients of all three dialects read."""
        error = {"type": "invalid_request_error", "code": self.code, "message": str(self)}
        return web.json_response({"type": "error", "error": error}, status=self.status)


class Exchange:
    def __init__(self, request: web.Request, dialect: Dialect, body: Json) -> None:
        self.request, self.dialect, self.body = request, dialect, body
        kind = "text/event-stream" if body.get("stream") else "application/json"
        self.response = web.StreamResponse(headers={"Content-Type": kind})
        self.sent = bytearray()
        self.recorded = asyncio.Event()

    async def send(self, chunk: bytes) -> None:
        self.sent += chunk
        with suppress(ConnectionError):  # A client that hangs up still pays for the whole answer.
            await self.response.prepare(self.request)
            await self.response.write(chunk)

    def overflow(self, said: str = "") -> Reply:
        """Tell the agent that its context is full."""
        message = said if TOO_LONG in said else f"{TOO_LONG} for the model's context window. {said}".strip()
        self.response = RefusedError(message, code="context_length_exceeded").response()
        return Reply("", overflow=True)

    def answer(self, model: str) -> Answer:
        """What was sent so far, with its price."""
        answer = read_answer(self.dialect, bytes(self.sent), self.request.content_length or 0)
        usage = priced(model, answer.reply.usage, answer.hour_writes)
        cut_off = answer.reply.cut_off or not answer.complete
        return replace(answer, reply=replace(answer.reply, usage=usage, cut_off=cut_off, signed=""))


class Upstream(Protocol):
    """Where the gateway gets its answers."""

    outage: str
    """How the latest answer broke off, if it did."""

    async def answer(self, exchange: Exchange) -> Reply: ...

    async def close(self) -> None: ...
