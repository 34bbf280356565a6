"""What an agent wrote in the project's mounted folders, which the sandbox collects in an overlay's upper folder."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from snaffle.workspace.copying import CACHES, is_tool_folder
from snaffle.workspace.project_tree import ProjectTree
from snaffle.workspace.tree import Entry, Tree, parents

Kind = Literal["data", "dependencies", "cache"]
INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
TOOL_OUTPUT = (".cache", ".tmp", ".temp", ".log", ".lock", ".pid", ".pyc", ".nbi", ".nbc")
"""The suffixes of the files that tools leave among their own installed ones."""


def is_byproduct(path: str) -> bool:
    """Whether tools write this as they run: a cache, a lock, or a hidden folder such as `node_modules/.vite`."""
    above, _, name = path.rpartition("/")
    if name in CACHES or name.lower() == ".git" or name.endswith(".tsbuildinfo"):
        return True
    if ("node_modules/" in path or "site-packages/" in path) and name.endswith(TOOL_OUTPUT):
        return True
    if above.rpartition("/")[2] == "node_modules":
        return name.startswith(".") and name not in (".pnpm", ".bin")
    return name == ".lock" and above.rpartition("/")[2] in (".venv", "venv")


def was_installed(folder: Path) -> bool:
    """Whether a package manager has been at work in a folder of dependencies."""
    return any(os.path.lexists(folder / name) for name in INSTALL_RECORDS) or any(
        folder.glob("lib/python*/site-packages/*.dist-info")
    )


class Overlay:
    """The writes to a workspace's mounted folders. `upper` has the project's layout, from the top of the repository."""

    def __init__(self, top: Path, upper: Path, folders: tuple[str, ...]) -> None:
        self.lower, self.upper, self._folders = ProjectTree(top), Tree(upper), folders
        self.edits = 0
        """How often snaffle has written here. A mounted overlay does not see that, so a sandbox then restarts."""

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        def kind(folder: Path) -> Kind:
            if folder.name in (".venv", "node_modules") or (folder / "pyvenv.cfg").exists():
                return "dependencies"
            return "cache" if is_tool_folder(folder) else "data"

        return {path: kind(self.lower.root / path) for path in self._folders}

    def kind_of(self, path: str) -> Kind | None:
        """The kind of the mounted folder that a path lies in."""
        return next((self.kinds[folder] for folder in parents(path) if folder in self.kinds), None)

    def regenerated(self) -> list[str]:
        """The folders that a build or a package manager has written. What they hold can be made again."""
        written = (path for path in self.kinds if (self.upper.root / path).is_dir())
        return [
            path
            for path in written
            if (self.kinds[path] == "cache" and any((self.upper.root / path).iterdir()))
            or (self.kinds[path] == "dependencies" and was_installed(self.upper.root / path))
        ]

    def written(self) -> set[str]:
        """The files that were written or deleted, but for those in regenerated folders."""
        if not self.upper.root.is_dir():
            return set()
        paths, regenerated = set[str](), self.regenerated()
        for top in self.kinds.keys() - regenerated:
            folders = set[str]()
            paths |= self.upper.measure(bool, is_byproduct, folders, top).keys()
            paths.update(path for folder in folders for path in self._deleted(folder))
        return paths

    def write(self, path: str, entry: Entry | None) -> None:
        self.upper.root.mkdir(exist_ok=True)
        self.edits += 1
        if entry is None and self.lower.mode(path):
            self.upper.make_whiteout(path)
        else:
            self.upper.write(path, entry)

    def restore(self, path: str) -> None:
        self.edits += 1
        self.upper.write(path, None)
        if self.lower.mode(path) and self._covered(path.rpartition("/")[0]):
            self.upper.copy_from(self.lower, path)

    def _deleted(self, folder: str) -> Iterator[str]:
        """The project's files that the entries of one upper folder cover."""
        if not stat.S_ISDIR(self.lower.mode(folder)):
            if self.lower.mode(folder):
                yield folder
            return
        with suppress(OSError):
            here = {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(self.upper.root / folder)}
            covered = {name for name, is_folder in here.items() if not is_folder}
            if self._covered(folder):
                covered |= {entry.name for entry in os.scandir(self.lower.root / folder)} - here.keys()
            for name in covered:
                yield from self.lower.measure(bool, is_byproduct, under=f"{folder}/{name}")

    def _covered(self, folder: str) -> bool:
        """Whether the project's own content of a folder is hidden: it, or one above it, was removed or replaced."""
        for path in (*parents(folder), folder):
            if (mode := self.upper.mode(path)) and not stat.S_ISDIR(mode):
                return True
            with suppress(OSError):
                if os.getxattr(self.upper.root / path, "user.overlay.opaque", follow_symlinks=False) == b"y":
                    return True
        return False
