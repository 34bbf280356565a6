"""What a project's files say about it. Nothing in the project is run."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from snaffle.git import ask, names
from snaffle.harness.borrowed import folders_above
from snaffle.harness.formats.gitignore import ignore_spec
from snaffle.setup.ecosystems import AUTOMATION, ECOSYSTEMS, NOT_SOURCE

MAX_FOLDERS = 20_000
MAX_COMMITS = 2000
MAX_BYTES = 2**20


class Project:
    """A project's files, read-only. Paths are relative to the root. A `folder` is empty or ends with a slash."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._specs: dict[str, GitIgnoreSpec] = {}

    def has(self, path: str) -> bool:
        return os.path.exists(self.root / path)  # noqa: PTH110 (never raises)

    def text(self, path: str) -> str:
        """A file's text. Empty if it is missing or unreadable, since here a file is only evidence."""
        with suppress(OSError, ValueError):
            if (self.root / path).is_file():
                with (self.root / path).open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(MAX_BYTES)
        return ""

    def find(self, patterns: str, folder: str = "") -> list[str]:
        """The files that match one of these space-separated globs. A `*` stays within one name."""
        return [
            folder + place + name
            for place, wanted in (_split(pattern) for pattern in patterns.split())
            for name in self.folders.get(folder + place, ())
            if fnmatchcase(name, wanted)
        ]

    def holds(self, patterns: str) -> bool:
        """Whether any folder has a file of one of these space-separated names."""
        return any(self.find(patterns, folder) for folder in self.folders) if patterns else False

    def evidence(self, patterns: str, folder: str = "") -> str:
        """The text of these files and of the project's automation, less comments."""
        paths = dict.fromkeys([*self.find(f"{patterns} {AUTOMATION}", folder), *self.find(AUTOMATION)])
        return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(map(self.text, paths)))

    def mentions(self, word: str) -> bool:
        """Whether a manifest or the automation names this package or program."""
        return bool(re.search(rf"(?i)(?<![\w-]){re.escape(word)}(?![\w-])", self._declared))

    def ignores(self, path: str) -> bool:
        """Whether a .gitignore above this path covers it, or it lies in a folder of dependencies."""
        folder = ""
        for name in path.removesuffix("/").split("/"):
            if folder not in self._specs:
                self._specs[folder] = ignore_spec(self.text(f"{folder}.gitignore").splitlines())
            if name in NOT_SOURCE or self._specs[folder].match_file(path.removeprefix(folder)):
                return True
            folder += f"{name}/"
        return False

    @cached_property
    def folders(self) -> dict[str, list[str]]:
        """The names of the files in each folder that git does not ignore; shallow folders first."""
        found, pending = {}, [""]
        for folder in pending:  # grows as it goes
            _, children, files = next(os.walk(self.root / folder), ("", [], []))
            if folder and "pyvenv.cfg" in files:
                continue
            found[folder] = sorted(files)
            for child in (f"{folder}{name}/" for name in sorted(children)):
                if len(pending) < MAX_FOLDERS and not self.ignores(child) and not (self.root / child).is_symlink():
                    pending.append(child)
        return found

    @cached_property
    def above(self) -> list[str]:
        """For a package of a monorepo, the folders up to the repository's top."""
        return folders_above(self.root, Path.home())

    @cached_property
    def deleted(self) -> set[str]:
        """The paths that the last commits have removed or renamed."""
        log = ("log", "-z", f"--max-count={MAX_COMMITS}", "--relative", "--no-renames", "--diff-filter=D")
        return {name.lstrip("\n") for name in names(ask(self.root, *log, "--name-only", "--format="))}

    @cached_property
    def main_branches(self) -> tuple[str, ...]:
        default = re.findall(r"^ref: refs/remotes/origin/(\w[\w./-]*)$", self.text(".git/refs/remotes/origin/HEAD"))
        return tuple(dict.fromkeys([*default, "main", "master"]))

    @cached_property
    def _declared(self) -> str:
        manifests = " ".join(ecosystem.manifests for ecosystem in ECOSYSTEMS)
        near = [folder for folder in self.folders if folder.count("/") <= 2]
        texts = [self.text(path) for at in near for path in self.find(manifests, at)]
        return "\n".join([self.evidence("compose.y*ml docker-compose*.y*ml"), *texts])


def _split(pattern: str) -> tuple[str, str]:
    place, slash, name = pattern.rpartition("/")
    return place + slash, name
