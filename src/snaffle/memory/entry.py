"""A memory entry, its scope, and the rules for its path."""

import getpass
import os
import posixpath
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from snaffle.errors import InputError
from snaffle.trace import Call

LONGEST_PATH = 200
SHARED = "shared"
MOUNT = "/memory"
"""Where the native agent sees the memory."""
PATH_ARGUMENTS = {"Read": "file_path", "Write": "file_path", "Edit": "file_path", "Grep": "path", "Glob": "path"}


class InvalidMemoryError(InputError):
    """An entry or a path is malformed. The message says how to mend it."""


def current_user() -> str:
    try:
        return os.environ.get("SNAFFLE_USER") or getpass.getuser()
    except (KeyError, OSError):  # In a container, a user may have no name.
        return str(os.getuid())


@dataclass(frozen=True)
class Scope:
    """Whose memory it is. Two scopes that differ in any part have nothing in common."""

    project: Path
    agent: str = SHARED
    user: str = field(default_factory=current_user)
    subject: str = ""
    """Whom the memory is about, such as a customer. With one, `user` is ignored, since any worker may serve them."""


@dataclass(frozen=True)
class MemoryEntry:
    path: str
    text: str
    """What a search looks through."""
    data: dict[str, Any] = field(default_factory=dict)
    source: str = ""
    checked: bool = True
    """Whether it comes from a person, or from a run that had read nothing untrusted."""
    expires: float | None = None
    version: int = 0
    time: float = 0.0

    @property
    def folder(self) -> str:
        return self.path.partition("/")[0]

    @property
    def date(self) -> str:
        return datetime.fromtimestamp(self.time).strftime("%Y-%m-%d")


@dataclass(frozen=True)
class Revision:
    change: str
    """Such as "written", "merged", "removed" or "superseded by facts/port.md"."""
    entry: MemoryEntry


def valid_path(path: str) -> str:
    """The normalised path. It is only a key within a scope, but one that looks like a traversal is still refused."""
    path = unicodedata.normalize("NFC", path)
    if len(path) > LONGEST_PATH:
        raise InvalidMemoryError(f"A memory's path may have {LONGEST_PATH} characters, and this one has {len(path)}.")
    if not path.isprintable() or "\\" in path or any(re.fullmatch(r"[.\s]*", part) for part in path.split("/")):
        raise InvalidMemoryError(f'{path!r} is not a memory\'s path. Write it like facts/tests.md, with no "..".')
    return path


def mounted(call: Call) -> str | None:
    """The path within the memory that a file tool's call is about, or None if it is about other files."""
    key = PATH_ARGUMENTS.get(call.tool)
    path = key and call.input.get(key)
    if call.tool == "Glob" and str(call.input.get("pattern")).startswith(f"{MOUNT}/"):
        path = MOUNT
    # A path that climbs out again is an ordinary file's.
    if not isinstance(path, str) or not f"{posixpath.normpath(path)}/".startswith(f"{MOUNT}/"):
        return None
    return posixpath.normpath(path).removeprefix(MOUNT).lstrip("/")
