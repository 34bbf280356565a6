"""The user's project on disk. Unlike a view, a file here is replaced only if it is still as it was read."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from snaffle.workspace.tree import Change, Entry, Tree, parents

PARTIAL = ".snaffle-landing.tmp"


class BlockedError(Exception):
    """This path can't take its change. Where the system refused, that error is the cause."""


def is_safe(path: str) -> bool:
    return "\0" not in path and not {"", ".", "..", ".git"} & set(path.lower().split("/"))


@dataclass(frozen=True)
class ProjectTree(Tree):
    permissions: Mapping[str, int] = field(default_factory=dict)
    """For files that are brought back, so that a private one stays private."""
    folders: frozenset[str] = frozenset()
    """These stay when their last file is removed."""
    repairs = False

    def read(self, path: str, limit: int = -1) -> Entry | None:
        """The file or link at a path. None for a folder too, and for anything beyond a link."""
        if not is_safe(path):
            raise BlockedError
        try:
            entry = self.entry(path)
            if not entry and (mode := self.mode(path)) and not stat.S_ISDIR(mode):
                raise BlockedError
            return entry
        except OSError as error:
            raise BlockedError from error

    def in_the_way(self, path: str) -> Iterator[str]:
        """What must go before a file can be written here: a file or link above it, or all in a folder of its name."""
        yield from (parent for parent in parents(path) if (mode := self.mode(parent)) and not stat.S_ISDIR(mode))
        if stat.S_ISDIR(self.mode(path)):
            for folder, folders, files in os.walk(self.root / path):
                links = [name for name in folders if Path(folder, name).is_symlink()]
                yield from (str(Path(folder, name).relative_to(self.root)) for name in files + links)

    def apply(self, step: Change) -> None:
        """Change one file atomically. Raises BlockedError unless it is still as it was when the step was planned."""
        if self.read(step.path) != step.before:
            raise BlockedError
        try:
            if step.after is None:
                (self.root / step.path).unlink()
                self._prune(step.path)
            elif any(self.in_the_way(step.path)):
                raise BlockedError
            else:
                self._write(step.path, step.after)
        except (OSError, ValueError) as error:
            raise BlockedError from error

    def sweep(self, paths: Iterable[str]) -> None:
        """Remove what an interrupted write left beside these paths."""
        for path in filter(is_safe, paths):
            partial = "/".join([*parents(path)[-1:], PARTIAL])
            with suppress(OSError):
                if self.mode(partial):
                    (self.root / partial).unlink()
                self._prune(path)

    def _write(self, path: str, entry: Entry) -> None:
        target, old = self.root / path, self.mode(path)
        if stat.S_ISDIR(old):
            for folder, _, _ in os.walk(target, topdown=False):
                Path(folder).rmdir()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(PARTIAL)
        partial.unlink(missing_ok=True)
        if entry.mode == "link":
            partial.symlink_to(os.fsdecode(entry.content))
        else:
            with partial.open("xb") as file:
                mode = old if stat.S_ISREG(old) else self.permissions.get(path, os.fstat(file.fileno()).st_mode)
                if entry.mode == "executable" and not mode & stat.S_IXUSR:
                    mode |= stat.S_IXUSR | (mode & 0o044) >> 2  # Whoever may read it may run it.
                elif entry.mode != "executable" and mode & stat.S_IXUSR:
                    mode &= ~0o111
                os.fchmod(file.fileno(), (mode if entry.permissions is None else entry.permissions) & 0o777)
                entry.write_to(file)
        partial.replace(target)

    def _prune(self, path: str) -> None:
        """Like git, remove the folders that are left empty."""
        with suppress(OSError):
            for parent in reversed(parents(path)):
                if parent in self.folders:
                    return
                if self.mode(parent):
                    (self.root / parent).rmdir()
