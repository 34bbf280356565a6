"""What the agents should find, gathered part by part, and then set against what an earlier sync left."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from snaffle.harness import layout
from snaffle.harness.export.settings import merge_entries
from snaffle.harness.export.target import OPENCODE_CONFIGS
from snaffle.harness.formats.tables import Tables
from snaffle.harness.harness import Harness, read_sources
from snaffle.harness.read.reading import Reading
from snaffle.harness.synced import BEGIN, END, SyncedEntry, SyncRecord, block, is_same, stamp
from snaffle.vendors import Vendor


@dataclass(frozen=True)
class Export:
    """The changes that give some agents the whole harness."""

    files: Mapping[str, bytes]
    """The files to create or replace, by their paths in the project."""
    removed: tuple[str, ...] = ()
    """Earlier copies whose source is gone."""
    notes: tuple[str, ...] = ()
    """What an agent can't express, or expresses differently."""
    blocked: Mapping[str, str] = field(default_factory=dict)
    """The files that should change but are left alone, each with the cause and the fix."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """For each copy of a skill's file, the original, whose mode it should have."""


class Draft:
    """An export in the making. The writers add files, blocks, entries and notes, and `finish` finds the changes."""

    def __init__(self, harness: Harness, record: SyncRecord, personal: bool, withheld: Collection[str]) -> None:
        self.harness, self.record = harness, record
        self.own = record.sources(harness.files, harness.origin.real, but=())
        """Every file that the user wrote, whether or not it may be copied."""
        shared = {p: c for p, c in self.own.items() if p not in withheld and (personal or not self._is_personal(p))}
        self.sources = read_sources(shared, record.entries, harness.root)
        self.files: dict[str, bytes] = {}
        self.blocks: dict[str, str] = {}
        self.origins: dict[str, str] = {}
        self._entries: dict[str, list[tuple[SyncedEntry, str | None]]] = defaultdict(list)
        self._settings: dict[str, Tables] = {}
        self._notes: dict[str, list[str]] = {}

    def settings(self, path: str) -> Tables:
        """What the user wrote in a settings file."""
        if path not in self._settings:
            documents = Reading(self.own, self.record.entries).documents([path])
            self._settings[path] = Tables(next((document.data for document in documents), {}))
        return self._settings[path]

    @cached_property
    def opencode_config(self) -> str:
        """The OpenCode settings file to add to: the one whose permissions are applied last."""
        present = [path for path in OPENCODE_CONFIGS if path in self.own]
        return next((p for p in present if self.settings(p).get(["permission"])), [*present, "opencode.json"][0])

    def write(self, path: str, content: str | bytes) -> None:
        self.files.setdefault(path, content.encode(errors="replace") if isinstance(content, str) else content)

    def set(self, path: str, at: tuple[str, ...], value: Any, before: str | None = None, was: Any = None) -> None:
        self._entries[path].append((SyncedEntry(at=at, value=value, was=was), before))

    def append(self, path: str, at: tuple[str, ...], item: Any) -> None:
        entry = SyncedEntry(at=at, item=item)
        if not entry.holds(self.settings(path)):
            self._entries[path].append((entry, None))

    def note(self, target: Vendor, message: str, *subjects: str) -> None:
        """Add a note. Those with the same message become one, which lists their subjects."""
        self._notes.setdefault(f"{target.title}: {message}", []).extend(subjects)

    @cached_property
    def _edited(self) -> AbstractSet[str]:
        return self.record.edited(self.harness.files, self.harness.origin.real)

    @property
    def orphans(self) -> Collection[str]:
        """The copies that a person has edited, and whose source is gone."""
        return self._edited - self.files.keys() - self.blocks.keys()

    def finish(self, obstacles: Mapping[str, str]) -> Export:
        old, now, real = self.record, self.harness.files, self.harness.origin.real
        wanted, blocks = self._wanted()
        changes, blocked = {}, {}
        for path, content in wanted.items():
            if is_same(content, now.get(path)):
                continue
            if path in obstacles:
                blocked[path] = obstacles[path]
            elif not layout.in_project(real(path)):
                blocked[path] = "lies outside the project, through a link. Replace the link."
            elif path in self._edited:
                copy = "its marked block" if path in blocks else "it"
                blocked[path] = f"was edited after sync wrote it. Move the edit to its source, then delete {copy}."
            elif path in self.files and path in self.own:
                blocked[path] = "is your own file, where sync would write another. Rename it."
            else:
                changes[path] = content
        stamps = {path: stamp(real(path), content) for path, content in self.files.items() if path not in self.own}
        new = SyncRecord(
            agents=old.agents,
            files=_settled(stamps, old.files, blocked),
            blocks=_settled({p: stamp(real(p), text) for p, text in blocks.items()}, old.blocks, blocked),
            entries=_settled({p: tuple(e for e, _ in all) for p, all in self._entries.items()}, old.entries, blocked),
        )
        if new == SyncRecord() and layout.SYNCED in now:
            changes[layout.SYNCED] = None
        elif new != SyncRecord.read(now):
            changes[layout.SYNCED] = new.content
        return Export(
            files={path: content for path, content in sorted(changes.items()) if content is not None},
            removed=tuple(sorted(path for path, content in changes.items() if content is None)),
            notes=tuple(_note(message, subjects) for message, subjects in self._notes.items()),
            blocked=blocked,
            origins=self.origins,
        )

    def _wanted(self) -> tuple[dict[str, bytes | None], dict[str, bytes]]:
        """The content that each file should have, and the blocks in those that have one."""
        old, now = self.record, self.harness.files
        wanted: dict[str, bytes | None] = {path: self.own.get(path) for path in (*old.files, *old.blocks)}
        wanted |= self.files
        blocks = {}
        for path, text in self.blocks.items():
            blocks[path] = b"\n\n".join((BEGIN.encode(), _unmarked(text.encode(errors="replace")), END.encode()))
            wanted[path] = _with_block(now.get(path, b""), blocks[path], replaces=path in old.blocks)
        for path in dict.fromkeys((*old.entries, *self._entries)):
            wanted[path] = merge_entries(path, now.get(path), old.entries.get(path, ()), self._entries.get(path, ()))
        return wanted, blocks

    def _is_personal(self, path: str) -> bool:
        origin = self.harness.origin
        place = posixpath.normpath(posixpath.join(origin.root, origin.real(path)))
        linked = not layout.in_project(origin.real(path)) and place.startswith(f"{origin.home}/.")
        return linked or layout.is_personal(path)


def _note(message: str, subjects: list[str]) -> str:
    return f"{message}: {', '.join(dict.fromkeys(subjects))}" if subjects else message


def _settled(new: dict[str, Any], old: Mapping[str, Any], blocked: Collection[str]) -> dict[str, Any]:
    """A table of the new record, in which a blocked file keeps its old entry."""
    merged = {path: new[path] for path in new if path not in blocked} | {p: old[p] for p in blocked if p in old}
    return dict(sorted(merged.items()))


def _with_block(content: bytes, marked: bytes, replaces: bool) -> bytes:
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    marked = marked.replace(b"\n", newline)
    if replaces and (earlier := block(content)):
        return content.replace(earlier, marked, 1)
    content = _unmarked(content)  # marks that the record doesn't know hold the user's own text
    if content:
        content += newline if content.endswith(b"\n") else newline * 2
    return content + marked + newline


def _unmarked(text: bytes) -> bytes:
    return text.replace(BEGIN.encode(), b"").replace(END.encode(), b"")
