"""Erasing all that is stored about a subject."""

from dataclasses import dataclass

from sqlalchemy import delete, select

from snaffle.errors import InputError
from snaffle.memory import repository
from snaffle.oversight import retention
from snaffle.store import Store
from snaffle.store.handoffs import handoffs
from snaffle.store.tables import runs
from snaffle.telemetry import upload


@dataclass(frozen=True)
class Erased:
    runs: int
    memories: int
    handoffs: int


def erase(store: Store, subject: str) -> Erased:
    """Erase a subject in every project of the store, from the disk too. Each run keeps its id, status and cost."""
    if not subject:
        raise InputError("Name the subject to erase, as it was given to guard.run.")
    with store.transaction(lock="memory") as connection:
        memories = repository.erase_subject(connection, subject)
        recorded = connection.execute(delete(handoffs).where(handoffs.c.subject == subject)).rowcount
        theirs = connection.scalars(select(runs.c.id).where(runs.c.subject == subject)).all()
    for run in theirs:
        upload.erase(store, run)
        retention.erase_run(store, run)
    store.scrub([*retention.WITH_CONTENT, *repository.TABLES])
    return Erased(len(theirs), memories, recorded)
