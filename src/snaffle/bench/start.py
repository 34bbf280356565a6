"""`bench run` and `bench judge` as functions."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from snaffle.bench.benchmark import load_benchmark
from snaffle.bench.data import chosen
from snaffle.bench.job_folder import JobFolder, job_for, runner_for
from snaffle.bench.judging import Judged, Judging
from snaffle.bench.task_selection import Selection, Survey, read_sides, survey
from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve import Job, Options, Report
from snaffle.improve.start import Executor, Place, editor_for
from snaffle.run.start import start_runner, start_sandbox

log = logging.getLogger(__name__)


def select(
    name: str,
    *,
    data: Place | None = None,
    subset: str | None = None,
    only_domains: Sequence[str] = (),
    max_tasks: int | None = None,
    seed: int = 0,
    split: float | None = None,
    split_file: Place | None = None,
    allow_host: Sequence[str] = (),
    engine: str = "auto",
) -> Survey:
    """Choose and read tasks of the benchmark `name`. The options are the command's."""
    benchmark = load_benchmark(name)
    if split_file and split is not None:
        raise InputError("Give --split or --split-file, not both.")
    domains = (each.strip().lower() for given in only_domains for each in given.split(","))
    selection = Selection(
        subset=subset,
        domains=sorted(filter(None, domains)),
        most=max_tasks,
        seed=seed,
        share=0.5 if split is None else split,
        sides=read_sides(Path(split_file)) if split_file else {},
        engine=engine,
        hosts=sorted({host.lower() for host in allow_host}),
    )
    return survey(benchmark, chosen(benchmark, Path(data) if data else None), selection)


def prepare(
    tasks: Survey,
    *,
    project: Place = ".",
    agent: str | None = None,
    attempts: int | None = None,
    blind: bool = True,
    **options: Any,
) -> Job:
    """The job, with its input checked. `improve.start.estimate` prices it. The other options are `Options`."""
    harness = Harness.load(project).with_agent(agent)
    tasks.require_fit(start_sandbox(harness))
    for warning in tasks.warnings:
        log.warning("Warning: %s", warning)
    return job_for(tasks, harness, Options.of(seed=tasks.selection.seed, blind=blind, **options), attempts)


def run(
    tasks: Survey,
    *,
    model: str | None = None,
    editor_model: str | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Report:
    """Improve the harness on these tasks, or resume that job. The other options are those of `prepare`."""
    job = prepare(tasks, **options)
    runner = runner_for(tasks, job.harness, start_runner(job.harness, model, hidden=tasks.source))
    editor = editor_for(runner, editor_model)
    with executor(runner, job.harness, editor) if executor else nullcontext(runner) as runner:
        report = asyncio.run(job.run(runner, editor))
    JobFolder.keep(tasks, report)
    return report


def judge(
    name: str,
    folders: Sequence[Place] = (),
    *,
    judges: Sequence[str] = (),
    data: Place | None = None,
    project: Place = ".",
    **limits: Any,
) -> Judged:
    """Score the runs of the jobs in `folders`, by default of the last job. `limits` are budget, workers and wait."""
    judging = Judging.start(
        load_benchmark(name),
        Harness.load(project),
        Options.of(**limits),
        [Path(folder) for folder in folders],
        judges,
        Path(data) if data else None,
    )
    return asyncio.run(judging.score_all())
