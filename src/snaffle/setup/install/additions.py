"""What an install adds to each kind of file. A content of None is no file."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from snaffle.errors import InputError
from snaffle.harness import wiring
from snaffle.harness.formats.jsonc import JsonFile

CODEX_KEYS = {"hooks", "description"}


class Addition(Protocol):
    @property
    def file(self) -> Path: ...

    def added(self, content: bytes | None) -> bytes:
        """The content with the addition. It is unchanged if it holds that already."""

    def removed(self, content: bytes, before: bytes | None, after: bytes | None) -> bytes | None:
        """The content without the addition. `before` and `after` are the file around the install, if known."""


@dataclass(frozen=True)
class Hooks:
    file: Path
    agent: str
    command: str

    def added(self, content: bytes | None) -> bytes:
        settings, wanted = JsonFile(str(self.file), content or b""), wiring.entries(self.agent, self.command)
        self._require_loadable(settings)
        present = [(event, handler) for event, _, _, handler in _ours(settings)]
        if sorted(present, key=str) == sorted(((e, groups[0]["hooks"][0]) for e, groups in wanted.items()), key=str):
            return content or b""
        _strip(settings)
        for event, (group,) in wanted.items():
            settings.append(("hooks", event), group)
        return settings.content

    def removed(self, content: bytes, before: bytes | None, after: bytes | None) -> bytes | None:
        if not wiring.is_ours(content.decode(errors="replace")):
            return content
        settings = JsonFile(str(self.file), content)
        _strip(settings)
        return settings.content if settings.get() or before is not None else None

    def _require_loadable(self, settings: JsonFile) -> None:
        """Refuse a file that the agent would silently skip, and the hook with it."""
        text, fault = settings.content.decode(), ""
        try:
            json.loads(text.removeprefix("\ufeff"))
        except ValueError as error:
            fault = f"a comment or a trailing comma ({error})"
        if self.agent == "codex" and text.startswith("\ufeff"):
            fault = "a byte order mark"
        if self.agent == "codex" and (unknown := sorted(settings.get().keys() - CODEX_KEYS)):
            fault = f'the key "{unknown[0]}"'
        if fault:
            raise InputError(f"{self.file} has {fault}, so {self.agent} runs no hook from it. Remove that first.")


@dataclass(frozen=True)
class Plugin:
    file: Path
    command: str
    worktrees: Mapping[str, str] | None = None

    def added(self, content: bytes | None) -> bytes:
        return wiring.plugin(self.command, worktrees=self.worktrees).encode()

    def removed(self, content: bytes, before: bytes | None, after: bytes | None) -> bytes | None:
        return before


@dataclass(frozen=True)
class Exclusion:
    """A line in git's private list of ignored files, so that this machine's paths are not committed."""

    file: Path
    path: str

    def added(self, content: bytes | None) -> bytes:
        content = content or b""
        if self._lines in content:
            return content
        return content + (b"" if content[-1:] in (b"", b"\n") else b"\n") + self._lines

    def removed(self, content: bytes, before: bytes | None, after: bytes | None) -> bytes | None:
        return content.replace(self._lines, b"")

    @property
    def _lines(self) -> bytes:
        pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", self.path)
        return os.fsencode(f"# snaffle install\n/{pattern}\n")


def _ours(settings: JsonFile) -> Iterator[tuple[str, int, int, dict[str, Any]]]:
    """Each of snaffle's handlers, after its event, its group's place and its own."""

    def tables(value: object) -> list[tuple[int, dict[str, Any]]]:
        items = value if isinstance(value, list) else []
        return [(at, each) for at, each in enumerate(items) if isinstance(each, dict)]

    events = settings.get(("hooks",))
    for event, groups in events.items() if isinstance(events, dict) else ():
        for group_at, group in tables(groups):
            for at, handler in tables(group.get("hooks")):
                if wiring.is_ours(str(handler.get("command"))):
                    yield event, group_at, at, handler


def _strip(settings: JsonFile) -> None:
    """Remove snaffle's handlers, and whatever held nothing else."""
    for event, group, at, _ in reversed(list(_ours(settings))):
        settings.remove(("hooks", event, group, "hooks", at))
        if not settings.get(("hooks", event, group, "hooks")):
            settings.remove(("hooks", event, group))
        for holder in (("hooks", event), ("hooks",)):
            if not settings.get(holder):
                settings.remove(holder)
