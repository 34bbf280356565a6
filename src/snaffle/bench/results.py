"""The scores of jobs by split, domain and row, and the tasks that have no score."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from snaffle.bench.benchmark import Benchmark
from snaffle.bench.job_folder import COMPARED, JobFolder, Scored
from snaffle.errors import InputError
from snaffle.improve.evaluation.gate import ROWS, result_of, summary
from snaffle.improve.evaluation.statistics import score_interval
from snaffle.improve.report import Entrant, Result, Sealed, TaskReport
from snaffle.sheets import as_csv
from snaffle.trace import Usage


class TaskScore(BaseModel):
    """One task in one row, averaged over its attempts and then over the judges."""

    task: str
    split: str
    domain: str
    row: str
    score: float
    share: float | None
    runs: int
    failed: int
    empty: int
    calls: float
    tokens: float
    usd: float


class Line(BaseModel):
    split: str
    domain: str | None
    """None for all of them."""
    row: str
    tasks: int
    score: float
    low: float
    high: float
    share: float | None
    runs: int
    failed: int
    empty: int
    calls: float
    """The mean for one task, as are `tokens` and `usd`."""
    tokens: float
    usd: float


class Variant(BaseModel):
    """The results of one job."""

    label: str
    folder: str
    settings: dict[str, Any]
    result: Result
    sealed: Sealed
    lines: list[Line]
    tasks: list[TaskScore]
    unscored: dict[str, str]
    """The tasks that are in no row, each with the reason."""
    notes: list[str]
    usage: Usage
    judging: Usage

    @property
    def series(self) -> str:
        return self.label.partition(", ")[2]


class Results(BaseModel):
    version: Literal[1] = 1
    benchmark: str
    judges: list[str]
    network: str
    warnings: list[str]
    jobs: list[Variant]

    def tables(self) -> dict[str, str]:
        """The results as CSV files, by name."""
        lines = ((job.label, *vars(line).values()) for job in self.jobs for line in job.lines)
        tasks = ((job.label, *vars(task).values()) for job in self.jobs for task in job.tasks)
        unscored = ((job.label, *each) for job in self.jobs for each in job.unscored.items())
        return {
            "results.csv": as_csv(["job", *Line.model_fields], lines),
            "tasks.csv": as_csv(["job", *TaskScore.model_fields], tasks),
            "unscored.csv": as_csv(["job", "task", "reason"], unscored),
        }


def results_of(benchmark: Benchmark, folders: Sequence[JobFolder], judges: Sequence[str]) -> Results:
    """The results as `judges` scored them. By default, those are the judges of the last judging."""
    first = folders[0].manifest
    for job_folder in () if judges else folders:
        if not job_folder.manifest.judges:
            raise InputError(f"{job_folder.folder} is not judged yet. Run: snaffle bench judge {benchmark.name}")
        if set(job_folder.manifest.judges) != set(first.judges):
            raise InputError(
                f"{folders[0].folder} and {job_folder.folder} were scored by different judges. "
                "Judge them with the same one, and name it with --judge."
            )
    judges, hosts = list(judges or first.judges), first.selection.hosts
    unusual = benchmark.judges and set(judges) != set(benchmark.judges)
    usual = f"Published scores are judged by {' and '.join(benchmark.judges)}."
    return Results(
        benchmark=benchmark.name,
        judges=judges,
        network=f"{', '.join(hosts)}; blocked: {', '.join(benchmark.homes)}" if hosts else "none",
        warnings=[*first.warnings, usual] if unusual else first.warnings,
        jobs=[_variant(benchmark, job_folder, judges) for job_folder in folders],
    )


def _variant(benchmark: Benchmark, job_folder: JobFolder, judges: Sequence[str]) -> Variant:
    report, runs = job_folder.report, job_folder.runs()
    scored = {judge: {run: found for run in runs if (found := job_folder.scored(judge, run))} for judge in judges}
    unscored = {task.id: why for task in report.tasks if (why := next(_gaps(task, scored), ""))}
    tasks = [
        _task_score(benchmark, task, row, entrants, scored)
        for task in report.tasks
        if task.id not in unscored
        for row, entrants in task.entrants.items()
    ]
    rows = {row: [each.score for each in tasks if (each.split, each.row) == ("sealed", row)] for row in ROWS}
    sealed = summary(rows, report.sealed.use, bool(report.edits)) if rows["base"] else report.sealed
    whole = sealed.n and not any(task.split == "sealed" and task.id in unscored for task in report.tasks)
    every = [(runs[run], each) for by_run in scored.values() for run, each in by_run.items()]
    return Variant(
        label=_label(report.settings),
        folder=str(job_folder.folder),
        settings=report.settings,
        result=result_of(sealed, bool(report.edits)) if whole else "unmeasured",
        sealed=sealed,
        lines=list(_lines(tasks)),
        tasks=tasks,
        unscored=unscored,
        notes=sorted({f"{task}: {note}" for task, each in every if each.score for note in each.score.notes}),
        usage=report.usage,
        judging=sum((each.usage for _, each in every), Usage()),
    )


def _gaps(task: TaskReport, scored: dict[str, dict[str, Scored]]) -> Iterator[str]:
    if not task.entrants:
        yield "The job stopped before it."
    for judge, by_run in scored.items():
        for entrant in (each for row in task.entrants.values() for each in row):
            if not (found := by_run.get(entrant.run)):
                yield f"It is not scored by {judge} yet."
            elif not found.score:
                yield found.error


def _task_score(
    benchmark: Benchmark, task: TaskReport, row: str, entrants: Sequence[Entrant], scored: dict[str, dict[str, Scored]]
) -> TaskScore:
    by_judge = [[by_run[each.run] for each in entrants] for by_run in scored.values()]
    scores = [[each.score for each in attempts if each.score] for attempts in by_judge]
    return TaskScore(
        task=task.id,
        split=task.split,
        domain=task.domain,
        row=row,
        score=fmean(map(benchmark.average, scores)),
        share=_mean([score.share for attempts in scores for score in attempts]),
        runs=len(entrants),
        failed=sum(each.failed for each in by_judge[0]),
        empty=sum(each.empty for each in by_judge[0]),
        **{unit: fmean(getattr(each.usage, unit) for each in entrants) for unit in ("calls", "tokens", "usd")},
    )


def _lines(tasks: Sequence[TaskScore]) -> Iterator[Line]:
    groups = defaultdict(list)
    for each in tasks:
        for domain in (None, each.domain):
            groups[each.split, domain, each.row].append(each)
    for split, domain, row in sorted(groups, key=lambda key: (key[0] != "sealed", key[1] or "", ROWS.index(key[2]))):
        group = groups[split, domain, row]
        low, high = score_interval([each.score for each in group])
        sums = {name: sum(getattr(each, name) for each in group) for name in ("runs", "failed", "empty")}
        means = {
            name: _mean([getattr(each, name) for each in group])
            for name in ("score", "share", "calls", "tokens", "usd")
        }
        about = {"split": split, "domain": domain, "row": row, "tasks": len(group), "low": low, "high": high}
        yield Line.model_validate(about | sums | means)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _label(settings: dict[str, Any]) -> str:
    k, mode, without, freeze = (settings[name] for name in COMPARED)
    return ", ".join([f"k={k}", mode, *(f"no {each}" for each in without), *(f"{each} frozen" for each in freeze)])
