"""A folder whose files are read and written without ever following a link."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar, TypeVar
from uuid import uuid4

from snaffle.errors import InputError
from snaffle.workspace.entry import CHUNK, LARGE, Change, Entry, Mode, pointer_to, store

__all__ = ["Change", "Entry", "PathTest", "Tree", "copy_folder", "parents", "split", "stamper"]

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAX_DEPTH = 100

PathTest = Callable[[str], bool]
T = TypeVar("T")


def stamper() -> Callable[[os.stat_result], int]:
    """A function that gives a file a number which moves whenever the file does, since no program sets a change time.

    It gives 0, which proves nothing, for a file so young that it could change again within one tick of the clock.
    """
    now = time.time_ns()
    settled, coarse = now - 20_000_000, now - 2_000_000_000

    def stamp(status: os.stat_result) -> int:
        changed = status.st_ctime_ns
        if changed >= coarse and (changed >= settled or not changed % 10**9):
            return 0
        return hash((status.st_ino, changed, status.st_size))

    return stamp


def split(path: str) -> tuple[str, ...]:
    """The parts of a path that stays inside its tree and out of git's own files."""
    parts = tuple(part for part in path.split("/") if part not in ("", "."))
    if not parts or path.startswith("/") or ".." in parts or "\0" in path or ".git" in map(str.lower, parts):
        raise InputError(f'"{path}" is not a file in the workspace. Use a relative path without ".." or ".git".')
    return parts


def parents(path: str) -> list[str]:
    """The folders above a path, the outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


@dataclass(frozen=True)
class Tree:
    """A folder that an agent may control, handled from outside."""

    root: Path
    repairs: ClassVar[bool] = True
    """Whether to take back a permission that was removed, in order to get at a file."""

    def scan(self, skip: PathTest, folders: set[str] | None = None) -> dict[str, os.stat_result]:
        """Every file and link, without those that `skip` names or that lie in a folder that it names.

        The folders on the way are added to `folders`.
        """
        return self.measure(lambda status: status, skip, folders)

    def measure(
        self, take: Callable[[os.stat_result], T], skip: PathTest, folders: set[str] | None = None, under: str = ""
    ) -> dict[str, T]:
        """As `scan`, keeping only what `take` makes of each status. With `under`, of that file or folder alone."""
        found: dict[str, T] = {}

        def visit(folder: int, prefix: str) -> None:
            try:
                for entry in list(os.scandir(folder)):
                    if not skip(path := prefix + entry.name):
                        note(folder, entry.name, path)
            finally:
                os.close(folder)

        def note(folder: int, name: str, path: str) -> None:
            try:
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    found[path] = take(status)
                elif stat.S_ISDIR(status.st_mode) and path.count("/") < MAX_DEPTH:
                    visit(_enter(name, folder, self.repairs), path + "/")
                    if folders is not None:
                        folders.add(path)
            except (FileNotFoundError, NotADirectoryError):
                pass  # A background process may move things while we look.

        if not under:
            visit(_enter(str(self.root)), "")
        elif not skip(under):
            with suppress(FileNotFoundError, NotADirectoryError), self._parent(under) as (folder, name):
                note(folder, name, under)
        return found

    def status(self, path: str) -> os.stat_result | None:
        """A path's own status. None where nothing is, and for anything beyond a link."""
        try:
            with self._parent(path) as (folder, name):
                return os.lstat(name, dir_fd=folder)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def mode(self, path: str) -> int:
        """The file's type and permissions, or 0 where nothing is."""
        return status.st_mode if (status := self.status(path)) else 0

    def read(self, path: str, limit: int = -1) -> Entry | None:
        """A file or link with its content in memory, up to `limit` bytes of it. None for anything else."""
        return self._entry(path, lambda file, mode: Entry(file.read(limit), mode))

    def entry(self, path: str, keep: Path | None = None, large: int = LARGE) -> Entry | None:
        """As `read`, but a large file stays on disk: in the folder `keep`, or else where it is."""

        def take(file: IO[bytes], mode: Mode) -> Entry:
            if (size := os.fstat(file.fileno()).st_size) <= large:
                return Entry(file.read(size), mode)
            return store(file, keep, mode) if keep else Entry(pointer_to(file), mode, stored=f"{self.root}/{path}")

        return self._entry(path, take)

    def open(self, path: str) -> IO[bytes]:
        """Open a regular file for reading. It may lie in `.git`."""
        with self._parent(path, trusted=True) as (folder, name):
            return self._open(name, folder)

    def holds(self, path: str, entry: Entry | None) -> bool:
        if entry and entry.stored:
            return self.entry(path) == entry
        return self.read(path, len(entry.content) + 1 if entry else 0) == entry

    def write(self, path: str, entry: Entry | None) -> None:
        """Put an entry in place of whatever is in its way. None deletes."""
        if entry is None:
            with suppress(FileNotFoundError, NotADirectoryError), self._parent(path) as (folder, name):
                _delete(name, folder)
            return
        with self._parent(path, create=True) as (folder, name):
            _delete(name, folder)
            if entry.mode == "link":
                os.symlink(os.fsdecode(entry.content), name, dir_fd=folder)
                return
            mode = 0o755 if entry.mode == "executable" else 0o644
            with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                entry.write_to(file)
                if entry.permissions is not None:
                    os.fchmod(file.fileno(), entry.permissions & 0o777)

    def copy_from(self, source: "Tree", path: str) -> None:
        """Make a path what it is in a tree that no agent can reach, with its permissions and its time."""
        status = source.status(path)
        if not status or not stat.S_ISREG(status.st_mode):
            self.write(path, source.read(path))
            return
        with self._parent(path, create=True) as (folder, name), source.open(path) as original:
            _delete(name, folder)
            with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                shutil.copyfileobj(original, file, CHUNK)
                file.flush()
                os.fchmod(file.fileno(), status.st_mode & 0o777)
                os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    def move_in(self, source: Path, path: str) -> None:
        """Put a folder in place of whatever is at `path`, which may end in `.git`."""
        with self._parent(path, create=True, trusted=True) as (folder, name):
            _delete(name, folder)
            os.rename(source, name, dst_dir_fd=folder)

    def make_folder(self, path: str) -> None:
        with self._parent(f"{path}/_", create=True):
            pass

    def make_whiteout(self, path: str) -> None:
        """Mark a path as deleted, in the upper folder of an overlay."""
        with self._parent(path, create=True) as (folder, name):
            _delete(name, folder)
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=folder)

    def delete(self, path: str) -> None:
        """Delete what is at a path, which may end in `.git`."""
        with suppress(FileNotFoundError, NotADirectoryError), self._parent(path, trusted=True) as (folder, name):
            _delete(name, folder)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            _delete(str(self.root), None)

    def _entry(self, path: str, take: Callable[[IO[bytes], Mode], Entry]) -> Entry | None:
        try:
            with self._parent(path) as (folder, name):
                mode = os.lstat(name, dir_fd=folder).st_mode
                if stat.S_ISLNK(mode):
                    return Entry(os.fsencode(os.readlink(name, dir_fd=folder)), "link")
                if not stat.S_ISREG(mode):
                    return None
                with self._open(name, folder) as file:
                    return take(file, "executable" if mode & stat.S_IXUSR else "file")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _open(self, name: str, folder: int) -> IO[bytes]:
        mode = os.lstat(name, dir_fd=folder).st_mode
        if not stat.S_ISREG(mode):
            raise FileNotFoundError(errno.ENOENT, "Not a regular file", name)
        if self.repairs and not mode & stat.S_IRUSR:
            _grant(name, folder, mode | stat.S_IRUSR)
        return os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")

    @contextmanager
    def _parent(self, path: str, *, create: bool = False, trusted: bool = False) -> Iterator[tuple[int, str]]:
        *above, name = path.split("/") if trusted else split(path)
        folder = _enter(str(self.root)) if self.repairs else os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in above:
                if create and not _is_folder(part, folder):
                    _delete(part, folder)
                    os.mkdir(part, dir_fd=folder)
                outer, folder = folder, _enter(part, folder, self.repairs)
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)


def _is_folder(name: str, folder: int | None) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
    except FileNotFoundError:
        return False


def _enter(name: str, folder: int | None = None, repair: bool = True) -> int:
    mode = os.lstat(name, dir_fd=folder).st_mode
    if not stat.S_ISDIR(mode):
        raise NotADirectoryError(name)
    if repair and mode & stat.S_IRWXU != stat.S_IRWXU:
        _grant(name, folder, mode | stat.S_IRWXU)
    return os.open(name, FOLDER, dir_fd=folder)


def _grant(name: str, folder: int | None, mode: int) -> None:
    """Take back a permission that the agent removed."""
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError) as error:  # It has just become a link.
        raise FileNotFoundError(name) from error


def _delete(name: str, folder: int | None) -> None:
    if not _is_folder(name, folder):
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        return
    # shutil.rmtree stops at a folder without write permission, as in Go's module cache, and at very deep nesting.
    top = _enter(name, folder)
    try:
        while names := os.listdir(top):  # noqa: PTH208
            for child in names:
                _dissolve(child, top)
    finally:
        os.close(top)
    os.rmdir(name, dir_fd=folder)


def _dissolve(name: str, top: int) -> None:
    """Delete one entry of `top`. The folders in it move up, to be deleted in their turn."""
    if not _is_folder(name, top):
        _delete(name, top)
        return
    inner = _enter(name, top)
    try:
        for child in os.listdir(inner):  # noqa: PTH208
            if _is_folder(child, inner):
                os.close(_enter(child, inner))
                os.rename(child, uuid4().hex, src_dir_fd=inner, dst_dir_fd=top)
            else:
                _delete(child, inner)
    finally:
        os.close(inner)
    os.rmdir(name, dir_fd=top)


def copy_folder(source: Path, target: Path) -> None:
    """Copy a folder that no agent can reach."""
    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
