"""Edits to a harness, in a form that can be combined."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

import tomlkit

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.run.run import BYTES

SETTINGS = "snaffle.toml"
PROMPTS = ".snaffle/prompts/"
INSTRUCTIONS, PROSE = ("AGENTS.md", "CLAUDE.md"), (".md", ".mdc")
SKILL = re.compile(r".*?/skills/[^/]+")
PARAGRAPH = re.compile(rb"\s*\S.*?(?:\n\s*\n(?=[^\s])|\Z)", re.DOTALL)
MOST_PARTS = 8
PATTERNS = "patterns"
"""The author of the edits that need no model. Each is one idea."""


@dataclass(frozen=True)
class Edit:
    __pydantic_config__ = BYTES

    name: str
    component: str
    author: str = field(compare=False)
    evidence: str = field(compare=False)
    """The moment in a trace that it would have changed."""
    files: Mapping[str, bytes | None] = field(default_factory=dict)
    appended: Mapping[str, bytes] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Settings to merge into snaffle.toml: tables by key, and lists by adding to them."""
    sources: frozenset[str] = frozenset()
    """Tasks whose own work it holds, and which therefore can't test it."""
    replaced: Mapping[str, tuple[tuple[bytes, bytes], ...]] = field(default_factory=dict)
    """Changes within a file of prose: each is a passage that stands there once, and what takes its place."""

    @property
    def paths(self) -> set[str]:
        """The files that it touches."""
        return {*self.files, *self.appended, *self.replaced, *([SETTINGS] if self.settings else [])}

    @property
    def is_cut(self) -> bool:
        """Whether it only deletes files and shortens passages."""
        shorter = all(len(new) < len(old) for hunks in self.replaced.values() for old, new in hunks)
        return shorter and not (self.appended or self.settings or any(self.files.values()))

    def apply(self, harness: Harness) -> Harness:
        changes = dict(self.files)
        for path, hunks in self.replaced.items():
            content = harness.files.get(path, b"")
            for old, new in hunks:
                if old not in content:
                    raise InputError(f'{path} no longer holds the text that the edit "{self.name}" changes.')
                content = content.replace(old, new, 1)
            changes[path] = content
        for path, text in self.appended.items():
            changes[path] = _ended(changes.get(path, harness.files.get(path)) or b"") + text
        if self.settings:
            document = tomlkit.parse(harness.files.get(SETTINGS, b"").decode("utf-8-sig"))
            _merge(document, self.settings)
            changes[SETTINGS] = tomlkit.dumps(document).encode()
        return harness.edited(changes)

    def clashes(self, other: "Edit") -> bool:
        """Whether the two give one file or one setting different values."""
        mine, theirs = ({**edit.files, **dict(_leaves(edit.settings))} for edit in (self, other))
        # A file that one of them writes whole would lose the other's change.
        overwritten = {*self.files} & {*other.appended, *other.replaced} or {*other.files} & {
            *self.appended,
            *self.replaced,
        }
        return bool(overwritten) or any(mine[key] != theirs[key] for key in mine.keys() & theirs.keys())

    def parts(self, before: Harness) -> list["Edit"]:
        """The edit in parts that can be kept or dropped one by one: each skill, file, passage and table of settings."""
        groups: dict[str, dict[str, bytes | None]] = {}
        for path, content in self.files.items():
            groups.setdefault(found[0] if (found := SKILL.match(path)) else path, {})[path] = content
        blank = replace(self, files={}, appended={}, settings={}, replaced={})
        parts = [replace(blank, name=name, files=files) for name, files in groups.items()]
        for path, hunks in self.replaced.items():
            for number, hunk in enumerate(hunks, 1):
                parts.append(replace(blank, name=f"{path}, change {number}", replaced={path: (hunk,)}))
        for path, text in self.appended.items():
            for number, paragraph in enumerate([text] if b"```" in text else PARAGRAPH.findall(text), 1):
                parts.append(replace(blank, name=f"{path} ¶{number}", appended={path: paragraph}))
        parts += [replace(blank, name=key, settings={key: value}) for key, value in self.settings.items()]
        if self.author == PATTERNS or not 1 < len(parts) <= MOST_PARTS:
            return [self]
        return [
            replace(part, name=f"{self.name} ({part.name})", component=_components(before, part.apply(before)))
            for part in parts
        ]

    @classmethod
    def between(cls, before: Harness, after: Harness, *, name: str, author: str, evidence: str) -> "Edit":
        """The edit from one harness to another. Additions stay additions, so that two on one file can be combined."""
        files: dict[str, bytes | None] = {}
        appended, settings, replaced = {}, {}, {}
        for path in sorted(before.files.keys() | after.files.keys()):
            old, new = before.files.get(path, b""), after.files.get(path)
            if before.files.get(path) == new:
                continue
            if path == SETTINGS and new:
                settings = _added(*(tomllib.loads(text.decode("utf-8-sig")) for text in (old, new)))
                if cls(name, "", "", "", settings=settings).apply(before).settings == after.settings:
                    continue
                settings = {}
            is_prose = path.endswith(INSTRUCTIONS) or (old and path.endswith(PROSE) and not SKILL.match(path))
            if new and is_prose and new.startswith(_ended(old)):
                appended[path] = new.removeprefix(_ended(old))
            elif new and is_prose and (hunks := _hunks(old, new)):
                replaced[path] = hunks
            else:
                files[path] = new
        return cls(name, _components(before, after), author, evidence, files, appended, settings, replaced=replaced)


@dataclass(frozen=True)
class Candidate:
    """A harness, with the edits that lead to it from the base."""

    harness: Harness
    edits: tuple[Edit, ...] = ()
    label: str = "base"
    """Its name while it has no edits."""
    locked: frozenset[str] = frozenset()
    """The components that no edit may change. Only a job's base has any."""

    @property
    def name(self) -> str:
        return " + ".join(edit.name for edit in self.edits) or self.label

    def plus(self, edits: Iterable[Edit]) -> "Candidate":
        candidate = self
        for edit in edits:
            if edit not in candidate.edits and (harness := edit.apply(candidate.harness)) != candidate.harness:
                candidate = Candidate(harness, (*candidate.edits, edit))
        return candidate


def combinations(edits: Sequence[Edit]) -> list[list[Edit]]:
    """For each edit, that edit with every other that does not clash."""
    found = []
    for first in edits:
        kept = [first]
        for edit in edits:
            if edit not in kept and not any(map(edit.clashes, kept)):
                kept.append(edit)
        if (combination := [edit for edit in edits if edit in kept]) not in found:
            found.append(combination)
    return found


def changed_components(before: Harness, after: Harness) -> list[str]:
    def components(harness: Harness) -> dict[str, object]:
        return {
            "instructions": (
                harness.instructions,
                {p: text for p, text in harness.files.items() if p.startswith(PROMPTS)},
            ),
            "guardrails": harness.settings.permissions,
            "memory": (harness.memory, harness.examples),
            "tools": harness.settings.tools,
            "sub-agents": harness.subagents,
            "skills": (
                harness.skills,
                harness.commands,
                {p: text for p, text in harness.files.items() if SKILL.match(p)},
            ),
            "scripts": [harness.files[script.path] for script in harness.scripts],
            "plugins": (harness.hooks, harness.sensors),
        }

    old = components(before)
    return [name for name, value in components(after).items() if value != old[name]]


def _components(before: Harness, after: Harness) -> str:
    return ", ".join(changed_components(before, after)) or "skills"


def _hunks(old: bytes, new: bytes) -> tuple[tuple[bytes, bytes], ...]:
    """The change as passages that share no line, so that any of them can be applied. Empty if there are none such."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    hunks, rebuilt, taken = [], old, 0
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        first, last = start, end
        while first == last or old.count(b"".join(before[first:last])) > 1:
            if first > taken:
                first -= 1
            elif last < len(before):
                last += 1
            else:
                return ()
        passage = b"".join(before[first:last])
        hunks.append((passage, b"".join([*before[first:start], *after[new_start:new_end], *before[end:last]])))
        if first < taken:
            return ()
        rebuilt, taken = rebuilt.replace(*hunks[-1], 1), last
    return tuple(hunks) if rebuilt == new else ()


def _ended(text: bytes) -> bytes:
    return text + b"\n" if text and not text.endswith(b"\n") else text


def _merge(document: MutableMapping[str, Any], settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if key in document and isinstance(value, dict):
            _merge(document[key], value)
        elif key in document and isinstance(value, list):
            for item in value:
                if item not in document[key]:
                    document[key].append(item)
        else:
            document[key] = value


def _added(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _added(old[key], value) if isinstance(value, dict) and key in old else value
        for key, value in new.items()
        if old.get(key) != value
    }


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, value
