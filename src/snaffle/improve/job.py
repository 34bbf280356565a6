"""The main job: price it, search on the learn tasks, freeze one harness, and put that through the gate."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter

from snaffle.errors import InputError, OverBudgetError
from snaffle.git import ask
from snaffle.harness import Harness
from snaffle.improve import output
from snaffle.improve.editors.evidence import Evidence
from snaffle.improve.editors.heuristics import remedies
from snaffle.improve.editors.model import ModelEditor
from snaffle.improve.edits.edit import Candidate, Edit
from snaffle.improve.edits.validation import is_valid, merged
from snaffle.improve.estimate import RunCost
from snaffle.improve.evaluation.gate import Gate
from snaffle.improve.evaluation.holdout_usage import use_number
from snaffle.improve.evaluation.split import split
from snaffle.improve.lessons import Lessons, Library, as_text, from_text
from snaffle.improve.options import Options
from snaffle.improve.plan import PILOT, Plan, Planner
from snaffle.improve.report import Report
from snaffle.improve.reporting import Work, report_on, runs_of
from snaffle.improve.roles import Roles
from snaffle.improve.search import Search
from snaffle.improve.trial import Trial, Trials
from snaffle.jobs.job import digest, open_job, program_digest
from snaffle.jobs.run_cache import RunCache, Scorer
from snaffle.jobs.workers import together
from snaffle.models import Model
from snaffle.run import Run, Runner
from snaffle.store import Store
from snaffle.task import Task
from snaffle.text import counted
from snaffle.trace import Usage

log = logging.getLogger(__name__)

METHOD = 2
"""The version of the search. A job that another began can't be resumed."""
RUNS_A_TASK, FEWEST_RUNS = 4, 80
"""The most runs in a search and its gate, so that the price holds."""
MOST_WINNERS = 3
EDITS = TypeAdapter(tuple[Edit, ...])


@dataclass(frozen=True)
class Deferred:
    """The terms of a benchmark's job: it adapts to each task alone, as published, and the caller scores its runs."""

    attempts: int
    """The runs of each sealed task."""
    settings: Mapping[str, Any]
    """What else sets this job apart from another."""


class Job:
    def __init__(
        self,
        tasks: Sequence[Task],
        harness: Harness,
        options: Options,
        recorded: Sequence[tuple[Task, Run]] = (),
        deferred: Deferred | None = None,
        *,
        edits: Sequence[Edit] = (),
        notes: str = "",
        scorer: Scorer | None = None,
    ) -> None:
        """A job on `tasks`. `edits` are tried too, `notes` go to the editors, and `recorded` runs prompt drafts."""
        self.tasks = list(tasks) if deferred else split(tasks, options.seed)
        self.harness, self.options, self.deferred = harness, options, deferred
        self.edits, self.notes, self.scorer = edits, notes, scorer
        self.learn = [task for task in self.tasks if task.split == "learn"]
        self.sealed = [task for task in self.tasks if task.split == "sealed"]
        kept_back = {task.instruction.strip() for task in self.sealed}
        self.recorded = [(task, run) for task, run in recorded if task.instruction.strip() not in kept_back]
        if not (self.tasks or self.recorded):
            raise InputError("No recorded run of this project failed or needed correction. See: snaffle runs")
        for task in self.tasks:
            harness.expand(task.instruction)  # An unknown /command is better heard of now.

    def plan(self, store: Store, model: str, editor: str | None = None) -> Plan:
        """What the job will cost. It needs no key, and makes no call."""
        planner = self._planner(store, model, editor)
        return planner.plan(planner.usual_cost(store))

    async def run(self, runner: Runner, editor: Model | None = None, *, pilot_only: bool = False) -> Report:
        """Start the job or, if its folder holds it already, go on with it. `editor` edits and judges."""
        settings, models = self._settings(runner.model, editor), [runner.model, *filter(None, [editor])]
        opened = open_job(
            runner, self.harness.root, settings, self.options, models, version=METHOD, results=output.OURS
        )
        with opened as (job, folder):
            if not job.meter.spent.calls:
                self._planner(runner.store, runner.model.name, None, job.id).require_budget(runner.store)
            work = await self.work(RunCache(job, job.enlist(runner, folder), self.scorer), editor, pilot_only)
            report = await report_on(work, self.tasks, folder, settings)
            if not pilot_only:
                output.save(folder, report, self.harness, work.frozen, runs_of(work))
        return report

    async def work(self, runs: RunCache, editor: Model | None = None, pilot_only: bool = False) -> Work:
        """Make the job's runs. What it has at any moment can be reported."""
        options, runner = self.options, runs.runner
        base = Candidate(self.harness, locked=frozenset(options.freeze))
        python = any(task.environment.python for task in self.tasks)
        roles = Roles(runs.using(editor), base, options.without, python, self._commit_before_sealed())
        work = Work(Trials(runs, base), roles, self._library(runs, base), base, scored_later=bool(self.deferred))
        planner = self._planner(runner.store, runner.model.name, roles.runs.runner.model.name, runs.job.id)
        log.info("%d learn and %d sealed tasks, with %s.", len(self.learn), len(self.sealed), runner.model.name)
        planner.announce(runner.store)
        work.warnings += planner.warnings
        try:
            if self.learn and (pilot_only or planner.measures):
                cost = await self._pilot(work, planner)
                if not pilot_only and (short := planner.shortfall(cost)):
                    work.stopped = f"at the pilot's cost, the least that would do for a verdict is {short}"
                if pilot_only or work.stopped:
                    return work
                await self._search_within_budget(work, planner, cost)
            else:
                await self._search(work, self.learn)
            if self.sealed:
                log.info("Frozen: %s. Running it on the sealed tasks.", work.frozen.name)
                trials = replace(work.trials, blind=bool(self.deferred))
                gate = Gate(trials, trials, roles, options)
                if self.deferred:
                    work.unscored = await gate.meet(self.sealed, work.frozen, self.deferred.attempts)
                else:
                    work.outcome = await gate.measure(self.sealed, work.frozen)
        except OverBudgetError as error:
            work.stopped = str(error)
        return work

    async def _pilot(self, work: Work, planner: Planner) -> RunCost:
        """What a run costs, from the first few base runs, which the search needs anyway."""
        runs = work.trials.runs
        pilot = await replace(work.trials, blind=True).on(self._shuffled_learn()[:PILOT], work.trials.base)
        minutes = fmean(runs.seconds(trial.run) for trial in pilot) / 60 / runs.job.workers.count
        usage = sum((trial.run.usage for trial in pilot), Usage())
        cost = RunCost(usage, len(pilot), f"a pilot of {counted(len(pilot), 'run')}", minutes)
        work.estimate = planner.plan(cost).estimate
        log.info("Estimate: %s.", work.estimate)
        return cost

    async def _search_within_budget(self, work: Work, planner: Planner, cost: RunCost) -> None:
        """Search on what is left once the gate's share is set aside, and freeze what was confirmed."""
        job, ended = work.trials.runs.job, ""
        learn = self._shuffled_learn()[: job.settle("learn tasks", planner.learn_count(cost))]
        if len(learn) < len(self.learn):
            work.warnings.append(
                f"To fit its budget, the search used {len(learn)} of the {len(self.learn)} learn tasks."
            )
        most = max(RUNS_A_TASK * self.options.k * len(self.tasks) - 2 * len(self.sealed), FEWEST_RUNS)
        with job.within(planner.search_budget(cost)):
            if job.settled("frozen"):  # The sealed tasks have been used, so the search is only read back.
                job.workers.stopped = OverBudgetError("search", "what it had spent")
            try:
                await self._search(work, learn, None if work.trials.small else most)
            except OverBudgetError as error:
                ended = f"The search ended at its share of the job, {str(error).rpartition(' of ')[2]}."
                work.trials.runs.abandon_unfinished()
        frozen, ended = job.settle("frozen", [EDITS.dump_json(work.frozen.edits).decode(), ended])
        work.frozen = work.trials.base.plus(EDITS.validate_json(frozen))
        if ended:
            work.warnings.append(ended)

    async def _search(self, work: Work, learn: Sequence[Task], most: int | None = None) -> None:
        options, trials = self.options, replace(work.trials, blind=self.options.blind, most=most)
        given: list[Sequence[Edit]] = []
        for edit in self.edits:
            if is_valid(trials.base, trials.base, [edit]):
                given.append([edit])
            else:
                work.warnings.append(
                    f'The edit "{edit.name}" was not tried: it no longer fits, or is not one that a search may make.'
                )
        if self.recorded:
            drafts = await self._draft(work)
            given += drafts
            if not learn:
                work.frozen = merged(trials.base, trials.base, drafts)
                return
        roles = work.roles
        if self.deferred and len(learn) > 1:
            domains = dict.fromkeys(task.domain for task in learn)
            await together(self._adapt(work, trials, [t for t in learn if t.domain == domain]) for domain in domains)
            # The harness for the sealed tasks comes from the tasks' own winners, and no editor is asked again.
            winners = [work.adapted[task.id].best.edits for task in learn]
            distinct = [each for number, each in enumerate(winners) if each and each not in winners[:number]]
            given += sorted(distinct, key=winners.count, reverse=True)[:MOST_WINNERS]
            options = replace(options, without=(*options.without, "model-editors", "library"))
        search = work.search = Search(trials, roles, learn, options, work.library, self.notes)
        if search.single:
            work.adapted[learn[0].id] = search
        try:
            await search.run(given)
        finally:
            work.frozen = search.best
        await search.reflect()
        self._keep_lessons(work)

    async def _adapt(self, work: Work, trials: Trials, tasks: Sequence[Task]) -> None:
        """Search on each task of a domain alone. They go in order, since each may use the last one's lesson."""
        for task in tasks:
            search = Search(trials, work.roles, [task], self.options, work.library)
            await search.run()
            work.adapted[task.id] = search
            log.info(
                "Learn task %d of %d, %s: chose %s.", len(work.adapted), len(self.learn), task.id, search.best.name
            )
            await search.reflect()

    async def _draft(self, work: Work) -> list[Sequence[Edit]]:
        """Edits straight from the recorded runs, before any probe."""
        base = work.trials.base
        evidence = Evidence(base, [Trial(task.blind(), base, run) for task, run in self.recorded], notes=self.notes)
        drafts = await together(ModelEditor(work.roles, role).propose(evidence) for role in work.roles.editors)
        return [*drafts, remedies(evidence.runs, small=True)] if work.trials.small else drafts

    def _library(self, runs: RunCache, base: Candidate) -> Library:
        """The lessons as they stood when the job began."""
        if "library" in self.options.without:
            return Library(base)
        usable = Lessons(runs.runner.store, self.harness.root).usable(base, self.learn, self.sealed)
        return Library(base, from_text(runs.job.settle("library", as_text(usable))))

    def _keep_lessons(self, work: Work) -> None:
        runs = work.trials.runs
        if not runs.job.settled("lessons kept"):
            for lesson in work.library.changed:
                Lessons(runs.runner.store, self.harness.root).add(lesson)
            runs.job.settle("lessons kept", True)

    def _planner(self, store: Store, model: str, editor: str | None, job: str = "") -> Planner:
        use, attempts = use_number(store, self.sealed, job), self.deferred.attempts if self.deferred else 0
        return Planner(
            self.harness,
            model,
            editor or model,
            self.options,
            self.learn,
            self.sealed,
            use,
            len(self.recorded),
            attempts,
        )

    def _shuffled_learn(self) -> list[Task]:
        return sorted(self.learn, key=lambda task: sha256(f"{self.options.seed} {task.id}".encode()).digest())

    def _commit_before_sealed(self) -> str:
        """The commit that editors may see. A later one would show how a sealed task was done."""
        commits = sorted({task.project_commit for task in self.sealed if task.project_commit})
        return ask(self.harness.root, "merge-base", "--octopus", *commits) if commits else ""

    def _settings(self, model: Model, editor: Model | None) -> dict[str, Any]:
        """All that decides what a job does. The budget and the workers only decide how far and how fast."""
        options = self.options
        more = {"attempts": self.deferred.attempts, **self.deferred.settings} if self.deferred else {}
        unusual = {
            name: getattr(options, name)
            for name in ("blind", "repeats", "margin")
            if getattr(options, name) != getattr(Options, name)
        }
        if self.edits or self.notes:
            unusual["given"] = sha256(EDITS.dump_json(tuple(self.edits)) + self.notes.encode()).hexdigest()[:16]
        return more | {
            "tasks": digest(self.tasks),
            "split": sha256(repr([task.split for task in self.tasks]).encode()).hexdigest()[:16],
            "harness": self.harness.id[:16],
            "agent": self.harness.settings.agent,
            "model": model.name,
            "editor-model": (editor or model).name,
            "from-runs": [run.id for _, run in self.recorded],
            "without": sorted(set(options.without)),
            "freeze": sorted(set(options.freeze)),
            **{name: getattr(options, name) for name in ("k", "mode", "seed")},
            **unusual,
            **program_digest(self.harness),
        }
