"""A fingerprint of the user's project, to tell whether they have changed it while a run went on.

It is taken twice in every run and only compared, so unlike a `Snapshot` it reads and stores no content.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from snaffle.git import ask, uncommitted
from snaffle.workspace.copying import CACHES, DEPENDENCIES

NOT_SOURCE = CACHES | DEPENDENCIES | {"venv", "target"}


@dataclass(frozen=True)
class ProjectState:
    branch: str
    """Empty outside git, and when HEAD is detached."""
    tracked: str
    untracked: str

    @classmethod
    def of(cls, project: Path) -> Self:
        if not (top := ask(project, "rev-parse", "--show-toplevel")):
            return cls("", _stamp(project, _walk(project)), "")
        status = uncommitted(project)
        changed = [path for path in status if status[path] != "??"]
        new = [path for path in status if status[path] == "??"]
        return cls(
            ask(project, "symbolic-ref", "--quiet", "--short", "HEAD"),
            ask(project, "rev-parse", "HEAD^{tree}") + _stamp(Path(top), changed),
            _stamp(Path(top), new),
        )


def _walk(project: Path) -> Iterable[str]:
    for folder, folders, files in os.walk(project):
        folders[:] = sorted(name for name in folders if name not in NOT_SOURCE and not name.startswith("."))
        yield from (f"{folder}/{name}" for name in sorted(files))


def _stamp(root: Path, paths: Iterable[str]) -> str:
    digest = sha256()
    for path in paths:
        try:
            found = (root / path).lstat()
            digest.update(repr((path, found.st_size, found.st_ctime_ns)).encode())
        except OSError:
            digest.update(repr(path).encode())
    return digest.hexdigest()[:16]
