"""What the engine needs of `dataclasses`, `functools` and `collections.abc`, without importing them.

The hook starts a process for every tool call, and those imports take longer than starting Python does.
"""

from _collections_abc import Callable, Iterable, Iterator, Mapping, Sequence

__all__ = ["Callable", "Iterable", "Iterator", "Mapping", "Record", "Sequence", "cached_property", "lazy", "lru_cache"]


def lazy(package: str, **modules: str) -> Callable[[str], object]:
    """A package's `__getattr__`, which imports each name's module when the name is first used."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(__import__(f"{package}.{modules[name]}", fromlist=[name]), name)

    return find


TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import cached_property, lru_cache
    from typing import Self, dataclass_transform

    @dataclass_transform(frozen_default=True)
    class Record:
        def replace(self, **changes: object) -> Self: ...

        @classmethod
        def of(cls, fields: dict[str, object]) -> Self: ...

else:

    class Record:
        """A frozen dataclass."""

        def __init_subclass__(cls):
            cls._fields = tuple(cls.__annotations__)

        def __init__(self, *values, **fields):
            # A field that is not given reads its default from the class.
            if values:
                fields.update(zip(self._fields, values, strict=False))
            object.__setattr__(self, "__dict__", fields)

        @classmethod
        def of(cls, fields):
            """Rebuild a record from its `vars`, three times faster than the constructor."""
            record = object.__new__(cls)
            record.__dict__.update(fields)
            return record

        def __setattr__(self, name, value):
            raise AttributeError(f"a {type(self).__name__} can't be changed")

        def __eq__(self, other):
            return type(other) is type(self) and other._values() == self._values()

        def __hash__(self):
            return hash(self._values())

        def __repr__(self):
            return f"{type(self).__name__}{self._values()}"

        def replace(self, **changes):
            return type(self)(**vars(self) | changes)

        def _values(self):
            return tuple([getattr(self, name) for name in self._fields])

    class cached_property:
        def __init__(self, compute):
            self.compute = compute

        def __get__(self, instance, owner=None):
            value = self.compute(instance)
            setattr(instance, self.compute.__name__, value)
            return value

    def lru_cache(maxsize):
        """A cache that is emptied when it is full, and that never stores None."""

        def decorate(compute):
            known = {}

            def recall(*key):
                if (value := known.get(key)) is None:
                    if len(known) >= maxsize:
                        known.clear()
                    value = known[key] = compute(*key)
                return value

            return recall

        return decorate
