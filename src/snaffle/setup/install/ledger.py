"""Each addition to a file is a revision of its own in the project's history, so that it can be undone to the byte."""

from pathlib import Path

from snaffle.errors import InputError
from snaffle.setup.install.additions import Addition
from snaffle.store import state_folder
from snaffle.workspace.history import History

KIND = "install"


class InstallLedger:
    def __init__(self, project: Path) -> None:
        self._history = History(state_folder(), project)

    def is_anywhere(self, key: str) -> bool:
        """Whether any project has this addition."""
        return any(self._history.folder.parent.glob(f"*/{KIND}/{key}"))

    def add(self, key: str, addition: Addition) -> bool:
        """Make an addition, and say whether the file changed."""
        now = content_of(addition.file)
        if addition.added(now) == now:
            return False
        self.remove(key, addition)  # An older form of it.
        self._history.write(KIND, {addition.file: addition.added(content_of(addition.file))}, id=f"{KIND}/{key}")
        return True

    def remove(self, key: str, addition: Addition) -> bool:
        """Undo an addition, and say whether the file changed. One that was edited since loses the addition alone."""
        id = f"{KIND}/{key}"
        now, revision = content_of(addition.file), self._history.get(id)
        before, after = self.landed(key) or (None, None)
        if revision and now == after and revision.root / revision.changes[0].path == addition.file.resolve():
            changed = bool(self._history.undo(id))
        else:
            rest = None if now is None else addition.removed(now, before, after)
            self._history.forget(id)
            changed = bool(self._history.write(KIND, {addition.file: rest}, id=id))
        self._history.forget(id)
        return changed

    def landed(self, key: str) -> tuple[bytes | None, bytes | None] | None:
        """The file before and after the addition."""
        if not (revision := self._history.get(f"{KIND}/{key}")):
            return None
        (change,) = revision.changes
        return change.before.content if change.before else None, change.after.content if change.after else None


def content_of(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}. It was left as it is.") from None
