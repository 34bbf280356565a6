"""What a profile can know about one field. Each rule looks for the mark of a fault, never for mere novelty."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from snaffle.watchdog.fields import Fields, is_blank, is_empty, is_named, shown

JsonType = Literal["object", "list", "text", "number", "boolean"]
TYPES: dict[type, JsonType] = {
    dict: "object",
    list: "list",
    str: "text",
    int: "number",
    float: "number",
    bool: "boolean",
}
TAGS = {"tag", "keyword", "label", "topic", "category", "categories", "alias", "aliases", "synonym"}
"""Lists that people keep by hand, in which one word given twice is common and harmless."""
Selector = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^(sum\(|count\()?(payload|request|original)\b")
]


class ProfileRule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    check: str
    field: Selector
    stops: bool = True
    """Otherwise a breach is only a doubt."""
    seen: int = 0
    """In how many handoffs it was put to the test."""

    @property
    def name(self) -> str:
        return f"{self.check} {self.field}"

    def covers(self, fields: Fields) -> bool:
        """Whether this handoff is a test of the rule."""
        return bool(fields.at(self.field))

    def problem(self, fields: Fields) -> str:
        raise NotImplementedError

    def fitted(self, samples: Sequence[Fields]) -> Self:
        """The rule with its bounds or its words taken from `samples`."""
        return self

    def widened(self, fields: Fields) -> Self | None:
        """The rule changed so that this handoff passes, if anything is left of it."""
        return None


class Present(ProfileRule):
    check: Literal["present"] = "present"
    type: JsonType

    def covers(self, fields: Fields) -> bool:
        return bool(self._parents(fields))

    def problem(self, fields: Fields) -> str:
        values = fields.at(self.field)
        if len(values) < self._parents(fields):
            return f"{self.field} is missing"
        odd = [value for value in values if value is not None and TYPES[type(value)] != self.type]
        return f"{self.field} is {shown(odd[0])}, where it is always of type {self.type}" if odd else ""

    def _parents(self, fields: Fields) -> int:
        parent = self.field.rpartition(".")[0]
        return sum(type(value) is dict for value in fields.at(parent)) if parent else 1


class Filled(ProfileRule):
    check: Literal["filled"] = "filled"
    when: tuple[str, str | bool] | None = None
    """A field and its value, if the rule holds only then."""
    may_be_null: bool = False
    """Null is how a sound record says "not known", so one anywhere in the traffic is enough to allow it."""

    @property
    def name(self) -> str:
        return super().name + (f" when {self.when[0]} is {self.when[1]}" if self.when else "")

    def covers(self, fields: Fields) -> bool:
        return super().covers(fields) and (not self.when or fields.at(self.when[0]) == [self.when[1]])

    def problem(self, fields: Fields) -> str:
        void = [value for value in fields.at(self.field) if is_void(value) and not (value is None and self.may_be_null)]
        if not void or not self.covers(fields):
            return ""
        condition = f" when {self.when[0]} is {shown(self.when[1])}" if self.when else ""
        return f"{self.field} is empty, which is not normal{condition}"


def is_void(value: Any) -> bool:
    """Whether it is empty, or a record that was blanked. One of nulls and falses only says that nothing is set."""
    if type(value) is not dict or not value:
        return is_empty(value)
    return is_blank(value) and ("" in value.values() or sum(type(item) in (int, float) for item in value.values()) > 2)


class Distinct(ProfileRule):
    check: Literal["distinct"] = "distinct"

    def covers(self, fields: Fields) -> bool:
        """A list of one could not have repeated itself, so it is no test where a repeat is natural."""
        lists = (value for value in fields.at(self.field) if type(value) is list)
        return any(len(items) > 1 or (items and not _may_be_bought_twice(self.field, items[0])) for items in lists)

    def problem(self, fields: Fields) -> str:
        for items in fields.at(self.field):
            if type(items) is list and len(items) > 1:
                counts = Counter(map(SORTED_JSON, items))
                is_typed_by_hand = type(items[0]) is str and is_named(self.field, TAGS)
                if len(items) - len(counts) > (1 if is_typed_by_hand else 0):
                    times = max(counts.values())
                    return f"{self.field} holds the same item {times} times"
        return ""


def _may_be_bought_twice(path: str, item: Any) -> bool:
    """Whether an item is a number or like a line of an order, which sound lists do repeat."""
    if type(item) is dict:
        return "id" not in item and any(is_named(key, {"price", "quantity", "qty", "sku"}) for key in item)
    return type(item) is not str or is_named(path, {"item", "sku", "product"})


SORTED_JSON = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Range(ProfileRule):
    """The size of a number, whatever its sign. Zero is allowed, except where the numbers are times."""

    check: Literal["range"] = "range"
    least: float = 0
    most: float = 0
    may_be_zero: bool = True
    cents: tuple[float, float] | None = None
    """Above the first number, a multiple of the second is taken for an amount in cents."""
    most_unround: float = 0
    """A higher limit for a number that is no multiple of 10, as a whole number in the wrong unit would be."""

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        if not self.least <= self.most:  # As with NaN, no number would pass.
            raise ValueError('"least" must be a number no larger than "most"')
        return self

    def covers(self, fields: Fields) -> bool:
        return any(fields.numbers(self.field))

    def problem(self, fields: Fields) -> str:
        numbers = [number for number in fields.numbers(self.field) if number or not self.may_be_zero]
        odd = [number for number in numbers if not self._is_within(abs(number))]
        if not odd and (slips := [number for number in numbers if self._is_in_cents(abs(number))]):
            return f"{self.field} is {slips[0]}, which looks like 100 times a usual value"
        return f"{self.field} is {odd[0]}, far from the usual ({self.least:g} to {self.most:g} pass)" if odd else ""

    def fitted(self, samples: Sequence[Fields]) -> Self:
        numbers = [number for sample in samples for number in sample.numbers(self.field)]
        sizes = sorted(abs(number) for number in numbers if number) or [1]
        # Bad samples would vouch for each other, so the few that lie beyond a wide gap are left out.
        top = range(max(1, math.floor(0.94 * len(sizes))), len(sizes))
        sizes = sizes[: next((index for index in top if sizes[index] > 10 * sizes[index - 1]), None)]
        low, middle, high = sizes[0], statistics.median(sizes), sizes[-1]
        # Sizes are taken as log-normal above their median. A longer tail or fewer values give more room.
        tail = math.sqrt(statistics.fmean(math.log(size / middle) ** 2 for size in sizes if size >= middle))
        reach = 3.5 * tail * (1 + 2 / math.sqrt(len(set(sizes))))
        room = math.exp(min(reach - math.log(high / middle), math.log(4 + 150 / len(set(sizes)))))
        # A number that has hardly varied has not shown how far it can.
        room *= 5 if high > 50 * middle else 1
        most = max(4 if len(set(sizes)) > 2 else 25, room) * high + (10 if low >= 1 else 0)
        least = low / max(20, 5 * middle / low) if min(numbers, default=0) > 0 else 0
        bounds = {"least": float(f"{least:.2g}"), "most": float(f"{min(most, 1e308):.2g}")}
        are_times = least and 1e9 < low <= high < 3 * low
        if not are_times and all(size % 1 == 0 for size in sizes):
            bounds["most_unround"] = min(max(5 * bounds["most"], self.most_unround), 1e308)
        return self.model_copy(update=bounds | {"may_be_zero": not are_times, "cents": _cents(sizes)})

    def _is_within(self, size: float) -> bool:
        return self.least <= size <= (max(self.most, self.most_unround) if size % 10 else self.most)

    def _is_in_cents(self, size: float) -> bool:
        return bool(self.cents and size > self.cents[0] and round(size, 6) % self.cents[1] == 0)

    def widened(self, fields: Fields) -> Self:
        sizes = [abs(number) for number in fields.numbers(self.field) if number]
        return self.model_copy(
            update={
                "cents": None if any(map(self._is_in_cents, sizes)) else self.cents,
                "may_be_zero": self.may_be_zero or 0 in fields.numbers(self.field),
                "least": min([self.least, *(size / 2 for size in sizes)]),
                "most": max([self.most, *(size * 2 for size in sizes)]),
            }
        )


def _cents(sizes: Sequence[float]) -> tuple[float, float] | None:
    """A hundredfold value is rounder than the field's own, unless those are often round too."""
    distinct = set(sizes)
    step, round_ones = (100, 10) if all(size % 1 == 0 for size in distinct) else (1, 1)
    if len(distinct) < 3 or sum(size % round_ones == 0 for size in distinct) > 0.3 * len(distinct):
        return None
    return float(f"{min(max(2.5 * sizes[-1], 50 * sizes[0]), 1e308):.2g}"), step
