"""Relaying, for an agent that speaks its provider's dialect: the answer passes as it comes, with the real key added."""

import asyncio
from functools import partial

from snaffle.errors import ProviderError
from snaffle.models import transport
from snaffle.models.endpoint import Endpoint
from snaffle.models.failures import FailedCallError
from snaffle.models.gateway.dialect import Json
from snaffle.models.gateway.exchange import Exchange, RefusedError
from snaffle.models.remote import RemoteModel
from snaffle.models.retries import TRIES
from snaffle.trace import Reply, Usage

PASSED = ("anthropic-", "user-agent", "x-app", "x-claude-", "x-stainless-", "x-codex-", "originator", "session-id")


class Relay:
    def __init__(self, model: RemoteModel, endpoint: Endpoint, max_tokens: int | None) -> None:
        self._model, self._endpoint, self._max_tokens = model, endpoint, max_tokens
        self._session = transport.open_session()
        # The table of prices is slow to load, and while the agent starts there is time.
        self._prices = asyncio.create_task(asyncio.to_thread(model.price, Usage()))
        self._broken = 0
        self.outage = ""

    async def answer(self, exchange: Exchange) -> Reply:
        if self._broken >= TRIES:
            raise ProviderError(self.outage)
        if self._model.served_context and self._model.would_be_cut(exchange.dialect.read(exchange.body)):
            return exchange.overflow(f"The server's context is {self._model.served_context:,} tokens.")
        given = {name.lower(): value for name, value in exchange.request.headers.items()}
        headers = {name: value for name, value in given.items() if name.startswith(PASSED)} | self._endpoint.headers
        url = self._endpoint.url(exchange.dialect.path) + ("?beta=true" if "beta" in exchange.request.query else "")
        try:
            response = await self._model.retrier.call(
                partial(transport.post, self._session, url, headers, self._body(exchange))
            )
        except FailedCallError as failure:
            return self._refused(exchange, failure)
        async for chunk in transport.chunks(response):
            await exchange.send(chunk)
        await asyncio.shield(self._prices)
        answer = exchange.answer(self._model.name)
        kind = answer.failure.kind if answer.failure else None
        if answer.failure and kind in ("spent", "key") and (stop := self._model.retrier.stop_for(answer.failure)):
            raise stop
        broken = not answer.complete and kind not in ("overflow", "filtered", "rejected")
        self._broken = self._broken + 1 if broken else 0
        self.outage = f"{self._model.name} keeps breaking off its answers. Try again later." if broken else ""
        if kind == "overflow":
            return Reply("", usage=answer.reply.usage, overflow=True)
        if kind == "filtered":
            return Reply("", usage=answer.reply.usage, stopped="filtered")
        return answer.reply

    async def close(self) -> None:
        await self._session.close()
        await self._prices

    def _body(self, exchange: Exchange) -> Json:
        body, keys = exchange.body | {"model": self._endpoint.model}, exchange.dialect.length_keys
        if self._max_tokens:
            for key in [key for key in keys if key in body] or keys[:1]:
                body[key] = min(body.get(key) or self._max_tokens, self._max_tokens)
        return body

    def _refused(self, exchange: Exchange, failure: FailedCallError) -> Reply:
        said = str(failure.details.get("message") or failure.text)
        if failure.kind == "overflow":
            return exchange.overflow(said)
        if stop := self._model.retrier.stop_for(failure):
            raise stop from failure
        raise RefusedError(said, failure.status, failure.details.get("code") or "invalid_request") from failure
