"""Telling a run that is going on from one whose process has died: while it works, it holds a lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from snaffle.store import Store


@contextmanager
def running(store: Store, run: str) -> Iterator[None]:
    """Mark a run as going on in this process."""
    mark = _folder(store) / f"{run}.mark"
    mark.parent.mkdir(mode=0o700, exist_ok=True)
    lock = FileLock(mark.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:  # A cluster's worker takes over from one that still hangs, or `dead_runs` is looking.
        yield
        return
    try:
        mark.touch()
        yield
    finally:
        _release(mark, lock)


def dead_runs(store: Store) -> Iterator[str]:
    """The runs on this machine whose process ended without a word. Each is given once."""
    for mark in _folder(store).glob("*.mark"):
        lock = FileLock(mark.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        try:
            if mark.exists():
                yield mark.stem
        finally:
            _release(mark, lock)


def _release(mark: Path, lock: FileLock) -> None:
    mark.unlink(missing_ok=True)
    mark.with_suffix(".lock").unlink(missing_ok=True)
    lock.release()


def _folder(store: Store) -> Path:
    return store.folder / "running"
