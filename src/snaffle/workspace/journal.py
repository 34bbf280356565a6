"""The record of a landing: each file before and after. It is on disk before the first file is touched."""

import json
import stat
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.workspace.project_tree import ProjectTree
from snaffle.workspace.tree import Change, Entry, parents

VERSION = 2
LARGE_FILES = "large"
"""The folder beside a journal that holds the content of its large files."""


@dataclass(frozen=True)
class LandingJournal:
    tree: ProjectTree
    steps: tuple[Change, ...]

    @classmethod
    def of(cls, steps: tuple[Change, ...], tree: ProjectTree, folder: Path) -> "LandingJournal":
        """A journal for these steps, with the old permissions and folders that their reversal needs."""
        permissions = {step.path: mode for step in steps if stat.S_ISREG(mode := tree.mode(step.path))}
        homes = {parent for step in steps if step.after for parent in parents(step.path)}
        folders = {parent for parent in homes if stat.S_ISDIR(tree.mode(parent))}
        large = folder / LARGE_FILES
        steps = tuple(
            Change(step.path, step.before and step.before.kept_in(large), step.after and step.after.kept_in(large))
            for step in steps
        )
        return cls(ProjectTree(tree.root, {**tree.permissions, **permissions}, tree.folders | folders), steps)

    @property
    def project(self) -> Path:
        return self.tree.root

    @property
    def reversal(self) -> tuple[Change, ...]:
        return tuple(Change(step.path, step.after, step.before) for step in self.steps)

    def write(self, path: Path) -> None:
        record = {
            "version": VERSION,
            "project": str(self.project),
            "permissions": self.tree.permissions,
            "folders": sorted(self.tree.folders),
            "steps": [{"path": s.path, "before": _pack(s.before), "after": _pack(s.after)} for s in self.steps],
        }
        atomic_write(path, json.dumps(record).encode())

    @classmethod
    def read(cls, path: Path) -> "LandingJournal":
        try:
            record = json.loads(path.read_bytes())
            if record["version"] > VERSION:
                raise InputError(
                    f"{path} was written by a newer snaffle (format {record['version']}). Upgrade snaffle."
                )
            steps = tuple(
                Change(step["path"], _unpack(step["before"], path.parent), _unpack(step["after"], path.parent))
                for step in record["steps"]
            )
            return cls(ProjectTree(Path(record["project"]), record["permissions"], frozenset(record["folders"])), steps)
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged. Check the project for half-made changes, then remove it.") from None


def _pack(entry: Entry | None) -> dict[str, Any] | None:
    if entry is None:
        return None
    content = b64encode(entry.content).decode()
    return {"content": content, "mode": entry.mode, "permissions": entry.permissions, "stored": Path(entry.stored).name}


def _unpack(record: dict[str, Any] | None, folder: Path) -> Entry | None:
    if record is None:
        return None
    stored = str(folder / LARGE_FILES / record["stored"]) if record.get("stored") else ""
    return Entry(b64decode(record["content"]), record["mode"], record.get("permissions"), stored)
