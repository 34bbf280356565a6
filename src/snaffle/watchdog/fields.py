"""A handoff as columns: all the values at each path, such as `payload.items[].price`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, TypeVar

from snaffle.secrets import names_a_secret

ID_KEY = re.compile(r"\d{4}|^\d+$")
ID_WORDS = frozenset({"id", "ids", "uuid", "guid", "sku", "isbn", "iban", "email"})
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
WRITTEN_BY_PEOPLE = frozenset(
    {"subject", "title", "headline", "body", "text", "message", "comment", "question", "query", "snippet", "excerpt"}
    | {"quote", "transcript", "review", "feedback", "complaint", "reply", "issue", "problem"}
)
PROSE = WRITTEN_BY_PEOPLE | {"description", "summary", "note", "content", "detail", "reason", "answer", "preview"}
SHOWN = 60
T = TypeVar("T")


class Fields:
    """The values of one handoff, by path.

    In a path, `[]` is each item of a list. `{}` and `{key}` are the values and keys of an object whose keys are data.
    """

    def __init__(self, request: Any, payload: Any, original: Any = None, maps: Collection[str] = ()) -> None:
        self.request, self.payload, self.original = request, payload, original
        self.values: dict[str, list[Any]] = defaultdict(list)
        self.places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """For each value, how many items come before and after it in the nearest list."""
        self.earlier_ids: Collection[str] = ()
        """The ids that earlier payloads for the same original request held."""
        self._maps = maps
        self._remembered: dict[str, Any] = {}
        self._add("payload", payload, (0, 0))
        self._add("request", request, (0, 0))
        if original is not None:
            self._add("original", original, (0, 0))

    def at(self, path: str) -> list[Any]:
        return self.values.get(path, [])

    def texts(self, path: str) -> list[str]:
        return [value for value in self.at(path) if type(value) is str and value]

    def numbers(self, path: str) -> list[float]:
        return [value for value in self.at(path) if is_number(value)]

    def with_maps(self, maps: Collection[str]) -> "Fields":
        return self if maps == self._maps else Fields(self.request, self.payload, self.original, maps)

    def with_sides(self, request: Any, payload: Any) -> "Fields":
        changed = Fields(request, payload, self.original, self._maps)
        changed.earlier_ids = self.earlier_ids
        return changed

    def remember(self, key: str, compute: Callable[[], T]) -> T:
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]  # type: ignore[no-any-return]

    def _add(self, path: str, value: Any, place: tuple[int, int]) -> None:
        self.values[path].append(value)
        self.places[path].append(place)
        if type(value) is list:
            for index, item in enumerate(value):
                self._add(f"{path}[]", item, (index, len(value) - index - 1))
        elif type(value) is dict:
            for key, item in value.items():
                if names_a_secret(key):
                    continue
                step = "{}" if path in self._maps else step_to(key)
                if step == "{}":
                    self._add(path + "{key}", key, place)
                self._add(path + step, item, place)


@lru_cache(4096)
def step_to(key: str) -> str:
    return "{}" if ID_KEY.search(key) else "." + re.sub(r"[^\w@#$-]", "_", key[:SHOWN])


@lru_cache(4096)
def name_of(path: str) -> tuple[str, ...]:
    """The words of a path's last name: `payload.orderIds[]` gives order, ids."""
    return tuple(word.lower() for word in WORD.findall(re.sub(r"\[.*?\]|\{.*?\}", "", path).rpartition(".")[2]))


def names_an_id(path: str) -> bool:
    return not ID_WORDS.isdisjoint(name_of(path)[-1:])


def is_named(path: str, names: Collection[str]) -> bool:
    """Whether the last word of a path's name, or its singular, is one of these."""
    return any(word in names or word.removesuffix("s") in names for word in name_of(path)[-1:])


def is_date(value: Any) -> bool:
    return type(value) is str and bool(DATE.match(value))


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_empty(value: Any) -> bool:
    return value is None or value == [] or value == {} or (type(value) is str and not value.strip())


def is_blank(value: Any) -> bool:
    return all(map(is_blank, value.values())) if type(value) is dict else not value


def canonical(value: Any) -> str:
    """A form that is the same for 42, 42.0 and "42", and for text in any letter case."""
    if type(value) is float:
        value = int(value) if value.is_integer() else round(value, 6)
    return str(value).strip().casefold()


def shown(value: Any) -> str:
    """A short form for a message. It opens no object and splits no word, as part of a secret can't be redacted."""
    if type(value) is dict:
        return "{…}"
    if type(value) is list:
        return f"[{', '.join(map(shown, value[:4]))}{', …' if len(value) > 4 else ''}]"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= SHOWN else re.sub(r"\S*$", "…", text[:SHOWN], count=1)
