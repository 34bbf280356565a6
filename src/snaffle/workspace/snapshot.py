"""What has changed in the user's own project, seen through a private git repository. Theirs is never written."""

# The hook imports this after a command, so paths stay strings, and slow imports wait until they are needed.
# ruff: noqa: PTH103, PTH110, PTH118, PTH120

import os
import stat
from collections.abc import Iterable

from snaffle.git import NO_SETTINGS, ask, git, names

EMPTY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
"""Git's name for the tree with no files."""
MAX_FILE_BYTES = 4 * 2**20
MAX_FILES = 100_000

Version = tuple[str, bytes]
"""A file's mode, as git writes it, and its content."""


class Snapshot:
    """Records the project as git trees, for one process at a time.

    Large files are left out, and so are those that git ignores, unless they are named.
    """

    def __init__(self, project: str, folder: str, hidden: str = "") -> None:
        """`hidden` is a folder to leave out, should it lie in the project."""
        self.project, self.folder = os.path.realpath(project), folder
        self._hidden = os.path.realpath(hidden or folder) + "/"
        if not os.path.exists(f"{folder}/info/exclude"):
            self._create()

    def take(self, named: Iterable[str] = ()) -> str:
        """Record the project as it is now, and return the id of that tree."""
        listed = self._names("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        flags = {path: self._flag(path) for path in (*named, *listed[:MAX_FILES])}
        for flag in ("--force-remove", "--add"):
            if paths := "".join(f"{path}\0" for path in flags if flags[path] == flag):
                self._git("update-index", flag, "--remove", "--replace", "-z", "--stdin", stdin=os.fsencode(paths))
        return self._git("write-tree", "--missing-ok").decode().strip()

    def files(self, tree: str) -> list[str]:
        return self._names("ls-tree", "-r", "-z", "--name-only", tree)

    def changed(self, before: str, after: str) -> list[str]:
        return self._names("diff-tree", "-r", "-z", "--name-only", before, after) if before != after else []

    def versions(self, tree: str, paths: Iterable[str]) -> dict[str, Version]:
        """The mode and content of each of these files that a tree holds."""
        wanted, found = set(paths), {}
        rows = [row.split("\t", 1) for row in self._names("ls-tree", "-r", "-z", tree)] if wanted else []
        blobs = {path: about.split() for about, path in rows if path in wanted}
        batch = self._git("cat-file", "--batch", stdin="".join(f"{blob}\n" for *_, blob in blobs.values()).encode())
        at = 0
        for path, (mode, _, _) in blobs.items():
            start = batch.index(b"\n", at) + 1
            if (size := batch[at:start].split()[-1]).isdigit():  # or the user's own `git gc` has taken it
                found[path] = mode, batch[start : start + int(size)]
                start += int(size) + 1
            at = start
        return found

    def _flag(self, path: str) -> str:
        """The flag that `git update-index` needs for a path. Empty to leave the path alone."""
        full = os.path.join(self.project, path)
        if ".git" in path.lower().split("/") or path.endswith("/") or full.startswith(self._hidden):
            return ""
        if os.path.realpath(folder := os.path.dirname(full)) != folder:
            return "--force-remove"
        try:
            status = os.lstat(full)
        except OSError:
            return "--force-remove"
        if not stat.S_ISREG(status.st_mode):
            return "--add" if stat.S_ISLNK(status.st_mode) else "--force-remove"
        return "--add" if status.st_size <= MAX_FILE_BYTES and os.access(full, os.R_OK) else ""

    def _create(self) -> None:
        from pathlib import Path

        from snaffle.workspace.copying import CACHES, DEPENDENCIES

        os.makedirs(f"{self.folder}/info", mode=0o700, exist_ok=True)
        self._git("init", "-q", "--template=", "--object-format=sha1")
        project = Path(self.project)
        own = ask(project, "rev-parse", "--show-object-format", "--git-path", "objects", "--git-path", "info/exclude")
        algorithm, objects, exclude = own.split("\n") if own.count("\n") == 2 else ("", "", "")
        if algorithm == "sha1":  # What is committed then needs no copy.
            Path(self.folder, "objects/info/alternates").write_bytes(bytes(project / objects))
        Path(self.folder, "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
        patterns = (project / exclude).read_bytes() if (project / exclude).is_file() else b""
        generated = "\n".join(["", *CACHES, *DEPENDENCIES, "venv/", ""])
        Path(self.folder, "info/exclude").write_bytes(patterns + generated.encode())

    def _names(self, *arguments: str) -> list[str]:
        return names(self._git(*arguments))

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        env = {**NO_SETTINGS, "GIT_DIR": self.folder, "GIT_WORK_TREE": self.project}
        return git(self.project, *arguments, stdin=stdin, env=env)
