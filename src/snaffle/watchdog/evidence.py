"""Which proposed rules have earned the right to stop a handoff."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from snaffle.secrets import looks_random
from snaffle.watchdog.consistency import Total
from snaffle.watchdog.fields import Fields, step_to
from snaffle.watchdog.profile import AnyRule
from snaffle.watchdog.relations import Relation
from snaffle.watchdog.rules import Filled, ProfileRule
from snaffle.watchdog.selectors import pick
from snaffle.watchdog.text_rules import Whole

FOLDS = 10
BAD_SHARE = 0.05
"""The share of the traffic that may be faulty."""
DOUBTFUL_SHARE = 0.1
FALSE_DISCOVERY = 0.01
Layouts = dict[str, Counter[frozenset[str]]]


@dataclass(frozen=True)
class Standard:
    """The evidence that a family of rules needs. The likelier it is to hold by luck, the more."""

    handoffs: int
    """Handoffs that tested the rule."""
    forgiving: float = math.inf
    """From so many handoffs on, a few exceptions are taken for bad samples."""
    lone_misfires: float = math.inf
    """The share of handoffs that may be the only one to break a rule of this family, before none of it is trusted."""


STANDARDS = {
    "echo": Standard(4, 12),
    "renamed echo": Standard(8, 20),
    "related": Standard(15, 40),
    "unrelated": Standard(25, lone_misfires=0.05),
    "mentions": Standard(8, 25),
    "present": Standard(25, lone_misfires=0),
    "filled": Standard(8, 25),
    "filled when": Standard(20, 40),
    "distinct": Standard(5, 20),
    "range": Standard(5, 15),
    "real": Standard(3, 20),
    "coded": Standard(8, 20),
    "formatted": Standard(12, 25),
    "unabridged": Standard(5, 20),
    "balanced": Standard(8, 20),
    "sum": Standard(10, 25),
    "product": Standard(10, 25),
    "follows": Standard(30, lone_misfires=0.02),
    "whole phrase": Standard(8, 20),
    "whole path": Standard(8, 20),
    "closed": Standard(60),
    "whole text": Standard(5, 12),
    "whole word": Standard(8, 20),
    "whole pattern": Standard(6, 20),
    "whole length": Standard(8, 20),
}


@dataclass(frozen=True)
class TestedRule:
    """A proposed rule, with the handoffs that tested it and those that broke it."""

    rule: AnyRule
    covered: list[Fields]
    misfires: list[Fields]

    @cached_property
    def family(self) -> str:
        if isinstance(self.rule, Relation):
            if self.rule.check in ("inside", "mentions") and self.rule.spans_sides:
                return "mentions"
            if self.rule.check == "inside" or (self.rule.kinship == "unrelated" and self._repeats_an_id(self.rule)):
                return "related"
            return self.rule.kinship
        if isinstance(self.rule, Filled) and self.rule.when:
            return "filled when"
        return f"whole {self.rule.form}" if isinstance(self.rule, Whole) else self.rule.check

    def _repeats_an_id(self, rule: Relation) -> bool:
        """Whether two fields share long random codes, and so name one thing whatever they are called."""
        codes = (value for sample in self.covered for value in pick(sample, rule.field))
        return rule.check in ("equals", "within") and all(
            type(code) is str and looks_random(code, 10) for code in codes
        )


def cross_validate(rule: AnyRule, samples: Sequence[Fields]) -> TestedRule:
    covered = [sample for sample in samples if rule.covers(sample)]
    if type(rule).fitted is ProfileRule.fitted:  # It has nothing to fit.
        return TestedRule(rule, covered, [sample for sample in covered if rule.problem(sample)])
    misfires = []
    for fold in range(min(FOLDS, len(covered))):
        fitted = rule.fitted([sample for index, sample in enumerate(covered) if index % FOLDS != fold])
        misfires += [sample for sample in covered[fold::FOLDS] if fitted.problem(sample)]
    return TestedRule(rule, covered, misfires)


def keep_sound(trials: Sequence[TestedRule], samples: Sequence[Fields]) -> Iterator[AnyRule]:
    """The rules that have enough evidence, each marked as one that stops or only doubts."""
    trials = [trial for trial in trials if len(trial.misfires) <= max(1, DOUBTFUL_SHARE * len(trial.covered))]
    layouts = _layouts(samples)
    changing = {path for path, counts in layouts.items() if len(counts) > 1}
    documents = {path: counts for path, counts in layouts.items() if _is_document(counts)}
    optional = tuple(part + end for part in _optional_parts(documents) for end in ".[{")

    def caution(trial: TestedRule) -> int:
        """How many times its family's usual evidence a rule needs."""
        field, parent = trial.rule.field, trial.rule.field.rpartition(".")[0]
        if trial.family == "present" and parent in changing:
            return 4
        times = 2 if len(trial.covered) < len(samples) / 2 else 1
        irregular = f"{field}.".startswith(optional) or (trial.family == "filled when" and parent in documents)
        if irregular and trial.family not in ("echo", "renamed echo", "real"):
            return 4 * times
        return times

    tested = [trial for trial in trials if _is_well_tested(trial, len(trials), caution(trial))]
    # A handoff that alone breaks a rule would have been stopped had it come a day later. Their share therefore
    # estimates how often the family's unbroken rules will misfire (Good and Turing's estimate of the unseen).
    lone = defaultdict(set)
    for trial in tested:
        if len(trial.misfires) == 1:
            lone[trial.family].add(trial.misfires[0])

    def holds(trial: TestedRule) -> bool:
        standard, seen = STANDARDS[trial.family], len(trial.covered)
        # Where there are few rules, a bad sample is sure to break one of them.
        forgiving = 10 if len(tested) < 10 and math.isfinite(standard.forgiving) else standard.forgiving
        allowed = bad_samples(seen) if seen >= forgiving * caution(trial) else 0
        return len(trial.misfires) <= allowed and len(lone[trial.family]) <= standard.lone_misfires * len(samples)

    # With more exceptions than bad samples can explain, this traffic is just varied, and only echoes are forgiven.
    forgiven = {sample for trial in tested if holds(trial) for sample in trial.misfires}
    varied = len(forgiven) > bad_samples(len(samples)) + 1
    for trial in tested:
        stops = holds(trial) and not (varied and trial.misfires and not trial.family.endswith("echo"))
        rule = trial.rule.fitted([sample for sample in trial.covered if sample not in trial.misfires])
        if stops and isinstance(rule, Whole):
            rule = rule.fitted(trial.covered)
        yield rule.model_copy(update={"stops": stops, "seen": len(trial.covered)})


def bad_samples(handoffs: int) -> int:
    return max(1, round(BAD_SHARE * handoffs))


def _is_well_tested(trial: TestedRule, candidates: int, caution: int) -> bool:
    needed, rule = STANDARDS[trial.family].handoffs * caution, trial.rule
    if isinstance(rule, Total):
        return rule.witnesses(trial.covered) >= needed
    if not isinstance(rule, Relation) or trial.family == "echo":
        return len(trial.covered) >= needed
    if len(trial.covered) < needed / 2 or rule.witnesses(trial.covered) < needed:
        return False
    return rule.surprise(trial.covered) >= math.log(candidates / FALSE_DISCOVERY)


def _is_document(counts: Counter[frozenset[str]]) -> bool:
    """Whether an object keeps coming with new sets of keys. It is then no row, and little holds for its parts."""
    return [*counts.values()].count(1) > max(3, 0.15 * counts.total())


def _optional_parts(layouts: Layouts) -> Iterator[str]:
    """The paths of the keys that these objects often lack."""
    for path, counts in layouts.items():
        keys = Counter(key for layout in counts.elements() for key in layout)
        yield from (path + step_to(key) for key, times in keys.items() if times < 0.9 * counts.total())


def _layouts(samples: Sequence[Fields]) -> Layouts:
    """For each object, how often it has each set of keys."""
    layouts: Layouts = defaultdict(Counter)
    for sample in samples:
        for path, values in sample.values.items():
            if not sample.at(path + "{key}"):
                layouts[path].update(frozenset(value) for value in values if type(value) is dict)
    return layouts
