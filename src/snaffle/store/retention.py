"""Old traces are compressed, and later deleted. A run's row stays, with its status, its score and what it cost.

To expire or erase a run with all that quotes it, call `oversight.retention`.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, case, delete, exists, false, func, select, update

from snaffle.store import archive, words
from snaffle.store.database import Store
from snaffle.store.handoffs import handoffs
from snaffle.store.tables import archives, memories, outbox, runs, samples, steps, stops

DAY = 86_400
UNSENT_DAYS = 3
WITH_CONTENT = (runs, steps, stops, archives, handoffs, words.run_words)
KEPT_RUNS = "kept_runs"
"""The key under which a memory's data lists the runs whose traces must not expire."""
Forget = Callable[[Connection, str], None]
"""Deletes what another package's tables hold of a run, in the transaction that expires it."""


@dataclass
class Tidied:
    compressed: int = 0
    expired: int = 0
    cited: int = 0
    """Old enough to expire, but kept for a memory that cites them, such as a lesson."""
    finished: bool = True


def tidy_traces(store: Store, project: Path, days: float, forget: Forget, *, seconds: float, now: float) -> Tidied:
    """Expire and compress one run a transaction, so that it can stop after `seconds` and go on the next time."""
    deadline, done = time.monotonic() + seconds, Tidied()
    cutoff, sibling = now - days * DAY, runs.alias()
    kept = select(runs.c.id).where(runs.c.project == str(project), runs.c.expired == false())
    old = kept.where(runs.c.ended < now - DAY)
    # A job resumes from its runs, so they expire together.
    recent = exists().where(sibling.c.job == runs.c.job, func.coalesce(sibling.c.ended, sibling.c.started) >= cutoff)
    # Nobody ends an SDK run whose worker was killed.
    active = exists().where(steps.c.run == runs.c.id, steps.c.time >= cutoff)
    abandoned = kept.where(runs.c.role == "sdk", runs.c.ended.is_(None), runs.c.started < min(cutoff, now - DAY))
    with store.transaction() as connection:
        unsent = outbox.c.created < now - UNSENT_DAYS * DAY, ~outbox.c.destination.startswith("server-")
        connection.execute(delete(outbox).where(*unsent))
        stale = {*connection.scalars(old.where(~recent)), *connection.scalars(abandoned.where(~active))}
        loose = set(connection.scalars(old.where(exists().where(steps.c.run == runs.c.id))))
    expire_handoffs(store, project, cutoff)
    cited = stale & _cited(store) if stale else set()
    done.cited, expiring = len(cited), stale - cited
    for run in (*expiring, *(loose - expiring)):
        if time.monotonic() > deadline and done.expired + done.compressed:
            done.finished = False
            break
        if run in expiring:
            expire_trace(store, run, forget, whole=False)
            done.expired += 1
        else:
            with store.transaction(lock="memory") as connection:  # Forgetting a memory rewrites traces.
                archive.pack(connection, run)
            done.compressed += 1
    return done


def expire_handoffs(store: Store, project: Path, before: float) -> None:
    with store.transaction() as connection:
        connection.execute(delete(handoffs).where(handoffs.c.project == str(project), handoffs.c.time < before))


def _cited(store: Store) -> set[str]:
    citing = select(memories.c.data).where(memories.c.data.contains(f'"{KEPT_RUNS}"', autoescape=True))
    with store.transaction() as connection:
        return {run for data in connection.scalars(citing) for run in json.loads(data).get(KEPT_RUNS, ())}


def expire_trace(store: Store, run: str, forget: Forget, *, whole: bool) -> None:
    """Delete a run's content. With `whole`, its task's id and its subject go too."""
    origin_file(store, run).unlink(missing_ok=True)
    # In a job, `task` is a task's id. A session and an SDK run have the start of their request there.
    task = "" if whole else case((runs.c.job == runs.c.id, ""), else_=runs.c.task)
    blank = {"result": None, "title": "", "task": task, "feedback": "", "expired": True, "exported": 0}
    if whole:  # Otherwise the subject stays, since an erasure must still find the copy on a server.
        blank["subject"] = ""
    with store.transaction(lock=run) as connection:
        for name in (run, f"{run}-grade"):
            for table in (steps, samples, stops, archives, handoffs):
                connection.execute(delete(table).where(table.c.run == name))
            forget(connection, name)
        connection.execute(update(runs).where(runs.c.id == run).values(blank))
        words.index_run(connection, run)


def origin_file(store: Store, run: str) -> Path:
    """The file that holds the task that a run started from."""
    return store.folder / "origins" / f"{re.sub(r'[^A-Za-z0-9_-]', '_', run)}.json"
