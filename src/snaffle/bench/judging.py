"""Scoring a job's runs, as a step of its own that can be resumed, or repeated with another judge."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Self

from snaffle.bench.benchmark import Benchmark
from snaffle.bench.case import Case, Score, ScoringError
from snaffle.bench.job_folder import VERIFIER, JobFolder, Scored, open_together, with_scores
from snaffle.bench.rubric import Judge
from snaffle.bench.task_selection import Survey, survey
from snaffle.errors import InputError, ModelError, SandboxError
from snaffle.files import lock_folder
from snaffle.harness import Harness
from snaffle.jobs.job import JobState, Limits, digest
from snaffle.jobs.questions import Questioner
from snaffle.jobs.workers import together
from snaffle.models import Model, connect
from snaffle.run.start import start_sandbox
from snaffle.sandbox import Backend
from snaffle.secrets import redact
from snaffle.store import Store
from snaffle.task import Task
from snaffle.trace import Usage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judged:
    runs: int
    errors: list[str]
    """What could not be scored."""
    usage: Usage
    """What this pass cost."""
    folders: list[str]
    """The jobs' folders."""


@dataclass(frozen=True)
class Judging:
    found: Survey
    folders: Sequence[JobFolder]
    judges: Mapping[str, Model | None]
    """The judges by name. The benchmark's verifier needs no model."""
    harness: Harness
    backend: Backend
    store: Store
    job: JobState

    @classmethod
    def start(
        cls,
        benchmark: Benchmark,
        harness: Harness,
        limits: Limits,
        outputs: Sequence[Path] = (),
        judges: Sequence[str] = (),
        data: Path | None = None,
    ) -> Self:
        """Set up the scoring of the jobs in `outputs`. It goes on with what the same judges have spent on them."""
        folders, backend, store = open_together(benchmark, outputs), start_sandbox(harness), Store()
        if judges and not benchmark.judges:
            raise InputError(f"{benchmark.name} is scored by its own verifier. Leave out --judge.")
        manifest = folders[0].manifest
        found = survey(benchmark, (data or manifest.data).resolve(), manifest.selection)
        found.require_fit(backend)
        names = (judges or manifest.judges or benchmark.judges) if benchmark.judges else ()
        models = {name: connect(name) for name in names}
        id = sha256(repr(sorted([*models, *(each.report.job for each in folders)])).encode()).hexdigest()[:32]
        job = JobState.start(store, id, limits, models.values(), "judging")
        return cls(found, folders, models or {VERIFIER: None}, harness, backend, store, job)

    async def score_all(self) -> Judged:
        """Score every run that has no score yet."""
        before = self.job.meter.spent
        errors = [error for job_folder in self.folders for error in await self._score_job(job_folder)]
        runs = sum(len(each.runs()) for each in self.folders)
        return Judged(runs, errors, self.job.meter.spent - before, [str(each.folder) for each in self.folders])

    async def _score_job(self, job_folder: JobFolder) -> list[str]:
        if job_folder.report.settings["tasks"] not in map(digest, (self.found.tasks, with_scores(self.found.tasks))):
            raise InputError(
                f"The tasks in {self.found.source} are not those that {job_folder.folder} ran. "
                "Pass the same data as --data, or run again with another --output."
            )
        tasks = {task.id: task for task in self.found.tasks}
        with lock_folder(job_folder.folder):
            job_folder.manifest.judges = list(self.judges)
            job_folder.save()
            work = (partial(self._score, job_folder, tasks[task], run) for run, task in job_folder.runs().items())
            return [error for errors in await together(map(self.job.workers.do, work)) for error in errors]

    async def _score(self, job_folder: JobFolder, task: Task, run: str) -> list[str]:
        kept = {name: job_folder.scored(name, run) for name in self.judges}
        texts: dict[tuple[str, ...], str] = {}
        errors = []
        for name in (name for name, scored in kept.items() if not (scored and scored.score)):
            case = self.found.case(task, job_folder.load(self.store, run), self.harness, self.backend, self.store)
            hidden = (*case.hidden, job_folder.folder)
            case = replace(case, hidden=hidden, texts=texts, job=self.job.id, meter=self.job.meter)
            if model := self.judges[name]:
                questioner = Questioner(model, self.store, self.job, self.harness.root, "judge")
                case = replace(case, judge=Judge(questioner, run))
            scored = await self._scored(case)
            job_folder.record(name, run, scored)
            by = f" by {name}" if model else ""
            log.info("  %s · %s%s: %s", task.id, run, by, f"{scored.score.value:.3g}" if scored.score else "no score")
            if not scored.score:
                errors.append(f"{task.id} (run {run}){by}: {scored.error}")
        return errors

    async def _scored(self, case: Case) -> Scored:
        benchmark = self.found.benchmark
        if case.run.status == "failed":
            return Scored(score=Score(value=0, share=0 if case.judge else None), failed=True)
        score, error = None, ""
        try:
            score = await benchmark.score(case)
        except (ScoringError, ModelError, SandboxError) as cause:
            error = redact(str(cause))
        usage = case.judge.questioner.spent if case.judge else sum(case.costs, Usage())
        return Scored(score=score, error=error, empty=not benchmark.has_work(case.task, case.run), usage=usage)
