"""The queue of commands that the API has asked for. `supervisor.py` has them carried out."""

import json
import threading
import time
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, insert, select, true, update

from snaffle.server.child import Child
from snaffle.server.errors import ApiError, NotFoundError, TooManyError
from snaffle.server.tables import work as table
from snaffle.store import Store

Kind = Literal["run", "improve", "resume", "drop", "apply", "rollback", "carry out"]
State = Literal["queued", "running", "done", "paused", "failed", "cancelled"]

MAX_QUEUED = 1000
OPEN = table.c.state.in_(["queued", "running"])


def new_id() -> str:
    return uuid.uuid4().hex[:16]


@dataclass(frozen=True)
class Work:
    """A `snaffle` command in the server's queue."""

    project: str
    user: str
    kind: Kind
    title: str
    arguments: list[str]
    """The command line, without `snaffle`."""
    model: str = ""
    job: str = ""
    """The id that its runs are recorded under. An improvement job chooses that when it starts."""
    id: str = field(default_factory=new_id)
    state: State = "queued"
    created: float = field(default_factory=time.time)
    starts: int = 0
    cancelled: float | None = None
    error: str = ""

    @property
    def open(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def spends(self) -> bool:
        """Whether it calls a model, and so takes a worker and counts against quotas."""
        return self.kind in ("run", "improve", "resume")


@dataclass(frozen=True)
class WorkQueue:
    store: Store
    changed: threading.Event = field(default_factory=threading.Event)

    def add(self, work: Work) -> Work:
        queued = select(func.count()).where(table.c.project == work.project, table.c.state == "queued")
        with self.store.transaction(lock="work") as connection:
            # What follows from an answer must not be lost to a full queue.
            if work.kind not in ("resume", "carry out") and connection.execute(queued).scalar_one() >= MAX_QUEUED:
                raise TooManyError(
                    f"The project is at its limit of {MAX_QUEUED:,} queued commands. Wait, or cancel some."
                )
            connection.execute(insert(table), asdict(work) | {"arguments": json.dumps(work.arguments)})
        self.changed.set()
        return work

    def get(self, project: str, name: str) -> Work:
        if not (found := self._select(table.c.project == project, table.c.id == name)):
            raise NotFoundError("work")
        return found[0]

    def latest(self, project: str, limit: int | None, kind: Kind | None = None) -> list[Work]:
        return self._select(table.c.project == project, table.c.kind == kind if kind else true(), limit=limit)

    def of_job(self, project: str, job: str) -> Work | None:
        """The latest command that started, resumed or dropped a job's one run."""
        about_a_run = table.c.kind.in_(["run", "resume", "drop"])
        return next(iter(self._select(table.c.project == project, table.c.job == job, about_a_run, limit=1)), None)

    def open(self, project: str | None = None) -> list[Work]:
        """The work that is queued or running, the oldest first."""
        return self._select(OPEN, table.c.project == project if project else true())[::-1]

    def cancel(self, work: Work, why: str) -> None:
        with self.store.transaction() as connection:
            marking = update(table).where(table.c.id == work.id, OPEN).values(error=why)
            if not connection.execute(marking.values(cancelled=work.cancelled or time.time())).rowcount:
                raise ApiError("It has ended already, so there is nothing to cancel.")
        self.changed.set()

    def again(self, work: Work, more_arguments: list[str]) -> None:
        """Queue work again that failed or was cancelled."""
        arguments = json.dumps([*work.arguments, *more_arguments])
        fresh = {"state": "queued", "starts": 0, "cancelled": None, "error": "", "arguments": arguments}
        stopped = table.c.id == work.id, table.c.state.in_(["failed", "cancelled"])
        with self.store.transaction() as connection:
            if not connection.execute(update(table).where(*stopped).values(fresh)).rowcount:
                raise ApiError(f"It is {work.state}. Only what failed or was cancelled can be resumed.")
        self.changed.set()

    def update(self, work: Work, **values: Any) -> None:
        with self.store.transaction() as connection:
            connection.execute(update(table).where(table.c.id == work.id).values(values))

    def folder(self, name: str) -> Path:
        return self.store.folder / "server" / name

    def child(self, work: Work) -> Child:
        return Child(self.folder(work.id))

    def _select(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Work]:
        query = select(table).where(*conditions).order_by(table.c.created.desc()).limit(limit)
        with self.store.transaction() as connection:
            rows = connection.execute(query).mappings()
            return [Work(**{**row, "arguments": json.loads(row["arguments"])}) for row in rows]
