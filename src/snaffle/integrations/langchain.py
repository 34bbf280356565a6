"""LangChain and LangGraph: `create_agent(..., middleware=[GuardMiddleware(guard)])`."""

from collections.abc import Awaitable, Callable
from typing import Any

from snaffle.event_loop import wait
from snaffle.integrations import model_calls
from snaffle.integrations.asking import Interrupt
from snaffle.integrations.errors import CallDeniedError, needs_extra
from snaffle.integrations.guard import Guard
from snaffle.integrations.guarded_run import Reviewed
from snaffle.integrations.record import as_data, as_text
from snaffle.trace import Call
from snaffle.verdict import Verdict

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config
    from langgraph.func import task
    from langgraph.runtime import Runtime
    from langgraph.types import Command, interrupt

Result = ToolMessage | Command[Any]


class GuardMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """A guard as middleware. List it last, so that it sees what other middleware changes, and its retries."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        wait(self._admit(request))
        return wait(self._replied(handler(request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        await self._admit(request)
        return await self._replied(await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        def once(work: Callable[[], Result]) -> Result:
            return task(work)().result() if self._pauses_after(request) else work()

        run, call = self.guard.current(), _call(request)
        try:
            reviewed = run.call(call, lambda: handler(request), read=_read, interrupt=_interrupt(call.id), once=once)
        except CallDeniedError as denial:
            return _message(request, str(denial), "error")
        return _passed(request, reviewed)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        def once(work: Callable[[], Awaitable[Result]]) -> Awaitable[Result]:
            return task(work)() if self._pauses_after(request) else work()

        run, call = self.guard.current(), _call(request)
        try:
            reviewed = await run.acall(
                call, lambda: handler(request), read=_read, interrupt=_interrupt(call.id), once=once
            )
        except CallDeniedError as denial:
            return _message(request, str(denial), "error")
        return _passed(request, reviewed)

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        return wait(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        name, last = get_config().get("metadata", {}).get("lc_agent_name", ""), state["messages"][-1]
        asked = next((each.text for each in reversed(state["messages"]) if isinstance(each, HumanMessage)), None)
        output = state.get("structured_response") or str(last.text)
        passed = await self.guard.current().answered(name, asked and str(asked), output, _interrupt())
        if passed is output:
            return None
        update = {"messages": [last.model_copy(update={"content": as_text(passed)})]}
        return update | ({"structured_response": passed} if state.get("structured_response") else {})

    def _pauses_after(self, request: ToolCallRequest) -> bool:
        """Whether the tool's watchdog may interrupt. The tool must then be a task, or the resume would run it again."""
        dog = self.guard.watchdogs.get(request.tool_call["name"])
        return dog is not None and dog.on_fail == "ask"

    async def _admit(self, request: ModelRequest[Any]) -> None:
        tools = model_calls.tools_in(
            [each if isinstance(each, dict) else convert_to_openai_tool(each) for each in request.tools]
        )
        await self.guard.current().before_model(
            str(request.system_message.text) if request.system_message else "", tools
        )

    async def _replied(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        reply = next(message for message in response.result if isinstance(message, AIMessage))
        await self.guard.current().after_model(
            str(reply.text),
            calls=model_calls.calls_in(reply),
            model=model_calls.model_of(reply),
            tokens=model_calls.tokens_in(reply),
        )
        return response


def _interrupt(call_id: str = "") -> Interrupt:
    """LangGraph's interrupt, named by the current task's namespace, which follows from its checkpoint."""
    return Interrupt(f"{get_config().get('configurable', {}).get('checkpoint_ns')} {call_id}", _ask)


def _ask(call: Call, verdict: Verdict, request: str) -> bool | None:
    """Interrupt in the form of LangChain's own human-in-the-loop requests, which its clients can show and answer."""
    answer = interrupt(
        {
            "action_requests": [{"name": call.tool, "args": as_data(call).input, "description": verdict.reason}],
            "review_configs": [{"action_name": call.tool, "allowed_decisions": ["approve", "reject"]}],
            "request": request,
        }
    )
    match answer:
        case True | {"decisions": [{"type": "approve"}]}:
            return True
        case False | {"decisions": _}:
            return False
    return None


def _call(request: ToolCallRequest) -> Call:
    return Call(request.tool_call["name"], request.tool_call["args"], request.tool_call["id"] or "")


def _read(result: Result) -> tuple[Any, bool]:
    if isinstance(result, ToolMessage):
        return str(result.text) or result.content, result.status == "error"
    return getattr(result, "update", result), False


def _passed(request: ToolCallRequest, reviewed: Reviewed[Result]) -> Result:
    """What goes on to the model. A `Command` takes no remarks, but the sensors run again at the end."""
    if reviewed.replaced:
        return _message(request, reviewed.text, "success")
    if reviewed.remarks and isinstance(reviewed.result, ToolMessage):
        return reviewed.result.model_copy(update={"content": reviewed.text})
    return reviewed.result


def _message(request: ToolCallRequest, text: str, status: str) -> ToolMessage:
    return ToolMessage(text, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], status=status)
