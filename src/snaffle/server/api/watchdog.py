"""What the watchdog has stopped, and correcting it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from snaffle.errors import InputError
from snaffle.server.api.access import Approver, Body, Id, Limit, ProjectCaller, Viewer, project_router, sendable
from snaffle.server.errors import ApiError, NotFoundError
from snaffle.watchdog import learning, review
from snaffle.watchdog.review import Summary
from snaffle.watchdog.traffic import Handoff

router = project_router("watchdog")
MOST_HANDOFFS = 2000
Name = Annotated[str, Query(max_length=200)]


@dataclass(frozen=True)
class ShownStop:
    id: str
    boundary: str
    time: float
    layer: str
    reason: str
    shadow: bool
    """It was let through all the same."""
    wrong: bool
    kept: bool
    """False when its payload was not stored."""

    @classmethod
    def of(cls, handoff: Handoff) -> "ShownStop":
        said = handoff.verdict
        shadow = said.action == "allow"
        return cls(
            said.id, handoff.boundary, handoff.time, said.layer, said.reason, shadow, handoff.wrong, handoff.kept
        )


@dataclass(frozen=True)
class StopPage:
    stops: list[ShownStop]
    next: str | None
    """The `before` of the next page, if there is one."""


@dataclass(frozen=True)
class StopDetail(ShownStop):
    request: Any
    payload: Any
    original: Any


class Boundary(Body):
    boundary: str = Field(max_length=200)


@dataclass(frozen=True)
class LearnedProfile:
    handoffs: int
    rules: int
    file: str
    description: str


@router.get("/watchdog")
def get_watchdogs(member: Viewer) -> list[Summary]:
    """What each boundary stopped or would have stopped, of its latest 2,000 handoffs."""
    store, folder = member.store, member.project.folder
    return sendable(
        [review.summary(store, folder, name, latest=MOST_HANDOFFS) for name in review.boundaries(store, folder)]
    )


@router.get("/watchdog/stops")
def list_stops(member: Viewer, boundary: Name = "", before: Name = "", limit: Limit = 50) -> StopPage:
    """Every handoff that was found implausible, the newest first."""
    if before:
        _find(member, before)
    found = review.stops(member.store, member.project.folder, boundary, before, limit)
    return sendable(StopPage(list(map(ShownStop.of, found)), found[-1].id if len(found) == limit else None))


@router.get("/watchdog/stops/{handoff}")
def get_stop(member: Viewer, handoff: Id) -> StopDetail:
    """One stopped handoff, with its request and its payload."""
    found = _find(member, handoff)
    sides = {name: getattr(found, name) for name in ("request", "payload", "original")}
    return sendable(StopDetail(**vars(ShownStop.of(found)), **sides))


@router.post("/watchdog/stops/{handoff}/wrong")
def mark_wrong(member: Approver, handoff: Id) -> ShownStop:
    """Change the boundary's profile, so that such a handoff passes."""
    found = _find(member, handoff)
    review.mark_wrong(member.store, member.project.folder, handoff)
    member.audit.add("mark wrong", handoff, found.boundary)
    return sendable(ShownStop.of(_find(member, handoff)))


@router.post("/watchdog/learn")
def learn_profile(member: Approver, wanted: Boundary) -> LearnedProfile:
    """Learn a boundary's profile from its traffic, and write it into the project. What was marked wrong still holds."""
    folder = member.project.folder
    if wanted.boundary not in review.boundaries(member.store, folder):
        raise NotFoundError("boundary")
    learned = review.learn(member.store, folder, wanted.boundary)
    if not learned.path:
        raise ApiError(
            f"A profile takes {learning.FEWEST_HANDOFFS} sound handoffs, and this boundary has {learned.handoffs}."
        )
    member.audit.add("learn profile", wanted.boundary)
    return LearnedProfile(learned.handoffs, learned.rules, str(learned.path.relative_to(folder)), learned.description)


def _find(member: ProjectCaller, name: str) -> Handoff:
    with suppress(InputError):
        found = review.find(member.store, member.project.folder, name)
        if found.id == name:
            return found
    raise NotFoundError("handoff")
