"""Reading and correcting what is remembered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query
from pydantic import Field

from snaffle.improve.lessons import Lessons
from snaffle.improve.report import LessonReport
from snaffle.memory import InvalidMemoryError, Memory, MemoryEntry, Revision, person
from snaffle.server.api.access import Approver, Body, Limit, ProjectCaller, Viewer, project_router, without_secrets
from snaffle.server.errors import ApiError, InvalidError, NotFoundError

router = project_router("memory")
LONGEST_PATH = 200


@dataclass(frozen=True)
class Remembered:
    memories: list[MemoryEntry]
    lessons: list[LessonReport]


class Named(Body):
    path: str = Field(min_length=1, max_length=LONGEST_PATH, description="Such as facts/tests.md.")


class Edited(Named):
    text: str = Field(min_length=1, max_length=100_000)
    seen: int | None = Field(
        None, description="The version that you edited. If there is a newer one, nothing is saved."
    )


class Reverted(Named):
    version: int | None = Field(None, ge=1, lt=2**31, description="Default: the one before the last change.")


@router.get("/memory")
def get_memory(member: Viewer, search: Annotated[str, Query(max_length=1000)] = "", limit: Limit = 100) -> Remembered:
    """What the server's account remembers of the project, and the lessons of its jobs."""
    memory, lessons = _memory(member), Lessons(member.store, member.project.folder).all()
    entries = memory.repository.search(search, limit) if search.strip() else memory.repository.entries(limit=limit)
    reports = [LessonReport.model_validate(lesson, from_attributes=True) for lesson in lessons[:limit]]
    return without_secrets(Remembered(entries, reports))


@router.get("/memory/history")
def get_memory_history(member: Viewer, path: Annotated[str, Query(max_length=LONGEST_PATH)]) -> list[Revision]:
    """Every version of one memory, the oldest first."""
    return without_secrets(_holding(member, path).history(path))


@router.put("/memory")
def edit_memory(member: Approver, edited: Edited) -> list[Revision]:
    """Rewrite a memory, which also marks it as checked. Gives its history."""
    memory = _holding(member, edited.path)
    now = memory.repository.get(edited.path)
    if edited.seen is not None and (not now or now.version != edited.seen):
        raise ApiError(f"{edited.path} has changed since you opened it, so nothing was saved. Look at it again.")
    with _blaming("text"):
        if now and now.text == edited.text:
            memory.confirm(now)
        else:
            memory.edit(edited.path, edited.text, person(member.token.user))
    member.audit.add("edit memory", edited.path)
    return without_secrets(memory.history(edited.path))


@router.post("/memory/revert")
def revert_memory(member: Approver, wanted: Reverted) -> list[Revision]:
    """Go back to an earlier version. Gives its history."""
    memory = _holding(member, wanted.path)
    with _blaming("version"):
        memory.revert(wanted.path, wanted.version)
    member.audit.add("revert memory", wanted.path)
    return without_secrets(memory.history(wanted.path))


@router.post("/memory/forget", status_code=204)
def forget_memory(member: Approver, named: Named) -> None:
    """Delete a memory for good: its history, and where traces and requests quote it."""
    _holding(member, named.path).forget([named.path])
    member.audit.add("forget memory", named.path)


def _memory(member: ProjectCaller) -> Memory:
    return Memory(member.store, member.harness())


def _holding(member: ProjectCaller, path: str) -> Memory:
    """The project's memory, which must know this path."""
    memory = _memory(member)
    if not memory.repository.history(path):
        raise NotFoundError("memory")
    return memory


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    """Report an invalid memory as a fault in this field of the request."""
    try:
        yield
    except InvalidMemoryError as error:
        raise InvalidError({f"body.{field}": str(error)}) from None
