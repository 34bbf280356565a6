"""The search for a better harness: propose, probe and compose, over a group of tasks.

    base      every task once, under the unchanged harness
    propose   editors read the runs, and edit the best harness so far
    probe     each proposal meets that harness on the tasks
    compose   edits that failed alone are tried together, and a composer reads it all
    keep      what was confirmed is merged, and each part that the gain does not need is dropped
    again     while a round finds something

One task is the smallest group. Nothing can be confirmed on it, so each harness runs once, and a selector chooses.
"""

import logging
import random
from collections.abc import Iterable, Sequence
from itertools import islice

from snaffle.errors import OverBudgetError
from snaffle.improve.editors.complaints import stated_rules
from snaffle.improve.editors.cuts import cuts
from snaffle.improve.editors.evidence import Evidence
from snaffle.improve.editors.examples import worked_examples
from snaffle.improve.editors.heuristics import is_troubled, remedies
from snaffle.improve.editors.model import ModelEditor
from snaffle.improve.editors.program_examples import program_examples
from snaffle.improve.edits.edit import PATTERNS, Candidate, Edit, combinations
from snaffle.improve.edits.leaks import leak
from snaffle.improve.edits.validation import is_valid, merged
from snaffle.improve.evaluation.statistics import LEAST_SAVING
from snaffle.improve.lessons import EditFinding, Library
from snaffle.improve.options import Options
from snaffle.improve.probe import Match, Prober
from snaffle.improve.reflection import reflect
from snaffle.improve.roles import Roles
from snaffle.improve.selection import select
from snaffle.improve.trial import Trial, Trials
from snaffle.jobs.workers import together
from snaffle.task import Task

log = logging.getLogger(__name__)

ROUNDS_WITHOUT_MODEL = 4
FEWEST_TO_HOLD_BACK = 8
PRUNING_TASKS, REMEDY_PRUNING_TASKS = (5, 30), (2, 30)
"""How many tasks test a part, at first and at most. One that is needed mostly shows it on the first few."""


class Search:
    def __init__(
        self, trials: Trials, roles: Roles, tasks: Sequence[Task], options: Options, library: Library, notes: str = ""
    ) -> None:
        """A search on `tasks`. `notes` is more for the editors to read, such as the findings of `snaffle learn`."""
        self.trials, self.roles, self.options, self.library, self.notes = trials, roles, options, library, notes
        self.tasks = random.Random(options.seed).sample(list(tasks), len(tasks))
        self.single = len(tasks) == 1
        self.prober = Prober(trials, roles, self.tasks)
        self.held_back = {task.id for task in self.tasks[::4]} if len(tasks) >= FEWEST_TO_HOLD_BACK else set()
        """No editor sees these tasks, so an edit that fits only the others gains nothing on them."""
        self.best = trials.base
        self.base_runs: list[Trial] = []
        self.latest: dict[str, Trial] = {}
        """Each task's run under the best harness, or under the one that this was pruned from."""
        self.matches: list[Match] = []
        self.pruned: list[Edit] = []
        self.findings: Sequence[EditFinding] = ()
        self._tried = {trials.base.harness}
        self._remedies: list[Edit] = []

    async def run(self, given: Sequence[Sequence[Edit]] = ()) -> None:
        """Search, starting from the `given` proposals. If the budget ends it, `best` is the best confirmed so far."""
        k = self.options.k
        rounds = [range(k)] if self.options.mode == "parallel" else [range(each, each + 1) for each in range(k)]
        if not self.roles.editors or "model-editors" in self.options.without:
            rounds.clear()
        try:
            await self._base()
            for number in range(len(rounds) + ROUNDS_WITHOUT_MODEL):
                samples = rounds.pop(0) if rounds else range(0)
                proposals = await self._propose(samples, self._known(given) if number == 0 else [])
                if not (samples or proposals):
                    break
                compositions = await self._compose(proposals, samples)
                if not await self._keep(proposals, compositions) and not self.single:
                    rounds.clear()
            if self.single:
                self._adopt([await select(self.roles, self._seen(), self.options.seed)])
        except OverBudgetError:
            won = _ranked(match for match in self.matches if match.champion == self.best)
            if won:
                self._adopt([pair.tried for pair in won[0].first_pairs])
            raise

    async def reflect(self) -> None:
        """Count the runs for and against the library's lessons, and add what this search taught."""
        if "library" not in self.options.without and self.matches:
            reflection = await reflect(self.roles, self._evidence(), self.matches, self.pruned)
            self.findings = reflection.findings
            for match in self.matches:
                for pair in match.first_pairs:
                    helps = match.is_won and (pair.margin > 0 or match.is_cheaper)
                    self.library.count(pair.tried, helped=helps, hurt=pair.margin < 0)
            if reflection.advice:
                helped = [
                    pair.tried
                    for match in self.matches
                    if match.is_won
                    for pair in match.first_pairs
                    if pair.margin > 0
                ]
                self.library.add(
                    reflection.advice, self.best, self.findings, helped or list(self.latest.values()), self.tasks
                )

    async def _base(self) -> None:
        samples = range(self.options.k if self.single else 1)
        self.base_runs = await together(self.trials.of(task, self.best, n) for n in samples for task in self.tasks)
        self.latest = {trial.task.id: trial for trial in self.base_runs[: len(self.tasks)]}

    def _known(self, given: Sequence[Sequence[Edit]]) -> list[Sequence[Edit]]:
        """The proposals that need no run to be read: those given, the library's best, and cuts."""
        recalled = {lesson.domain: lesson.edits for lesson in reversed(self.library.recall(self.tasks))}
        shorter = [] if self.single or "pattern-editors" in self.options.without else cuts(self.best.harness)
        return [*given, *recalled.values(), *([cut] for cut in shorter)]

    async def _propose(self, samples: range, known: list[Sequence[Edit]]) -> list[Match]:
        """Collect the round's proposals, and probe each as soon as it is made."""
        evidence = self._evidence()
        editors = [ModelEditor(self.roles, role, sample) for sample in samples for role in self.roles.editors]
        proposals = [*known, *await self._patterns(with_editors=bool(editors))]
        return await self._probe(proposals, editors, evidence)

    async def _patterns(self, with_editors: bool) -> list[Sequence[Edit]]:
        """The proposals that need no model. Remedies come first: only a harness that works has runs to learn from."""
        if "pattern-editors" in self.options.without:
            return []
        proposals = self._untried_remedies()
        if with_editors or (self.best.edits and not self.trials.small) or (proposals and not self.matches):
            return proposals
        footing, runs = self._footing()
        if footing.harness.settings.agent.startswith("command:"):
            return [program_examples(footing.harness, self.tasks, runs)]
        rules = stated_rules(footing.harness, runs)
        for lesson in (await worked_examples(self.trials, footing, self.tasks, runs, rules), rules):
            if lesson and footing.plus(lesson).harness not in self._tried:
                return [*proposals, footing.plus(lesson).edits[len(self.best.edits) :]]
        return proposals

    def _untried_remedies(self) -> list[Sequence[Edit]]:
        """The next set of remedies for the trouble that was seen. They often work only together."""
        small, latest = self.trials.small, list(self.latest.values())
        if not is_troubled(latest, small):
            return []
        for runs in [latest, *([pair.tried for pair in match.first_pairs] for match in self.matches)]:
            self._remedies += [edit for edit in remedies(runs, small) if edit not in self._remedies]
        left = [edit for edit in self._remedies if edit not in (*self.best.edits, *self.pruned)]
        left = [edit for edit in left if not any(map(edit.clashes, self.best.edits))]
        if "composer" in self.options.without:
            return [[edit] for edit in left]
        untried = (each for each in combinations(left) if self.best.plus(each).harness not in self._tried)
        return list(islice(untried, 1))

    def _footing(self) -> tuple[Candidate, list[Trial]]:
        """The harness to build on, and its runs.

        Where a grader's rules fail every run, remedies gain nothing by the grade. But their runs get far enough to
        hear those rules.
        """
        tried = [match for match in self.matches if match.champion == self.best and match.is_of_remedies]
        footing = max(tried, key=lambda match: match.more_sound, default=None)
        if not footing or footing.more_sound <= 0 or footing.gain < 0 or footing.challenger.harness.examples:
            return self.best, list(self.latest.values())
        runs = self.latest | {pair.tried.task.id: pair.tried for pair in footing.first_pairs}
        return footing.challenger, list(runs.values())

    async def _compose(self, proposals: list[Match], samples: range) -> list[Match]:
        if "composer" in self.options.without or len(proposals) < (1 if self.single else 2):
            return []
        unions: list[Sequence[Edit]] = []
        if not (self.single or _ranked(proposals)):
            harmless = [match.challenger.edits for match in proposals if match.gain >= 0]
            unions.append(merged(self.trials.base, self.best, harmless).edits)
        composers = [ModelEditor(self.roles, "composer", sample) for sample in samples]
        compositions = await self._probe(unions, composers, self._evidence())
        if not (self.single or _ranked([*proposals, *compositions])):
            # An edit that mends some tasks and breaks others may hold a good part beside a bad one.
            mixed = [match for match in proposals if sum(match.lead_on(task) == 1 for task in match.pairs) >= 2]
            parts = [part for match in mixed if match.complete for part in self._parts(match.challenger)]
            compositions += await self._probe([[part] for part in parts])
        return compositions

    async def _probe(
        self, proposals: Iterable[Sequence[Edit]], editors: Sequence[ModelEditor] = (), evidence: Evidence | None = None
    ) -> list[Match]:
        champion, first = self.best, len(self.matches)

        async def probe(edits: Sequence[Edit], editor: ModelEditor | None = None) -> Match | None:
            if not is_valid(self.trials.base, champion, edits) or champion.plus(edits).harness in self._tried:
                return None
            cited = evidence.tasks_cited(edits) if evidence else ()
            match = await self.prober.match(champion.plus(edits), champion, first=cited)
            # An answer that an editor worked out for itself shows in the deliverable of its own probe.
            runs = [trial for pair in match.first_pairs for trial in (pair.held, pair.tried)]
            if editor and (leaked := leak(champion.harness, match.challenger.harness, runs)):
                self.roles.reject(editor.role, evidence.subject if evidence else "", leaked)
                return None
            self.matches.append(match)
            return match

        async def consult(editor: ModelEditor) -> Match | None:
            return await probe(await editor.propose(evidence), editor) if evidence else None

        # They are kept as they end, in case the budget does, and then put in an order that timing has no part in.
        ended = await together([*map(probe, proposals), *map(consult, editors)])
        self.matches[first:] = {match.challenger.harness: match for match in ended if match}.values()
        for match in self.matches[first:]:
            self._tried.add(match.challenger.harness)
            log.info("%s", match)
        return self.matches[first:]

    async def _keep(self, proposals: list[Match], compositions: list[Match]) -> bool:
        """Merge what the round confirmed into the best harness. False if it confirmed nothing."""
        won = _ranked([*proposals, *compositions])
        if self.single:
            # The next round builds on the composition, as published. The selector has the last word.
            for match in (compositions or won)[:1]:
                self._adopt([pair.tried for pair in match.first_pairs])
            return bool(won)
        if not won:
            return False
        if "composer" in self.options.without:
            del won[1:]
        champion = self.best
        self._adopt([pair.tried for pair in won[0].first_pairs])
        whole = merged(self.trials.base, champion, [match.challenger.edits for match in won])
        # Two cuts that are each harmless may take out both copies of a rule.
        if not all(match.is_better for match in won[1:]):
            both = await self.prober.match(whole, won[0].challenger)
            if not both.is_won:
                whole, won = won[0].challenger, won[:1]
        await self._prune(champion, whole, won)
        log.info("The best harness so far: %s.", self.best.name)
        return True

    async def _prune(self, champion: Candidate, whole: Candidate, won: list[Match]) -> None:
        """Take out, the latest first, each new part without which the tasks that were gained go no worse."""
        kept = self._parts(whole, champion)
        for part in reversed(kept.copy()):
            rest = [other for other in kept if other is not part]
            if not (rest and is_valid(self.trials.base, champion, rest)):
                continue
            if not await self._earns_its_place(part, champion.plus(kept), champion.plus(rest), won):
                log.info("Pruned %s: the gain does not need it.", part.name)
                kept = rest
                self.pruned.append(part)
        self.best = champion.plus(kept)

    async def _earns_its_place(self, part: Edit, whole: Candidate, lean: Candidate, won: list[Match]) -> bool:
        gained = list(dict.fromkeys(task for match in won if match.is_better for task in match.gained))
        counts = REMEDY_PRUNING_TASKS if part.author == PATTERNS else PRUNING_TASKS
        for count in counts if gained else ():
            if (await self.prober.match(whole, lean, only=gained[:count])).is_better:
                return True
        for match in won:
            if match.is_cheaper and part in (parts := self._parts(match.challenger, match.champion)):
                if len(parts) == 1 or part.is_cut:
                    return True
                without = await self.prober.match(whole, lean, only=list(match.pairs)[-8:])
                return without.cost <= -LEAST_SAVING or without.is_better
        return False

    def _parts(self, candidate: Candidate, champion: Candidate | None = None) -> list[Edit]:
        champion = champion or self.best
        return [part for edit in candidate.edits if edit not in champion.edits for part in edit.parts(champion.harness)]

    def _adopt(self, runs: Sequence[Trial]) -> None:
        self.latest |= {trial.task.id: trial for trial in runs}
        self.best = runs[0].candidate if runs else self.best

    def _seen(self) -> list[Trial]:
        """The runs so far: the base's, the best harness's, and those in which another candidate differed."""
        probes = [pair.tried for match in self.matches for pair in match.first_pairs if pair.margin or self.single]
        return list({trial.run.id: trial for trial in (*self.base_runs, *probes, *self.latest.values())}.values())

    def _evidence(self) -> Evidence:
        shown = [trial for trial in self._seen() if trial.task.id not in self.held_back and not trial.unanswered]
        results = [(match.challenger, str(match)) for match in self.matches]
        return Evidence(self.best, shown or self.base_runs, results, self.library.recall(self.tasks), self.notes)


def _ranked(matches: Iterable[Match]) -> list[Match]:
    """The matches that were won: the better before the cheaper, and the larger gain or saving first."""
    won = (match for match in matches if match.is_won)
    return sorted(won, key=lambda match: (not match.is_better, -match.gain if match.is_better else 0, match.cost))
