"""A run as metrics. They are deltas, since no process lives long enough to keep a running total."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    Gauge,
    Histogram,
    HistogramDataPoint,
    Metric,
    MetricsData,
    NumberDataPoint,
    ResourceMetrics,
    ScopeMetrics,
    Sum,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from snaffle.telemetry.export_range import ExportRange, nanoseconds
from snaffle.text import storable
from snaffle.trace import Judgement, Reply, ToolResult

DELTA = AggregationTemporality.DELTA
# The buckets that the GenAI conventions advise.
SECONDS = [0.01 * 2**power for power in range(14)]
TOKENS = [4**power for power in range(14)]
RUN_SECONDS = [2**power for power in range(14)]
GAUGES = {
    "cpu": ("snaffle.sandbox.cpu.usage", "{cpu}"),
    "memory": ("snaffle.sandbox.memory.usage", "By"),
    "written": ("snaffle.sandbox.disk.written", "By"),
    "disk_free": ("snaffle.machine.disk.free", "By"),
    "machine_cpu": ("snaffle.machine.cpu.utilization", "1"),
    "machine_memory_free": ("snaffle.machine.memory.free", "By"),
    "gpu_memory": ("snaffle.gpu.memory.usage", "By"),
}
Labels = dict[str, str]
Values = Iterable[tuple[Labels, float]]


def of(part: ExportRange, resource: Resource, scope: InstrumentationScope) -> MetricsData:
    metrics = [metric for metric in _metrics(part) if metric.data.data_points]
    return MetricsData([ResourceMetrics(resource, [ScopeMetrics(scope, metrics, "")], "")])


def _metrics(part: ExportRange) -> Iterator[Metric]:
    chat = {"gen_ai.operation.name": "chat", **part.model}
    run = {"gen_ai.agent.name": part.agent, "snaffle.run.role": part.run["role"], "snaffle.run.status": part.status}
    calls, tokens, money, tools, verdicts = (list[tuple[Labels, float]]() for _ in range(5))
    for moment in part.line.moments:
        event, error = moment.event, {"error.type": moment.cause.kind} if moment.cause else {}
        if moment.name == "model":
            calls.append((chat if isinstance(event, Reply) else chat | error, moment.seconds))
        if moment.name == "model" and isinstance(event, Reply):
            tokens.append((chat | {"gen_ai.token.type": "input"}, event.usage.input_tokens))
            tokens.append((chat | {"gen_ai.token.type": "output"}, event.usage.output_tokens))
            money.append((part.model, float(event.usage.usd)))
        elif isinstance(event, ToolResult):
            tool = {"gen_ai.tool.name": storable(moment.name)}
            tools.append((tool | error if event.failed else tool, moment.seconds))
        elif isinstance(event, Judgement):
            verdicts.append(({"snaffle.verdict.action": event.verdict.action}, 1))
    yield _histogram(part, "gen_ai.client.operation.duration", "s", SECONDS, calls)
    yield _histogram(part, "gen_ai.client.token.usage", "{token}", TOKENS, tokens)
    yield _histogram(part, "snaffle.tool.duration", "s", SECONDS, tools)
    yield _histogram(part, "snaffle.run.duration", "s", RUN_SECONDS, [(run, part.ended - part.started)])
    yield _sum(part, "snaffle.runs", "{run}", [(run, 1)])
    yield _sum(part, "snaffle.cost", "{USD}", money)
    yield _sum(part, "snaffle.verdicts", "{verdict}", verdicts)
    if not part.kept:
        return
    for field, (name, unit) in GAUGES.items():
        readings = ((nanoseconds(each.time), getattr(each, field)) for each in part.line.samples)
        labels = {"snaffle.run.id": part.run["id"]}
        points = [NumberDataPoint(labels, time, time, value) for time, value in readings if value is not None]
        yield Metric(name, None, unit, Gauge(points))


def _histogram(part: ExportRange, name: str, unit: str, bounds: Sequence[float], values: Values) -> Metric:
    points = []
    for labels, group in _grouped(values):
        counts = [0] * (len(bounds) + 1)
        for value in group:
            counts[bisect_left(bounds, value)] += 1
        points.append(
            HistogramDataPoint(labels, *_times(part), len(group), sum(group), counts, bounds, min(group), max(group))
        )
    return Metric(name, None, unit, Histogram(points, DELTA))


def _sum(part: ExportRange, name: str, unit: str, values: Values) -> Metric:
    points = [NumberDataPoint(labels, *_times(part), sum(group)) for labels, group in _grouped(values)]
    return Metric(name, None, unit, Sum(points, DELTA, is_monotonic=True))


def _grouped(values: Values) -> list[tuple[Labels, list[float]]]:
    groups: defaultdict[tuple[tuple[str, str], ...], list[float]] = defaultdict(list)
    for labels, value in values:
        groups[tuple(labels.items())].append(value)
    return [(dict(labels), group) for labels, group in groups.items()]


def _times(part: ExportRange) -> tuple[int, int]:
    return nanoseconds(part.started), nanoseconds(part.ended)
