"""Probing: whether one harness beats another on the learn tasks, in as few runs as will do.

The evidence is pairs of runs on one task. Where two harnesses are equal, each pair is as likely to go one way as the
other, whichever tasks are picked to run again. So the runs go to the few tasks on which the two seemed to differ.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import sqrt
from statistics import fmean

from snaffle.improve.edits.edit import PATTERNS, Candidate
from snaffle.improve.evaluation.statistics import LEAST_SAVING, cost_change, costs
from snaffle.improve.roles import Roles
from snaffle.improve.selection import preferred
from snaffle.improve.trial import Trial, Trials
from snaffle.jobs.workers import together
from snaffle.task import Task

SCREEN = 8
RERUNS = 4
SURE = 2.2
"""The lead, in standard errors, that confirms an edit. Five wins and no loss reach it."""
SURE_OF_REMEDY = 1.0
"""The same for a known remedy, which starts with credit since its trouble was seen."""
LIKELY_SAVING, SURE_SAVING = 0.7, 0.99
"""Levels of the interval of the change in cost."""
FRESH = 10
"""The first sample of a pruning match. Its tasks were picked for their earlier runs, which would flatter."""
TOLERATED_LOSS = 0.05


@dataclass(frozen=True)
class Pair:
    held: Trial
    tried: Trial
    margin: float
    """The challenger's lead, from -1 to 1."""


@dataclass(eq=False)
class Match:
    """The runs of a challenger and a champion on the same tasks, and what they show."""

    challenger: Candidate
    champion: Candidate
    needed: float
    """The certainty that confirms a lead."""
    pruning: bool = False
    pairs: dict[str, list[Pair]] = field(default_factory=dict)
    """The pairs of runs, by task."""
    complete: bool = False
    """Whether every task has been run. Until then they favour the challenger: the champion's worst go first."""

    @property
    def margins(self) -> list[float]:
        return [pair.margin for pairs in self.pairs.values() for pair in pairs]

    @property
    def certainty(self) -> float:
        """The challenger's lead in standard errors. A tie is no evidence either way."""
        spread = sqrt(sum(margin**2 for margin in self.margins))
        return sum(self.margins) / spread if spread else 0.0

    @property
    def gain(self) -> float:
        return fmean(map(self.lead_on, self.pairs)) if self.pairs else 0.0

    @property
    def gained(self) -> list[str]:
        """The tasks on which the challenger leads, the clearest first."""
        return sorted(
            (task for task in self.pairs if self.lead_on(task) > 0),
            key=lambda task: -sum(pair.margin for pair in self.pairs[task]),
        )

    @property
    def first_pairs(self) -> list[Pair]:
        return [pairs[0] for pairs in self.pairs.values()]

    @property
    def more_sound(self) -> int:
        """How many more of the challenger's runs pass their checks, whatever their grades."""
        return sum(pair.tried.sound - pair.held.sound for pair in self.first_pairs)

    @property
    def is_of_remedies(self) -> bool:
        return _adds_remedies(self.challenger, self.champion)

    @property
    def cost(self) -> float:
        """The change in cost, as a share."""
        return cost_change(*self._costs)[0]

    @property
    def seems_cheaper(self) -> bool:
        return self._saves(LIKELY_SAVING)

    @property
    def is_better(self) -> bool:
        return self.complete and self.certainty >= self.needed - 1e-9

    @property
    def is_cheaper(self) -> bool:
        return self.complete and self._saves(SURE_SAVING) and self.gain >= -TOLERATED_LOSS

    @property
    def is_won(self) -> bool:
        return self.is_better or self.is_cheaper

    @property
    def tally(self) -> tuple[int, int]:
        """The pairs won and lost."""
        return sum(margin > 0 for margin in self.margins), sum(margin < 0 for margin in self.margins)

    @property
    def result(self) -> str:
        wins, losses = self.tally
        verdict = "better" if self.is_better else "cheaper" if self.is_cheaper else "not confirmed"
        return f"won {wins} and lost {losses} of {len(self.margins)} runs, cost {self.cost:+.0%}: {verdict}"

    def __str__(self) -> str:
        return f"{self.challenger.name} against {self.champion.name}: {self.result}."

    def lead_on(self, task: str) -> float:
        return fmean(pair.margin for pair in self.pairs[task])

    def is_close_on(self, task: str) -> bool:
        """Whether at least half of the task's pairs differed."""
        return 2 * sum(pair.margin != 0 for pair in self.pairs[task]) >= len(self.pairs[task])

    @property
    def _costs(self) -> tuple[list[float], list[float]]:
        pairs = self.first_pairs
        return costs([pair.held.run.usage for pair in pairs], [pair.tried.run.usage for pair in pairs])[1:]

    def _saves(self, level: float) -> bool:
        """Whether the challenger costs less. Failing sooner is no saving, so it must get something right."""
        change, (_, highest) = cost_change(*self._costs, level)
        return change <= -LEAST_SAVING and highest < 0 and any(pair.tried.score for pair in self.first_pairs)


@dataclass(frozen=True)
class Prober:
    trials: Trials
    roles: Roles
    tasks: Sequence[Task]

    async def match(
        self, challenger: Candidate, champion: Candidate, first: Collection[str] = (), only: Collection[str] = ()
    ) -> Match:
        """Run the two until it is clear which is better.

        `first` are the tasks that the challenger should mend. `only` limits the match to some, to prune on.
        """
        examples = {task for edit in (*challenger.edits, *champion.edits) for task in edit.sources}
        tasks = [task for task in self.tasks if task.id not in examples]
        sure = SURE_OF_REMEDY if _adds_remedies(challenger, champion) else SURE
        # In a small group, winning every task is enough.
        match = Match(challenger, champion, min(sure, sqrt(max(len(tasks), 1))), pruning=bool(only))
        tasks = [task for task in tasks if task.id in only or not only]
        start = FRESH if only and sure == SURE else 0
        play = partial(self._play, match, start)
        held = {
            trial.task.id: trial for trial in await together(self.trials.of(task, champion, start) for task in tasks)
        }
        tasks.sort(key=lambda task: (held[task.id].is_perfect, task.id not in first, held[task.id].rank))
        mendable = max(sum(not trial.is_perfect for trial in held.values()), SCREEN)
        screen = max(SCREEN, mendable // 2)

        # Screen where there is something to mend.
        await play(tasks[:screen])
        if not (match.gained or match.seems_cheaper):
            return match
        await play(tasks[screen:mendable])

        # A failure that was bad luck is mended by anything. See that the wins come again, before paying for the rest.
        if tasks[mendable:] and not match.seems_cheaper:
            before = sum(match.margins)
            await play([task for task in tasks if task.id in match.gained])
            if sum(match.margins) <= before and match.needed > SURE_OF_REMEDY:
                return match
        await play(tasks[mendable:])
        match.complete = True

        # Give more runs to a close call.
        for rerun in range(RERUNS):
            hopeless = -match.needed if match.seems_cheaper else 0 if rerun else -1
            if match.is_won or match.certainty <= hopeless:
                break
            close = [task for task in tasks if task.id in match.pairs and match.is_close_on(task.id)]
            await play(close)
        return match

    async def _play(self, match: Match, start: int, tasks: Sequence[Task]) -> None:
        """Make one more pair of runs on each task. One that the provider failed is no evidence."""

        async def pair(task: Task) -> Pair | None:
            sample = start + len(match.pairs.get(task.id, ()))
            held, tried = await together(
                self.trials.of(task, side, sample) for side in (match.champion, match.challenger)
            )
            if held.unanswered or tried.unanswered:
                return None
            return Pair(held, tried, await self._margin(held, tried, match.pruning))

        for played in filter(None, await together(map(pair, tasks))):
            match.pairs.setdefault(played.held.task.id, []).append(played)

    async def _margin(self, held: Trial, tried: Trial, pruning: bool) -> float:
        """The challenger's lead on one task: by the grade or, without one, by the checks and then a judge."""
        if held.grade and tried.grade:
            return tried.score - held.score
        if held.standing != tried.standing and (held.passed or tried.passed):
            return 1.0 if tried.standing > held.standing else -1.0
        if not tried.passed or tried.deliverable == held.deliverable or len(self.tasks) == 1:
            return 0.0  # One task's runs all go before the selector together.
        if not self.roles.can_play("judge"):
            return float(pruning)  # A check can pass a wrong answer, so a part that changes the answer stays.
        winner = await preferred(self.roles, [held, tried])
        return float((winner is tried) - (winner is held))


def _adds_remedies(challenger: Candidate, champion: Candidate) -> bool:
    return all(edit.author == PATTERNS for edit in challenger.edits if edit not in champion.edits)
