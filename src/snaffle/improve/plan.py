"""A job's plan: what it will cost, what its sealed tasks can show, and how much of the search its budget pays for."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.improve import estimate as pricing
from snaffle.improve.estimate import GATE_SHARE, HEADROOM, Estimate, RunCost
from snaffle.improve.evaluation.gate import gate_warnings, reach
from snaffle.improve.evaluation.split import fingerprint
from snaffle.improve.evaluation.statistics import fewest_tasks, level_for
from snaffle.improve.options import Options
from snaffle.models import priced
from snaffle.store import Store
from snaffle.task import Task

log = logging.getLogger(__name__)

PILOT = 3


@dataclass(frozen=True)
class Plan:
    learn: int
    sealed: int
    recorded: int
    estimate: Estimate
    warnings: list[str]
    reach: str = ""
    """The size of gain that the sealed tasks can show."""


@dataclass(frozen=True)
class Planner:
    harness: Harness
    model: str
    editor: str
    options: Options
    learn: Sequence[Task]
    sealed: Sequence[Task]
    use: int
    """The number of this use of the sealed tasks."""
    recorded: int = 0
    attempts: int = 0
    """The runs of each sealed task, in a benchmark's job."""

    def usual_cost(self, store: Store) -> RunCost:
        known = pricing.known_cost(store, self.harness, self.model)
        return known or pricing.typical_cost(self.harness, self.model, [*self.learn, *self.sealed])

    def plan(self, cost: RunCost) -> Plan:
        budget, warnings = self.options.budget, self.warnings
        runs, roles = self._search_runs(self.learn_count(cost))
        if short := cost.shortfall(budget, sum(self._search_runs(len(self.learn))) + self._gate_runs * HEADROOM):
            fitting = f"The search will be fitted to this one, on {self.learn_count(cost)} learn tasks."
            warnings.append(
                f"The whole job takes {short}. {fitting if self.measures and self.learn else 'It may stop early.'}"
            )
        role_cost = cost if self.editor == self.model else replace(cost, usage=priced(self.editor, cost.usage))
        runs += self._gate_runs
        share = min(cost.runs_within(budget) / (runs + roles), 1) if self.measures else 1
        estimate = pricing.estimate((cost, runs * share), (role_cost, roles * share))
        shown = "" if self.attempts else reach(len(self.sealed), self.use, self.options.margin)
        return Plan(len(self.learn), len(self.sealed), self.recorded, estimate, warnings, shown)

    def announce(self, store: Store) -> None:
        """Log the plan, before the first call."""
        plan = self.plan(self.usual_cost(store))
        log.info("%s", f"Estimate: {plan.estimate}. {plan.reach}".strip())
        for warning in plan.warnings:
            log.warning("%s", warning)

    @property
    def warnings(self) -> list[str]:
        """What limits the verdict."""
        warnings = gate_warnings(self.sealed, self.use, bool(self.attempts)) if self.learn or self.sealed else []
        if twins := {*map(fingerprint, self.learn)} & {*map(fingerprint, self.sealed)}:
            warnings.append(
                f"Tasks that are among both the learn and the sealed ones, and flatter a gain: {len(twins)}."
            )
        return warnings

    @property
    def measures(self) -> bool:
        """Whether the job ends in a verdict. Any other just stops at its budget, to be resumed with a higher one."""
        return not self.attempts and len(self.sealed) >= fewest_tasks(level_for(self.use))

    def require_budget(self, store: Store) -> None:
        """Refuse a budget that can't pay for any verdict."""
        least = RunCost(priced(self.model, pricing.LEAST_RUN), basis="the least that a run can cost")
        # A conversation with a person can be far longer than a task, so only earlier jobs' runs count here.
        cost = pricing.known_cost(store, self.harness, self.model, roles=("base",)) or least
        if short := self.shortfall(cost):
            usual = self.shortfall(self.usual_cost(store))
            raise InputError(
                f"The budget is too small for any verdict. The least that would do is {short}, going by {cost.basis}."
                + (f" With typical runs it is {usual}." if usual and usual != short else "")
            )

    def shortfall(self, cost: RunCost) -> str:
        """The least budget for a verdict, as options, if the job's is less."""
        if not self.measures:
            return ""
        runs = pricing.gate_runs(self.sealed[: fewest_tasks(level_for(self.use))], self.options.repeats)
        return cost.shortfall(self.options.budget, runs * HEADROOM / GATE_SHARE if self.learn else runs)

    def search_budget(self, cost: RunCost) -> Budget:
        """What is left once the gate's share is set aside."""
        return cost.less(self.options.budget, self._gate_runs * HEADROOM)

    def learn_count(self, cost: RunCost) -> int:
        """How many learn tasks the search's budget pays for."""
        if not self.measures:
            return len(self.learn)
        left = cost.runs_within(self.search_budget(cost))
        fitting = (count for count in range(len(self.learn), PILOT, -1) if sum(self._search_runs(count)) <= left)
        return next(fitting, min(PILOT, len(self.learn)))

    def _search_runs(self, learn: int) -> tuple[float, float]:
        runs, roles = pricing.search_runs(self.options, learn, bool(self.attempts))
        if pricing.is_small(self.harness, self.editor) or "model-editors" in self.options.without:
            return runs, 0
        ungraded = learn if self.options.blind else min(learn, sum(not task.graded for task in self.learn))
        judging = 2 * (pricing.SEARCH_RUNS - 1) * ungraded if learn > 1 else 0
        return runs, roles + judging + (2 if self.recorded else 0)

    @property
    def _gate_runs(self) -> float:
        if self.attempts:
            return 2 * len(self.sealed) * self.attempts
        return pricing.gate_runs(self.sealed, self.options.repeats)
