"""AutoGen: `GuardedAgent(guard, ...)` in place of `AssistantAgent(...)`."""

import ast
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

from snaffle.integrations import model_calls
from snaffle.integrations.errors import CallDeniedError, needs_extra
from snaffle.integrations.guard import Guard
from snaffle.integrations.record import LONGEST_TEXT, as_text
from snaffle.trace import Call

with needs_extra("autogen"):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.base import Response
    from autogen_agentchat.messages import (
        BaseAgentEvent,
        BaseChatMessage,
        HandoffMessage,
        StructuredMessage,
        TextMessage,
    )
    from autogen_core import CancellationToken
    from autogen_core.models import ChatCompletionClient, CreateResult, SystemMessage
    from autogen_core.tools import TextResultContent, ToolResult, Workbench


class GuardedAgent(AssistantAgent):
    """An `AssistantAgent` under a guard. The other arguments are its parent's."""

    def __init__(self, guard: Guard, name: str, model_client: ChatCompletionClient, **options: Any) -> None:
        super().__init__(name, metered(guard, model_client), **options)
        self._guard = guard
        self._workbench = [cast(Workbench, _Workbench(guard, each)) for each in self._workbench]

    async def on_messages_stream(
        self, messages: Sequence[BaseChatMessage], cancellation_token: CancellationToken
    ) -> AsyncGenerator[BaseAgentEvent | BaseChatMessage | Response, None]:
        asked = messages[-1].to_text() if messages else None
        async for event in super().on_messages_stream(messages, cancellation_token):
            yield await self._checked(asked, event) if isinstance(event, Response) else event

    async def _checked(self, asked: str | None, response: Response) -> Response:
        run, message = self._guard.current(), response.chat_message
        if isinstance(message, HandoffMessage):
            await run.admit(Call(f"transfer_to_{message.target}", {}))
            return response
        output = message.content if isinstance(message, StructuredMessage) else message.to_text()
        if (passed := await run.answered(self.name, asked, output)) is not output:
            response.chat_message = TextMessage(source=self.name, content=as_text(passed))
        return response


def metered(guard: Guard, client: ChatCompletionClient) -> ChatCompletionClient:
    """The client within the guard's budget. A team that has a model of its own needs this too."""
    return cast(ChatCompletionClient, _Client(guard, client))


class _Wrapper:
    def __init__(self, guard: Guard, wrapped: Any) -> None:
        self._guard, self._wrapped = guard, wrapped

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)


class _Client(_Wrapper):
    async def create(self, *arguments: Any, **options: Any) -> CreateResult:
        await self._admit(arguments, options)
        return await self._replied(await self._wrapped.create(*arguments, **options))

    async def create_stream(self, *arguments: Any, **options: Any) -> AsyncGenerator[str | CreateResult, None]:
        await self._admit(arguments, options)
        async for chunk in self._wrapped.create_stream(*arguments, **options):
            yield await self._replied(chunk) if isinstance(chunk, CreateResult) else chunk

    async def _admit(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        messages = arguments[0] if arguments else options["messages"]
        system = "\n\n".join(each.content for each in messages if isinstance(each, SystemMessage))
        tools = model_calls.tools_in([getattr(each, "schema", each) for each in options.get("tools", ())])
        await self._guard.current().before_model(system, tools)

    async def _replied(self, reply: CreateResult) -> CreateResult:
        await self._guard.current().after_model(
            reply.content if isinstance(reply.content, str) else "",
            calls=[] if isinstance(reply.content, str) else model_calls.as_calls(reply.content),
            # The interface has no name for the model, but the OpenAI, Azure and Anthropic clients keep one here.
            model=getattr(self._wrapped, "_create_args", {}).get("model", ""),
            tokens=(reply.usage.prompt_tokens, reply.usage.completion_tokens),
        )
        return reply


class _Workbench(_Wrapper):
    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, call_id: str = "", **options: Any
    ) -> ToolResult:
        """Call a tool. It never raises, or the agent would wait for ever: a stop is raised at its next step."""
        run = self._guard.current()
        execute = partial(self._wrapped.call_tool, name, arguments, call_id=call_id, **options)
        try:
            reviewed = await run.acall(Call(name, dict(arguments or {}), call_id), execute, read=_read)
        except CallDeniedError as denial:
            return _result(name, str(denial), failed=True)
        except Exception as error:
            run.stop(error)
            return _result(name, "The run was stopped.", failed=True)
        result: ToolResult = reviewed.result
        return _result(name, reviewed.text, result.is_error) if reviewed.replaced or reviewed.remarks else result


def _read(result: ToolResult) -> tuple[Any, bool]:
    """Read a result back as data, since AutoGen has printed a dict or a list as Python."""
    text = result.to_text()
    if text.startswith(("{", "[")) and len(text) <= LONGEST_TEXT:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(text), result.is_error
    return text, result.is_error


def _result(name: str, text: str, failed: bool) -> ToolResult:
    return ToolResult(name=name, result=[TextResultContent(content=text)], is_error=failed)
