"""A run as spans by the GenAI conventions, and as log records that point to them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from snaffle.secrets import redact
from snaffle.telemetry.causes import Cause
from snaffle.telemetry.export_range import ExportRange, nanoseconds
from snaffle.telemetry.timelines import Moment
from snaffle.text import storable
from snaffle.trace import Event, Judgement, Prompt, Reply, ToolResult

LONGEST_TEXT = 8000
MOST_MESSAGES = 20
Attributes = dict[str, Any]


@dataclass
class _Draft:
    name: str
    attributes: Attributes
    content: Attributes = field(default_factory=dict)
    """What quotes the user, the model or a tool, and so is exported only on request."""
    error: str = ""
    kind: SpanKind = SpanKind.INTERNAL


def of(part: ExportRange, resource: Resource, scope: InstrumentationScope) -> list[ReadableSpan]:
    here = {moment.number for moment in part.line.moments}
    # A tool call's span takes in the verdicts on it, which come before and after the call itself.
    times = {moment.number: [moment.started, moment.ended] for moment in part.line.moments}
    for child in part.line.moments:
        if child.parent is not None and child.parent in here:
            times[child.parent] += times[child.number]
    spans = []
    for moment, draft in _drafts(part):
        if not moment:
            started, ended = part.started, part.ended
        elif moment.number is None:
            started, ended = moment.started, moment.ended
        else:
            started, ended = min(times[moment.number]), max(times[moment.number])
        parent = None
        if moment:
            parent = _context(part, moment.parent if moment.parent in here else None)
        spans.append(
            ReadableSpan(
                _clean(draft.name),
                _context(part, moment),
                parent,
                resource,
                _attributes(part, moment, draft),
                kind=draft.kind,
                status=Status(StatusCode.ERROR, draft.error) if draft.error else Status(),
                start_time=nanoseconds(started),
                end_time=nanoseconds(ended),
                instrumentation_scope=scope,
            )
        )
    return spans


def logs_of(part: ExportRange, resource: Resource, scope: InstrumentationScope) -> list[ReadableLogRecord]:
    """A run's log records: one for its end, and one for each objection and each step with a cause."""
    records = []
    for moment, draft in _drafts(part):
        attributes = _attributes(part, moment, draft)
        if moment and not moment.cause and attributes.get("snaffle.verdict.action", "allow") == "allow":
            continue
        if moment:
            severity, said, time = SeverityNumber.WARN, draft.name, nanoseconds(moment.ended)
        else:
            severity = SeverityNumber.ERROR if part.failed else SeverityNumber.INFO
            said, time = f"run {part.run['id']} ended as {part.status}", nanoseconds(part.ended)
        record = LogRecord(
            timestamp=time,
            observed_timestamp=time,
            context=set_span_in_context(NonRecordingSpan(_context(part, moment))),
            severity_number=severity,
            severity_text=severity.name,
            body=_clean(f"{said}. {attributes.get('snaffle.cause.text', '')}".strip()),
            attributes={name: value for name, value in attributes.items() if name.startswith(("snaffle.", "error."))},
            event_name="snaffle.step" if moment else "snaffle.run",
        )
        records.append(ReadableLogRecord(record, resource, scope))
    return records


def _drafts(part: ExportRange) -> Iterator[tuple[Moment | None, _Draft]]:
    yield None, _of_run(part)
    new: list[Event] = []
    for moment in part.line.moments:
        event = moment.event
        if moment.name == "model":
            yield moment, _of_model_call(part, moment, new)
            new = []
        elif isinstance(event, ToolResult):
            yield moment, _of_tool_call(moment, event)
        elif isinstance(event, Judgement):
            yield moment, _of_verdict(event)
        if isinstance(event, Prompt | ToolResult):
            new.append(event)


def _of_run(part: ExportRange) -> _Draft:
    replies = [each.event for each in part.line.moments if isinstance(each.event, Reply)]
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": part.agent,
        **part.model,
        # Not under gen_ai.usage, where a sum over spans would count each token twice.
        "snaffle.run.input_tokens": sum(each.usage.input_tokens for each in replies),
        "snaffle.run.output_tokens": sum(each.usage.output_tokens for each in replies),
        "snaffle.run.usd": float(sum(each.usage.usd for each in replies)),
        "snaffle.run.status": part.status,
        **{f"snaffle.run.{name}": part.run[name] for name in ("role", "job", "project", "harness")},
    }
    task = {"snaffle.run.task": part.run["title"] or part.run["task"]}
    return _Draft(f"invoke_agent {part.agent}", attributes, task, part.status if part.failed else "")


def _of_model_call(part: ExportRange, moment: Moment, new: list[Event]) -> _Draft:
    """A model call's span. Its input is only what is `new`, or the export would grow with the square of the run."""
    name = f"chat {part.model.get('gen_ai.request.model', '')}".strip()
    draft = _Draft(name, {"gen_ai.operation.name": "chat", **part.model}, kind=SpanKind.CLIENT)
    draft.content["gen_ai.input.messages"] = json.dumps(list(map(_message, new[-MOST_MESSAGES:])))
    reply = moment.event
    if not isinstance(reply, Reply) or reply.overflow:
        draft.error = _error_type(moment)
        return draft
    finish = "tool_call" if reply.calls else "stop"
    if reply.cut_off:
        finish = "length"
    draft.attributes |= {
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.response.finish_reasons": (finish,),
        "snaffle.usd": float(reply.usage.usd),
    }
    draft.content["gen_ai.output.messages"] = json.dumps([_message(reply) | {"finish_reason": finish}])
    return draft


def _of_tool_call(moment: Moment, result: ToolResult) -> _Draft:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": moment.name,
        "gen_ai.tool.type": "function",
    }
    content = {
        "gen_ai.tool.call.arguments": _cut(json.dumps(result.call.input)),
        "gen_ai.tool.call.result": _cut(result.text),
    }
    error = _error_type(moment) if result.failed else ""
    return _Draft(f"execute_tool {moment.name}", attributes | {"gen_ai.tool.call.id": result.call.id}, content, error)


def _error_type(moment: Moment) -> str:
    return moment.cause.kind if moment.cause else "_OTHER"


def _of_verdict(judged: Judgement) -> _Draft:
    verdict = judged.verdict
    attributes = {f"snaffle.verdict.{name}": getattr(verdict, name) for name in ("action", "source", "confidence")}
    return _Draft(f"verdict {verdict.action}", attributes, {"snaffle.verdict.reason": _cut(verdict.reason)})


def _attributes(part: ExportRange, moment: Moment | None, draft: _Draft) -> Attributes:
    found = draft.attributes | {
        "gen_ai.conversation.id": part.run["id"],
        "snaffle.run.id": part.run["id"],
        "error.type": draft.error,
    }
    if part.content:
        found |= draft.content
    found |= _of_cause(moment.cause if moment else part.line.cause, part.content)
    samples = part.line.around(moment.started, moment.ended) if moment else part.line.samples
    if samples:
        found |= {
            "snaffle.sandbox.cpu.max": max(each.cpu for each in samples),
            "snaffle.sandbox.memory.max": max(each.memory for each in samples),
            "snaffle.machine.cpu.max": max(each.machine_cpu for each in samples),
            "snaffle.gpu.memory.max": max(each.gpu_memory or 0 for each in samples) or None,
        }
    return {
        name: _clean(value) if isinstance(value, str) else value
        for name, value in found.items()
        if value not in (None, "")
    }


def _of_cause(cause: Cause | None, content: bool) -> Attributes:
    if not cause:
        return {}
    # A provider's error can quote the prompt.
    text = cause.text if content or cause.kind not in ("provider", "model_error") else "The model call failed."
    return {"snaffle.cause.kind": cause.kind, "snaffle.cause.blame": cause.blame, "snaffle.cause.text": text}


def _message(event: Event) -> Attributes:
    if isinstance(event, ToolResult):
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": event.call.id, "response": _cut(event.text)}],
        }
    assert isinstance(event, Prompt | Reply)
    parts = [{"type": "text", "content": _cut(event.text)}] if event.text else []
    if isinstance(event, Prompt):
        return {"role": event.role, "parts": parts}
    for call in event.calls:
        parts.append({"type": "tool_call", "id": call.id, "name": call.tool, "arguments": _cut(json.dumps(call.input))})
    return {"role": "assistant", "parts": parts}


def _context(part: ExportRange, of: Moment | int | None) -> SpanContext:
    return SpanContext(part.trace_id, part.span_id(of), is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _cut(text: str) -> str:
    """Text cut to length. It is redacted first, since half a secret is not recognised."""
    text = redact(text)
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}… [{len(text):,} characters in all]"


def _clean(text: str) -> str:
    return storable(redact(text))
