"""From a job, finished or not, to its report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from snaffle.improve import output
from snaffle.improve.edits.edit import Candidate
from snaffle.improve.estimate import Estimate
from snaffle.improve.evaluation.gate import ROWS, Arms, Measurement, score_of
from snaffle.improve.evaluation.holdout_usage import use_number
from snaffle.improve.lessons import Library
from snaffle.improve.probe import Match
from snaffle.improve.report import (
    ADOPTED,
    Duel,
    EditReport,
    Entrant,
    LessonReport,
    Progress,
    Report,
    Result,
    Sealed,
    TaskReport,
)
from snaffle.improve.roles import Roles
from snaffle.improve.search import Search
from snaffle.improve.trial import TaskRuns, Trials
from snaffle.jobs.workers import together
from snaffle.task import Task
from snaffle.trace import Usage


@dataclass
class Work:
    """All that a job has done so far."""

    trials: Trials
    roles: Roles
    library: Library
    frozen: Candidate
    scored_later: bool = False
    search: Search | None = None
    adapted: dict[str, Search] = field(default_factory=dict)
    """The searches on one task alone, by task."""
    outcome: Measurement | None = None
    unscored: dict[str, list[Arms]] = field(default_factory=dict)
    estimate: Estimate | None = None
    stopped: str | None = None
    warnings: list[str] = field(default_factory=list)


async def report_on(work: Work, tasks: Sequence[Task], folder: Path, settings: dict[str, Any]) -> Report:
    cache, outcome, search = work.trials.runs, work.outcome, work.search
    result: Result = outcome.result if outcome else "unmeasured" if tasks else "untested"
    spent: dict[str, Usage] = defaultdict(Usage)
    for _, run in cache.finished.values():
        spent[run.task] += run.usage
    sealed = [task for task in tasks if task.split == "sealed"]
    use = use_number(cache.runner.store, sealed, cache.job.id) if work.unscored else 1
    warnings = [*work.warnings, *(outcome.warnings if outcome else ())]
    if outcome and outcome.sealed.basis == "judged" and "judge" in work.roles.dropped:
        warnings.append("The judge was dropped, so where both runs passed their check they count as equal.")
    runs = runs_of(work)
    return Report(
        job=cache.job.id,
        folder=str(folder),
        settings=settings,
        stopped=work.stopped,
        result=result,
        adopted=result in ADOPTED,
        sealed=outcome.sealed if outcome else Sealed(use=use),
        edits=[
            EditReport(
                name=each.name,
                component=each.component,
                author=each.author,
                evidence=each.evidence,
                tested=bool(search),
            )
            for each in work.frozen.edits
        ],
        tasks=await together(_task_report(work, task, runs.get(task.id), spent[task.id]) for task in tasks),
        duels=list(map(_duel, search.matches)) if search and not search.single else [],
        lessons=[LessonReport.model_validate(lesson, from_attributes=True) for lesson in work.library.lessons],
        dropped=work.roles.dropped,
        rejected=sorted(work.roles.rejections),
        runs=dict(sorted(Counter(role for role, _ in cache.finished.values()).items())),
        failed_runs=sum(run.status == "failed" for _, run in cache.finished.values()),
        usage=cache.runner.store.usage(cache.job.id),
        progress=_progress(search) if search else [],
        pruned=[edit.name for edit in search.pruned] if search else [],
        warnings=warnings,
        estimate=work.estimate,
    )


def runs_of(work: Work) -> dict[str, TaskRuns]:
    runs = {}
    for search in filter(None, (work.search, *work.adapted.values())):
        for before in search.base_runs[: len(search.tasks)]:
            after = search.latest[before.task.id]
            runs[before.task.id] = TaskRuns(before, after, after)
    for task, (arms, *_) in (work.outcome.arms if work.outcome else work.unscored).items():
        runs[task] = TaskRuns(
            arms.base, arms.improved, max(arms.improved, arms.retried, key=lambda each: each.standing)
        )
    return runs


def _duel(match: Match) -> Duel:
    wins, losses = match.tally
    names = {"challenger": match.challenger.name, "champion": match.champion.name}
    return Duel(**names, wins=wins, losses=losses, tasks=len(match.pairs), kept=match.is_won, saving=-match.cost)


def _progress(search: Search) -> list[Progress]:
    """The leading harness's score, against what the agent's runs had cost by then."""
    if not search.base_runs:
        return []
    spent = {trial.run.id: trial.run.usage for trial in search.base_runs}
    scores = {trial.task.id: trial.score for trial in search.base_runs}
    label, score = "base", fmean(scores.values())
    points = [Progress(stage="base", label=label, sound=score, usage=sum(spent.values(), Usage()))]
    for match in search.matches:
        spent |= {
            trial.run.id: trial.run.usage
            for each in match.pairs.values()
            for pair in each
            for trial in (pair.held, pair.tried)
        }
        reached = fmean((scores | {task: pairs[0].tried.score for task, pairs in match.pairs.items()}).values())
        if match.is_won and reached >= score:
            label, score = match.challenger.name, reached
        points.append(Progress(stage="choose", label=label, sound=score, usage=sum(spent.values(), Usage())))
    return points


async def _task_report(work: Work, task: Task, runs: TaskRuns | None, spent: Usage) -> TaskReport:
    about = TaskReport(id=task.id, split=str(task.split), domain=task.domain)
    if not runs:
        return about
    best = runs.best
    if task.split == "learn":
        adapted = work.adapted.get(task.id)
        samples = adapted.base_runs if adapted else [runs.before]
        about.findings = list(adapted.findings) if adapted else []
        if work.scored_later:
            base = [Entrant(run=trial.run.id, usage=trial.run.usage) for trial in samples]
            about.entrants = {"base": base, "improved": [Entrant(run=best.run.id, usage=spent)]}
        elif task.graded or task.check:  # A blind search has not graded them.
            *before, after = await together(
                work.trials.assess(task, each.candidate, each.run) for each in (*samples, best)
            )
            about.base, about.final = fmean(map(score_of, before)), score_of(after)
    elif work.outcome:
        about.base, about.final = work.outcome.score(task.id, "base"), work.outcome.score(task.id, "improved")
    else:
        about.entrants = {row: [arms.entrants[row] for arms in work.unscored[task.id]] for row in ROWS}
    about.status, about.reason = best.run.status, best.run.reason
    about.run, about.harness = best.run.id, best.candidate.name
    about.deliverable = output.deliverable_folder(task.id) if best.deliverable else None
    return about
