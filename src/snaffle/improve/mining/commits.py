"""A project's commits, each split into its tests and its solution."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from snaffle.errors import InputError, SandboxError
from snaffle.git import ask, git, names
from snaffle.sensors.weakened_tests import TEST_FILE
from snaffle.workspace.tree import Change, Entry

TEST_DATA = re.compile(r"(^|/)(tests?|testdata|__(tests|snapshots|mocks|fixtures)__)/|\.snap$")
NOT_CODE = re.compile(
    r"(?i)\.(md|rst|adoc|lock|png|jpe?g|gif|svg)$|(^|/)(docs?/|\.github/|licen[cs]e|changelog|go\.sum$|[\w-]+-lock\.\w+$)"
)
SUBMODULE = "160000"


@dataclass(frozen=True)
class Commit:
    project: Path
    hash: str
    parent: str
    message: str

    @cached_property
    def lines(self) -> dict[str, int]:
        """By path, how many lines changed."""
        rows = (row.split("\t", 2) for row in self._diff("--numstat"))
        return {path: 0 if added == "-" else int(added) + int(removed) for added, removed, path in rows}

    @property
    def size(self) -> int:
        """The changed lines of code, without tests, documents and lock files."""
        return sum(count for path, count in self.lines.items() if not is_test(path) and not NOT_CODE.search(path))

    @cached_property
    def changes(self) -> list[Change]:
        fields, changes = self._diff("--raw"), []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = header.removeprefix(":").split()
            if SUBMODULE not in (old_mode, new_mode):
                changes.append(Change(path, self._entry(old_mode, old), self._entry(new_mode, new)))
        return changes

    @property
    def tests(self) -> list[Change]:
        return [change for change in self.changes if is_test(change.path)]

    @property
    def solution(self) -> list[Change]:
        return [change for change in self.changes if not is_test(change.path)]

    @property
    def code(self) -> list[Change]:
        """The solution without its documents and lock files."""
        return [change for change in self.solution if not NOT_CODE.search(change.path)]

    @cached_property
    def paths(self) -> frozenset[str]:
        """Every file of the project after the commit."""
        return frozenset(names(ask(self.project, "ls-tree", "-r", "-z", "--name-only", self.hash)))

    def text(self, path: str) -> str:
        """A file as the commit left it. Empty if there is none."""
        return ask(self.project, "cat-file", "blob", f"{self.hash}:./{path}") if path in self.paths else ""

    def _diff(self, form: str) -> list[str]:
        options = ("-r", "-z", "--no-renames", "--relative", form)
        return names(os.fsdecode(git(self.project, "diff-tree", *options, self.parent, self.hash)))

    def _entry(self, mode: str, blob: str) -> Entry | None:
        if not int(mode):
            return None
        content = git(self.project, "cat-file", "blob", blob)
        return Entry(content, "link" if mode == "120000" else "executable" if mode == "100755" else "file")


def is_test(path: str) -> bool:
    return bool(TEST_FILE.search(path) or TEST_DATA.search(path))


def text_of(entry: Entry | None) -> str:
    return entry.content.decode(errors="replace").replace("\r\n", "\n") if entry else ""


def history(project: Path, revisions: str, most: int) -> Iterator[Commit]:
    """The commits that have one parent, none of them before its descendants."""
    if not ask(project, "rev-parse", "-q", "--verify", "HEAD"):
        raise InputError(f"{project} has no git history. Run this in a repository that has commits.")
    options = ("-z", "--topo-order", "--full-history", "--min-parents=1", "--max-parents=1", f"--max-count={most}")
    form = ("--no-show-signature", "--encoding=UTF-8", "--format=%H %P%n%B")
    try:
        log = git(project, "log", *options, *form, "--end-of-options", revisions, "--", ".")
    except SandboxError:
        raise InputError(
            f'Git knows no commits by "{revisions}". Give a branch or a range, such as v1.0..HEAD.'
        ) from None
    for record in names(log.decode(errors="replace")):
        hashes, _, message = record.partition("\n")
        own, parent = hashes.split()
        yield Commit(project, own, parent, message.strip())
