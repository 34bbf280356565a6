"""Regular expressions that a short-lived process can take ready compiled, and so never import `re`.

Flags go inside the pattern, as in `(?s)`.
"""

import _sre  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Pattern
    from typing import Any

_SPECIAL = {ord(char): "\\" + char for char in "()[]{}?*+-|^$\\.&~# \t\n\r\v\f"}


class Programs:
    """Patterns in the form that this very build of Python runs. `marshal` can store `known`."""

    def __init__(self, known: "dict[str, tuple[Any, ...]]") -> None:
        self.known = known
        self.missed: set[str] = set()

    def learn(self) -> None:
        """Compile the patterns that were missed into `known`."""
        from re import _compiler, _parser  # type: ignore[attr-defined]

        for pattern in self.missed:
            tree = _parser.parse(pattern)
            code, groups = [int(word) for word in _compiler._code(tree, 0)], tree.state.groups
            self.known[pattern] = int(tree.state.flags), code, groups - 1, {}, (None,) * groups


programs: Programs | None = None
"""Set by the hook before it imports the engine."""


def regex(pattern: str) -> "Pattern[str]":
    if programs:
        if pattern in programs.known:
            return _sre.compile(pattern, *programs.known[pattern])  # type: ignore[no-any-return]
        programs.missed.add(pattern)
    import re

    return re.compile(pattern)


def escape(text: str) -> str:
    return text.translate(_SPECIAL)
