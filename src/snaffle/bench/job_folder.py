"""The folder of a job on a benchmark: what was run, and the score of each run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

from pydantic import BaseModel

from snaffle.bench import data
from snaffle.bench.benchmark import Benchmark
from snaffle.bench.case import Score, ScoringError
from snaffle.bench.folders import read_model
from snaffle.bench.task_selection import Selection, Survey
from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.harness import Harness
from snaffle.improve import Job, Options, Report
from snaffle.improve.job import Deferred
from snaffle.models import Meter
from snaffle.run import Run, Runner
from snaffle.run.runner import require_agent
from snaffle.run.sandbox_config import PLAIN, backend_for
from snaffle.sandbox import Sandbox, choose_backend
from snaffle.store import Store
from snaffle.task import Task
from snaffle.trace import Usage

FILE = "bench.json"
VERIFIER = "verifier"
COMPARED = ("k", "mode", "without", "freeze")
"""Jobs that differ in no more than these can stand side by side."""


class BenchManifest(BaseModel):
    version: Literal[1] = 1
    benchmark: str
    data: Path
    selection: Selection
    warnings: list[str]
    judges: list[str] = []
    """The judges that scored it last."""


class Scored(BaseModel):
    version: Literal[1] = 1
    score: Score | None
    error: str = ""
    """Why there is no score."""
    failed: bool = False
    empty: bool = False
    usage: Usage = Usage()
    """What the judge cost."""


def job_for(found: Survey, harness: Harness, options: Options, attempts: int | None) -> Job:
    for task in found.tasks:
        require_agent(task, harness)
    selection = found.selection
    settings = {"benchmark": found.benchmark.name, "hosts": selection.hosts, "containers": selection.engine != "none"}
    if found.benchmark.judges and not options.blind:
        raise InputError(f"{found.benchmark.name} is scored by a judge, after the job. Leave out --no-blind.")
    tasks = found.for_agents() if options.blind else with_scores(found.for_agents())
    deferred = Deferred(attempts or found.benchmark.attempts, settings)
    return Job(tasks, harness, options, deferred=deferred, scorer=partial(_learn_score, found, harness, options))


def with_scores(tasks: Sequence[Task]) -> list[Task]:
    """The tasks of a job that is not blind. The benchmark stands in for each learn task's `grade`."""
    return [replace(task, grade="false") if task.split == "learn" else task for task in tasks]


async def _learn_score(found: Survey, harness: Harness, options: Options, task: Task, run: Run) -> tuple[float, str]:
    """Score a learn task during the job. A verifier's judge has a budget of its own, so a stopped job still scores."""
    whole = next(each for each in found.tasks if each.id == task.id)
    store, backend = Store(), choose_backend(harness.settings.sandbox.backend)
    judging = f"{store.find(run.id)['job']}-judging"
    meter = Meter(options.budget, "judging", store.usage(judging))
    case = replace(found.case(whole, run, harness, backend, store), job=judging, meter=meter)
    try:
        score = await found.benchmark.score(case)
    except ScoringError as error:
        return 0, str(error)
    return score.value, "\n".join(score.notes)


def runner_for(found: Survey, harness: Harness, runner: Runner) -> Runner:
    """The runner, showing each agent's sandbox to the benchmark before it closes."""
    tasks = {task.id: task for task in found.tasks}

    async def before_closing(task: Task, run: str, sandbox: Sandbox) -> None:
        # An editor's run may have a task's id, but it has other files.
        if (whole := tasks.get(task.id)) and task.files is whole.files:
            unfinished = Run(run, task.id, harness.id, "done")
            await found.benchmark.before_closing(
                found.case(whole, unfinished, harness, runner.backend, runner.store), sandbox
            )

    backend = backend_for(runner.backend, harness, PLAIN, scratch=found.benchmark.scratch)
    return replace(runner, backend=backend, before_closing=before_closing)


@dataclass(frozen=True)
class JobFolder:
    folder: Path
    manifest: BenchManifest
    report: Report

    @classmethod
    def keep(cls, found: Survey, report: Report) -> None:
        folder = Path(report.folder)
        judges = cls.open(found.benchmark, folder).manifest.judges if (folder / FILE).exists() else []
        manifest = BenchManifest(
            benchmark=found.benchmark.name,
            data=found.source,
            selection=found.selection,
            warnings=found.warnings,
            judges=judges,
        )
        cls(folder, manifest, report).save()
        data.remember(found.benchmark, job=folder)

    @classmethod
    def open(cls, benchmark: Benchmark, folder: Path) -> Self:
        fix = f"Run `snaffle bench run {benchmark.name}` to its end first."
        if not (folder / FILE).is_file():
            raise InputError(f"{folder} holds no finished job. {fix}")
        manifest = read_model(folder / FILE, BenchManifest, fix)
        if manifest.benchmark != benchmark.name:
            raise InputError(f"{folder} holds a job on {manifest.benchmark}. Name that benchmark, or another --output.")
        return cls(folder, manifest, read_model(folder / "report.json", Report, fix, limit=2**32))

    def save(self) -> None:
        atomic_write(self.folder / FILE, self.manifest.model_dump_json(indent=2).encode())

    def runs(self) -> dict[str, str]:
        """The task of each run that is to be scored."""
        return {each.run: task.id for task in self.report.tasks for row in task.entrants.values() for each in row}

    def load(self, store: Store, run: str) -> Run:
        if not (found := Run.load(store, run)):
            raise InputError(
                f"Run {run} of {self.folder} has expired, or is in another store. Use that one, or run again."
            )
        return found

    def scored(self, judge: str, run: str) -> Scored | None:
        file = self._file(judge, run)
        return read_model(file, Scored, "Remove it, and judge again.") if file.exists() else None

    def record(self, judge: str, run: str, scored: Scored) -> None:
        atomic_write(self._file(judge, run), scored.model_dump_json(indent=2).encode())

    def _file(self, judge: str, run: str) -> Path:
        """Where a score is kept. A local model's name can be a long path."""
        name = quote(judge, safe="")
        return self.folder / "scores" / (name if len(name) < 200 else sha256(name.encode()).hexdigest()) / f"{run}.json"


def open_together(benchmark: Benchmark, folders: Sequence[Path]) -> list[JobFolder]:
    """Jobs that can stand side by side. Without folders, the last job on this benchmark."""
    if not folders:
        if not (last := data.recall(benchmark).job):
            raise InputError(f"There is no job on {benchmark.name} yet. Run: snaffle bench run {benchmark.name}")
        folders = [last]
    first, *others = jobs = [JobFolder.open(benchmark, each) for each in dict.fromkeys(map(Path.resolve, folders))]
    for other in others:
        if differing := [*_differences(first.report, other.report)]:
            raise InputError(
                f"The jobs in {first.folder} and {other.folder} differ in: {', '.join(differing)}. "
                f"Take them one at a time. Side by side, jobs may differ only in {', '.join(COMPARED)}."
            )
    return jobs


def _differences(one: Report, other: Report) -> Iterator[str]:
    names = sorted((one.settings | other.settings).keys() - set(COMPARED))
    return (name for name in names if one.settings.get(name) != other.settings.get(name))
