"""The OpenAI Agents SDK: `Runner.run(..., hooks=GuardHooks(guard))`."""

import json
import os
import shlex
from collections.abc import Iterator
from typing import Any

from snaffle.integrations import model_calls
from snaffle.integrations.errors import CallDeniedError, needs_extra
from snaffle.integrations.guard import Guard
from snaffle.integrations.guarded_run import CURRENT
from snaffle.trace import Call
from snaffle.watchdog import HandoffRejectedError

with needs_extra("openai-agents"):
    import agents
    from agents import Agent, ModelResponse, RunContextWrapper, ToolGuardrailFunctionOutput
    from agents.tool_context import ToolContext

FAILURE = "An error occurred while running the tool"


class GuardHooks(agents.RunHooks[Any]):
    """A guard as run hooks. Those can only end a run, so to refuse one call they give each tool two guardrails."""

    def __init__(self, guard: Guard) -> None:
        os.environ.setdefault("OPENAI_AGENTS_DISABLE_TRACING", "1")
        self.guard = guard

    async def on_agent_start(self, context: agents.AgentHookContext[Any], agent: Agent[Any]) -> None:
        _add_guardrails(agent)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, *_: Any
    ) -> None:
        await self.guard.current().before_model(system_prompt or "", model_calls.tools_in(agent.tools))

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        run = self.guard.current()
        await run.after_model(
            "".join(agents.ItemHelpers.extract_text(item) or "" for item in response.output),
            calls=model_calls.calls_in(response),
            model=str(getattr(agent.model, "model", agent.model or "")),
            tokens=(response.usage.input_tokens, response.usage.output_tokens),
        )
        for item in response.output:
            for call in _built_in_calls(item):
                await run.admit(call)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: agents.Tool) -> None:
        """Guard a tool that joined the agent after it had started."""
        unguarded = isinstance(tool, agents.FunctionTool) and BEFORE not in (tool.tool_input_guardrails or ())
        if unguarded and isinstance(context, ToolContext):
            await self.guard.current().admit(_call(context))
            _add_guardrails(agent)

    async def on_handoff(self, context: RunContextWrapper[Any], from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        await self.guard.current().admit(Call(agents.Handoff.default_tool_name(to_agent), {}))

    async def on_agent_end(self, context: agents.AgentHookContext[Any], agent: Agent[Any], output: Any) -> None:
        """Check the output. A hook can't replace it, so a boundary that would degrade rejects."""
        if await self.guard.current().answered(agent.name, context.turn_input, output) is not output:
            verdict = await self.guard.watchdogs[agent.name].acheck(context.turn_input, output)
            raise HandoffRejectedError(context.turn_input, output, verdict)


async def _before(data: agents.ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    try:
        if run := CURRENT.get():
            await run.admit(_call(data.context))
    except CallDeniedError as denial:
        return ToolGuardrailFunctionOutput.reject_content(str(denial))
    return ToolGuardrailFunctionOutput.allow()


async def _after(data: agents.ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    if run := CURRENT.get():
        reviewed = await run.review(_call(data.context), data.output, read=_read)
        if reviewed.replaced or reviewed.remarks:
            return ToolGuardrailFunctionOutput.reject_content(reviewed.text)
    return ToolGuardrailFunctionOutput.allow()


# Tools are shared between agents and runs, so these belong to no guard, and do nothing outside a run.
BEFORE = agents.ToolInputGuardrail[Any](_before, "snaffle")
AFTER = agents.ToolOutputGuardrail[Any](_after, "snaffle")


def _add_guardrails(agent: Agent[Any]) -> None:
    holders: list[Any] = [*(tool for tool in agent.tools if isinstance(tool, agents.FunctionTool)), *agent.mcp_servers]
    for holder in holders:
        if BEFORE not in (holder.tool_input_guardrails or ()):
            # In this order and form, threads that race here leave each tool with one of each.
            after, before = holder.tool_output_guardrails or (), holder.tool_input_guardrails or ()
            holder.tool_output_guardrails = [AFTER, *(each for each in after if each is not AFTER)]
            holder.tool_input_guardrails = [*(each for each in before if each is not BEFORE), BEFORE]
            # An agent that serves as a tool does not inherit the hooks.
            if inner := getattr(holder, "_agent_instance", None):
                _add_guardrails(inner)


def _call(context: ToolContext[Any]) -> Call:
    try:
        arguments = json.loads(context.tool_arguments or "{}")
    except ValueError:
        arguments = None  # The tool will refuse them too, and tell the model.
    return Call(context.tool_name, arguments if isinstance(arguments, dict) else {}, context.tool_call_id)


def _read(output: Any) -> tuple[Any, bool]:
    """A tool's payload, and whether it failed. An MCP server's text comes wrapped."""
    match output:
        case {"type": "text", "text": str(text)} if len(output) == 2:
            return text, False
    return output, isinstance(output, str) and output.startswith(FAILURE)


def _built_in_calls(item: Any) -> Iterator[Call]:
    """The calls to local tools that take no guardrails."""
    match item.type:
        case "shell_call":
            yield from (Call("Bash", {"command": command}) for command in item.action.commands)
        case "local_shell_call":
            yield Call("Bash", {"command": shlex.join(item.action.command)})
        case "apply_patch_call":
            yield Call("Edit", {"file_path": item.operation.path})
        case "custom_tool_call":
            yield Call(item.name, {"input": item.input})
        case "computer_call":
            yield Call("computer", {})
