"""The rules about single fields that are worth a test."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from snaffle.watchdog.evidence import FALSE_DISCOVERY, STANDARDS, bad_samples
from snaffle.watchdog.fields import PROSE, WRITTEN_BY_PEOPLE, Fields, is_empty, is_named, names_an_id
from snaffle.watchdog.profile import AnyRule
from snaffle.watchdog.rules import TYPES, Distinct, Filled, JsonType, Present, Range, is_void
from snaffle.watchdog.text_rules import (
    DIGIT,
    LONGEST_FORM,
    Balanced,
    Closed,
    Coded,
    Form,
    Formatted,
    Real,
    Unabridged,
    Whole,
)

LARGEST_TALLY = 1e6
SHORTEST_CODE = 4
"""Shorter codes have one length by luck."""
NOVELTY: dict[Form, float] = {
    "text": 0.1,
    "word": 0.4,
    "pattern": 0.05,
    "length": 0.05,
    "path": 0.05,
    "phrase": math.inf,
}
"""How many new ones a handoff may bring. A new word is seldom the start of an old one, but a new pattern often is."""


@dataclass(frozen=True)
class Habits:
    """How sound records say "nothing". Any field may then say it so, though it has not yet."""

    null: bool
    empty_text: bool
    empty_collection: bool

    @classmethod
    def of(cls, samples: Sequence[Fields], paths: Collection[str]) -> "Habits":
        def handoffs_with(*nothings: object) -> int:
            return sum(any(value in nothings for path in paths for value in each.at(path)) for each in samples)

        return cls(handoffs_with(None) > 0, handoffs_with("") > bad_samples(len(samples)), handoffs_with([], {}) > 0)

    def allow_empty(self, path: str, kind: JsonType, samples: Sequence[Fields]) -> bool:
        if kind == "text":
            return self.empty_text and path != "payload" and not names_an_id(path)
        return kind in ("list", "object") and self.empty_collection and _is_often_left_out(path, samples)


def propose_rules(samples: Sequence[Fields], paths: Sequence[str]) -> Iterator[AnyRule]:
    own = [path for path in paths if path.startswith("payload")]
    habits = Habits.of(samples, own)
    for path in own:
        yield from _propose_for_field(path, samples, habits)


def _propose_for_field(path: str, samples: Sequence[Fields], habits: Habits) -> Iterator[AnyRule]:
    values = [value for sample in samples for value in sample.at(path) if not is_empty(value)]
    if not values or path.endswith("{key}"):
        return
    [(kind, _)] = Counter(TYPES[type(value)] for value in values).most_common(1)
    if not habits.allow_empty(path, kind, samples):
        yield Filled(field=path, may_be_null=habits.null and path != "payload")
    if not path.endswith(("]", "}")):
        yield Present(field=path, type=kind)
    if kind == "list":
        yield Distinct(field=path)
    elif kind == "number" and not names_an_id(path):
        yield Range(field=path, most_unround=LARGEST_TALLY if _is_tally(values) else 0)
    elif kind == "text":
        yield from _propose_for_text(path, samples)


def _is_tally(values: Sequence[object]) -> bool:
    """Whether they are whole numbers that are often zero, as likes are. A few records then have vastly more."""
    return all(type(value) is int for value in values) and values.count(0) >= len(values) / 10


def _is_often_left_out(path: str, samples: Sequence[Fields]) -> bool:
    parent = path.rpartition(".")[0]
    if not parent or path.endswith(("]", "}")):
        return False
    parents = sum(type(value) is dict for sample in samples for value in sample.at(parent))
    return sum(len(sample.at(path)) for sample in samples) < 0.8 * parents


def _propose_for_text(path: str, samples: Sequence[Fields]) -> Iterator[AnyRule]:
    texts = {text for sample in samples for text in sample.texts(path)}
    handoffs = sum(bool(sample.texts(path)) for sample in samples)
    digits = sorted(len(DIGIT.findall(text[:100])) for text in texts)[len(texts) // 10]
    coded = (digits >= 3 and len(texts) >= 8) or (digits >= 6 and len(texts) >= 3)
    yield Real(field=path)
    if is_named(path, WRITTEN_BY_PEOPLE):  # Who may write anything.
        return
    yield Closed(field=path)
    yield Balanced(field=path)
    yield Formatted(field=path)
    if not is_named(path, PROSE):
        yield Unabridged(field=path)
    if coded:
        yield Coded(field=path)
    for form, novelty in NOVELTY.items():
        rule = Whole(field=path, form=form)
        counts = rule.counts(samples).values()
        usual, new = sum(times > 1 for times in counts), sum(times == 1 for times in counts)
        fixed = len(texts) >= 10 and usual == 1 and SHORTEST_CODE <= max(map(len, texts)) < LONGEST_FORM
        paths = len(texts) >= 2 and usual == 1 and all(text.count("/") >= 2 for text in texts)
        suits = {"pattern": coded, "length": fixed, "path": paths, "phrase": any(" " in text for text in texts)}
        settled = new <= novelty * handoffs or (form == "text" and _end_alike(texts))
        if usual and settled and suits.get(form, True):
            yield rule


def _end_alike(texts: Collection[str]) -> bool:
    """Whether texts share their ending, as addresses of one kind do. Then one is never the start of another."""
    [(_, times)] = Counter(text[-4:] for text in texts).most_common(1)
    return len(texts) - times <= len(texts) // 8


def propose_conditions(samples: Sequence[Fields], paths: Sequence[str]) -> Iterator[Filled]:
    """For a field that is often empty: the values of another field with which it never is."""
    single = [path for path in paths if "[" not in path and "{" not in path]
    cases: dict[tuple[str, str | bool], set[Fields]] = defaultdict(set)
    for sample in samples:
        for path in single:
            for value in sample.at(path):
                if type(value) in (str, bool):
                    cases[path, value].add(sample)
    common = {when: those for when, those in cases.items() if len(those) >= STANDARDS["filled"].handoffs}
    for path in single:
        present = {sample for sample in samples if sample.at(path)}
        filled = {sample for sample in present if not is_void(sample.at(path)[0])}
        if not path.startswith("payload") or len(filled) == len(present):
            continue
        for when, those in common.items():
            hits, exceptions = len(those & filled), len(those & present - filled)
            if when[0] == path or exceptions > bad_samples(hits):
                continue
            # Fisher's exact test: so few empty ones among as many handoffs drawn at random.
            drawn, empty = hits + exceptions, len(present - filled)
            ways = sum(math.comb(empty, k) * math.comb(len(filled), drawn - k) for k in range(exceptions + 1))
            if ways / math.comb(len(present), drawn) * len(common) <= FALSE_DISCOVERY:
                yield Filled(field=path, when=when)
