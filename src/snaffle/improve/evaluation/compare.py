"""Any two harnesses, models or agents, through the gate that `improve` uses."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from snaffle.errors import InputError, OverBudgetError, SnaffleError
from snaffle.harness import Harness
from snaffle.improve.edits.edit import Candidate
from snaffle.improve.evaluation.gate import Gate
from snaffle.improve.evaluation.holdout_usage import use_number
from snaffle.improve.options import Options
from snaffle.improve.plan import Planner
from snaffle.improve.report import Result, Sealed
from snaffle.improve.roles import Roles
from snaffle.improve.trial import Trials
from snaffle.jobs.job import digest, open_job, program_digest
from snaffle.jobs.run_cache import RunCache, Scorer
from snaffle.models import Model
from snaffle.run import Runner
from snaffle.store import Store
from snaffle.task import Task
from snaffle.trace import Usage
from snaffle.workspace.checkout import check_out, resolve


@dataclass(frozen=True)
class Side:
    harness: Harness
    model: Model

    @property
    def about(self) -> dict[str, str]:
        return {"harness": self.harness.id[:16], "agent": self.harness.settings.agent, "model": self.model.name}


class TaskScores(BaseModel):
    id: str
    base: float
    final: float
    runs: tuple[str, str]


class Comparison(BaseModel):
    version: Literal[1] = 1
    settings: dict[str, str]
    result: Result
    sealed: Sealed
    tasks: list[TaskScores]
    failed_runs: int
    usage: Usage
    warnings: list[str]


def planner_for(
    store: Store, tasks: Sequence[Task], harness: Harness, model: str, options: Options, job: str = ""
) -> Planner:
    """The planner of a comparison. It leaves out the `learn` tasks, which a harness may have been fitted to."""
    if not (sealed := [task for task in tasks if task.split != "learn"]):
        raise InputError('Every task is marked "learn", so none can measure. Mark some "sealed", or leave the key out.')
    return Planner(harness, model, model, options, (), sealed, use_number(store, sealed, job))


async def compare_sides(
    runner: Runner,
    tasks: Sequence[Task],
    base: Side,
    other: Side,
    options: Options,
    judge: Model | None = None,
    scorer: Scorer | None = None,
) -> Comparison:
    tasks = planner_for(runner.store, tasks, other.harness, other.model.name, options).sealed
    if base.about == other.about:
        raise InputError("The two sides are the same. Give one of them another harness, model or agent.")
    judge = judge or base.model
    settings = {f"base-{key}": value for key, value in base.about.items()} | other.about
    settings |= {"tasks": digest(tasks), "judge-model": judge.name}
    settings |= program_digest(base.harness) | program_digest(other.harness)
    if options.repeats > 1:
        settings["repeats"] = str(options.repeats)
    with open_job(runner, base.harness.root, settings, options, (base.model, other.model, judge)) as (job, folder):
        planner = planner_for(runner.store, tasks, other.harness, other.model.name, options, job.id)
        if not job.meter.spent.calls:
            planner.require_budget(runner.store)
        planner.announce(runner.store)
        runs = RunCache(job, job.enlist(replace(runner, model=base.model), folder), scorer)
        start = Candidate(base.harness)
        gate = Gate(
            Trials(runs, start), Trials(runs.using(other.model), start), Roles(runs.using(judge), start), options
        )
        try:
            outcome = await gate.measure(tasks, Candidate(other.harness, label="candidate"))
        except OverBudgetError as error:
            raise SnaffleError(f"No verdict: {error}. Run the same command with a higher --budget to go on.") from error
    if not outcome.arms:
        raise SnaffleError(
            f"No verdict. {' '.join(outcome.warnings)} See `snaffle runs`. To start anew, delete {folder}."
        )
    pairs = [
        TaskScores(
            id=task,
            base=outcome.score(task, "base"),
            final=outcome.score(task, "improved"),
            runs=(first.base.run.id, first.improved.run.id),
        )
        for task, (first, *_) in outcome.arms.items()
    ]
    return Comparison(
        settings=settings,
        result=outcome.result,
        sealed=outcome.sealed,
        tasks=pairs,
        failed_runs=sum(run.status == "failed" for _, run in runs.finished.values()),
        usage=runner.store.usage(job.id),
        warnings=[*planner.warnings, *outcome.warnings],
    )


def harness_at(place: str | PathLike[str] | Harness | None, project: Path) -> Harness:
    """The harness of a folder, or of a git revision of the project, to be run on the project as it is now."""
    if isinstance(place, Harness):
        return place
    today, folder = Harness.load(project), project / (place or ".")
    if folder.resolve() == today.root:
        return today
    if folder.is_dir():
        files = Harness.load(folder).files
    elif commit := resolve(project, str(place)):
        with tempfile.TemporaryDirectory() as copy:
            check_out(today.root, commit, Path(copy))
            files = Harness.load(copy).files
    else:
        raise InputError(f'"{place}" is neither a folder nor a git revision of this project. Give one, such as main.')
    # What lies outside the project, such as the user's own files, is the same for both sides.
    outside = {path: content for path, content in today.files.items() if path.startswith("~")}
    return Harness.from_files(
        {path: content for path, content in files.items() if not path.startswith("~")} | outside, today.root
    )
