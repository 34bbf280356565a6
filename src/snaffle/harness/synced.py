"""What `snaffle sync` wrote. The record is committed with the project, so that any clone can tell a copy from a source.

A copy is a whole file, a marked block in a Markdown file, or an entry in a settings file. It counts as one only while
it is as it was written, so whatever a person changes is read like the rest of their files.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from snaffle.errors import InputError
from snaffle.harness import layout
from snaffle.harness.formats.documents import read_json
from snaffle.harness.formats.jsonc import JsonFile
from snaffle.harness.formats.tables import Tables

BEGIN = "<!-- snaffle sync writes from here to the end mark. Edit the sources, or add your text outside. -->"
END = "<!-- end of snaffle sync -->"
BLOCK = re.compile(rb"(?ms)(?:(?<=\n)\r?\n)?(%b\r?$.*?^%b)\r?$\n?" % (re.escape(BEGIN).encode(), END.encode()))


class SyncedEntry(BaseModel):
    """One addition to a settings file: the key at `at` has this `value`, or the list there has this `item`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    at: tuple[str, ...] = Field(min_length=1)
    value: Any = None
    item: Any = None
    was: Any = None
    """The user's own value, which this one stands in for."""

    def holds(self, settings: Tables | JsonFile) -> bool:
        found = settings.get(self.at)
        if self.item is None:
            return found is not None and bool(found == self.value)
        return isinstance(found, list) and self.item in found

    def withdraw(self, settings: Tables | JsonFile) -> None:
        if not self.holds(settings):
            return
        if self.item is not None:
            settings.remove((*self.at, list(settings.get(self.at)).index(self.item)))
        elif self.was is None:
            settings.remove(self.at)
        else:
            settings.set(self.at, self.was)


class SyncRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    agents: tuple[Literal["claude", "codex", "opencode"], ...] = ()
    files: dict[str, str] = {}
    """The stamp of each copied file, by its path. `blocks` has those of the marked blocks."""
    blocks: dict[str, str] = {}
    entries: dict[str, tuple[SyncedEntry, ...]] = {}

    @classmethod
    def read(cls, files: Mapping[str, bytes]) -> "SyncRecord":
        try:
            record = cls.model_validate(read_json(layout.SYNCED, files.get(layout.SYNCED, b"")).data)
        except ValidationError as error:
            cause = "is from a newer snaffle" if error.errors()[0]["loc"] == ("version",) else "is damaged"
            raise InputError(f"{layout.SYNCED}: this record {cause}. Restore it from git, or upgrade.") from None
        # A cloned record must not make sync remove what it never writes, nor hide the user's own rules.
        paths = (*record.files, *record.blocks, *record.entries)
        if stray := next((path for path in paths if not layout.is_synced(path)), None):
            raise InputError(f"{layout.SYNCED}: sync never writes {stray!r:.200}. Restore the record from git.")
        return record

    @property
    def content(self) -> bytes:
        fields = {"version": self.version} | self.model_dump(exclude_defaults=True)
        return (json.dumps(fields, indent=2) + "\n").encode()

    def edited(self, files: Mapping[str, bytes], real: Callable[[str], str]) -> set[str]:
        """The files and blocks that are there, but no longer as, or where, they were written."""
        now = {path: files.get(path) for path in self.files} | {path: block(files.get(path)) for path in self.blocks}
        written = self.files | self.blocks
        return {p for p, content in now.items() if content is not None and stamp(real(p), content) != written[p]}

    def sources(self, files: Mapping[str, bytes], real: Callable[[str], str], but: Iterable[str]) -> dict[str, bytes]:
        """The files without the copies, under any name that a link gives them. Settings keep their entries."""
        kept = set(but)
        whole, partly = ({real(path) for path in paths if path not in kept} for paths in (self.files, self.blocks))
        found = {}
        for path, content in files.items():
            if real(path) in partly:
                if (rest := BLOCK.sub(b"", content, 1)).strip():
                    found[path] = rest
            elif real(path) not in whole:
                found[path] = content
        return found


def block(content: bytes | None) -> bytes | None:
    return match[1] if (match := BLOCK.search(content or b"")) else None


def stamp(place: str, content: bytes) -> str:
    """A hash of a copy and its real path. Without the path, a link to the originals would pass for copies."""
    return hashlib.sha256(b"%b\0%b" % (os.fsencode(place), content.replace(b"\r\n", b"\n"))).hexdigest()[:16]


def is_same(one: bytes | None, other: bytes | None) -> bool:
    """Whether two contents differ in line ends at most, which git may change at a checkout."""
    return one == other or bool(one and other and stamp("", one) == stamp("", other))
