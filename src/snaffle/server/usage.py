"""What was spent, by whom and on which model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import Integer, cast, func, insert, select

from snaffle import sheets
from snaffle.models import price_of
from snaffle.server.projects import Project
from snaffle.store import Store
from snaffle.store.quotas import BILLED, LOCAL, OWNED, USER, owners
from snaffle.store.tables import runs
from snaffle.trace import Usage

DAY = 86_400
EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Charge:
    """What one user spent on one model in one project, in the runs that began on one day in UTC."""

    day: date
    project: str
    user: str
    model: str
    runs: int
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None
    """What the calls with a known price cost. None when no call's price is known."""
    unpriced_calls: int
    cache_read_tokens: int
    cache_write_tokens: int


def own(store: Store, job: str, user: str) -> None:
    """Bill a job's runs to a user. The first to claim it keeps it."""
    with store.transaction(lock=f"owner {job}") as connection:
        if not connection.scalar(select(owners.c.user).where(owners.c.job == job)):
            connection.execute(insert(owners), {"job": job, "user": user})


def owners_of(store: Store, jobs: Sequence[str]) -> dict[str, str]:
    with store.transaction() as connection:
        found = connection.execute(select(owners).where(owners.c.job.in_(jobs)))
        return defaultdict(lambda: LOCAL, {row.job: row.user for row in found})


def this_month() -> date:
    return datetime.now(UTC).date().replace(day=1)


def is_priced(model: str) -> bool:
    return price_of(model, Usage()) is not None


def usage_of(row: Mapping[Any, Any]) -> Usage:
    """A row's usage. Snaffle 0.1 recorded a call with no known price as free."""
    usage = Usage.of(row)
    unmarked = usage.calls and not usage.usd and not usage.unpriced_calls
    return replace(usage, unpriced_calls=usage.calls) if unmarked and not is_priced(row["model"]) else usage


def charges(store: Store, projects: Sequence[Project], first: date, last: date = date.max) -> list[Charge]:
    names = {str(project.folder): project.name for project in projects}
    # SQLite's cast cuts a fraction off, and PostgreSQL's rounds it.
    days = runs.c.started / DAY
    day = cast(days if store.engine.name == "sqlite" else func.floor(days), Integer).label("day")
    keys = day, runs.c.project, USER.label("who"), runs.c.model
    sums = (cast(func.sum(runs.c[name]), runs.c[name].type).label(name) for name in vars(Usage()))
    period = runs.c.started >= (first - EPOCH).days * DAY, runs.c.started < ((last - EPOCH).days + 1) * DAY
    query = select(*keys, func.count().label("runs"), *sums).select_from(OWNED).where(runs.c.project.in_(names))
    with store.transaction() as connection:
        rows = connection.execute(query.where(BILLED, *period).group_by(*keys).order_by(*keys)).mappings().all()
    return [_charge(row, names[row["project"]]) for row in rows]


def as_csv(rows: Sequence[Charge]) -> str:
    """Charges as CSV. An unknown cost is an empty cell."""
    return sheets.as_csv((column.name for column in fields(Charge)), map(astuple, rows))


def _charge(row: Mapping[Any, Any], project: str) -> Charge:
    usage = usage_of(row)
    usd = None if usage.unpriced_calls and not usage.usd else round(usage.usd, 6)
    amounts: dict[str, Any] = vars(usage) | {"usd": usd}
    return Charge(EPOCH + timedelta(row["day"]), project, row["who"], row["model"], row["runs"], **amounts)
