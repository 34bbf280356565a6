"""Where things lie, and the compiled rules that are kept there."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH103, PTH111, PTH112, PTH120

import os
import sys

from snaffle.errors import InputError
from snaffle.fast_imports import regex
from snaffle.fast_imports.bundle import read_cache, stamp, write_cache
from snaffle.rules.compiled import VERSION, Compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_MARKS = (("snaffle.toml", ".git"), (".claude", ".codex", ".opencode", "opencode.json", "opencode.jsonc"))


def slow_path() -> "ModuleType":
    """Import `sessions`, and with it the rest of snaffle."""
    if "site" not in sys.modules:  # Under `python -S`, the libraries are not on the path yet.
        __import__("site").main()

    from snaffle import sessions

    return sessions


def find_project(start: str) -> str:
    """The project around `start`, for a hook that was wired in by hand with no --project."""
    folders = [os.path.realpath(start if os.path.isdir(start) else ".")]
    home = os.path.realpath(os.path.expanduser("~"))
    while (parent := os.path.dirname(folders[-1])) not in (folders[-1], home):
        folders.append(parent)
    marked = (at for names in _MARKS for at in folders if any(os.path.lexists(f"{at}/{name}") for name in names))
    return next(marked, folders[0])


def short_name(text: str) -> str:
    """A hash that needs no `hashlib`. It only keeps names apart."""
    return f"{int.from_bytes(text.encode(errors='replace')) % (2**64 - 59):016x}"


def _make_private(folder: str) -> None:
    from contextlib import suppress  # slow to import

    with suppress(OSError):  # The rules still hold.
        os.makedirs(folder, mode=0o700)


class Cache:
    def __init__(self, state: str, project: str) -> None:
        self.state, self.project, self.home = state, project, os.path.expanduser("~")
        self.folder = f"{state}/hook/{short_name(project + self.home)}"
        # They belong to one build of Python, and are learnt as calls need them.
        self._programs = regex.programs = regex.programs or regex.Programs(self._read("regexes", sys.version) or {})
        self._listings: dict[str, Any] = {}
        self._listings_read: dict[str, Any] | None = None

    def load(self, afresh: bool = False) -> Compiled:
        fields = self._read("rules", VERSION)
        last = Compiled(**fields) if fields and fields["project"] == self.project else None
        if last and not afresh and all(stamp(path) == was for path, was in last.stamps.items()):
            return last
        if not os.path.isdir(self.project):
            raise InputError(f"The project {self.project} is gone. Where it is now, run: snaffle install")
        if not os.path.lexists(self.state):
            _make_private(self.state)
        compiled: Compiled = slow_path().compile_harness(self.project, self.state, last)
        self._write("rules", VERSION, vars(compiled))
        if last and (last.rules, last.stamps) != (compiled.rules, compiled.stamps):
            self._write("regexes", sys.version, {})
            self._write("listings", VERSION, {})
        return compiled

    def listings(self) -> "dict[str, Any]":
        """What searches have found in each folder, as long as the folder and the rules stay as they were."""
        if self._listings_read is None:
            self._listings_read = self._read("listings", VERSION) or {}
            self._listings = dict(self._listings_read)
        return self._listings

    def keep(self) -> None:
        """Store what this call had to work out."""
        if self._listings_read is not None and self._listings != self._listings_read:
            self._write("listings", VERSION, self._listings)
        if self._programs.missed:
            self._programs.learn()
            self._write("regexes", sys.version, self._programs.known)

    def _read(self, name: str, version: object) -> "Any":
        return read_cache(f"{self.folder}/{name}", version)

    def _write(self, name: str, version: object, value: object) -> None:
        write_cache(f"{self.folder}/{name}", version, value)
