"""Rules over several fields of one record: totals that add up, and values that follow from another."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import Any, Literal, Self

from pydantic import Field

from snaffle.watchdog.fields import Fields, is_date, is_named, name_of, names_an_id, shown
from snaffle.watchdog.rules import ProfileRule, Selector
from snaffle.watchdog.selectors import record_of

SCOUTED = 12
MOST_NUMBERS, MOST_TEXTS = 14, 20
MOST_KEYS = 100
ROUNDING = 0.011


class Total(ProfileRule):
    """The field is the sum or the product of others. A product over a list's items is summed, as price by quantity."""

    check: Literal["sum", "product"]
    of: tuple[Selector, ...] = Field(min_length=1)

    @property
    def name(self) -> str:
        return f"{super().name} of {' '.join(self.of)}"

    def covers(self, fields: Fields) -> bool:
        return bool(self._cases(fields))

    def problem(self, fields: Fields) -> str:
        for total, expected in self._cases(fields):
            if abs(total - expected) > ROUNDING and not self._explains(fields, abs(total - expected)):
                return f"{self.field} is {total}, but the {self.check} of {', '.join(self.of)} is {round(expected, 6)}"
        return ""

    def witnesses(self, samples: Sequence[Fields]) -> int:
        """How many different values the least varied part took. A part that is always 0 or 1 proves nothing."""
        varied = (len({number for each in samples for number in each.numbers(path)} - {0, 1}) for path in self.of)
        totals = {total for each in samples for total, _ in self._cases(each)}
        return len(totals) if min(varied) >= 2 else 0

    def _cases(self, fields: Fields) -> list[tuple[float, float]]:
        totals, parts = fields.numbers(self.field), [fields.numbers(path) for path in self.of]
        if not totals or not parts[0] or len(set(map(len, parts))) > 1:
            return []
        results = [sum(each) if self.check == "sum" else math.prod(each) for each in zip(*parts, strict=True)]
        if record_of(self.field) != record_of(self.of[0]):
            results = [sum(results)]
        return list(zip(totals, results, strict=True)) if len(totals) == len(results) else []

    def _explains(self, fields: Fields, gap: float) -> bool:
        """Whether another amount beside the total, such as a rare discount, makes up the difference."""
        parent = f"{self.field.rpartition('.')[0]}."
        others = (path for path in fields.values if path.startswith(parent) and path not in (self.field, *self.of))
        amounts = (path for path in others if not is_named(path, {"quantity", "qty", "count", "id"}))
        return any(abs(abs(number) - gap) <= ROUNDING for path in amounts for number in fields.numbers(path))


class Follows(ProfileRule):
    """The field's value follows from that of `other`, as a currency from a country. A new value of `other` passes."""

    check: Literal["follows"] = "follows"
    other: Selector
    known: dict[str, str] = Field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{super().name} {self.other}"

    def covers(self, fields: Fields) -> bool:
        return bool(self.pairs(fields))

    def problem(self, fields: Fields) -> str:
        for key, value in self.pairs(fields):
            # Only a value that belongs to another key is a contradiction. Any other is merely new.
            if self.known.get(key, value) != value and value in self.known.values():
                usual = f"{self.other} {shown(key)} always goes with {shown(self.known[key])}"
                return f"{self.field} is {shown(value)}, but {usual}"
        return ""

    def fitted(self, samples: Sequence[Fields]) -> Self:
        counts = Counter(pair for sample in samples for pair in set(self.pairs(sample)))
        known = {key: value for (key, value), times in counts.most_common(MOST_KEYS)[::-1] if times >= 3}
        return self.model_copy(update={"known": dict(sorted(known.items()))})

    def widened(self, fields: Fields) -> Self:
        loose = {key for key, value in self.pairs(fields) if self.known.get(key) != value}
        return self.model_copy(update={"known": {key: self.known[key] for key in self.known if key not in loose}})

    def pairs(self, fields: Fields) -> list[tuple[str, str]]:
        keys, values = fields.at(self.other), fields.at(self.field)
        pairs = zip(keys, values, strict=True) if len(keys) == len(values) else ()
        return [(key, value) for key, value in pairs if _is_label(key) and _is_label(value)]


def propose_totals(samples: Sequence[Fields], paths: Sequence[str]) -> Iterator[Total]:
    def varies(path: str) -> bool:
        return len({number for sample in samples for number in sample.numbers(path)} - {0, 1}) > 1

    records = _by_parent([path for path in paths if not names_an_id(path) and varies(path)], MOST_NUMBERS)
    lists = [(parent, numbers) for parent, numbers in records.items() if parent.endswith(("[]", "{}"))]
    for parent, numbers in records.items():
        inner = [each for name, each in lists if name.startswith(f"{parent}.") and not record_of(parent)]
        for total in numbers:
            others = [path for path in numbers if path != total]
            sums = (("sum", parts) for size in (2, 3) for parts in combinations(others, size))
            products = (("product", parts) for group in (others, *inner) for parts in combinations(group, 2))
            for check, parts in (*sums, *products):
                rule = Total.model_construct(check=check, field=total, of=parts)
                if _holds_mostly(rule, samples[:SCOUTED]):
                    yield rule


def propose_dependencies(samples: Sequence[Fields], paths: Sequence[str]) -> Iterator[Follows]:
    def is_category(path: str) -> bool:
        counts = Counter(text for sample in samples for text in set(sample.texts(path)) if _is_label(text))
        personal = not {"email", "phone", "status", "state"}.isdisjoint(name_of(path))
        # Short numbers, such as those of flights or seats, are given out again.
        reused = any(0 < sum(map(str.isdigit, text)) < 5 for text in counts)
        return not personal and not reused and sum(times >= 3 for times in counts.values()) >= 3

    for texts in _by_parent(list(filter(is_category, paths)), MOST_TEXTS).values():
        for field, other in permutations(texts, 2):
            rule = Follows(field=field, other=other)
            counts = Counter(pair for sample in samples for pair in set(rule.pairs(sample)))
            known = rule.fitted(samples).known
            same = all(key == value for key, value in known.items())
            if len(set(known.values())) >= 3 and not same and len({key for key, _ in counts}) >= len(counts) - 1:
                yield rule


def _holds_mostly(rule: Total, scouts: Sequence[Fields]) -> bool:
    held = broken = 0
    for sample in scouts:
        if cases := rule._cases(sample):
            holds = all(abs(total - expected) <= ROUNDING for total, expected in cases)
            held, broken = held + holds, broken + (not holds)
            if broken > 1:
                return False
    return held >= 3


def _by_parent(paths: Sequence[str], most: int) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        if path.startswith("payload") and not path.endswith(("]", "}")):
            groups[path.rpartition(".")[0]].append(path)
    return {parent: group[:most] for parent, group in groups.items()}


def _is_label(value: Any) -> bool:
    return type(value) is str and 0 < len(value) <= 40 and not is_date(value) and "://" not in value
