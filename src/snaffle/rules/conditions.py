"""Conditions on a tool's arguments, as in `refund(amount>100, currency:usd)`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from operator import ge, gt, le, lt

from snaffle.rules.wildcard import matches

_NAME = r"[^\W\d][\w.-]*"
_CONDITION = re.compile(rf"(?s)({_NAME}) *(?::? *(>=|<=|==|!=|>|<|=)|:) *(.*)")
_COMMA = re.compile(rf", *(?={_NAME} *(?:[:<>=]|!=))")
_ORDERS = {">": gt, ">=": ge, "<": lt, "<=": le}
_MISSING = object()
SYNTAX = "Write NAME:VALUE, or compare a number with >, >=, <, <=, = or !=, as in refund(amount>100, currency:usd)"


@dataclass(frozen=True)
class Condition:
    name: str
    """Dots reach into an object, as in `order.total`."""
    operator: str
    """Empty for `name:value`, which asks for the argument to be there."""
    wanted: str

    def holds(self, input: Mapping[str, object], strictly: bool) -> bool:
        """Whether a call meets it. A comparison that can't be made holds, unless `strictly`, as for an allow rule."""
        path = [self.name] if self.name in input else self.name.split(".")
        if not self.operator and len(path) == 1 and self._equals(input.get(self.name, _MISSING)):
            return True  # also a list, as its JSON
        found = [self._test(value) for value in _values(input, path)]
        if strictly:
            return bool(found) and all(found)
        return any(each is not False for each in found)

    def _test(self, value: object) -> bool | None:
        if not self.operator:
            return self._equals(value)
        number, limit = _number(value), _number(self.wanted)
        if value is _MISSING or (limit is not None and number is None):
            return None
        if self.operator in _ORDERS:
            return bool(_ORDERS[self.operator](number, limit))  # type: ignore[arg-type]
        return self._equals(value) != (self.operator == "!=")

    def _equals(self, value: object) -> bool:
        if value is _MISSING:
            return False
        if (number := _number(value)) is not None and number == _number(self.wanted):
            return True
        return matches(self.wanted, value if isinstance(value, str) else json.dumps(value, default=str))


@lru_cache(maxsize=1024)
def conditions(pattern: str) -> tuple[Condition, ...]:
    """The conditions in a rule's brackets. Raises ValueError, whose message completes "the rule…"."""
    found = []
    for text in _COMMA.split(pattern):
        if not (match := _CONDITION.fullmatch(text.strip())):
            raise ValueError(f"names no argument. {SYNTAX}")
        name, operator, wanted = match[1], match[2] or "", match[3]
        if (operator in _ORDERS and _number(wanted) is None) or (operator and wanted[:1] in "<>="):
            raise ValueError(f"compares {name} with {wanted!r:.40}, which is not a plain number. {SYNTAX}")
        found.append(Condition(name, operator, wanted))
    return tuple(found)


def _values(value: object, path: list[str]) -> Iterator[object]:
    """What stands at the end of the path. A list on the way gives each of its items."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, path)
    elif not path:
        yield value
    elif isinstance(value, Mapping):
        yield from _values(value.get(path[0], _MISSING), path[1:])
    else:
        yield _MISSING


def _number(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str | Decimal):
        return None
    try:
        number = Decimal(str(value) if isinstance(value, float) else value)
    except InvalidOperation:
        return None
    return None if number.is_nan() else number
