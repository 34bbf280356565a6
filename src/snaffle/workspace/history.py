"""The one history of what snaffle has written into a project, each step of which can be undone."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from snaffle.errors import InputError, SnaffleError
from snaffle.files import atomic_write
from snaffle.workspace import apply
from snaffle.workspace.journal import LandingJournal
from snaffle.workspace.tree import Change, Entry, Tree

SUMMARY = "summary.txt"
Settle = Callable[[Change, Entry | None], Entry | None]


class ConflictError(SnaffleError):
    """Nothing was written. The changes wait in `patch`."""

    def __init__(self, message: str, landing: apply.Landing) -> None:
        super().__init__(message)
        self.conflicts, self.patch = landing.conflicts, landing.patch


@dataclass(frozen=True)
class Revision:
    """Changes that were written together, and have not been undone."""

    id: str
    """A run's id, `KIND-N` as in `apply-3`, or `KIND/KEY` as in `install/claude-hook`."""
    folder: Path
    """In the state folder. Whoever records a revision may keep files of their own in it."""

    @property
    def kind(self) -> str:
        kind, *rest = re.split(r"/|-(?=\d)", self.id, maxsplit=1)
        return kind if rest else "run"

    @property
    def time(self) -> float:
        return (self.folder / apply.LANDED).stat().st_mtime

    @property
    def summary(self) -> str:
        return (self.folder / SUMMARY).read_text(encoding="utf-8") if (self.folder / SUMMARY).exists() else ""

    @property
    def root(self) -> Path:
        """What the paths of its changes are relative to: the project, unless a file lies outside it."""
        return LandingJournal.read(self.folder / apply.LANDED).project

    @property
    def changes(self) -> tuple[Change, ...]:
        return apply.landed(self.folder)


class History:
    """One project's revisions, kept in the state folder."""

    def __init__(self, state: Path, project: Path) -> None:
        self.project = project.resolve()
        self.folder = apply.folder_of(state, self.project)

    def new_id(self, kind: str) -> str:
        """Reserve the next `KIND-N`, and make its folder. `record` does so itself when it is given no id."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        taken = (folder.name.removeprefix(f"{kind}-") for folder in self.folder.glob(f"{kind}-*"))
        number = max((int(each) for each in taken if each.isdecimal()), default=0)
        while True:
            number += 1
            try:
                (self.folder / f"{kind}-{number}").mkdir()
                return f"{kind}-{number}"
            except FileExistsError:
                continue

    def record(
        self, kind: str, changes: Iterable[Change], *, summary: str = "", id: str = "", root: Path | None = None
    ) -> Revision:
        """Write all of the changes or none, merged with what the files hold now. Raises `ConflictError`."""
        id = id or self.new_id(kind)
        landing = apply.land(changes, root or self.project, self.folder / id)
        if not landing.landed:
            raise ConflictError(f"Nothing was changed. {landing.problem}", landing)
        if summary:
            atomic_write(self.folder / id / SUMMARY, summary.encode(errors="replace"))
        return Revision(id, self.folder / id)

    def write(
        self, kind: str, files: Mapping[Path, bytes | None], *, summary: str = "", id: str = ""
    ) -> Revision | None:
        """Record that files get this content; None deletes. Nothing is recorded if they have it already.

        A path is absolute or relative to the project. Links stay, and what they lead to is written, even outside the
        project. A file keeps its mode, and a new one that starts with `#!` is executable.
        """
        real = {(self.project / path).resolve(): content for path, content in files.items()}
        root = self.project
        if not all(path.is_relative_to(root) and ".git" not in path.relative_to(root).parts for path in real):
            shared = Path(os.path.commonpath([path.parent for path in real]))
            root = next(folder for folder in (shared, *shared.parents) if folder.is_dir())
        changes = []
        for path, content in real.items():
            before = _read(path)
            after = None if content is None else Entry.of(content, like=before)
            if before != after:
                changes.append(Change(str(path.relative_to(root)), before, after))
        return self.record(kind, changes, summary=summary, id=id, root=root) if changes else None

    def get(self, id: str) -> Revision | None:
        return Revision(id, self.folder / id) if (self.folder / id / apply.LANDED).exists() else None

    def undo(self, id: str, settle: Settle | None = None) -> tuple[Change, ...]:
        """Reverse one revision, keeping what was changed since, and return what it had changed.

        Raises `ConflictError`, unless `settle` is given. That takes the place of the merge: for each file changed
        since, it gets the revision's change and the file as it is now, and returns what the file should become.
        """
        if not (revision := self.get(id)):
            raise InputError(f"{id} has nothing to undo in {self.project}: it never landed, or was undone.")
        changes = revision.changes
        landing = apply.undo(revision.root, revision.folder, settle)
        if not landing.landed:
            raise ConflictError(
                f"You have since changed the same lines of {', '.join(landing.conflicts)}, so {id} was not undone. "
                f"Take your change out and try again, or reverse it by hand: see {landing.patch}",
                landing,
            )
        return changes

    def forget(self, id: str) -> None:
        """Drop a revision's record, and leave the project as it is."""
        Tree(self.folder / id).remove()

    def recover(self) -> None:
        """Take back a write that was killed halfway, and say so. `record`, `undo` and `list` do so themselves."""
        if self.folder.is_dir():
            apply.recover(self.project, self.folder)

    def list(self, kind: str = "") -> "tuple[Revision, ...]":
        """The revisions that can be undone, the oldest first."""
        self.recover()
        files = [file for pattern in ("*", "*/*") for file in self.folder.glob(f"{pattern}/{apply.LANDED}")]
        found = (Revision(str(file.parent.relative_to(self.folder)), file.parent) for file in files)
        wanted = (revision for revision in found if kind in ("", revision.kind))
        return tuple(sorted(wanted, key=lambda revision: (revision.time, len(revision.id), revision.id)))


def _read(file: Path) -> Entry | None:
    try:
        return Entry(file.read_bytes(), "executable" if file.stat().st_mode & 0o100 else "file")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}. It was left as it is.") from None
