"""A run as a trajectory in ATIF, Harbor's format."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from snaffle.run import Run
from snaffle.store import Store
from snaffle.trace import Call, Judgement, Prompt, Reply, ToolResult, describe

Json = dict[str, Any]


def trajectory(store: Store, run: Run, agent: str, model: str) -> Json:
    steps = _Steps(model)
    for step in store.steps(run.id):
        event, when = step.event, datetime.fromtimestamp(step.ended, UTC).isoformat()
        if isinstance(event, Prompt):
            steps.add(event.role, event.text, timestamp=when)
        elif isinstance(event, Reply):
            steps.reply(event, when)
        elif isinstance(event, ToolResult):
            steps.observe(event)
        elif not isinstance(event, Judgement) or event.verdict.source:
            steps.add("system", describe(event), timestamp=when, extra={"kind": event.kind})
    if not steps.all:
        steps.add("system", run.reason)
    usage = run.usage
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": run.id,
        "trajectory_id": run.id,
        "agent": {"name": f"snaffle/{agent}", "version": version("snaffle"), "model_name": model},
        "steps": steps.all,
        "final_metrics": {
            "total_prompt_tokens": usage.input_tokens,
            "total_completion_tokens": usage.output_tokens,
            "total_cost_usd": usage.usd,
            "total_steps": len(steps.all),
        },
        "extra": {"task": run.task, "harness": run.harness, "status": run.status},
    }


class _Steps:
    """A trajectory's steps. ATIF wants each result in the step that made its call, whatever came between."""

    def __init__(self, model: str) -> None:
        self.all: list[Json] = []
        self._model = model
        self._speaking: Json | None = None
        self._open: list[tuple[Call, Json, str]] = []

    def add(self, source: str, message: str, **more: object) -> Json:
        self.all.append({"step_id": len(self.all) + 1, "source": source, "message": message, **more})
        return self.all[-1]

    def reply(self, reply: Reply, when: str) -> None:
        usage = reply.usage
        metrics = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "cost_usd": usage.usd}
        self._speaking = self.add("agent", reply.text, timestamp=when, model_name=self._model, metrics=metrics)
        self._open += map(self._call, reply.calls)

    def observe(self, result: ToolResult) -> None:
        """Add a result to its call's step. A call that came from a code block is in no reply, and is added here."""
        asked = (number for number, (call, *_) in enumerate(self._open) if _same(call, result.call))
        number = next(asked, None)
        _, step, name = self._call(result.call) if number is None else self._open.pop(number)
        step.setdefault("observation", {"results": []})["results"].append(
            {"source_call_id": name, "content": result.text}
        )

    def _call(self, call: Call) -> tuple[Call, Json, str]:
        step = self._speaking = self._speaking or self.add("agent", "")
        calls = step.setdefault("tool_calls", [])
        name = f"call-{step['step_id']}-{len(calls) + 1}"
        calls.append({"tool_call_id": name, "function_name": call.tool, "arguments": call.input})
        return call, step, name


def _same(one: Call, other: Call) -> bool:
    return one.id == other.id if one.id else one == other
