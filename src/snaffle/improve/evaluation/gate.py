"""The gate: two sides meet on the sealed (held-out) tasks, once, and the result is a measurement."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import count, takewhile
from math import ceil
from statistics import fmean

from snaffle.errors import OverBudgetError
from snaffle.improve.edits.edit import Candidate
from snaffle.improve.evaluation import statistics
from snaffle.improve.evaluation.holdout_usage import record_use, use_number
from snaffle.improve.evaluation.statistics import fewest_tasks, gain_interval, level_for, score_interval, tally
from snaffle.improve.options import Options
from snaffle.improve.report import Entrant, Result, Sealed
from snaffle.improve.roles import Roles
from snaffle.improve.selection import preferred
from snaffle.improve.trial import Trial, Trials
from snaffle.jobs.workers import together
from snaffle.task import Task
from snaffle.text import counted
from snaffle.trace import Usage

ROWS = ("base", "same_budget", "improved")
MOST_UNANSWERED = 0.2


@dataclass(frozen=True)
class Arms:
    """One attempt at a sealed task, made three ways."""

    retries: Sequence[Trial]
    """The base run and its plain retries."""
    improved: Trial
    scores: dict[str, float] = field(default_factory=dict)
    """The score of each row."""

    @property
    def base(self) -> Trial:
        return self.retries[0]

    @property
    def retried(self) -> Trial:
        return _best(self.retries)

    @property
    def entrants(self) -> dict[str, Entrant]:
        tries = zip(ROWS, ([self.base], self.retries, [self.improved]), strict=True)
        return {
            row: Entrant(run=_best(trials).run.id, usage=sum((trial.run.usage for trial in trials), Usage()))
            for row, trials in tries
        }


@dataclass(frozen=True)
class Measurement:
    result: Result
    sealed: Sealed
    arms: dict[str, list[Arms]]
    """Each task's attempts, one for each repeat."""
    warnings: list[str]

    def score(self, task: str, row: str) -> float:
        return fmean(arms.scores[row] for arms in self.arms[task])


@dataclass(frozen=True)
class Gate:
    base: Trials
    """Makes the runs of the side to beat."""
    other: Trials
    """Makes those of the frozen harness, which in a comparison may have another model."""
    roles: Roles
    """Judges where a task has no grade."""
    options: Options

    async def measure(self, tasks: Sequence[Task], frozen: Candidate) -> Measurement:
        store, job, changed = self.base.runs.runner.store, self.base.runs.job, self._changes(frozen)
        use, warnings = use_number(store, tasks, job.id), []
        met = await self._pairs(tasks, frozen, fewest_tasks(level_for(use)))
        if len(met) < len(tasks):
            warnings.append(f"The budget ended after {len(met)} of the {len(tasks)} sealed tasks, so only those count.")
        answered = {task: [arms for arms in attempts if arms.scores] for task, attempts in met.items()}
        answered = {task.id: answered[task.id] for task in tasks if answered.get(task.id)}
        if lost := len(met) - len(answered):
            warnings.append(f"The provider failed {counted(lost, 'task')} on one side, and these count for neither.")
        if lost > MOST_UNANSWERED * len(met):
            return Measurement("unmeasured", Sealed(use=use), {}, [*warnings, "The rest would be no fair sample."])
        if changed:
            try:
                await self._retry_all([task for task in tasks if task.id in answered], answered, self.options.repeats)
            except OverBudgetError:
                warnings.append("The budget ended before the base had had all of its plain retries.")
        self.base.runs.abandon_unfinished()
        outcome = Measurement("unmeasured", Sealed(), answered, warnings)
        sealed = summary({row: [outcome.score(task, row) for task in answered] for row in ROWS}, use, changed)
        sealed.basis = "measured" if all(task.graded for task in tasks) else "judged"
        attempts = [arms for each in answered.values() for arms in each]
        sealed.calls = {row: fmean(arms.entrants[row].usage.calls for arms in attempts) for row in ROWS}
        sealed.repeats = self.options.repeats
        if changed:
            self._weigh_cost(sealed, outcome)
        return replace(outcome, result=result_of(sealed, changed), sealed=sealed)

    async def meet(self, tasks: Sequence[Task], frozen: Candidate, attempts: int) -> dict[str, list[Arms]]:
        """Make the runs, and leave their scoring to the caller."""
        self._record_use(tasks, frozen)
        made = await together(together([self._attempt(task, frozen, n) for n in range(attempts)]) for task in tasks)
        met = {task.id: arms for task, arms in zip(tasks, made, strict=True)}
        if self._changes(frozen):
            await self._retry_all(tasks, met, attempts)
        return met

    def _changes(self, frozen: Candidate) -> bool:
        return (
            frozen.harness != self.base.base.harness or self.other.runs.runner.model is not self.base.runs.runner.model
        )

    def _record_use(self, tasks: Sequence[Task], frozen: Candidate) -> None:
        if self._changes(frozen):
            record_use(self.base.runs.runner.store, tasks, self.base.runs.job.id)

    async def _pairs(self, tasks: Sequence[Task], frozen: Candidate, fewest: int) -> dict[str, list[Arms]]:
        """Run both sides task by task, shuffled. If the budget ends, the tasks before that point give the verdict."""
        self._record_use(tasks, frozen)
        job = self.base.runs.job
        order = sorted(tasks, key=lambda task: sha256(task.id.encode()).digest())[: job.settled("sealed tasks")]

        async def attempts(task: Task) -> list[Arms]:
            made = await together(self._attempt(task, frozen, n) for n in range(self.options.repeats))
            return await together(self._scored(task, arms) for arms in made)

        if self.base.runs.runner.model.profile.local and job.meter.budget == Options.budget:
            await self.base.on(order, self.base.base)  # One harness after the other, so that its prompt cache holds.
        ended = await asyncio.gather(*map(attempts, order), return_exceptions=True)
        done = list(takewhile(lambda each: isinstance(each, list), ended))
        for error in ended:
            if isinstance(error, BaseException) and (not isinstance(error, OverBudgetError) or len(done) < fewest):
                raise error
        job.settle("sealed tasks", len(done))  # More of them later would be a second look.
        return {task.id: arms for task, arms in zip(order, done, strict=False) if isinstance(arms, list)}

    async def _attempt(self, task: Task, frozen: Candidate, sample: int) -> Arms:
        base, improved = await together(
            [self.base.of(task, self.base.base, sample), self.other.of(task, frozen, sample)]
        )
        return Arms([base], improved)

    async def _retry_all(self, tasks: Sequence[Task], met: dict[str, list[Arms]], attempts: int) -> None:
        """Give the base as many calls as the frozen harness used. No two attempts share a sample."""
        usual = ceil(fmean(arms.improved.run.usage.calls for each in met.values() for arms in each))

        async def retry(task: Task, attempt: int) -> None:
            arms = met[task.id][attempt]
            calls = max(usual, arms.improved.run.usage.calls)
            tries = await self._retry(task, arms.base, calls, count(attempt + attempts, attempts))
            retried = replace(arms, retries=tries)
            if arms.scores and retried.retried is not arms.base:
                score, _ = await self._scores(retried.retried, arms.improved)
                retried = replace(retried, scores=arms.scores | {"same_budget": score})
            met[task.id][attempt] = retried

        await together(retry(task, attempt) for task in tasks for attempt in range(len(met[task.id])))

    async def _retry(self, task: Task, first: Trial, calls: int, samples: Iterator[int]) -> list[Trial]:
        """Try the base until a run is sound or the calls are spent. The last try may finish, which favours it."""
        tries = [first]
        while not tries[-1].sound and sum(max(trial.run.usage.calls, 1) for trial in tries) < calls:
            tries.append(await self.base.of(task, self.base.base, next(samples)))
        return tries

    async def _scored(self, task: Task, arms: Arms) -> Arms:
        """The attempt with its scores. A provider's fault is never a score, so such a pair gets none."""
        if arms.base.unanswered or arms.improved.unanswered:
            return arms
        base, improved = await self._scores(arms.base, arms.improved)
        return replace(arms, scores=dict(zip(ROWS, (base, base, improved), strict=True)))

    async def _scores(self, *pair: Trial) -> list[float]:
        """The scores of two runs. With no grade, one that passes still loses if the judge prefers the other."""
        scores = [score_of(trial) for trial in pair]
        if not pair[0].grade and all(scores) and (winner := await preferred(self.roles, pair)):
            return [float(trial is winner) for trial in pair]
        return scores

    def _weigh_cost(self, sealed: Sealed, outcome: Measurement) -> None:
        tasks = outcome.arms.values()
        sealed.cost_unit, before, after = statistics.costs(
            [sum((arms.base.run.usage for arms in each), Usage()) for each in tasks],
            [sum((arms.improved.run.usage for arms in each), Usage()) for each in tasks],
        )
        usages = {row: [arms.entrants[row].usage for each in tasks for arms in each] for row in ROWS}
        sealed.costs = {row: fmean(getattr(usage, sealed.cost_unit) for usage in usages[row]) for row in ROWS}
        if sum(before):
            sealed.cost_change, sealed.cost_interval = statistics.cost_change(before, after, sealed.level)
        base, improved = ([outcome.score(task, row) for task in outcome.arms] for row in ("base", "improved"))
        sealed.worst_loss, sealed.margin = statistics.worst_loss(base, improved, sealed.level), self.options.margin


def score_of(trial: Trial) -> float:
    """A run's score: by the grade or, without one, by the check. One that delivered nothing scores zero."""
    if trial.grade:
        return trial.grade.score
    return float(trial.run.succeeded and bool(trial.run.changes or trial.deliverable))


def summary(rows: Mapping[str, Sequence[float]], use: int, changed: bool) -> Sealed:
    """The figures of each row's scores, which are given task by task."""
    wins, losses = tally(rows["base"], rows["improved"])
    return Sealed(
        n=len(rows["base"]),
        base=fmean(rows["base"]),
        same_budget=fmean(rows["same_budget"]),
        improved=fmean(rows["improved"]),
        interval=gain_interval(rows["base"], rows["improved"], level_for(use)) if changed else (0.0, 0.0),
        use=use,
        level=level_for(use),
        wins=wins,
        losses=losses,
        intervals={row: score_interval(scores) for row, scores in rows.items()},
    )


def result_of(sealed: Sealed, changed: bool) -> Result:
    low, high = sealed.interval or (0, 0)
    if high < 0:
        return "worse"
    if sealed.n < fewest_tasks(sealed.level):
        return "unmeasured"
    if not changed:
        return "no gain"
    if low > 0:
        return "improved"
    holds_up = sealed.improved and (sealed.worst_loss or 0) < (sealed.margin or 0)
    return "cheaper" if sealed.costs_less and holds_up else "inconclusive"


def gate_warnings(tasks: Sequence[Task], use: int, scored_later: bool = False) -> list[str]:
    """What will limit the verdict on these sealed tasks."""
    level, ungraded, warnings = level_for(use), sum(not task.graded for task in tasks), []
    if len(tasks) < (fewest := fewest_tasks(level)):
        warnings.append(
            f"A gain can't be shown on fewer than {fewest} sealed tasks, and this job has {len(tasks)}, "
            "so the result is unmeasured. About 100 will usually show a gain of 20 points."
        )
    if use > 1:
        warnings.append(
            f"This is use {use} of these sealed tasks, so a gain must hold at the {100 * level:.4g} % level. "
            "New tasks start again at 95 %."
        )
    if ungraded and not scored_later:
        warnings.append(
            f"{ungraded} of the {len(tasks)} sealed tasks have no grade, so the result is judged, not measured."
        )
    return warnings


def reach(tasks: int, use: int, margin: float) -> str:
    """What this many sealed tasks can show, in words. Nothing if they are too few for any verdict."""
    level = level_for(use)
    if tasks < fewest_tasks(level):
        return ""
    gain = statistics.detectable_gain(tasks, level) or 1
    text = f"{tasks} sealed tasks will usually show a gain of {100 * gain:.0f} points, and seldom a much smaller one."
    if (loss := statistics.worst_loss([1] * tasks, [1] * tasks, level)) >= margin:
        text += f" They can't rule out a loss of {100 * margin:.0f}, so "
        text += f"`cheaper` takes more tasks, or --margin {ceil(100 * loss)}."
    return text


def _best(trials: Sequence[Trial]) -> Trial:
    """The best of the retries, chosen without the grader, as a user would have to."""
    return max(trials, key=lambda trial: trial.standing)
