"""A model served on this machine by llama.cpp."""

import json
import os
from dataclasses import replace
from functools import partial
from hashlib import sha256

from snaffle.errors import InputError
from snaffle.models.clients.chat import ChatClient
from snaffle.models.endpoint import CHAT_PATH, Endpoint
from snaffle.models.failures import FailedCallError
from snaffle.models.gateway.dialect import Json
from snaffle.models.local.server import CONTEXT, POOL, LlamaServer
from snaffle.models.local.slots import Slots
from snaffle.models.local.weights import find_weights
from snaffle.models.model import ModelProfile, Request
from snaffle.models.remote import RemoteModel
from snaffle.trace import Reply

BATCH = 8
# A model of about 2.5 billion weights at four bits.
SMALL_BYTES = 1_500_000_000
REPLY_TOKENS = 4096
SMALL_REPLY_TOKENS = 200
TEMPERATURE = 0.8
KEPT_REPLIES = 10_000


class LocalModel(RemoteModel):
    def __init__(self, name: str, small: bool | None = None) -> None:
        super().__init__(f"local:{name}")
        weights = find_weights(name)
        if small is None:
            small = weights.stat().st_size < SMALL_BYTES
        # A larger model's long replies need the whole context.
        batch = _batch() if small else min(_batch(), POOL // CONTEXT)
        self.client = LlamaClient(LlamaServer(weights, batch))
        self.profile = ModelProfile(CONTEXT, parallel=batch, local=True, continues=True, needs_schema=True)
        if small:
            self.profile = self.profile.for_small_model()

    async def ask(self, request: Request) -> Reply:
        usual = SMALL_REPLY_TOKENS if self.profile.small else REPLY_TOKENS
        temperature = TEMPERATURE if request.sample else 0
        request = replace(
            request,
            max_tokens=request.max_tokens or usual,
            temperature=temperature if request.temperature is None else request.temperature,
        )
        reply = await super().ask(request)
        return replace(reply, text=request.opening + reply.text.removeprefix(request.opening))


class LlamaClient(ChatClient):
    """Batches requests. The seed is the sample's number, so a request that was answered before gets that reply."""

    def __init__(self, server: LlamaServer) -> None:
        super().__init__(Endpoint(f"{server.address}/v1", (CHAT_PATH,), "local", server.headers), own_server=True)
        self._server, self._slots = server, Slots(server)
        self._replies: dict[bytes, Reply] = {}

    async def send(self, request: Request) -> Reply:
        body = self.body(request) | {"seed": request.sample}
        key = sha256(json.dumps(body).encode()).digest()
        if key not in self._replies:
            reply = await self._generate(request, body)
            if len(self._replies) >= KEPT_REPLIES:
                del self._replies[next(iter(self._replies))]
            self._replies.setdefault(key, reply)
        return self._replies[key]

    async def _generate(self, request: Request, body: Json) -> Reply:
        async def run(slot: int, **options: object) -> Reply:
            return await self.post(body | {"id_slot": slot, **options})

        needed = partial(self._tokens_needed, request, body)
        async with self._slots.taking(request.messages, needed, partial(run, max_tokens=1)) as slot:
            return await run(slot)

    async def _tokens_needed(self, request: Request, body: Json) -> int:
        prompt = (await self._server.call("/apply-template", body))["prompt"]
        size = len((await self._server.call("/tokenize", {"content": prompt, "add_special": True}))["tokens"])
        if size >= CONTEXT:
            raise FailedCallError("overflow", "the request does not fit the model's context")
        return min(size + (request.max_tokens or CONTEXT) + 1, CONTEXT)


def _batch() -> int:
    given = os.environ.get("SNAFFLE_LOCAL_BATCH", "").strip() or str(BATCH)
    if not given.isdecimal() or not 1 <= int(given) <= 64:
        raise InputError(f'SNAFFLE_LOCAL_BATCH is "{given}". Give a number of requests from 1 to 64.')
    return int(given)
