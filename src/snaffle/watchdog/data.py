"""Any Python value as plain JSON data, within limits."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from snaffle.errors import SnaffleError

MAX_DEPTH = 64
MAX_VALUES = 100_000
MAX_CHARACTERS = 5_000_000
MAX_INTEGER_BITS = 1000


class UnreadableError(SnaffleError):
    """A value can't be read as JSON data. The message finishes a sentence that starts "the payload"."""


def plain(value: Any) -> Any:
    """A copy made of dicts, lists and scalars. JSON text, in which tools often answer, is read as what it holds."""
    if isinstance(value, str) and len(value) <= MAX_CHARACTERS and value.lstrip()[:1] in ("{", "["):
        try:
            with suppress(ValueError):
                value = json.loads(value)
        except RecursionError:
            raise UnreadableError(f"is nested more than {MAX_DEPTH} deep") from None
    return _Copier().copy(value)


def readable_part(request: Any) -> Any:
    """A request, less what is not data. A connection among a function's arguments is no reason to stop its result."""
    with suppress(UnreadableError):
        return plain(request)
    if not isinstance(request, Mapping) or len(request) > MAX_DEPTH:
        return None
    kept = {}
    for name, argument in request.items():
        with suppress(UnreadableError):
            kept[str(name)] = _Copier().copy(argument)
    return kept


class _Copier:
    def __init__(self) -> None:
        self.values = self.characters = 0
        self.parents: list[int] = []

    def copy(self, value: Any) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise UnreadableError(f"is too large: it holds more than {MAX_VALUES:,} values")
        kind = type(value)
        if kind is str or kind is bytes:
            self.characters += len(value)
            if self.characters > MAX_CHARACTERS:
                raise UnreadableError(f"is too large: it holds more than {MAX_CHARACTERS:,} characters")
            return value if kind is str else value.decode(errors="replace")
        if kind is float:
            return value if math.isfinite(value) else "NaN"
        if kind is int and value.bit_length() > MAX_INTEGER_BITS:
            raise UnreadableError(f"is too large: it holds a number of more than {MAX_INTEGER_BITS:,} bits")
        if kind is int or kind is bool or value is None:
            return value
        if id(value) in self.parents:
            raise UnreadableError("is cyclic: it contains itself")
        if len(self.parents) >= MAX_DEPTH:
            raise UnreadableError(f"is nested more than {MAX_DEPTH} deep")
        self.parents.append(id(value))
        copied = self._open(value)
        self.parents.pop()
        return copied

    def _open(self, value: Any) -> Any:
        if isinstance(value, list | tuple | set | frozenset):
            return [self.copy(item) for item in value]
        if isinstance(value, Mapping):
            return {str(self.copy(key)): self.copy(item) for key, item in value.items()}
        if isinstance(value, RootModel):
            return self.copy(value.root)
        if isinstance(value, BaseModel):
            return self._open(dict(value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._open({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if isinstance(value, Decimal):
            return self.copy(float(value))
        if not isinstance(value, Iterator):  # Reading one would use it up.
            with suppress(ValueError):
                return self.copy(to_jsonable_python(value))
        raise UnreadableError(f"is not serialisable: it holds a value of type {type(value).__name__}")
