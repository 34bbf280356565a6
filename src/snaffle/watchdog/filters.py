"""The checks that results keep to their request's filter, and that ranges run forwards. They need no training."""

import re
from collections.abc import Iterator
from typing import Any

from snaffle.watchdog.fields import Fields, canonical, is_date, is_number, name_of, shown
from snaffle.watchdog.verdict import HandoffFinding

RESULT_FIELD = re.compile(r"payload(?:\.[^.\[{]+)?\[\]\.[^.\[{]+")
LOWER = {"min", "minimum", "after", "since", "from", "start", "above", "gte"}
UPPER = {"max", "maximum", "before", "until", "to", "end", "below", "under", "lte"}
CATEGORIES = {"status", "category", "currency", "country", "priority", "type", "state"}
WILDCARD = re.compile(r"(?:all|any|both|none|default|auto|)$|.*[*,|!%]|not\b|-")
ORDERED = (("start", "end"), ("min", "max"), ("minimum", "maximum"), ("from", "to"), ("created", "updated"))
MOST_FILTERS = 20


def ignored_filters(fields: Fields) -> Iterator[HandoffFinding]:
    asked = [path for path in fields.values if path.startswith("request.") and "[" not in path and "{" not in path]
    results = [path for path in fields.values if RESULT_FIELD.fullmatch(path)] if asked else []
    for filter_path in asked[:MOST_FILTERS]:
        wanted, words = fields.at(filter_path)[0], set(name_of(filter_path))
        for path in results:
            if set(name_of(path)) - {"at"} != words - LOWER - UPPER - {"at"} or not name_of(path):
                continue
            values = [value for value in fields.at(path) if value is not None]
            if strays := [value for value in values if _is_outside(value, wanted, words)]:
                # A name such as "query" or "name" may well be matched loosely, and "active" may cover several states.
                exact = bool(words & CATEGORIES) and (len(strays) < len(values) or words != {"state"})
                reason = f"{path} is {shown(strays[0])}, but {filter_path} is {shown(wanted)}"
                yield HandoffFinding(f"filter {path} {filter_path}", reason, exact or bool(words & (LOWER | UPPER)))


def backward_ranges(fields: Fields) -> Iterator[HandoffFinding]:
    """A start after its end, or a minimum above its maximum, within one record."""
    firsts = {first for first, _ in ORDERED}
    for path in [path for path in fields.values if path.startswith("payload") and firsts.intersection(name_of(path))]:
        parent, _, name = path.rpartition(".")
        for first, last in ORDERED:
            other = f"{parent}.{name.replace(first, last).replace(first.title(), last.title())}"
            if first not in name_of(path) or other == path or len(fields.at(other)) != len(fields.at(path)):
                continue
            for low, high in zip(fields.at(path), fields.at(other), strict=True):
                if (is_date(low) or first.startswith("min")) and _exceeds(low, high) and (is_date(low) or high > 0):
                    yield HandoffFinding(f"order {path}", f"{path} is {shown(low)}, but {other} is {shown(high)}")
                    break


def _is_outside(value: Any, wanted: Any, words: set[str]) -> bool:
    if words & LOWER:
        return bool(wanted) and _exceeds(wanted, value)
    if words & UPPER:
        return bool(wanted) and _exceeds(value, wanted) and (is_date(wanted) or wanted > 0)
    if type(wanted) is not str or type(value) is not str or WILDCARD.match(canonical(wanted)):
        return False
    asked, found = (re.sub(r"[\W_]", "", canonical(each)) for each in (wanted, value))
    # A code and a name, as "DE" and "Germany", can't be compared.
    return (
        asked not in found
        and found not in asked
        and (len(asked) <= 3 and wanted.isupper()) == (len(found) <= 3 and value.isupper())
    )


def _exceeds(one: Any, other: Any) -> bool:
    if is_date(one) and is_date(other):
        return bool(one[:10] > other[:10] > "1971")  # An earlier date stands for "never".
    return is_number(one) and is_number(other) and one > other
