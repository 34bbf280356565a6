"""The applies in a project's history, with the job and edits that each came from, and the project's latest job."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from snaffle.errors import InputError, SandboxError, SnaffleError
from snaffle.files import atomic_write
from snaffle.git import git
from snaffle.harness import layout
from snaffle.versioned import load_versioned
from snaffle.workspace.commits import tip
from snaffle.workspace.history import ConflictError, History
from snaffle.workspace.merge import plan
from snaffle.workspace.project_tree import ProjectTree
from snaffle.workspace.tree import Change, Entry

KIND = "apply"
RECORD = "applied.json"
LATEST = "latest-job"
SHARED = (*layout.INSTRUCTION_NAMES, layout.SETTINGS)
"""The files that hold the user's work beside ours."""


@dataclass(frozen=True)
class Record:
    """One apply."""

    step: int
    job: str
    time: float
    edits: dict[int, str]
    """The names of its edits, by their numbers in the job."""
    files: list[str]
    branch: str | None = None
    commit: str | None = None
    version: Literal[1] = 1

    @property
    def revision(self) -> str:
        """Its id in the project's history."""
        return f"{KIND}-{self.step}"


STORED = TypeAdapter(Record)


class _OverlapError(Exception):
    """Stops an undo before it has written anything."""


class Ledger:
    def __init__(self, state: Path, project: Path) -> None:
        self.history = History(state, project)
        self.project = self.history.project

    def remember_job(self, folder: Path) -> None:
        atomic_write(self.history.folder / LATEST, bytes(folder.resolve()), 0o600)

    def latest_job(self) -> Path:
        if not (file := self.history.folder / LATEST).exists():
            raise InputError(
                f"No job has finished in {self.project}. Run snaffle learn or snaffle improve, or name a job's folder."
            )
        return Path(file.read_bytes().decode(errors="surrogateescape"))

    def standing(self) -> list[Record]:
        """The applies that can be rolled back, the oldest first. A branch that has moved on is the user's."""
        self.history.recover()
        files = self.history.folder.glob(f"{KIND}-*/{RECORD}")
        records = (load_versioned(file, STORED, "Remove the file.") for file in files)
        return sorted(filter(self._stands, records), key=lambda record: record.step)

    def to_roll_back(self, step: int | None = None, everything: bool = False) -> list[Record]:
        """The latest apply, the one numbered `step`, or all of them, the newest first."""
        found = [record for record in reversed(self.standing()) if step in (None, record.step)]
        if not found:
            what = "No apply" if step is None else f"No step {step}"
            raise InputError(f"{what} is left to roll back in {self.project}. See: snaffle rollback --list")
        return found if everything else found[:1]

    def follow_up(self) -> list[str]:
        """What to tell a person whose files have just changed."""
        synced = (self.project / layout.SYNCED).exists()
        return ["To bring the other agents' copies up to date: snaffle sync"] if synced else []

    def new_step(self) -> int:
        return int(self.history.new_id(KIND).removeprefix(f"{KIND}-"))

    def write(self, record: Record) -> None:
        atomic_write(self.history.folder / record.revision / RECORD, STORED.dump_json(record), 0o600)

    def roll_back(self, record: Record) -> None:
        """Undo an apply, keeping what was changed since. Where that is the same lines, nothing is undone."""
        if record.branch:
            try:
                git(self.project, "branch", "-D", record.branch)
            except SandboxError as error:
                raise SnaffleError(f"The branch {record.branch} stays, since {error}. Switch to another.") from None
            return
        try:
            self.history.undo(record.revision)
        except ConflictError as error:
            if all(Path(path).name in SHARED for path in error.conflicts):
                with suppress(_OverlapError):
                    self.history.undo(record.revision, self._emptied)
                    return
            raise

    def _emptied(self, step: Change, now: Entry | None) -> Entry | None:
        """A file without an apply's lines, where the apply made it and the user has added to it since."""
        original = step.before or (now and Entry(b""))
        steps, conflicts = plan([Change(step.path, step.after, original)], ProjectTree(self.project))
        if conflicts:
            raise _OverlapError
        return steps[0].after if steps else now

    def _stands(self, record: Record) -> bool:
        if record.branch:
            return tip(self.project, record.branch) == record.commit
        return self.history.get(record.revision) is not None
