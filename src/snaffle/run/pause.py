"""What it takes to go on with a run in another process, or to start it again."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from snaffle.errors import InputError, StoreError
from snaffle.files import atomic_write
from snaffle.harness import Harness
from snaffle.run.project_state import ProjectState
from snaffle.run.run import BYTES
from snaffle.run.runner import Runner
from snaffle.secrets import holds_secret
from snaffle.store import Store
from snaffle.task import Task
from snaffle.trace import Judgement
from snaffle.versioned import load_versioned

RETRY = "retry.json"
CLAIM_SECONDS = 2


@dataclass(frozen=True)
class Pause:
    """A run that can go on. It is saved when the run starts, and removed when the run is over."""

    __pydantic_config__ = BYTES

    run: str
    request: str
    """The request that it last waited on."""
    job: str
    project: Path
    task: Task
    files: dict[str, bytes]
    """The harness as it was, since only that one takes the recorded steps again."""
    agent: str | None
    model: str
    redirected: bool
    """Whether the provider's address came from the environment."""
    unconfined: bool
    hidden: tuple[Path, ...]
    began: ProjectState | None = None
    version: Literal[1] = 1

    @classmethod
    def of(cls, runner: Runner, task: Task, harness: Harness) -> Self:
        return cls(
            run=runner.identify(task, harness),
            request="",
            job=runner.job,
            project=harness.root,
            task=task.blind(),
            files=dict(harness.files),
            agent=harness.origin.agent,
            model=runner.model.name,
            redirected=_address(runner.model.name) in os.environ,
            unconfined=runner.backend.name == "none",
            hidden=runner.hidden,
            began=ProjectState.of(harness.root),
        )

    @staticmethod
    def exists(store: Store, run: str) -> bool:
        return run.isalnum() and _file(store, run).exists()

    @staticmethod
    def load(store: Store, run: str) -> "Pause | None":
        return load_versioned(_file(store, run), STORED, "Remove the file.") if Pause.exists(store, run) else None

    @staticmethod
    def every(store: Store) -> list["Pause"]:
        """The runs that stopped at a request."""
        files = sorted(_file(store, "*").parent.glob("*.json"))
        idle = (file.stem for file in files if (row := store.get(file.stem)) and row["status"] != "unfinished")
        return [pause for run in idle if (pause := Pause.load(store, run)) and pause.request]

    @staticmethod
    def find(store: Store, prefix: str) -> "Pause":
        found = store.find(prefix)
        if not (pause := Pause.load(store, found["id"])):
            raise InputError(f"Run {found['id']} waits for no answer, and can't go on: it is {found['status']}.")
        return pause

    @staticmethod
    def remove(store: Store, run: str) -> None:
        for suffix in (".json", ".lock"):
            _file(store, run).with_suffix(suffix).unlink(missing_ok=True)

    def save(self, store: Store) -> None:
        file = _file(store, self.run)
        try:
            file.parent.mkdir(mode=0o700, exist_ok=True)
            atomic_write(file, STORED.dump_json(self))
        except OSError as error:
            raise StoreError(f"{file} can't be written: {error.strerror}. Check its disk.") from error

    def harness(self, today: Harness) -> Harness:
        """The run's own harness, with today's rules and today's settings for approvals and trust."""
        then = Harness.from_files(self.files, self.project)
        current = {"approvals": today.settings.approvals, "trust": today.settings.trust}
        settings = then.settings.model_copy(update=current | {"agent": self.agent or then.settings.agent})
        return replace(then, origin=replace(today.origin, agent=self.agent), settings=settings, rules=today.rules)

    def require_current(self, store: Store) -> None:
        if not Pause.exists(store, self.run):
            raise InputError(f"Run {self.run} has ended meanwhile. See: snaffle runs show {self.run}")

    @contextmanager
    def claimed(self, store: Store) -> Iterator[None]:
        """Lock the run, so that only one process at a time goes on with it or ends it."""
        file = _file(store, self.run).with_suffix(".lock")
        file.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            lock = FileLock(file).acquire(timeout=CLAIM_SECONDS)
        except Timeout:
            raise InputError(f"Another process is going on with run {self.run}. Wait for it.") from None
        with lock:
            yield

    def rewind(self, store: Store) -> None:
        """Forget a last step that is a person's answer.

        The approved call may have run, so to run again it needs a new yes.
        """
        trace = store.trace(self.run)
        last = trace[-1] if trace else None
        answered = isinstance(last, Judgement) and last.verdict.kind == "person"
        if answered and not store.result(self.run):
            store.forget_step(self.run, len(trace) - 1)


@dataclass(frozen=True)
class Retry:
    """The task and the set-up of a run that did not deliver, kept beside its patch."""

    __pydantic_config__ = BYTES

    task: Task
    agent: str | None
    model: str
    redirected: bool
    unconfined: bool
    hidden: tuple[Path, ...]
    version: Literal[1] = 1

    @classmethod
    def of(cls, pause: Pause) -> Self:
        return cls(pause.task, pause.agent, pause.model, pause.redirected, pause.unconfined, pause.hidden)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / RETRY).exists()

    @staticmethod
    def load(folder: Path) -> "Retry":
        return load_versioned(folder / RETRY, STORED_RETRY, "Start the run anew with: snaffle run")

    def save(self, folder: Path) -> None:
        """Save it, unless the task holds a secret. Redacted, the task would not be what the user asked for."""
        if not holds_secret(f"{self.task.instruction} {self.task.check}"):
            atomic_write(folder / RETRY, STORED_RETRY.dump_json(self))


def require_same_provider(saved: Pause | Retry) -> None:
    """Refuse to go on without the run's base URL, or its conversation would go to the provider's public address."""
    if saved.redirected and not os.environ.get(name := _address(saved.model)):
        raise InputError(f"{name} was set when the run began, and is not now. Set it again.")


def _address(model: str) -> str:
    return f"{re.split('[-:]', model)[0].upper()}_BASE_URL"


def _file(store: Store, run: str) -> Path:
    return store.folder / "paused" / f"{run}.json"


STORED, STORED_RETRY = TypeAdapter(Pause), TypeAdapter(Retry)
