"""The figures that alerts watch, from the totals of a project's runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, case, exists, func, literal, select

from snaffle.harness.settings import AlertSettings
from snaffle.store import Store
from snaffle.store.quotas import BILLED
from snaffle.store.tables import runs, stops
from snaffle.text import counted

OWN_ROLES = ("run", "sdk", "interactive")
"""The user's own runs. A job's runs try harnesses that may well be bad."""
NOT_THE_HARNESS = ("interrupted", "died", "provider")
FAILED = runs.c.status.not_in(("done", "degraded", "blocked"))
"""A run that the rules blocked is a guard at work, and no error."""


@dataclass(frozen=True)
class Metric:
    name: str
    amount: ColumnElement[Any]
    per: ColumnElement[Any] | None
    """What the amount is divided by. None for a total."""
    form: str


ONE = case((runs.c.ended.is_not(None), 1), else_=0)
METRICS = {
    "error_rate": Metric("the error rate", case((FAILED, 1), else_=0), literal(1), "{:.1%}"),
    "tool_error_rate": Metric("the tools' error rate", runs.c.tool_errors, runs.c.tool_calls, "{:.1%}"),
    "latency_ms": Metric(
        "the model's mean latency",
        runs.c.model_seconds * 1000,
        case((runs.c.model_seconds > 0, runs.c.calls), else_=0),
        "{:,.0f} ms",
    ),
    "run_seconds": Metric("the mean length of a run", runs.c.ended - runs.c.started, ONE, "{:,.1f} s"),
    "usd": Metric("the spending", runs.c.usd, None, "${:,.2f}"),
    "tokens": Metric("the use of tokens", runs.c.input_tokens + runs.c.output_tokens, None, "{:,.0f}"),
}


@dataclass(frozen=True)
class Measure:
    alert: AlertSettings
    value: float | None
    """None while there are too few runs to say."""
    runs: int

    @property
    def is_over(self) -> bool:
        return self.value is not None and self.value > self.alert.above

    @property
    def is_within(self) -> bool:
        return self.value is not None and self.value <= self.alert.above

    def __str__(self) -> str:
        metric = METRICS[self.alert.metric]
        count = counted(self.runs, "run")
        if self.value is not None:
            state = f"is {metric.form.format(self.value)} over {count}"
        elif self.runs < self.alert.runs:
            state = f"needs {self.alert.runs} runs, and has {self.runs}"
        else:
            state = f"has no call to go by in {count}"
        return f"{metric.name} {state} (limit {metric.form.format(self.alert.above)})"


def own_runs(project: Path, excused: tuple[str, ...] = ("interrupted",)) -> list[ColumnElement[bool]]:
    """The conditions for the runs that count in a rate. One that failed after an `excused` kind of stop does not."""
    stopped = exists().where(stops.c.run == runs.c.id, stops.c.kind.in_(excused))
    over = runs.c.ended.is_not(None) | (runs.c.status == "interrupted")
    return [runs.c.project == str(project), over, runs.c.role.in_(OWN_ROLES), ~(FAILED & stopped)]


def measure(store: Store, project: Path, alert: AlertSettings, since: float = 0, *, version: str = "") -> Measure:
    """An alert's figure over the runs that ended after `since`. A total counts what jobs spend too.

    A `version` of the harness is judged without the runs that a provider's outage ended.
    """
    metric = METRICS[alert.metric]
    query = select(func.count(), func.sum(metric.amount), func.sum(0 if metric.per is None else metric.per))
    if metric.per is None:
        which = [runs.c.project == str(project), BILLED]
    elif version:
        which = [*own_runs(project, NOT_THE_HARNESS), runs.c.harness == version]
    else:
        which = own_runs(project)
    # A run that was interrupted can go on, so it has not ended. It counts from when it stopped.
    stopped = exists().where(stops.c.run == runs.c.id, stops.c.time > since)
    recent = (runs.c.ended > since) | (runs.c.ended.is_(None) & (runs.c.status == "interrupted") & stopped)
    with store.transaction() as connection:
        count, amount, per = connection.execute(query.where(*which, recent)).one()
    if metric.per is None:
        return Measure(alert, float(amount or 0), count)
    return Measure(alert, float(amount) / float(per) if count >= alert.runs and per else None, count)
