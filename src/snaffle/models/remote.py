"""A model behind an HTTP API: what is the same for every provider, around the client that speaks to it."""

import logging
import re
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Protocol

from snaffle.errors import ModelError
from snaffle.models import rate_limit, tool_schemas
from snaffle.models.endpoint import Endpoint
from snaffle.models.failures import FailedCallError
from snaffle.models.gateway.dialect import BYTES_PER_TOKEN
from snaffle.models.model import ModelProfile, Request, ToolSpec
from snaffle.models.prices import price_of, priced
from snaffle.models.retries import Retrier
from snaffle.trace import Prompt, Reply, Usage

log = logging.getLogger(__name__)

# By field of a request: its name for the user, and the words in which providers refuse it.
OPTIONAL = {
    "max_tokens": ("max_reply_tokens", r"max_?(output|completion)?_?tokens"),
    "effort": ("reasoning_effort", r"reasoning|thinking|effort"),
    "temperature": ("temperature", r"temperature"),
    "schema": ("a JSON schema for the reply", r"response_?format|json_?schema|output_config|structured output"),
    "tool_choice": ("tool_choice", r"tool_choice"),
}
REFUSED_SCHEMA = re.compile(r"(?:tools|function_declarations)[.\[](\d+)\]?\.[\w.]*(?:input_schema|parameters)")


class Client(Protocol):
    async def send(self, request: Request) -> Reply:
        """One try. Raises FailedCallError."""


class RemoteModel:
    """A model behind an HTTP API. A subclass gives `client` and `profile`."""

    endpoint: Endpoint | None = None
    """Set where the gateway can pass an agent's request on as it is."""
    served_context: int | None = None
    """The context that a self-hosted server says that it has."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.retrier = Retrier(name)
        self._dropped: dict[str, Any] = {}
        self._loosened: set[str] = set()

    @cached_property
    def client(self) -> Client:
        raise NotImplementedError

    @cached_property
    def profile(self) -> ModelProfile:
        raise NotImplementedError

    def price(self, usage: Usage) -> float | None:
        return price_of(self.name, usage)

    def would_be_cut(self, request: Request) -> bool:
        """Whether a request plainly passes a self-hosted context. Some servers would drop its start without a word."""
        return bool(self.served_context and request.characters // BYTES_PER_TOKEN > self.served_context)

    async def ask(self, request: Request) -> Reply:
        if self.would_be_cut(request):
            return Reply("", overflow=True)
        sent = replace(request, tools=[self._offered(tool) for tool in request.tools], **self._dropped)
        try:
            reply = await self.retrier.call(partial(self.client.send, sent))
        except FailedCallError as failure:
            if failure.kind == "overflow":
                return Reply("", overflow=True)
            if failure.kind == "filtered":
                return Reply("", stopped="filtered")
            if failure.kind == "rejected" and self._give_way(sent, failure):
                return await self.ask(request)
            # A server that chokes on one request must not hold up a job for ever.
            stop = None if failure.kind == "fault" and await self._answers() else self.retrier.stop_for(failure)
            raise stop or ModelError(f"{self.name}: {failure}") from failure
        calls = tuple(tool_schemas.restored(call, request.tools) for call in reply.calls)
        return replace(reply, calls=calls, usage=priced(self.name, reply.usage))

    def _offered(self, tool: ToolSpec) -> ToolSpec:
        return tool_schemas.unconstrained(tool) if tool.name in self._loosened else tool_schemas.portable(tool)

    def _give_way(self, sent: Request, failure: FailedCallError) -> bool:
        """Leave out from now on what the provider says that it can't take. False if it names nothing optional."""
        if (found := REFUSED_SCHEMA.search(failure.text)) and int(found[1]) < len(sent.tools):
            tool = sent.tools[int(found[1])]
            if tool.name not in self._loosened:
                log.warning("Warning: %s refuses the schema of %s, which it now gets as text.", self.name, tool.name)
                self._loosened.add(tool.name)
            return "JSON Schema of its arguments" not in tool.description
        for field, (setting, words) in OPTIONAL.items():
            if getattr(sent, field) is not None and re.search(words, failure.text, re.IGNORECASE):
                if field not in self._dropped:
                    log.warning("Warning: %s does not take %s, so it is left out (%s).", self.name, setting, failure)
                    self._dropped[field] = None
                return True
        return False

    async def _answers(self) -> bool:
        """Whether one tiny, unrecorded request gets through."""
        await rate_limit.current().turn(self.name)
        try:
            await self.client.send(Request([Prompt("Say OK.")]))
        except FailedCallError:
            return False
        return True
