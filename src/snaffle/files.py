"""Atomic writes, checks for a full disk, and locks on folders."""

import fcntl
import os
import shutil
import sys
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from snaffle.errors import InputError, StoreError

LEAST_ROOM = 2**20


def atomic_write(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Write a file so that a kill leaves its old content or the new, and make the folders above it.

    An existing file keeps its permissions. A new one gets `mode`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.touch(mode, exist_ok=False)
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_private(file: Path) -> None:
    """Create a file that only its owner may read, or make it so. It is not opened, which would drop SQLite's locks."""
    try:
        file.touch(0o600, exist_ok=False)
    except FileExistsError:
        if file.stat().st_uid == os.getuid() and file.stat().st_mode & 0o077:
            file.chmod(0o600)


def free_bytes(folder: Path) -> int:
    disk = shutil.disk_usage(folder)
    return disk.free if disk.total else sys.maxsize  # Some network disks report no size at all.


def require_room(folder: Path) -> None:
    """Raise if the disk is full, so that a failure which this caused is not recorded as the work's own."""
    if free_bytes(folder) < LEAST_ROOM:
        raise StoreError(f"The disk that holds {folder} is full. Make room, then run the same command again.")


class FolderInUse:
    """Marks a folder as in use, until it is released or this process dies. Many may hold one at a time."""

    def __init__(self, folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        self.release = weakref.finalize(self, os.close, descriptor)
        with suppress(OSError):  # Some network disks have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_SH)

    @staticmethod
    def by_anyone(folder: Path) -> bool:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return True
        finally:
            os.close(descriptor)
        return False


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make an output folder, and keep other snaffle processes out of it."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another snaffle is working in {folder}. Wait for it, or choose another --output.") from None
    except OSError as error:
        raise InputError(f"{folder} can't be written: {error.strerror}. Choose another --output.") from None
    try:
        yield
    finally:
        lock.release()
