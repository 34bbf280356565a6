"""The store, as the one worker that holds a run writes to it."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert as upsert

from snaffle.cluster import checkpoint
from snaffle.cluster.checkpoint import Checkpoint
from snaffle.cluster.limits import NodeMeter
from snaffle.cluster.tables import run_holders
from snaffle.errors import StoreError
from snaffle.store import Store
from snaffle.trace import Event, Prompt, Reply


class LeasedStore(Store):
    """A store that holds the lease on one run, and records a step, its files and its cost in one transaction.

    Making one takes the run from whoever held it. A node that was only cut off can then record nothing more.
    """

    def __init__(self, store: Store, run: str, folder: Path) -> None:
        vars(self).update(vars(store), folder=folder)
        self.checkpoint: Checkpoint | None = None
        self.meter: NodeMeter | None = None
        self._run, self._holder, self._open = run, uuid.uuid4().hex, threading.local()
        self._row = run_holders.c.run == run
        row = upsert(run_holders).values(run=run, holder=self._holder)
        with self.transaction() as connection:
            connection.execute(row.on_conflict_do_update(index_elements=["run"], set_={"holder": self._holder}))

    def record(self, run: str, number: int, step: Event, **times: float | None) -> None:
        with self._held() as connection:
            if self.checkpoint and not isinstance(step, Prompt | Reply):
                self.checkpoint.save(connection)
            super().record(run, number, step, **times)
            if self.meter and isinstance(step, Reply) and step.usage.calls:
                self.meter.add(step.usage)

    def finish(self, run: str, status: str, result: str | None, ended: float | None = None) -> None:
        with self._held() as connection:
            super().finish(run, status, result, ended)
            if result:
                checkpoint.discard(connection, run)

    def close(self) -> None:
        with self.transaction() as connection:
            connection.execute(delete(run_holders).where(self._row, run_holders.c.holder == self._holder))

    @contextmanager
    def transaction(self, lock: str = "") -> Iterator[Connection]:
        """A transaction. One that starts inside another is part of it."""
        if connection := getattr(self._open, "connection", None):
            if lock:
                self._database.lock(connection, lock)
            yield connection
            return
        with super().transaction(lock) as self._open.connection:
            try:
                yield self._open.connection
            finally:
                self._open.connection = None

    @contextmanager
    def _held(self) -> Iterator[Connection]:
        with self.transaction() as connection:
            if connection.scalar(select(run_holders.c.holder).where(self._row).with_for_update()) != self._holder:
                raise StoreError(f"Run {self._run} was given to another worker.")
            yield connection
