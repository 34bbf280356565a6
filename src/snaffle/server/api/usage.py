"""Usage and cost, and quotas."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from snaffle.models import price_of
from snaffle.server.api.access import Admin, Anyone, Body, Viewer
from snaffle.server.errors import NO_SPACE, InvalidError, NotFoundError
from snaffle.server.tokens import Tokens
from snaffle.server.usage import Charge, as_csv, charges, this_month
from snaffle.store.quotas import LOCAL, Quota, Quotas, Unit
from snaffle.trace import Usage

router = APIRouter(tags=["usage"])


class QuotaChange(Body):
    """New caps for a quota. One that is left out stays as it is, and one that is null is removed."""

    user: str = Field("", max_length=100, pattern=NO_SPACE, description="Default: everyone together.")
    model: str = Field("", max_length=200, pattern=NO_SPACE, description="Default: all. The provider may be left out.")
    calls: int | None = Field(None, ge=0, le=10**15)
    tokens: int | None = Field(None, ge=0, le=10**15)
    usd: float | None = Field(None, ge=0, le=10**12)


@dataclass(frozen=True, kw_only=True)
class QuotaUse(Quota):
    used: dict[Unit, float]
    note: str
    """Why it may never apply."""


def _charges(
    caller: Anyone,
    project: Annotated[str | None, Query(max_length=63, description="Default: all that the token sees.")] = None,
    since: Annotated[date | None, Query(description="The first day. Default: that of this month.")] = None,
    until: Annotated[date | None, Query(description="The last day.")] = None,
) -> list[Charge]:
    projects = [each for each in caller.projects() if each.name == (project or each.name).lower()]
    if project and not projects:
        raise NotFoundError("project")
    return charges(caller.store, projects, since or this_month(), until or date.max)


Charges = Annotated[list[Charge], Depends(_charges)]


@router.get("/usage")
def get_usage(rows: Charges) -> list[Charge]:
    """One row for each day, project, user and model."""
    return rows


@router.get("/usage.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_usage_csv(rows: Charges) -> Response:
    """The rows of /usage as CSV, for billing."""
    saved_as = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return Response(as_csv(rows), headers=saved_as, media_type="text/csv")


@router.get("/projects/{project}/quotas")
def list_quotas(member: Viewer) -> list[QuotaUse]:
    """The quotas, each with what has been used of it this month."""
    quotas = Quotas(member.store, member.project.name)
    users = {LOCAL, "", *(each.user.lower() for each in Tokens(member.store).all() if each.sees(member.project.name))}
    found = quotas.all()
    return [
        QuotaUse(**vars(quota), used=used, note="" if quota.user.lower() in users else "No token has this user yet.")
        for quota, used in zip(found, quotas.used(found), strict=True)
    ]


@router.put("/projects/{project}/quotas")
def set_quota(member: Admin, change: QuotaChange) -> list[QuotaUse]:
    """Set or remove caps of one user and model, for each calendar month in UTC."""
    if not (caps := change.model_dump(exclude={"user", "model"}, exclude_unset=True)):
        raise InvalidError({"body.usd": "Enter a cap in dollars, tokens or calls."})
    if change.usd is not None and change.model and not price_of(change.model, Usage(1, 10**6, 10**6)):
        why = f"{change.model} is free or has no known price, so a cap in dollars would never apply. Cap its tokens."
        raise InvalidError({"body.usd": why})
    Quotas(member.store, member.project.name).set(change.user, change.model, caps)
    member.audit.add("set quota", change.user or "the project", change.model_dump_json(exclude_unset=True))
    return list_quotas(member)
