"""What all routes share. A route reaches a project only through `Viewer`, `Operator`, `Approver` or `Admin`."""

import json
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any, TypeVar, cast

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.encoders import jsonable_encoder
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from snaffle.harness import Harness
from snaffle.secrets import learn_project, redacted
from snaffle.server.audit import AuditLog
from snaffle.server.errors import ForbiddenError, NotFoundError
from snaffle.server.projects import Project, Projects
from snaffle.server.tokens import Role, Token
from snaffle.server.work import Kind, Work, WorkQueue
from snaffle.store import Store
from snaffle.text import storable

T = TypeVar("T")
Id = Annotated[str, Path(max_length=100, pattern=r"^[A-Za-z0-9_-]+$")]
Limit = Annotated[int, Query(ge=1, le=500)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ErrorBody(BaseModel):
    detail: str
    fields: dict[str, str] = Field({}, description="For each field that is wrong, a sentence that says how.")


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorBody, "description": description}
    for status, description in {
        400: "The body can't be read, or is nested too deeply",
        401: "No valid token",
        403: "The token lacks the role, or the request is from another site",
        404: "It does not exist, or belongs to another project",
        409: "It can't be done in the present state",
        413: "The body is too large",
        422: "A field is wrong",
        429: "A quota or a limit is reached",
    }.items()
}


@dataclass(frozen=True)
class Caller:
    token: Token
    queue: WorkQueue

    @property
    def store(self) -> Store:
        return self.queue.store

    def projects(self) -> list[Project]:
        return [project for project in Projects(self.store).all() if self.token.sees(project.name)]


@dataclass(frozen=True)
class ProjectCaller(Caller):
    """A caller that has been admitted to one project."""

    project: Project

    @property
    def audit(self) -> AuditLog:
        return AuditLog(self.store, self.project.name, self.token.user, self.token.id)

    def work(self, kind: Kind, title: str, arguments: list[str], **more: Any) -> Work:
        """Work in this project, on this caller's behalf."""
        return Work(self.project.name, self.token.user, kind, title, arguments, **more)

    def harness(self) -> Harness:
        return Harness.load(self.project.folder)


async def _caller(request: Request, _declared: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    """The caller whose token the middleware has checked."""
    return Caller(request.state.token, request.app.state.queue)


Anyone = Annotated[Caller, Depends(_caller)]


def _as(role: Role) -> Callable[..., ProjectCaller]:
    def admit(project: Annotated[str, Path(max_length=63)], caller: Anyone, request: Request) -> ProjectCaller:
        token, found = caller.token, Projects(caller.store).named(project)
        if not found:
            raise NotFoundError("project")
        member, asked = ProjectCaller(token, caller.queue, found), f"{request.method} {request.scope['path']}"
        if not token.sees(found.name):
            member.audit.add("refused", asked, "The token is for another project.")
            raise NotFoundError("project")
        if not token.has(role):
            why = f"This takes the role {role}, and the token's is {token.role}."
            member.audit.add("refused", asked, why)
            raise ForbiddenError(why)
        learn_project(found.folder)  # So that no answer shows a value from its secret files.
        return member

    return admit


Viewer = Annotated[ProjectCaller, Depends(_as("viewer"))]
Operator = Annotated[ProjectCaller, Depends(_as("operator"))]
Approver = Annotated[ProjectCaller, Depends(_as("approver"))]
Admin = Annotated[ProjectCaller, Depends(_as("admin"))]


def project_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/projects/{project}", tags=[tag])


def sendable(value: T) -> T:
    """A value as JSON data that FastAPI can send. A tool's output or a file's name may not be valid Unicode."""
    return cast(T, json.loads(storable(json.dumps(value, ensure_ascii=False, default=_plain))))


def without_secrets(value: T) -> T:
    return cast(T, redacted(sendable(value)))


def _plain(value: object) -> object:
    if is_dataclass(value) or isinstance(value, BaseModel):
        return vars(value)
    return jsonable_encoder(value)
