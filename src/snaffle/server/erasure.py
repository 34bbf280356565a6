"""Erasing a run that was reported to the server: from the database at once, and from its files soon after."""

from snaffle.oversight import retention
from snaffle.store import Store

MARK = "scrub-due"


def erase_run(store: Store, run: str) -> None:
    """Erase a run's rows. Rewriting the database's files is slow, so that is done once for many runs."""
    retention.erase_run(store, run)
    (store.folder / MARK).touch()


def scrub_if_due(store: Store) -> None:
    """Clear the bytes of the erased runs from the disk. After a kill or a failure, the next call does it."""
    mark, started = store.folder / MARK, store.folder / f"{MARK}.started"
    if mark.exists():
        mark.replace(started)  # A run that is erased meanwhile leaves a new mark.
    if started.exists():
        store.scrub(retention.WITH_CONTENT)
        started.unlink()
