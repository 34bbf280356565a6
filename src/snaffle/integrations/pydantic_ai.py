"""Pydantic AI: `Agent(..., capabilities=[GuardCapability(guard)])`."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    ModelRequest,
    ModelResponse,
    RunContext,
    SystemPromptPart,
    ToolCallPart,
    ToolDefinition,
    ToolReturn,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext

from snaffle.integrations import model_calls
from snaffle.integrations.errors import CallDeniedError
from snaffle.integrations.guard import Guard
from snaffle.trace import Call


@dataclass
class GuardCapability(AbstractCapability[Any]):
    """A guard as a capability. Outside `guard.run`, each run of the agent is a run of its own."""

    guard: Guard

    def __post_init__(self) -> None:
        os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        async with self.guard.joined(ctx.prompt) as run:
            result = await handler()
            result.output = await run.answered((ctx.agent and ctx.agent.name) or "", ctx.prompt, result.output)
            return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Admit a model call. Unlike `before_model_request`, this hook comes before each attempt."""
        requests = [each for each in request_context.messages if isinstance(each, ModelRequest)]
        prompts = [part.content for each in requests for part in each.parts if isinstance(part, SystemPromptPart)]
        system = "\n\n".join(filter(None, [*prompts, requests[-1].instructions if requests else ""]))
        tools = model_calls.tools_in(request_context.model_request_parameters.function_tools)
        await self.guard.current().before_model(system, tools)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        tokens = response.usage.input_tokens, response.usage.output_tokens
        calls, model = model_calls.as_calls(response.tool_calls), response.model_name or ""
        await self.guard.current().after_model(response.text or "", calls=calls, model=model, tokens=tokens)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        try:
            reviewed = await self.guard.current().acall(
                Call(call.tool_name, args, call.tool_call_id), partial(handler, args), read=_read
            )
        except CallDeniedError as denial:
            raise ToolFailed(str(denial)) from denial
        return reviewed.text if reviewed.replaced or reviewed.remarks else reviewed.result


def _read(result: Any) -> tuple[Any, bool]:
    return result.return_value if isinstance(result, ToolReturn) else result, False
