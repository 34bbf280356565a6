"""A job's budget and a provider's rate limit, kept in PostgreSQL, so that they hold across machines."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from sqlalchemy import Float, delete, extract, func, insert, select, update
from sqlalchemy.dialects.postgresql import insert as upsert

from snaffle.cluster.tables import job_meters, model_paces
from snaffle.harness.settings import Budget
from snaffle.models import Meter
from snaffle.models.rate_limit import Line, RateLimit
from snaffle.store import Store
from snaffle.trace import Usage

UNITS = ("calls", "input_tokens", "output_tokens", "usd")
# The server's clock, since the nodes' own may disagree.
NOW = extract("epoch", func.clock_timestamp()).cast(Float)


def _units(usage: Usage) -> dict[str, float]:
    """The amounts that a ceiling can be set on."""
    return {unit: getattr(usage, unit) for unit in UNITS}


class SharedMeter(Meter):
    """A job's meter, as one row in the database."""

    def __init__(self, store: Store, job: str, budget: Budget, minutes: float) -> None:
        """`minutes` have passed already."""
        super().__init__(budget, "job")
        self._store, self._job, self._row = store, job, job_meters.c.job == job
        self._started = time.monotonic() - minutes * 60

    @classmethod
    def taking_over(cls, meter: Meter, store: Store, job: str) -> Self:
        with store.transaction() as connection:
            connection.execute(delete(job_meters).where(job_meters.c.job == job))
            connection.execute(insert(job_meters), {"job": job, "admitted": meter.spent.calls, **_units(meter.spent)})
        return cls(store, job, meter.budget, meter.minutes)

    @property
    def spent(self) -> Usage:
        with self._store.transaction() as connection:
            return Usage(*connection.execute(select(*job_meters.c[UNITS]).where(self._row)).one())

    @spent.setter
    def spent(self, usage: Usage) -> None:
        self._update(**_units(usage))

    def admit(self) -> None:
        counting = update(job_meters).where(self._row).values(admitted=job_meters.c.admitted + 1)
        # The row stays locked until the ceilings are checked, and a refusal rolls the count back.
        with self._store.transaction() as connection:
            row = connection.execute(counting.returning(job_meters.c.admitted, *job_meters.c[UNITS])).one()
            self._require_room(replace(Usage(*row[1:]), calls=row.admitted - 1))

    def settle(self, usage: Usage) -> None:
        if usage.calls:
            self.add(usage)
        else:
            self._update(admitted=job_meters.c.admitted - 1)

    def add(self, usage: Usage) -> None:
        self._update(**{unit: job_meters.c[unit] + amount for unit, amount in _units(usage).items()})

    def _update(self, **values: object) -> None:
        with self._store.transaction() as connection:
            connection.execute(update(job_meters).where(self._row).values(values))


class NodeMeter(SharedMeter):
    """A worker's meter. A node can die at any moment, so a reply's cost is added by the transaction that records it."""

    def settle(self, usage: Usage) -> None:
        if not usage.calls:
            super().settle(usage)


class SharedRateLimit(RateLimit):
    """A rate limit in the database. It goes by the model's name, so jobs that share a database wait for each other."""

    def __init__(self, store: Store, rate: float | None) -> None:
        super().__init__(rate)
        self._store = store

    @contextmanager
    def _line(self, model: str) -> Iterator[Line]:
        left = select(model_paces.c.free_at - NOW, model_paces.c.closed_until - NOW).where(model_paces.c.model == model)
        with self._store.transaction(lock=f"pace {model}") as connection:
            found = Line(*connection.execute(left).first() or ())
            line = replace(found)
            yield line
            if line != found:
                times = {"free_at": NOW + line.free_in, "closed_until": NOW + line.closed_for}
                row = upsert(model_paces).values(model=model, **times)
                connection.execute(row.on_conflict_do_update(index_elements=["model"], set_=times))
