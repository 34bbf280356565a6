"""Landing changes in the user's project: all or nothing, merged with what the user did meanwhile.

`folder` is the landing's own folder in the state folder. Its parent, which a project's landings share, holds the lock.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from snaffle.errors import InputError, SnaffleError
from snaffle.files import free_bytes
from snaffle.text import some
from snaffle.workspace.journal import LandingJournal
from snaffle.workspace.merge import plan
from snaffle.workspace.patch import how_to_take, remove_patch, write_patch
from snaffle.workspace.project_tree import BlockedError, ProjectTree
from snaffle.workspace.tree import Change, Entry

log = logging.getLogger(__name__)

# The journal's name is its state, so that one rename commits it.
LANDING, LANDED, UNDOING = "landing.json", "landed.json", "undoing.json"
PATCHES = {LANDING: "changes.patch", UNDOING: "undo.patch"}


@dataclass(frozen=True)
class Landing:
    """The result of an attempt to write changes into a project."""

    landed: bool
    conflicts: tuple[str, ...] = ()
    patch: Path | None = None
    """Where the changes wait, when they did not land."""
    refusal: str = ""
    """What the system said, if it refused one of the conflicting paths."""

    @property
    def problem(self) -> str:
        """Why the changes did not land, as a sentence."""
        if self.refusal:
            return f"{some(self.conflicts)} can't be written: {self.refusal}."
        return f"The changes conflict with yours in {some(self.conflicts)}." if self.conflicts else ""


def folder_of(state: Path, project: Path) -> Path:
    """The project's own folder in the state folder, which holds one folder for each landing."""
    return state / "projects" / sha256(bytes(project)).hexdigest()[:16]


def land(changes: Iterable[Change], project: Path, folder: Path) -> Landing:
    """Write all of the changes, or on a conflict none. Then they wait as a patch in `folder`."""
    with _locked(project, folder.parent) as tree:
        return _attempt(tuple(changes), tree, folder / LANDING)


def landed(folder: Path) -> tuple[Change, ...]:
    """The changes that a landing made. There are none if it never landed or was undone."""
    return LandingJournal.read(folder / LANDED).steps if (folder / LANDED).exists() else ()


def half_landed(folder: Path) -> list[str] | None:
    """The files that a landing has changed so far, if it is under way or was killed."""
    if not (folder / LANDING).exists():
        return None
    journal = LandingJournal.read(folder / LANDING)
    steps, conflicts = plan(journal.reversal, journal.tree)
    return sorted([*(step.path for step in steps), *conflicts])


def undo(project: Path, folder: Path, settle: Callable[[Change, Entry | None], Entry | None] | None = None) -> Landing:
    """Reverse one landing alone, keeping what was changed since. `History.undo` describes `settle`."""
    with _locked(project, folder.parent) as tree:
        if not (folder / LANDED).exists():
            raise InputError(f"The run {folder.name} has nothing to undo: its changes never landed, or were undone.")
        journal = LandingJournal.read(folder / LANDED)
        if journal.project != tree.root:
            raise InputError(f"The run {folder.name} landed in {journal.project}. Undo it there.")
        changes = journal.reversal if settle is None else tuple(_settled(journal, settle))
        undone = _attempt(changes, journal.tree, folder / UNDOING)
        if undone.landed:
            journal.tree.sweep(step.path for step in journal.steps)  # the folders of files that the user removed
        return undone


def hold(changes: Iterable[Change], folder: Path, project: Path) -> Path:
    """Keep the changes as a patch, and leave the project alone."""
    return write_patch(changes, folder / PATCHES[LANDING], project)


def recover(project: Path, runs: Path) -> None:
    """Take back a landing that was killed halfway, and say so. `land` and `undo` do that themselves."""
    with _locked(project, runs):
        pass


@contextmanager
def _locked(project: Path, runs: Path) -> Iterator[ProjectTree]:
    if not project.is_dir():
        raise InputError(f"{project} is not a folder, so nothing can land there.")
    try:
        runs.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(runs / "landing.lock"):
            tree = ProjectTree(project.resolve())
            for path in [path for name in PATCHES for path in runs.glob(f"*/{name}")]:
                if (journal := LandingJournal.read(path)).project == tree.root:
                    _give_up(journal, path)
            yield tree
    except OSError as error:
        cause = error.strerror or error
        raise SnaffleError(
            f"Nothing was changed: the landing can't be recorded in {runs} ({cause}). Put that right, and try again."
        ) from error


def _settled(journal: LandingJournal, settle: Callable[[Change, Entry | None], Entry | None]) -> Iterator[Change]:
    for step in journal.steps:
        with suppress(BlockedError):
            now = journal.tree.read(step.path)
            yield Change(step.path, now, step.before if now in (step.before, step.after) else settle(step, now))


def _attempt(changes: tuple[Change, ...], tree: ProjectTree, path: Path) -> Landing:
    steps, conflicts = plan(changes, tree)
    refusal = _refusal(tree, conflicts)
    if not conflicts and sum(step.after.size for step in steps if step.after) > free_bytes(tree.root):
        conflicts, refusal = tuple(step.path for step in steps if step.after), f"the disk of {tree.root} is full"
    if not conflicts:
        journal = LandingJournal.of(steps, tree, path.parent)
        try:
            journal.write(path)
            conflicts, refusal = _carry_out(journal, path)
        except BaseException:
            if path.exists():
                _give_up(journal, path)
            raise
    if conflicts:
        return Landing(False, conflicts, write_patch(changes, path.with_name(PATCHES[path.name]), tree.root), refusal)
    return Landing(True)


def _refusal(tree: ProjectTree, conflicts: Iterable[str]) -> str:
    """The system's reason, if a path conflicts because it can't be read."""
    for path in conflicts:
        try:
            tree.read(path)
        except BlockedError as error:
            return _cause(error)
    return ""


def _carry_out(journal: LandingJournal, path: Path) -> tuple[tuple[str, ...], str]:
    """Write every step and close the journal. If one can't be written, take all back and name it, with the cause."""
    for step in journal.steps:
        try:
            journal.tree.apply(step)
        except BlockedError as error:
            _take_back(journal, path)
            return (step.path,), _cause(error)
    remove_patch(path.with_name(PATCHES[path.name]))
    done = path.with_name(LANDED)
    if path.name == UNDOING:
        done.unlink(missing_ok=True)
    elif journal.steps or not done.exists():  # landing the same changes again must not cost their undo
        path.replace(done)
    path.unlink(missing_ok=True)
    return (), ""


def _give_up(journal: LandingJournal, path: Path) -> None:
    """Take back an interrupted landing or undo. It is never finished later, since nobody asks for it then."""
    if path.name == UNDOING and not path.with_name(LANDED).exists():  # It had written all.
        path.unlink()
        return
    patch = write_patch(journal.steps, path.with_name(PATCHES[path.name]), journal.project)
    restored, left = _take_back(journal, path)
    said = [f"The {'undo' if path.name == UNDOING else 'landing'} of {path.parent.name} was interrupted."]
    said.append(f"It had changed {some(restored)}, which is taken back." if restored else "Nothing is taken back.")
    if left:
        said.append(f"{some(left)} may hold a part of it, beside your own later changes.")
    log.warning("%s To take all of its changes: %s", " ".join(said), how_to_take(patch))


def _take_back(journal: LandingJournal, path: Path) -> tuple[list[str], tuple[str, ...]]:
    """Reverse a half-made landing.

    Gives the restored paths, and those where the user has since changed the same lines.
    """
    tree = journal.tree
    tree.sweep(step.path for step in journal.steps)
    steps, left = plan(journal.reversal, tree)
    restored, refused = [], {}
    for step in steps:
        try:
            tree.apply(step)
            restored.append(step.path)
        except BlockedError as error:
            if cause := _cause(error):
                refused[step.path] = cause
    if refused:
        raise SnaffleError(
            f"{some(refused)} still holds a part of {path.parent.name}, and can't be restored: "
            f"{next(iter(refused.values()))}. Put that right, and the next snaffle command here restores it."
        )
    path.unlink()
    return restored, left


def _cause(error: BlockedError) -> str:
    return error.__cause__.strerror or "" if isinstance(error.__cause__, OSError) else ""
