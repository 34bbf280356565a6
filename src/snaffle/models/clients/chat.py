"""The client for chat completions, which self-hosted servers and proxies speak. It needs no provider's library."""

import base64
import re
from dataclasses import replace

from snaffle.models import transport
from snaffle.models.endpoint import CHAT_PATH, Endpoint
from snaffle.models.failures import FailedCallError
from snaffle.models.gateway import CHAT
from snaffle.models.gateway.dialect import Json, read_answer
from snaffle.models.model import Request
from snaffle.trace import Message, Prompt, Reply, ToolResult

USER_AGENT = "snaffle"
THOUGHT = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
OPENAI_REASONER = re.compile(r"(openai/)?(gpt-[5-9]|o\d)")


class ChatClient:
    def __init__(self, endpoint: Endpoint, *, own_server: bool = False) -> None:
        self._endpoint, self._own_server = endpoint, own_server

    async def send(self, request: Request) -> Reply:
        return await self.post(self.body(request), request.characters)

    async def post(self, body: Json, size: int = 0) -> Reply:
        """Send a request. `size` is its characters, from which its tokens are estimated if the server counts none."""
        endpoint = self._endpoint
        async with transport.open_session(own_server=self._own_server) as session:
            headers = endpoint.headers | {"user-agent": USER_AGENT}
            response = await transport.post(session, endpoint.url(CHAT_PATH), headers, body)
            answer = read_answer(CHAT, b"".join([chunk async for chunk in transport.chunks(response)]), size)
        if answer.failure:
            raise answer.failure
        if not answer.complete:
            raise FailedCallError("down", "its answer broke off")
        return replace(answer.reply, text=THOUGHT.sub("", answer.reply.text))

    def body(self, request: Request) -> Json:
        messages = [_sent(message) for message in request.messages]
        if request.images:
            urls = (f"data:{kind};base64,{base64.b64encode(data).decode()}" for kind, data in request.images)
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            messages.insert(request.shared or len(messages), {"role": "user", "content": pictures})
        if request.opening:
            messages.append({"role": "assistant", "content": request.opening})
        choice: Json | str | None = request.tool_choice
        if choice not in (None, "required", "none"):
            choice = {"type": "function", "function": {"name": choice}}
        shape = {"name": "answer", "schema": request.schema, "strict": False}
        length = "max_completion_tokens" if OPENAI_REASONER.match(self._endpoint.model) else "max_tokens"
        options = {
            "tools": [{"type": "function", "function": vars(tool)} for tool in request.tools] or None,
            "tool_choice": choice,
            "response_format": {"type": "json_schema", "json_schema": shape} if request.schema else None,
            "stop": list(request.stop) or None,
            "temperature": request.temperature,
            "reasoning_effort": request.effort,
            length: request.max_tokens,
        }
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        given = {name: value for name, value in options.items() if value is not None}
        return {"model": self._endpoint.model, "messages": messages, **streamed, **given}


def _sent(message: Message) -> Json:
    match message:
        case Prompt():
            return {"role": message.role, "content": message.text}
        case ToolResult(call=call) if call.id:
            return {"role": "tool", "tool_call_id": call.id, "content": message.text}
        case ToolResult():
            return {"role": "user", "content": message.text}
        case Reply():
            return CHAT.message(message)
