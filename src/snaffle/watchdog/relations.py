"""Which values go together: fields that echo the request, and fields that agree with each other."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations, permutations
from typing import Any, Literal

from snaffle.watchdog.fields import WORD, Fields, canonical, is_date, is_number, name_of, names_an_id, shown
from snaffle.watchdog.filters import LOWER, UPPER
from snaffle.watchdog.rules import ProfileRule, Selector
from snaffle.watchdog.selectors import PART, TOTAL, comparable, path_of, pick, record_of, selectors_for

Check = Literal["equals", "within", "inside", "mentions", "precedes", "at_most", "divides"]
Pairs = set[tuple[str, str]]
SCOUTED = 60
"""So many handoffs are searched for fields that go together. The pairs found are then tested on all."""
FEWEST_MOVES = 5
MOST_SHARERS = 40
MOST_COMPARED = 30
CEILINGS = UPPER | {"limit", "budget", "top"}
SHORT_TEXT, LONGEST_TEXT = 200, 2000


def _words(value: Any) -> frozenset[str]:
    return _split(str(value)[:LONGEST_TEXT])


@lru_cache(4096)
def _split(text: str) -> frozenset[str]:
    return frozenset(word.casefold() for word in WORD.findall(text) if len(word) > 1)


def _mentions(one: Any, other: Any) -> bool:
    """Whether two texts share a word, or one has none. Digits don't count, since codes share them by luck."""
    mine, theirs = ({word for word in _words(value) if not word.isdigit()} for value in (one, other))
    return bool(mine & theirs) or not mine or not theirs or str(one) in str(other) or str(other) in str(one)


def _is_amount(value: Any) -> bool:
    return is_number(value) and 0.01 <= abs(value) < 1e15


# Each compares one value of one side with the value at the same place on the other.
PAIRWISE: dict[Check, Callable[[Any, Any], bool]] = {
    "equals": lambda one, other: one == other or canonical(one) == canonical(other),
    "inside": lambda one, other: _words(one) <= _words(other) or str(other).startswith(str(one)),
    "mentions": _mentions,
    "precedes": lambda one, other: not (is_date(one) and is_date(other)) or one[:10] <= other[:10],
    "at_most": lambda one, other: not (is_number(one) and is_number(other)) or one <= other,
    "divides": lambda one, other: (
        not (_is_amount(one) and _is_amount(other)) or abs(math.remainder(other, one)) < 0.005
    ),
}
BREACHES: dict[Check, str] = {
    "equals": "{} is {}, but {} is {}",
    "within": "{} is {}, but {} is {}",
    "inside": "{} is {}, which is not part of {}: {}",
    "mentions": "{} is {}, which shares no word with {}: {}",
    "precedes": "{} is {}, which is later than {}: {}",
    "at_most": "{} is {}, which is more than {}: {}",
    "divides": "{} is {}, and {} is no multiple of it: {}",
}


class Relation(ProfileRule):
    """A rule between two fields, or between a field and the request."""

    check: Check
    other: Selector

    @property
    def name(self) -> str:
        return f"{self.check} {self.field} {self.other}"

    def covers(self, fields: Fields) -> bool:
        mine, theirs = len(pick(fields, self.field)), len(pick(fields, self.other))
        return bool(mine and theirs) and (mine == theirs or self.check == "within" or self.is_filter)

    def problem(self, fields: Fields) -> str:
        if not (self.covers(fields) and (clash := self._clash(fields, fields))):
            return ""
        return BREACHES[self.check].format(self.field, shown(clash[0]), self.other, shown(clash[1]))

    def surprise(self, samples: Sequence[Fields]) -> float:
        """Minus the log of the chance that it would hold this often between the sides of different handoffs."""
        pairs = [(one, samples[(index + step) % len(samples)]) for step in (1, 2) for index, one in enumerate(samples)]
        chance = (sum(not self._clash(*pair) for pair in pairs) + 1) / (len(pairs) + 1)
        return -len(samples) * math.log(chance)

    def witnesses(self, samples: Sequence[Fields]) -> int:
        """How many different cases bear it out. A list of one can't tell "every item" from "the first"."""
        paths = path_of(self.field), path_of(self.other)
        if self.is_filter:
            return len({repr([each.at(path) for path in paths]) for each in samples})
        claims = paths[:1] if self.check == "within" and not PART.search(self.other) else paths
        telling = [each for each in samples if all(len(each.at(path)) > 1 for path in claims if record_of(path))]
        if self.check != "within" and record_of(self.field):
            return len({pair for each in telling for pair in enumerate(zip(*self._sides(each, each), strict=True))})
        different = len({repr([each.at(path) for path in paths]) for each in telling})
        # Once two fields have moved together, a handoff that repeats a value could have parted them too.
        return len(telling) if self.check == "equals" and different >= FEWEST_MOVES else different

    @property
    def spans_sides(self) -> bool:
        return _side(self.field) != _side(self.other)

    @cached_property
    def is_filter(self) -> bool:
        """Whether a limit in the request bounds a field of the payload, or that of each of its items."""
        if self.check not in ("precedes", "at_most") or not self.spans_sides:
            return False
        lower = _side(self.field) == "request" and not record_of(self.field) and LOWER.intersection(name_of(self.field))
        upper = (
            _side(self.other) == "request" and not record_of(self.other) and CEILINGS.intersection(name_of(self.other))
        )
        return bool(lower or upper)

    @property
    def kinship(self) -> Literal["echo", "renamed echo", "related", "unrelated"]:
        """How strongly the two fields' names alone suggest the relation."""
        if self.is_filter:
            return "renamed echo"
        paths = mine, theirs = path_of(self.field), path_of(self.other)
        names = [{word.removesuffix("s") for word in name_of(path)} - {"id"} for path in paths]
        if self.check not in ("equals", "within") or "count(" in self.name:
            return "unrelated"
        if "sum(" in self.name:
            return "related"
        if "{key}" in self.name and record_of(self.field) == record_of(self.other):
            return "echo"
        if self.spans_sides and (names[0] == names[1] or (not all(names) and all(map(names_an_id, paths)))):
            # That a value is the first of a list, or somewhere in it, may be true of these cases alone.
            some_item = any(PART.search(side) and not record_of(side) for side in (self.field, self.other))
            in_a_list = record_of(self.other) and not record_of(self.field)
            # So may it be that a list of tags or aliases holds nothing but the one that was asked for.
            only_item = self.field.endswith("[]") and not record_of(self.other)
            return "related" if some_item or in_a_list or only_item else "echo"
        if self.spans_sides and not PART.search(self.name) and not record_of(self.other):
            return "renamed echo"
        return "related" if names[0] & names[1] or (mine != theirs and "[1:]" in self.other) else "unrelated"

    def _sides(self, one: Fields, another: Fields) -> tuple[list[Any], list[Any]]:
        return pick(one, self.field), pick(another, self.other)

    def _clash(self, one: Fields, another: Fields) -> tuple[Any, Any] | None:
        mine, theirs = self._sides(one, another)
        if self.is_filter and _side(self.field) == "request":  # One limit holds for every item.
            mine = mine * len(theirs)
        elif self.is_filter:
            theirs = theirs * len(mine)
        if self.check != "within":
            agree = PAIRWISE[self.check]
            return next((pair for pair in zip(mine, theirs, strict=False) if not agree(*pair)), None)
        allowed = set(comparable(another, self.other))
        strays = (value for value in mine if canonical(value) not in allowed)
        return next(((stray, theirs[0] if len(theirs) == 1 else theirs) for stray in strays), None)


def propose_relations(samples: Sequence[Fields], paths: Sequence[str]) -> Iterator[Relation]:
    """Every relation that is worth a test."""
    scouts = samples[:SCOUTED]
    selectors = sorted(selector for path in paths for selector in selectors_for(path, scouts))
    same = set(_sharing(scouts, selectors, comparable))
    yield from _propose_equalities(same)
    yield from _propose_quotations(scouts, paths, same)
    yield from _propose_orders(scouts, selectors, same)


def _propose_equalities(same: Pairs) -> Iterator[Relation]:
    for one, other in sorted(same):
        if record_of(one) == record_of(other) or _is_chain(one, other) or _is_chain(other, one):
            yield from _relation("equals", *sorted((one, other), key=lambda side: "[1:]" in side))
        elif not re.search(r"\[:-1\]|\[1:\]", one + other):
            yield from (*_relation("within", one, other), *_relation("within", other, one))


def _propose_quotations(scouts: Sequence[Fields], paths: Sequence[str], same: Pairs) -> Iterator[Relation]:
    def words(fields: Fields, path: str) -> Iterable[str]:
        return {word for value in pick(fields, path)[:50] for word in _words(value)}

    # A long text holds most words by luck.
    short = [path for path in paths if all(len(text) <= SHORT_TEXT for one in scouts for text in one.texts(path))]
    for one, other in _sharing(scouts, sorted(short), words):
        if (one, other) not in same and record_of(one) == record_of(other):
            for part, whole in ((one, other), (other, one)):
                if not _shares_only_a_host(part, whole, scouts):
                    yield from _relation("inside", part, whole)
            if _side(one) != _side(other):
                yield from _relation("mentions", one, other)


def _propose_orders(scouts: Sequence[Fields], selectors: Sequence[str], same: Pairs) -> Iterator[Relation]:
    kinds: dict[Check, Callable[[Any], bool]] = {"precedes": is_date, "at_most": is_number, "divides": _is_amount}
    for check, suits in kinds.items():
        suited = [each for each in selectors if any(suits(value) for one in scouts for value in pick(one, each)[:1])]
        suited = [each for each in suited if not names_an_id(path_of(each))]
        for one, other in permutations(sorted(suited, key=len)[:MOST_COMPARED], 2):
            if not PART.search(one + other) and "sum(" not in one + other:
                yield from (each for each in _relation(check, one, other) if each.is_filter)
            # Two numbers are often in order by their sizes alone, so their names must have a word in common.
            if check == "at_most" and (_side(one) != _side(other) or not set(name_of(one)) & set(name_of(other))):
                continue
            alike = record_of(one) == record_of(other) and "[:-1]" not in one and "[1:]" not in one
            if (alike and {(one, other), (other, one)}.isdisjoint(same)) or _is_chain(one, other):
                yield from (each for each in _relation(check, one, other) if not each.is_filter)


def _side(selector: str) -> str:
    return re.split(r"\W", path_of(selector))[0]


def _shares_only_a_host(part: str, whole: str, samples: Sequence[Fields]) -> bool:
    """Whether `part` holds web addresses that `whole` does not quote. Their words then agree only on the usual host."""
    pairs = [pair for each in samples for pair in zip(each.texts(part), each.texts(whole), strict=False)]
    return sum("://" in one and one not in other for one, other in pairs) > len(pairs) / 2


def _is_chain(one: str, other: str) -> bool:
    """Whether two selectors set each item of a list against the item after it."""
    return "[:-1]" in one and other.startswith(one.partition("[:-1]")[0] + "[1:]")


def _relation(check: Check, one: str, other: str) -> Iterator[Relation]:
    paths = path_of(one), path_of(other)
    sides = {_side(one), _side(other)}
    trivial = (paths[0] == paths[1] and not _is_chain(one, other)) or all(map(TOTAL.match, (one, other)))
    if not trivial and ("payload" in sides or len(sides) > 1):
        yield Relation(check=check, field=one, other=other)


def _sharing(
    samples: Sequence[Fields], selectors: Sequence[str], values: Callable[[Fields, str], Iterable[str]]
) -> Iterator[tuple[str, str]]:
    """The pairs of selectors that nearly always have a value in common."""
    shared: Counter[tuple[str, str]] = Counter()
    found_in: dict[str, set[int]] = defaultdict(set)
    for index, sample in enumerate(samples):
        holders = defaultdict(list)
        for selector in selectors:
            for value in set(values(sample, selector)):
                holders[value].append(selector)
                found_in[selector].add(index)
        groups = {tuple(group) for group in holders.values() if len(group) <= MOST_SHARERS}
        shared.update({pair for group in groups for pair in combinations(group, 2)})
    for (one, other), times in sorted(shared.items()):
        if times >= max(3, 0.8 * len(found_in[one] & found_in[other])):
            yield one, other
