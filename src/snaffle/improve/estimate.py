"""What a job will cost, and how its budget is shared between the search and the gate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import ceil

from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.improve.options import Options
from snaffle.models import priced
from snaffle.store import Store
from snaffle.store.search import Search, search
from snaffle.task import Task
from snaffle.trace import Usage

# In a long conversation, nearly all of each request is the one before it.
ON_A_REPOSITORY = Usage(30, 900_000, 10_000, cache_read_tokens=830_000, cache_write_tokens=70_000)
ON_A_FEW_FILES = Usage(6, 24_000, 1_800, cache_read_tokens=15_000, cache_write_tokens=6_000)
SMALL_RUN = Usage(2, 900, 90)
LEAST_RUN = Usage(2, 200, 20)
"""The least that a useful run costs. A budget is refused by it, where nothing better is known."""
OUTSIDE_PROMPT = 15_000
"""The tokens that Claude Code, Codex or OpenCode add to each call."""
RECENT, ENOUGH = 30, 3
UNITS = ("calls", "tokens", "usd", "minutes")
GATE_SHARE = 0.6
"""The most of a budget that is set aside for the gate."""
HEADROOM = 1.25
SEARCH_RUNS = 2.8
"""The runs for each learn task, in a search that finds something."""
ROLE_RUNS = 1.25
"""A role's conversation, in runs of the agent."""


@dataclass(frozen=True)
class RunCost:
    """What one run of the agent costs."""

    usage: Usage
    """The total of `runs` runs."""
    runs: int = 1
    basis: str = "a typical run"
    minutes: float = 0.0
    """Its share of the job's time, with the other workers busy too."""

    def per_run(self, unit: str) -> float:
        return self.minutes if unit == "minutes" else float(getattr(self.usage, unit)) / self.runs

    def times(self, runs: float) -> Usage:
        amounts = {name: amount * runs / self.runs for name, amount in vars(self.usage).items()}
        return Usage.of({name: amount if name == "usd" else ceil(amount) for name, amount in amounts.items()})

    def mixed(self, other: "RunCost") -> "RunCost":
        """The mean cost of a run, where half are of this kind and half of the other."""
        return RunCost(
            self.times(other.runs * self.runs) + other.times(other.runs * self.runs),
            2 * other.runs * self.runs,
            self.basis,
        )

    def runs_within(self, budget: Budget) -> float:
        limits = [getattr(budget, unit) / self.per_run(unit) for unit in self._limited(budget)]
        return float(min(limits, default=float("inf")))

    def less(self, budget: Budget, runs: float) -> Budget:
        """The budget without what these runs cost, or without the gate's share if that is less."""
        left = {}
        for unit in self._limited(budget):
            whole = getattr(budget, unit)
            amount = whole - min(runs * self.per_run(unit), GATE_SHARE * whole)
            left[unit] = int(amount) if unit in ("calls", "tokens") else round(amount, 4)
        return budget.model_copy(update=left)

    def shortfall(self, budget: Budget, runs: float) -> str:
        """The `--budget` options that would pay for these runs, where the budget does not."""
        needs = {unit: runs * self.per_run(unit) for unit in self._limited(budget)}
        short = {unit: need for unit, need in needs.items() if need > getattr(budget, unit)}
        amounts = (
            f"{ceil(100 * need) / 100:.2f}usd" if unit == "usd" else f"{ceil(need)}{unit}"
            for unit, need in short.items()
        )
        return " ".join(f"--budget {amount}" for amount in amounts)

    def _limited(self, budget: Budget) -> list[str]:
        return [unit for unit in UNITS if getattr(budget, unit) is not None and self.per_run(unit)]


@dataclass(frozen=True)
class Estimate:
    runs: int
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None
    basis: str

    def __str__(self) -> str:
        cost = "free" if self.usd == 0 else "price unknown" if self.usd is None else f"about ${self.usd:,.2f}"
        tokens = self.input_tokens + self.output_tokens
        return f"{self.runs:,} runs, {self.calls:,} model calls, {tokens:,} tokens, {cost}, from {self.basis}"


def estimate(*parts: tuple[RunCost, float]) -> Estimate:
    """The cost of so many runs of each kind."""
    total = sum((cost.times(runs) for cost, runs in parts), Usage())
    runs = ceil(sum(runs for _, runs in parts))
    return Estimate(runs, total.calls, total.input_tokens, total.output_tokens, total.cost, parts[0][0].basis)


def search_runs(options: Options, learn: int, per_task: bool) -> tuple[float, float]:
    """The runs of the agent in a search, and the conversations of its roles, counted as such runs."""
    k = options.k
    if not learn:
        return 0, 0
    if per_task or learn == 1:
        return learn * 4 * k + (learn - 1) * (SEARCH_RUNS - 1), learn * (3 * k + 2) * ROLE_RUNS
    return learn * (1 + (SEARCH_RUNS - 1) * k**0.5), (3 * k + 1) * ROLE_RUNS


def gate_runs(sealed: Sequence[Task], repeats: int) -> float:
    """The runs of the gate: both sides on each task, and a judge in both orders where there is no grade."""
    return repeats * sum(2 if task.graded else 4 for task in sealed)


def known_cost(
    store: Store, harness: Harness, model: str, roles: Collection[str] = ("run", "base", "imported")
) -> RunCost | None:
    """A run's cost, from this agent's latest runs in the project. Another model's are priced as this one's."""
    latest = search(store, Search(harness.root, agent=harness.settings.agent), limit=20 * RECENT)
    rows = [row for row in latest if row["role"] in roles and row["ended"] and row["calls"]]
    own = [Usage.of(row) for row in rows if row["model"] == model][:RECENT]
    usages = own if len(own) >= ENOUGH else [priced(model, Usage.of(row)) for row in rows[:RECENT]]
    return (
        RunCost(sum(usages, Usage()), len(usages), f"your last {len(usages)} runs") if len(usages) >= ENOUGH else None
    )


def typical_cost(harness: Harness, model: str, tasks: Sequence[Task]) -> RunCost:
    agent = harness.settings.agent
    if is_small(harness, model):
        usage = SMALL_RUN
    elif all(task.files is not None for task in tasks) or agent.startswith("command:"):
        usage = ON_A_FEW_FILES
    else:
        usage = ON_A_REPOSITORY
    if agent != "native" and not agent.startswith("command:"):
        usage += Usage(input_tokens=usage.calls * OUTSIDE_PROMPT, cache_read_tokens=usage.calls * OUTSIDE_PROMPT)
    return RunCost(priced(model, usage))


def is_small(harness: Harness, model: str) -> bool:
    """Whether the model is small. It is a guess, since a local model's size is known only after its download."""
    return model.lower().startswith("local:") if harness.settings.small_model is None else harness.settings.small_model
