"""One task: generate, evaluate, merge, and go round again with what failed."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from snaffle.builder.branch import Branch
from snaffle.builder.evaluation import evaluate
from snaffle.builder.generation import assignment
from snaffle.builder.inspection import Checks, CommitInspection
from snaffle.builder.plan import BuildPlan, PlanItem
from snaffle.builder.progress import BuildProgress, CheckEvidence, TaskState
from snaffle.builder.roles import NOTES, BuildRoles
from snaffle.builder.waiting import ask_person, withdraw
from snaffle.harness.settings import SensorSettings
from snaffle.text import shortened
from snaffle.workspace.tree import Change, Entry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildContext:
    """What the tasks of a build share."""

    roles: BuildRoles
    branch: Branch
    progress: BuildProgress
    folder: Path
    plan: Callable[[], BuildPlan]
    merging: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rounds:
    def __init__(self, context: BuildContext, item: PlanItem) -> None:
        self.context, self.item, self.branch = context, item, context.branch
        self.state = context.progress.efforts.setdefault(item.key, TaskState())
        self.roles = replace(context.roles, spent=self.state.runs)

    async def until_accepted(self) -> bool:
        """Work in rounds until the task is accepted. False if it has to wait for a person."""
        state = self.state
        if state.terms != self.item.terms:
            withdraw(self.roles, state)
            state.terms, state.checks, state.base = self.item.terms, [], ""
            self._allow_rounds()
        while True:
            while state.rounds < state.last_round:
                if await self._round():
                    return True
                self._end_round()
            decision = ask_person(self.roles, self.branch, self.item, state)
            state.request = decision.request
            self._save()
            if decision.action == "ask" or not decision.request:
                return False
            if decision.action == "deny":
                state.feedback += f"\n\n{decision.reason}"
            elif await self._merge(approved=True):
                return True
            else:  # What has broken since is not what the person saw.
                self._end_round()
            self._allow_rounds()

    async def _round(self) -> bool:
        state = self.state
        if not state.base:
            self._begin_round()
        if state.stage == "generating":
            await self._generate()
        if state.stage == "stopped":
            return False
        state.evidence = await self._inspection(state.candidate).sensors()
        if self.item.criteria and not state.failures:
            state.evidence = [*state.evidence, *await self._evaluate()]
        return not state.failures and await self._merge()

    def _begin_round(self) -> None:
        state, item = self.state, self.item
        state.base, state.stage = self.branch.tip, "generating"
        if state.candidate:
            state.start, state.conflicts = self.branch.moved(item, state.candidate, state.base)
        else:
            given = [Change(path, None, Entry(content)) for path, content in (item.task.files or {}).items()]
            state.start = self.branch.commit(item, state.base, state.base, given) if given else state.base
        self._save()

    async def _generate(self) -> None:
        state, item = self.state, self.item
        self._say("generator")
        task = assignment(item, state, self.context.plan(), self.context.progress, self.branch)
        run = await self.roles.play("generator", task, state.rounds)
        changes = [change for change in run.changes if not change.path.startswith(f"{NOTES}/")]
        state.candidate = self.branch.commit(item, state.base, state.start, changes)
        self.branch.keep(item, state.candidate)
        state.stage = "generated" if run.succeeded else "stopped"
        state.summary = " ".join(shortened(run.output, 1000).split())
        stopped = CheckEvidence(task=item.id, about="The generator did not finish.", passed=False, seen=run.reason)
        state.evidence = [] if run.succeeded else [stopped]
        self._save()

    async def _evaluate(self) -> list[CheckEvidence]:
        """Run the evaluator's checks. If those of the last round pass now, the model is not asked again."""
        state, inspection = self.state, self._inspection(self.state.candidate)
        if state.stage != "evaluated":
            if state.checks and not state.objections:
                evidence = await inspection.checks(self._own_checks())
                if all(each.passed for each in evidence):
                    return evidence
            self._say("evaluator")
            state.checks, state.objections = await evaluate(self.roles, self.item, state, self.context.plan())
            state.stage = "evaluated"
            self._save()
        return [*state.objections, *await inspection.checks(self._own_checks())]

    async def _merge(self, approved: bool = False) -> bool:
        """Check the task on the branch's tip and commit it. The lock makes what is checked what the branch becomes."""
        state, item = self.state, self.item
        async with self.context.merging:
            base = self.branch.tip
            commit, conflicts = self.branch.moved(item, state.candidate, base)
            if conflicts:
                self._say(f"conflict in {', '.join(conflicts)}")
                state.last_round += 1  # No fault of this task's.
                return False
            inspection, seen = self._inspection(commit), {(each.task, each.about) for each in state.failures}
            if commit != state.candidate or approved:
                state.evidence = [*await inspection.sensors(), *await inspection.checks(self._own_checks())]
            replayed = await inspection.checks(self._kept_checks(base))
            state.evidence = [*state.evidence, *(e for e in replayed if not e.passed and e not in state.evidence)]
            failing = {(each.task, each.about) for each in state.failures}
            # A person who takes a task as it is excuses its own checks, and those of others that they saw fail.
            if failing and not (approved and all(task == item.id or (task, about) in seen for task, about in failing)):
                return False
            self.context.progress.excused += failing
            self._save()
            self.branch.advance(base, commit)
        self.branch.keep(item, None)
        return True

    def _own_checks(self) -> Checks:
        return [(self.item.id, check) for check in self.state.checks]

    def _kept_checks(self, base: str) -> Checks:
        """The checks of the accepted tasks, as far as the plan still asks for them."""
        progress, done, kept = self.context.progress, self.branch.done(base), []
        for item in (each for each in self.context.plan().items if each.key in done):
            checks = [each for each in progress.efforts.get(item.key, TaskState()).checks if each.name in item.criteria]
            if item.task.check:
                checks.append(SensorSettings(name=item.task.check, run=item.task.check))
            kept += [(item.id, check) for check in checks if (item.id, check.name) not in progress.excused]
        return kept

    def _end_round(self) -> None:
        state = self.state
        told = [
            str(each) if each.task == self.item.id else f'It breaks the earlier task "{each.task}": {each}'
            for each in state.failures
        ]
        for failure in told:
            self._say(f"fails: {shortened(failure, 500)}".replace("\n", "\n" + " " * 10))
        state.feedback, state.rounds, state.base = "\n\n".join(told), state.rounds + 1, ""
        self._save()

    def _allow_rounds(self) -> None:
        self.state.last_round = self.state.rounds + self.roles.harness.settings.build.rounds
        self._save()

    def _inspection(self, commit: str) -> CommitInspection:
        harness, runner = self.roles.harness, self.roles.runners["evaluator"]
        return CommitInspection(harness, runner, self.branch, self.context.folder, self.item, commit, self.state.rounds)

    def _say(self, what: str) -> None:
        log.info("  %s · round %d of %d · %s", self.item.id, self.state.rounds + 1, self.state.last_round, what)

    def _save(self) -> None:
        self.context.progress.save(self.context.folder)
