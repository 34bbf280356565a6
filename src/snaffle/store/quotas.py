"""Monthly quotas on a served project's model calls. They are checked before each call leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import BigInteger, Column, Float, MetaData, String, Table, delete, func, insert, select

from snaffle.errors import OverBudgetError
from snaffle.store.database import Store
from snaffle.store.tables import runs
from snaffle.text import counted

metadata = MetaData()

projects = Table(
    "projects",
    metadata,
    Column("name", String, primary_key=True),
    Column("folder", String, nullable=False, unique=True),
)

owners = Table(
    "owners",
    metadata,
    Column("job", String, primary_key=True),
    Column("user", String, nullable=False),
)

quotas = Table(
    "quotas",
    metadata,
    Column("project", String, primary_key=True),
    Column("user", String, primary_key=True),
    Column("model", String, primary_key=True),
    Column("calls", BigInteger),
    Column("tokens", BigInteger),
    Column("usd", Float),
)

Unit = Literal["calls", "tokens", "usd"]
UNITS: tuple[Unit, ...] = ("calls", "tokens", "usd")
LOCAL = "(local)"
"""The user of runs that began on the server's machine, and not through the API."""
USER = func.coalesce(owners.c.user, LOCAL)
OWNED = runs.outerjoin(owners, owners.c.job == runs.c.job)
BILLED = runs.c.role != "imported"
"""An imported transcript was paid for elsewhere."""


class QuotaError(OverBudgetError):
    """The next model call would pass a quota."""

    def __init__(self, message: str) -> None:
        super().__init__("quota", "")
        self.args = (message,)

    def __reduce__(self) -> tuple[Any, ...]:
        return QuotaError, self.args


@dataclass(frozen=True)
class Quota:
    """Caps for a calendar month, in UTC. With no user and no model, they are the whole project's."""

    user: str = ""
    model: str = ""
    calls: int | None = None
    tokens: int | None = None
    usd: float | None = None

    def covers(self, user: str, model: str) -> bool:
        """Whether the quota applies. Case never matters, and a model without a provider matches every provider."""
        if self.user and self.user.lower() != user.lower():
            return False
        return not self.model or _same_model(self.model, model)

    def describe(self, unit: Unit) -> str:
        cap = getattr(self, unit)
        amount = f"${cap:,.10g}" if unit == "usd" else counted(cap, unit.removesuffix("s"))
        text = f"quota of {amount} for {self.user or 'the project'}"
        return f"{text} on {self.model}" if self.model else text


@dataclass(frozen=True)
class Quotas:
    store: Store
    project: str
    """The project's name on the server."""

    def all(self) -> list[Quota]:
        query = select(*(column for column in quotas.c if column.name != "project")).where(self._ours)
        with self.store.transaction() as connection:
            return [Quota(*row) for row in connection.execute(query.order_by(quotas.c.user, quotas.c.model))]

    def set(self, user: str, model: str, caps: Mapping[str, Any]) -> None:
        """Change only the caps that are named. None removes one, and a quota with none left goes."""
        same = self._ours, func.lower(quotas.c.user) == user.lower(), func.lower(quotas.c.model) == model.lower()
        with self.store.transaction(lock="quotas") as connection:
            rows = connection.execute(delete(quotas).where(*same).returning(quotas)).mappings().all()
            kept: dict[str, Any] = {
                unit: min((row[unit] for row in rows if row[unit] is not None), default=None) for unit in UNITS
            }
            quota = Quota(user, model, **{**kept, **caps})
            if quota != Quota(user, model):
                connection.execute(insert(quotas), asdict(quota) | {"project": self.project})

    def used(self, wanted: Sequence[Quota]) -> list[dict[Unit, float]]:
        """What the runs that began this month have spent under each of these quotas."""
        month = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0).timestamp()
        folder = select(projects.c.folder).where(projects.c.name == self.project).scalar_subquery()
        amounts = runs.c.calls, runs.c.input_tokens + runs.c.output_tokens, runs.c.usd
        sums = (func.sum(amount).label(unit) for unit, amount in zip(UNITS, amounts, strict=True))
        query = select(owners.c.user, runs.c.model, *sums).select_from(OWNED).group_by(owners.c.user, runs.c.model)
        query = query.where(BILLED, runs.c.project == folder, runs.c.started >= month)
        with self.store.transaction() as connection:
            rows = connection.execute(query).mappings().all()
        covered = ([row for row in rows if quota.covers(row["user"] or LOCAL, row["model"])] for quota in wanted)
        return [{unit: float(sum(row[unit] for row in part)) for unit in UNITS} for part in covered]

    def require_room(self, user: str, model: str, *, priced: bool) -> None:
        """Raise QuotaError unless this user may make one more call to this model."""
        binding = [quota for quota in self.all() if quota.covers(user, model)]
        if not binding:
            return
        for quota, used in zip(binding, self.used(binding), strict=True):
            for unit in UNITS:
                cap = getattr(quota, unit)
                if cap is not None and used[unit] >= cap:
                    raise QuotaError(f"This month's {quota.describe(unit)} is used up. An admin can raise it.")
            if quota.usd is not None and not priced:
                raise QuotaError(
                    f"The price of {model} is not known, so the {quota.describe('usd')} can't hold. "
                    "Choose another model, or have an admin cap tokens instead."
                )

    @property
    def _ours(self) -> Any:
        return quotas.c.project == self.project


def require_room(store: Store, run: str, model: str, *, priced: bool) -> None:
    """Raise QuotaError unless the quotas of the run's project allow it one more call."""
    served = OWNED.join(projects, projects.c.folder == runs.c.project)
    with store.transaction() as connection:
        found = connection.execute(select(projects.c.name, USER).select_from(served).where(runs.c.id == run)).first()
    if found:
        project, user = found
        Quotas(store, project).require_room(user, model, priced=priced)


def _same_model(first: str, second: str) -> bool:
    """Whether two names mean one model, as under openai and openai-responses. A model's own name may hold a colon."""
    short, long = sorted((first.lower(), second.lower()), key=lambda name: name.count(":"))
    provider, _, name = long.partition(":")
    other_provider, _, other_name = short.partition(":")
    return short in (long, name) or (name == other_name and provider.split("-")[0] == other_provider.split("-")[0])
