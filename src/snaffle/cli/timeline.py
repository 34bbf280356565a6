"""Runs as the terminal shows them: a list, and one run's steps, as they happen or afterwards."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from snaffle.cli.output import table
from snaffle.secrets import redact
from snaffle.telemetry import Moment, Timeline
from snaffle.telemetry.causes import size
from snaffle.trace import Event, Judgement, Prompt, Reply, ToolResult, Usage

log = logging.getLogger(__name__)

WIDEST = 60
Row = Mapping[str, Any]


def listing(runs: Sequence[Row]) -> str:
    rows = [
        (
            run["id"],
            datetime.fromtimestamp(run["started"]).strftime("%Y-%m-%d %H:%M"),
            run["status"],
            run["role"],
            _duration(run["ended"] - run["started"]) if run["ended"] else "",
            run["calls"],
            run["input_tokens"] + run["output_tokens"],
            _cost(Usage.of(run)),
            _line(run["title"] if run["title"] and run["task"] == "task" else run["task"]),
        )
        for run in runs
    ]
    return table(("run", "started", "status", "role", "took", "calls", "tokens", "cost", "task"), rows)


def steps(run: Row, line: Timeline) -> str:
    shown = list(filter(_tells, line.moments))
    start = min([run["started"], *(each.started for each in shown)])
    rows = [
        (
            _duration(each.started - start),
            _duration(each.seconds),
            *_resources(each, line),
            _line(each.name),
            _line(_subject(each)),
        )
        for each in shown
    ]
    head, *lines = table(("at", "took", "cpu", "memory", "step", ""), rows).split("\n")
    indent = " " * head.index("step")
    told = (
        f"{text}\n{indent}^ {each.cause.blame}: {' '.join(each.cause.text.split())}" if each.cause else text
        for text, each in zip(lines, shown, strict=True)
    )
    return "\n".join([head, *told])


def ending(run: Row, line: Timeline) -> str:
    usage = Usage.of(run)
    took = f" in {_duration(run['ended'] - run['started'])}" if run["ended"] else ""
    lines = [f"status: {run['status']}", f"usage: {usage}{took}"]
    if line.cause and line.cause.blame != "user":
        lines.append(f"cause: the {line.cause.blame}. {line.cause.text}")
    if run["expired"]:
        lines.append("Its trace has expired. To keep traces longer, raise days under [telemetry].")
    return "\n".join(lines)


def narrate(event: Event) -> None:
    """A line for each tool call that was made, and for each objection."""
    match event:
        case ToolResult():
            log.info("%s %s", event.call.tool, _line(redact(_done(event))))
        case Judgement(verdict) if verdict.action != "allow":
            log.info("%s: %s", verdict.action, _line(redact(verdict.reason), 2 * WIDEST))


def _done(result: ToolResult) -> str:
    return f"{'failed: ' if result.failed else ''}{next(iter(result.call.input.values()), '')}"


def _tells(moment: Moment) -> bool:
    """Whether a step is worth a line: not the system prompt, a note, or the pass of a call that no rule named."""
    match event := moment.event:
        case Judgement():
            return bool(moment.cause or event.verdict.source or event.verdict.action != "allow")
        case Prompt():
            return event.role == "user"
    return moment.name == "model" or isinstance(event, ToolResult)


def _subject(moment: Moment) -> str:
    match event := moment.event:
        case Reply():
            tools = ", ".join(call.tool for call in event.calls)
            return event.text or (tools and f"calls {tools}")
        case ToolResult():
            return _done(event)
        case Judgement():
            return f"{event.verdict.source}: {event.verdict.reason}".removeprefix(": ")
    return event.text if moment.number is not None else "failed"


def _resources(moment: Moment, line: Timeline) -> tuple[str, str]:
    """A step's CPU and memory. One much shorter than the time between samples has no figures of its own."""
    samples = line.around(moment.started, moment.ended)
    if not samples or moment.seconds < 0.2 or not isinstance(moment.event, ToolResult | Judgement):
        return "", ""
    return f"{max(each.cpu for each in samples):.1f}", size(max(each.memory for each in samples))


def _cost(usage: Usage) -> str:
    if usage.unpriced_calls:
        return f">${usage.usd:,.2f}" if usage.usd else "unknown"
    return f"${usage.usd:,.2f}" if usage.usd else ""


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"


def _line(text: str, widest: int = WIDEST) -> str:
    line = " ".join(text[: 10 * widest].split())
    return line if len(line) <= widest else f"{line[: widest - 1]}…"
