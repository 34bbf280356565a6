"""One turn of a session, from a prompt to the stop that is let through: what has changed, and when sensors run."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH103, PTH118

import fcntl
import json
import os

from snaffle.hook.cache import Cache, slow_path
from snaffle.hook.spool import Spool
from snaffle.rules.compiled import VERSION, Compiled
from snaffle.rules.protocol import HookEvent
from snaffle.workspace.snapshot import Snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snaffle.rules.reasons import Ruling
    from snaffle.sessions import Inspection


class Turn:
    """The turn in one worktree. It holds a lock, as an agent may write several files at once."""

    def __init__(self, compiled: Compiled, event: HookEvent, spool: Spool, elsewhere: bool) -> None:
        self._compiled, self._event, self._spool, self._name = compiled, event, spool, spool.turn_name(compiled.project)
        self._place = f"In the worktree {compiled.project}:\n" if elsewhere else ""

    def __enter__(self) -> "Turn":
        os.makedirs(self._spool.folder, mode=0o700, exist_ok=True)
        file = f"{self._spool.folder}/turn{self._name}.json"
        self._file = os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            saved = json.load(self._file)
        except ValueError:
            slow_path()  # Starting a snapshot needs it.
            saved = {}
        self.start: str = saved.get("start", "")
        """The project when the turn began. Empty if the hook never saw that, and then every file counts as changed."""
        self.checked: str = saved.get("checked", "")
        """The project when the write sensors last saw it."""
        self.refused: list[str] = saved.get("refused", [])
        """The project at each stop that was refused."""
        self.instruction: str = saved.get("instruction", "")
        self.head: str | None = saved.get("head")
        """The commit when the turn began, for as long as the commit sensors have not been run in it."""
        self.open: bool = saved.get("open", False)
        self._snapshot = Snapshot(self._compiled.project, f"{self._spool.folder}/files{self._name}", self._spool.state)
        return self

    def __exit__(self, *_: object) -> None:
        with self._file as file:
            file.seek(0)
            file.truncate()
            json.dump(
                {name: value for name, value in vars(self).items() if name[0] != "_"} | {"version": VERSION}, file
            )

    def begin(self, prompt: str) -> None:
        """Begin a turn. One that was interrupted goes on, so that its changes still meet the sensors."""
        self.checked = self._snapshot.take()
        if not self.open:
            self.start, self.instruction, self.open = self.checked, "", True
            self.head = (
                self._git("rev-parse", "--quiet", "--verify", "HEAD") if "commit" in self._compiled.moments else None
            )
        self.instruction = self._spool.redacted(f"{self.instruction}\n{prompt}".strip())

    def after_write(self) -> str:
        """Run the write sensors, and give what to tell the agent."""
        named = self._named()
        before, self.checked = self.checked, self._snapshot.take(named)
        if not named and before in ("", self.checked):
            return ""
        found = self._inspect("write", before or self.checked, named)
        self.checked = self._snapshot.take()  # A formatter's own changes are no reason to run it again.
        return found.text

    def before_commit(self) -> "Ruling | None":
        from snaffle.rules.reasons import Ruling

        found, self.head = self._inspect("commit", self._snapshot.take()), None
        return Ruling("deny", found.text, "commit sensors") if found.text else None

    def at_finish(self) -> tuple[bool, str, str]:
        """Whether the agent is sent back, the run's status, and what is left to do."""
        status, left, now = "done", "", self._snapshot.take()
        # A script may have made a commit that no sensor saw. A checkout or a pull moves HEAD too, and is none.
        if self.head is not None and not self._git("reflog", "-1", "--format=%gs").startswith("commit"):
            self.head = None
        committed = self.head is not None and self.head != self._git("rev-parse", "HEAD")
        if now != self.start or committed:
            found = self._inspect("finish", self.start)
            # The count is the hook's own. Where that was lost, or the agent has changed nothing since, it gives up.
            progress = now not in self.refused and (self.refused or not self._event.continued)
            now = self._snapshot.take()
            if found.retry and progress and len(self.refused) + 1 < found.attempts:
                self.refused.append(now)
                return True, found.status, found.text
            status, left = found.status, found.text
        self.start, self.refused, self.open = now, [], False
        return False, status, left

    def _inspect(self, moment: str, start: str, named: list[str] | None = None) -> "Inspection":
        from dataclasses import replace

        compiled, spool = self._compiled, self._spool
        handlers = slow_path().Handlers(
            compiled, self._event, spool.folder, Cache(spool.state, compiled.project).folder
        )
        found: Inspection = handlers.inspect(moment, self._snapshot, start, named or [], self.instruction, self.head)
        spool.append(found.events)
        return replace(found, text=self._place + found.text) if found.text else found

    def _git(self, *arguments: str) -> str:
        from pathlib import Path

        from snaffle.git import ask

        return ask(Path(self._compiled.project), *arguments)

    def _named(self) -> list[str]:
        """The files of the project that the call wrote."""
        inside, event = os.path.realpath(self._compiled.project) + "/", self._event
        given = [input.get("file_path") or input.get("notebook_path") for _, input in event.calls if not event.failed]
        paths = [os.path.realpath(os.path.join(event.cwd, path)) for path in given if isinstance(path, str)]
        return [path.removeprefix(inside) for path in paths if path.startswith(inside)]
