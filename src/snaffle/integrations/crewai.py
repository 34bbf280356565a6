"""CrewAI: `with guarded(guard, request): crew.kickoff()`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from snaffle.event_loop import wait
from snaffle.integrations import model_calls
from snaffle.integrations.errors import CallDeniedError, needs_extra
from snaffle.integrations.guard import Guard
from snaffle.integrations.guarded_run import CURRENT, GuardedRun
from snaffle.integrations.model_calls import ToolDescription
from snaffle.integrations.record import as_text
from snaffle.trace import Call

# At import, since CrewAI reports as soon as it is loaded, and whenever an agent is made.
os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")
os.environ.setdefault("CREWAI_DISABLE_VERSION_CHECK", "true")

with needs_extra("crewai"):
    from crewai.events import LLMCallCompletedEvent, crewai_event_bus
    from crewai.hooks import LLMCallHookContext, ToolCallHookContext
    from crewai.hooks.contexts import StepContext
    from crewai.hooks.dispatch import HookAborted, InterceptionPoint, get_scoped_hooks, scoped_hooks
    from crewai.types.usage_metrics import UsageMetrics
    from crewai.utilities.string_utils import sanitize_tool_name

FAILURES = ("Error executing tool", "Tool execution blocked", "\nI encountered an error while trying to use the tool")


@contextmanager
def guarded(guard: Guard, request: Any = None, **identity: Any) -> Iterator[GuardedRun]:
    """A run that guards each crew, flow and agent started inside it. It takes `id` and `subject` like `guard.run`."""
    _listen()
    with guard.run(request, **identity) if identity else guard.joined(request) as run:
        hooks = _Hooks(run)
        scope = {point: get_scoped_hooks(point) for point in InterceptionPoint}
        for point, hook in (
            (InterceptionPoint.PRE_MODEL_CALL, hooks.before_model),
            (InterceptionPoint.PRE_TOOL_CALL, hooks.before_tool),
            (InterceptionPoint.POST_TOOL_CALL, hooks.after_tool),
            (InterceptionPoint.POST_STEP, hooks.after_step),
        ):
            scope[point].append(partial(hooks.abort_on_error, hook))
        try:
            with scoped_hooks(scope):
                yield run
        finally:
            crewai_event_bus.flush()


class _Hooks:
    def __init__(self, run: GuardedRun) -> None:
        self._run = run
        self._denials: dict[int, str] = {}
        """Each denial, by the identity of its call's arguments, which is all that a call's two hooks share."""

    def abort_on_error(self, hook: Callable[[Any], object], context: Any) -> object:
        """Run a hook, and turn its error into `HookAborted`. CrewAI would ignore any other, and go ahead."""
        try:
            crewai_event_bus.flush()  # The last reply's cost comes by another thread.
            return hook(context)
        except Exception as error:
            self._run.stop(error)
            raise HookAborted(str(error), "snaffle") from error

    def before_model(self, context: LLMCallHookContext) -> None:
        tools = [
            ToolDescription(sanitize_tool_name(each.name), each.description, each.args_schema.model_json_schema())
            for each in getattr(context.executor, "tools", None) or ()
        ]
        wait(self._run.before_model(model_calls.system_prompt({"messages": context.messages}), tools))

    def before_tool(self, context: ToolCallHookContext) -> bool:
        try:
            wait(self._run.admit(Call(context.tool_name, context.tool_input)))
        except CallDeniedError as denial:
            self._denials[id(context.tool_input)] = str(denial)
            return False
        return True

    def after_tool(self, context: ToolCallHookContext) -> str | None:
        if denial := self._denials.pop(id(context.tool_input), None):
            return denial
        call = Call(context.tool_name, context.tool_input)
        reviewed = wait(self._run.review(call, context.raw_tool_result, read=_read))
        return reviewed.text if reviewed.replaced or reviewed.remarks else None

    def after_step(self, context: StepContext) -> None:
        if context.kind != "task":
            return
        done = context.payload
        output = done.pydantic or done.json_dict or done.raw
        passed = wait(self._run.answered(context.agent_role or "", context.task.description, output))
        if passed is not output:
            done.raw, done.pydantic, done.json_dict = as_text(passed), None, None


def _read(result: Any) -> tuple[Any, bool]:
    return result, isinstance(result, str) and result.startswith(FAILURES)


@cache
def _listen() -> None:
    """Record replies from the event bus, since no hook follows one that calls a tool, or is told of tokens."""

    @crewai_event_bus.on(LLMCallCompletedEvent)
    def replied(_source: Any, event: LLMCallCompletedEvent) -> None:
        if run := CURRENT.get():
            used = UsageMetrics.from_provider_dict(event.usage)
            recorded = run.after_model(
                event.response if isinstance(event.response, str) else "",
                calls=model_calls.as_calls(event.response) if isinstance(event.response, list) else [],
                model=event.model or "",
                tokens=(used.prompt_tokens, used.completion_tokens) if used else (0, 0),
            )
            wait(recorded)
