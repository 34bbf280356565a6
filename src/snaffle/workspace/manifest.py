"""What a workspace is, as stored beside it, so that another process can take it up."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.workspace.agent_git import AgentGit

MANIFEST = "workspace.json"
VERSION = 2
STORED_AS = {"mounted": "lent", "pool": "shelf"}
"""The fields that have another key in the file."""


@dataclass(frozen=True)
class WorkspaceManifest:
    path: Path
    """The project."""
    hidden: tuple[Path, ...]
    prefix: str = ""
    """The project's place in its monorepo, as in `packages/web/`. The other paths here are from the top of that."""
    mounted: tuple[str, ...] = ()
    """Folders of the real project that the sandbox mounts in the view, in place of a copy."""
    mounts: dict[str, Path] = field(default_factory=dict)
    """Folders of the project that show another folder, read-only."""
    shown: tuple[Path, ...] = ()
    """Paths to read, even in a hidden folder."""
    histories: dict[str, AgentGit] = field(default_factory=dict)
    """By the prefix of each repository."""
    secrets: dict[str, list[str]] = field(default_factory=dict)
    """The secret files that are withheld, each with the names that it sets."""
    state: Path | None = None
    pool: Path | None = None
    """Where the copy goes when it is no longer needed, if it is large enough to keep."""
    taken: int = 0
    """When the baseline was made, in nanoseconds."""

    @property
    def top(self) -> Path:
        return self.path.parents[self.prefix.count("/") - 1] if self.prefix else self.path

    @property
    def mount_points(self) -> set[str]:
        return {*self.mounted, *(self.prefix + name for name in self.mounts)}

    def save(self, folder: Path) -> None:
        saved = {STORED_AS.get(name, name): value for name, value in asdict(self).items()}
        atomic_write(folder / MANIFEST, json.dumps(saved | {"version": VERSION}, default=os.fspath).encode())

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / MANIFEST).read_bytes())
        if saved.pop("version", 1) > VERSION:
            raise InputError(f"{folder} was written by a newer snaffle. Upgrade snaffle.")
        saved |= {name: saved.pop(key) for name, key in STORED_AS.items() if key in saved}
        if history := saved.pop("history", None):  # Format 1 had one repository.
            saved["histories"] = {"": history}
        saved |= {key: Path(saved[key]) for key in ("path", "state", "pool") if saved.get(key)}
        saved |= {key: tuple(map(Path, saved.get(key, ()))) for key in ("hidden", "shown")}
        saved["mounts"] = {name: Path(source) for name, source in saved.get("mounts", {}).items()}
        saved["histories"] = {prefix: AgentGit(**each) for prefix, each in saved.get("histories", {}).items()}
        saved["mounted"] = tuple(saved["mounted"])
        return cls(**saved)
