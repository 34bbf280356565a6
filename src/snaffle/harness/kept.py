"""The last rules of a project, which stay in force when a stash, a checkout or a clean takes their files away."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from snaffle.files import atomic_write
from snaffle.git import ask, git
from snaffle.harness.borrowed import rule_files
from snaffle.harness.layout import is_personal
from snaffle.rules.worktrees import find_top, in_every_worktree, in_main_worktree
from snaffle.versioned import load_versioned

FIX = "To drop them, run: snaffle install"


class Stored(BaseModel):
    version: int = 1
    files: dict[str, str]


class KeptRules:
    """The stored copy of a project's rule files. The hook updates it, and loading a harness only reads it."""

    def __init__(self, state: Path, project: Path) -> None:
        self._state, self._project = state, project
        self.file = state / "kept" / f"{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}.json"

    def taken_away(self) -> dict[str, bytes]:
        """The files as they last were, where git has since removed or replaced them."""
        if not self.file.exists():
            return {}
        stored = load_versioned(self.file, TypeAdapter(Stored), FIX).files
        return self._lacking({name: text.encode("latin-1") for name, text in stored.items()})

    def of_main_worktree(self) -> dict[str, bytes]:
        """The main worktree's rule files that this linked one lacks, or has from another commit."""
        main = KeptRules(self._state, Path(in_main_worktree(str(self._project))))
        return self._lacking(main._present() | main.taken_away()) if main._project != self._project else {}

    def update(self) -> None:
        files = {name: content.decode("latin-1") for name, content in (self._present() | self.taken_away()).items()}
        content = json.dumps({"version": 1, "files": files}).encode()
        with suppress(OSError):  # The rules still hold for as long as their files are there.
            if not self.file.exists() or self.file.read_bytes() != content:
                atomic_write(self.file, content, 0o600)

    def forget(self) -> None:
        """Drop the stored copy in every worktree. Call it after changing rule files on the user's order."""
        for tree in in_every_worktree(str(self._project)):
            KeptRules(self._state, Path(tree)).file.unlink(missing_ok=True)

    def _present(self) -> dict[str, bytes]:
        return {name: (self._project / name).read_bytes() for name in rule_files(self._project)}

    def _lacking(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        present = self._present() if files else {}
        changed = {name: content for name, content in files.items() if present.get(name) != content}
        return {name: content for name, content in changed.items() if not self._on_purpose(name, content, present)}

    def _on_purpose(self, name: str, earlier: bytes, present: Mapping[str, bytes]) -> bool:
        """Whether a person made the change: by an edit that is not committed yet, or in this branch's own history."""
        project = self._project
        if not find_top(str(project)):
            return True
        if is_personal(name):  # It is in no commit.
            return name in present
        if name in present:
            committed = ask(project, "rev-parse", "--quiet", "--verify", f"HEAD:./{name}")
            if committed != self._blob(name, present[name]):
                return True
        return bool(ask(project, "log", "-1", "--format=%h", f"--find-object={self._blob(name, earlier)}", "--", name))

    def _blob(self, name: str, content: bytes) -> str:
        blob = git(self._project, "hash-object", "--stdin", f"--path={name}", stdin=content, fine=range(256))
        return blob.decode().strip()
