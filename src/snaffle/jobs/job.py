"""A job of many runs: its folder and id, its budget and workers, and the decisions that a resumed job must keep."""

import json
import logging
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from pydantic import TypeAdapter

from snaffle.errors import InputError, OverBudgetError
from snaffle.files import atomic_write, lock_folder
from snaffle.git import ask, names
from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.jobs.workers import CEILING, Workers, usual_count
from snaffle.models import Meter, Model, require_price
from snaffle.run import Runner
from snaffle.store import Store
from snaffle.task import Task
from snaffle.versioned import load_versioned

log = logging.getLogger(__name__)

T = TypeVar("T")
SOURCES = (".py", ".js", ".mjs", ".ts", ".go", ".rs", ".rb", ".java", ".sh")
START_AGAIN = "To start a new job, choose another --output or delete that folder."


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How far and how fast a job goes, and where its results lie. A job can be resumed under other limits."""

    budget: Budget = CEILING
    workers: int | None = None
    wait: float = 2
    """The minutes for which an outage pauses the job, before it stops."""
    output: Path | None = None


@runtime_checkable
class Distributed(Protocol):
    """A runner whose calls leave from other processes."""

    def share(self, meter: Meter, job: str) -> Meter:
        """The same meter, kept where all of them reach it."""


@dataclass
class JobRecord:
    """What `job.json` holds."""

    version: int
    id: str
    settings: dict[str, Any]
    decisions: dict[str, Any] = field(default_factory=dict)


RECORD = TypeAdapter(JobRecord)


@dataclass
class JobState:
    """What all the runs of one job share."""

    id: str
    meter: Meter
    workers: Workers
    folder: Path | None = None
    record: JobRecord = field(default_factory=lambda: JobRecord(1, "", {}))

    @classmethod
    def start(cls, store: Store, id: str, limits: Limits, models: Collection[Model], owner: str = "job") -> Self:
        """The state of a job. One with the id of an earlier job goes on with that one's spending."""
        for model in models:
            require_price(model, limits.budget)
        meter = Meter(limits.budget, owner, store.usage(id))
        log.info("Budget: %s.", meter.ceilings)
        if meter.spent.calls:
            log.info("Resuming: %d recorded calls will not be made again.", meter.spent.calls)
        return cls(id, meter, Workers(limits.workers or min(map(usual_count, models), default=2), limits.wait))

    def enlist(self, runner: Runner, *hidden: Path) -> Runner:
        """The runner, making its runs as part of this job."""
        return replace(runner, job=self.id, job_meter=self.meter, hidden=(*runner.hidden, *hidden))

    def settle(self, question: str, answer: T) -> T:
        """Record an answer that depends on timing or on the world outside. A resumed job gets the one that it had."""
        if question not in self.record.decisions:
            self.record.decisions[question] = json.loads(json.dumps(answer))
            if self.folder:
                atomic_write(self.folder / "job.json", RECORD.dump_json(self.record, indent=2))
        settled: T = self.record.decisions[question]
        return settled

    def settled(self, question: str) -> Any:
        """The recorded answer, or None."""
        return self.record.decisions.get(question)

    @contextmanager
    def within(self, budget: Budget) -> Iterator[None]:
        """Hold one stage of the job to a lower budget. Reaching it ends that stage alone."""
        whole, self.meter.budget = self.meter.budget, budget
        try:
            yield
        finally:
            self.meter.budget = whole
            if isinstance(self.workers.stopped, OverBudgetError):
                self.workers.stopped = None


@contextmanager
def open_job(
    runner: Runner,
    project: Path,
    settings: Mapping[str, Any],
    limits: Limits,
    models: Collection[Model],
    *,
    version: int = 1,
    results: Sequence[str] = (),
) -> Iterator[tuple[JobState, Path]]:
    """Start a job in its folder, or resume the one that is there, and hold the folder meanwhile.

    `settings` are all that decides what the job does, so the same ones lead to the same folder.
    `version` is that of the job's method, and `results` are the files that it will write.
    """
    name = sha256(repr([settings, project]).encode()).hexdigest()[:12]
    folder = (limits.output or runner.store.folder / "jobs" / name).resolve()
    with lock_folder(folder):
        record = _claim(folder, settings, version, results)
        job = replace(JobState.start(runner.store, record.id, limits, models), folder=folder, record=record)
        if isinstance(runner, Distributed):
            job.meter = runner.share(job.meter, job.id)
        yield job, folder


def _claim(folder: Path, settings: Mapping[str, Any], version: int, results: Sequence[str]) -> JobRecord:
    file = folder / "job.json"
    if not file.exists():
        for name in results:
            if (folder / name).exists():
                raise InputError(f"{folder} holds a {name} that is from no job of snaffle's. Choose another --output.")
        atomic_write(file, RECORD.dump_json(JobRecord(version, uuid.uuid4().hex, dict(settings)), indent=2))
    record = load_versioned(file, RECORD, START_AGAIN, version=version)
    if record.version < version:
        raise InputError(
            f"{folder} holds a job of an earlier snaffle, whose search this one can't go on with. Its results can "
            f"still be applied, and `snaffle runs` shows its runs. {START_AGAIN}"
        )
    keys = sorted(record.settings.keys() | settings.keys())
    if changed := [name for name in keys if record.settings.get(name) != settings.get(name)]:
        raise InputError(f"{folder} holds a job whose settings differ in: {', '.join(changed)}. {START_AGAIN}")
    return record


def digest(tasks: Sequence[Task]) -> str:
    """A short hash of what the tasks ask, and of how they are graded."""
    hashed = sha256()
    for task in tasks:
        hashed.update(json.dumps(replace(task, split=None, extra={}).fields()).encode())
    return hashed.hexdigest()[:16]


def program_digest(harness: Harness) -> dict[str, str]:
    """A setting that changes with the source of a `command:` agent, so that a changed program is run afresh."""
    if not harness.settings.agent.startswith("command:"):
        return {}
    listed = names(ask(harness.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    files = [harness.root / name for name in listed] if listed else harness.root.iterdir()
    sources = sorted(
        file for file in files if file.suffix in SOURCES and file.is_file() and "deliverables" not in file.parts
    )
    return {"program": sha256(b"".join(sha256(file.read_bytes()).digest() for file in sources)).hexdigest()[:16]}
