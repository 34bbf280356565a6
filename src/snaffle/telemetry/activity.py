"""What an unfinished run is doing now, read from the end of its trace."""

import time
from dataclasses import dataclass

from sqlalchemy import func, select

from snaffle.store import Store
from snaffle.store.tables import samples, steps
from snaffle.trace import Call, Judgement, Reply, ToolResult

LAST_STEPS = 60
SILENT_SECONDS = 10 * 60


@dataclass(frozen=True)
class Activity:
    text: str
    since: float
    call: Call | None = None
    """The tool call that is running."""
    until: float | None = None
    """When a wait ends."""


def silent_since(store: Store, run: str, started: float) -> float | None:
    """When an unfinished run last recorded anything, if that is so long ago that it may have died."""
    with store.transaction() as connection:
        times = (connection.scalar(select(func.max(each.c.time)).where(each.c.run == run)) for each in (steps, samples))
        last = max(started, *(each or 0 for each in times))
    return last if time.time() - last > SILENT_SECONDS else None


def activity_of(store: Store, run: str, started: float) -> Activity:
    latest = store.steps(run, max(store.count_steps(run) - LAST_STEPS, 0))
    since = latest[-1].ended if latest else started
    if waits := [stop for stop in store.stops(run) if stop.kind == "wait" and stop.time > time.time()]:
        return Activity(waits[-1].text.removesuffix("."), since, until=waits[-1].time)
    if not latest:
        return Activity("Setting up the workspace", since)
    pending: list[Call] = []
    for event in (step.event for step in latest):
        if isinstance(event, Reply):
            pending = list(event.calls)
        elif isinstance(event, ToolResult):
            pending = pending[1:]
    if pending:
        return Activity(f"Running {pending[0].tool}", since, pending[0])
    last = latest[-1].event
    checking = isinstance(last, Reply) or (isinstance(last, Judgement) and last.verdict.kind in ("check", "sensor"))
    return Activity("Checking the work" if checking else "Waiting for the model", since)
