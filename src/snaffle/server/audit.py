"""Who changed what, and who was refused. Entries are only ever added."""

import time
from dataclasses import dataclass

from sqlalchemy import insert, select

from snaffle.oversight.text import label
from snaffle.server.tables import audit
from snaffle.store import Store

EVERY_PROJECT = ""


@dataclass(frozen=True)
class AuditEntry:
    id: int
    time: float
    project: str
    user: str
    token: str
    """The token's id. Empty for the command line and for the server itself."""
    action: str
    subject: str
    detail: str


@dataclass(frozen=True)
class AuditLog:
    store: Store
    project: str
    user: str
    token: str = ""

    def add(self, action: str, subject: str, detail: str = "") -> None:
        who = {"project": self.project, "user": self.user, "token": self.token}
        what = {"action": action, "subject": label(subject), "detail": label(detail, 2000)}
        with self.store.transaction() as connection:
            connection.execute(insert(audit), {"time": time.time(), **who, **what})

    def entries(self, limit: int, before: int | None = None) -> list[AuditEntry]:
        """The project's entries and those about every project, the newest first."""
        query = select(audit).where(audit.c.project.in_([self.project, EVERY_PROJECT]))
        if before is not None:
            query = query.where(audit.c.id < before)
        with self.store.transaction() as connection:
            return [AuditEntry(*row) for row in connection.execute(query.order_by(audit.c.id.desc()).limit(limit))]
