"""Expiring and erasing runs, together with the requests and the outcomes that quote their calls."""

import math
import time
from pathlib import Path

from sqlalchemy import Connection, delete, false, select, update

from snaffle.oversight.queue import stored_run_id
from snaffle.oversight.tables import outcomes, requests
from snaffle.oversight.text import label
from snaffle.store import Store
from snaffle.store import retention as traces
from snaffle.store.retention import DAY, Tidied
from snaffle.store.tables import runs

__all__ = ["DAY", "WITH_CONTENT", "erase_run", "tidy"]

WITH_CONTENT = (*traces.WITH_CONTENT, requests, outcomes)
"""The tables to scrub after an erasure."""


def tidy(store: Store, project: Path, days: float, *, seconds: float = math.inf, now: float | None = None) -> Tidied:
    """Compress and expire a project's old traces, and delete its old requests that belong to no kept run."""
    now = now or time.time()
    kept = select(runs.c.id).where(runs.c.project == str(project), runs.c.expired == false())
    lapsed = requests.c.project == str(project), requests.c.created < now - days * DAY, requests.c.expires < now
    with store.transaction() as connection:
        connection.execute(delete(requests).where(*lapsed, requests.c.run.not_in(kept)))
    return traces.tidy_traces(store, project, days, _forget, seconds=seconds, now=now)


def erase_run(store: Store, run: str) -> None:
    """Delete all of a run's content now, and whose it was. `store.scrub(WITH_CONTENT)` then clears the disk."""
    traces.expire_trace(store, run, _forget, whole=True)


def _forget(connection: Connection, run: str) -> None:
    """Delete a run's requests. Its outcomes still count for trust, without their text."""
    connection.execute(delete(requests).where(requests.c.run == stored_run_id(run)))
    connection.execute(update(outcomes).where(outcomes.c.run == label(run)).values(note=""))
