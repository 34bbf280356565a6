"""Who is calling, tokens, and the audit log."""

import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from snaffle.server.api.access import Admin, Anyone, Body, Id, Limit
from snaffle.server.audit import AuditEntry
from snaffle.server.errors import NotFoundError
from snaffle.server.tokens import USER, Issued, Role, Token, Tokens
from snaffle.server.usage import DAY

router = APIRouter(tags=["access"])


@dataclass(frozen=True)
class Me:
    user: str
    role: Role
    projects: list[str]


class NewToken(Body):
    user: str = Field(pattern=USER)
    role: Role
    days: float | None = Field(None, gt=0, le=3650, description="Days until it expires. Default: with your own.")


@router.get("/me")
def get_me(caller: Anyone) -> Me:
    """The token's user and role, and the projects that it sees."""
    return Me(caller.token.user, caller.token.role, [project.name for project in caller.projects()])


@router.get("/projects/{project}/tokens")
def list_tokens(member: Admin) -> list[Token]:
    """The tokens for this project alone. Those for every project are managed on the command line."""
    return [token for token in Tokens(member.store).all() if token.project == member.project.name]


@router.post("/projects/{project}/tokens", status_code=201)
def add_token(member: Admin, wanted: NewToken) -> Issued:
    """Make a token for this project, which lasts no longer than your own. Its secret is never shown again."""
    ends = filter(None, (wanted.days and time.time() + wanted.days * DAY, member.token.expires))
    token = Tokens(member.store).issue(wanted.user, wanted.role, member.project.name, min(ends, default=None))
    member.audit.add("add token", token.id, f"{token.user} as {token.role}")
    return token


@router.delete("/projects/{project}/tokens/{token}", status_code=204)
def revoke_token(member: Admin, token: Id) -> None:
    """Revoke a token. It stops working at once."""
    if not (found := next((each for each in list_tokens(member) if each.id == token), None)):
        raise NotFoundError("token")
    Tokens(member.store).revoke(found)
    member.audit.add("revoke token", found.id, f"{found.user} as {found.role}")


@router.get("/projects/{project}/audit")
def list_audit(
    member: Admin, limit: Limit = 100, before: Annotated[int | None, Query(ge=0, lt=2**31)] = None
) -> list[AuditEntry]:
    """The audit log, the newest first. For the next page, give the last entry's id as `before`."""
    return member.audit.entries(limit, before)
