"""Translation, for an agent that doesn't speak its provider's dialect: the model is asked as the native agent asks."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from snaffle.errors import ModelError
from snaffle.models.gateway.dialect import fresh_id
from snaffle.models.gateway.exchange import Exchange, RefusedError
from snaffle.models.model import Model, Request
from snaffle.trace import Message, Prompt, Reply


class Translation:
    outage = ""

    def __init__(self, model: Model, adjust: Callable[[Request], Request]) -> None:
        """`adjust` gives each request the run's own options."""
        self._model, self._adjust = model, adjust
        self._signed: dict[str, Reply] = {}
        """By their first call: replies with reasoning that the provider wants back, and that no agent would keep."""

    async def answer(self, exchange: Exchange) -> Reply:
        dialect, body = exchange.dialect, exchange.body
        request = dialect.read(body)
        try:
            reply = await self._model.ask(self._adjust(replace(request, messages=self._portable(request.messages))))
        except ModelError as error:
            raise RefusedError(str(error)) from error
        if reply.overflow:
            return exchange.overflow()
        reply = replace(reply, calls=tuple(replace(call, id=call.id or fresh_id("call")) for call in reply.calls))
        if reply.signed and reply.calls:
            self._signed[reply.calls[0].id] = reply
        reply = replace(reply, signed="")
        await exchange.send(
            dialect.encode(reply, body) if body.get("stream") else json.dumps(dialect.whole(reply, body)).encode()
        )
        return reply

    async def close(self) -> None:
        pass

    def _portable(self, messages: Sequence[Message]) -> list[Message]:
        """The messages with one system message at most, at the start, which is all that many chat templates take."""
        opening = list(takewhile(_is_system, messages))
        rest = [self._whole(message) for message in messages[len(opening) :]]
        system = "\n\n".join(message.text for message in opening)
        return [Prompt(system, "system"), *rest] if system else rest

    def _whole(self, message: Message) -> Message:
        if isinstance(message, Reply) and message.calls:
            return self._signed.get(message.calls[0].id, message)
        return Prompt(message.text) if _is_system(message) else message


def _is_system(message: Message) -> bool:
    return isinstance(message, Prompt) and message.role == "system"
