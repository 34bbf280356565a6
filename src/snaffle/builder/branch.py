"""A build's branch. Its commits are the record of which tasks are done."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from snaffle.builder.plan import PlanItem
from snaffle.errors import InputError
from snaffle.git import ask, git, names
from snaffle.text import some
from snaffle.workspace.commits import commit_tree, draft_on, tip
from snaffle.workspace.tree import Change, Entry, Tree

TRAILER = "Snaffle-Task"
OLDEST_GIT = (2, 38)


@dataclass(frozen=True)
class Branch:
    project: Path
    name: str
    start: str

    @property
    def tip(self) -> str:
        return tip(self.project, self.name)

    def done(self, until: str = "") -> dict[str, str]:
        """The commit of each accepted task, by its key, the oldest first."""
        layout = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)"
        log = ask(self.project, "log", "--reverse", "--no-show-signature", layout, f"{self.start}..{until or self.tip}")
        return {key: commit for commit, *keys in map(str.split, log.splitlines()) for key in keys}

    def log(self, until: str, count: int) -> str:
        return ask(self.project, "log", f"-{count}", "--no-show-signature", "--format=%h %s", until)

    def commit(self, item: PlanItem, base: str, start: str, changes: Iterable[Change]) -> str:
        """One commit on `base`, with the files of `start` and these changes."""
        entries = {change.path: change.after for change in changes}
        with draft_on(self.project, start, entries) as draft:
            tree = Tree(draft.folder)
            tracked = [path for path in entries if tree.read(path)]
            for path in sorted(entries, key=lambda path: entries[path] is not None):
                tree.write(path, entries[path])
            return draft.commit([*tracked, *draft.unignored()], _message(item), base)

    def moved(self, item: PlanItem, commit: str, base: str) -> tuple[str, list[str]]:
        """Rebase a commit onto `base`. Returns the new commit, and the files that have conflict markers."""
        if ask(self.project, "rev-parse", f"{commit}^") == base:
            return commit, []
        merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, commit)
        tree, *conflicts = names(os.fsdecode(git(self.project, *merge, fine=(0, 1))))
        return commit_tree(self.project, tree, base, _message(item)), conflicts

    def entries(self, commit: str) -> dict[str, Entry | None]:
        """The files that a commit changed, as it left them."""
        listing = ask(self.project, "diff", "-z", "--name-only", "--no-renames", "--relative", f"{commit}^", commit)
        with draft_on(self.project, commit, names(listing)) as draft:
            return {path: Tree(draft.folder).read(path) for path in names(listing)}

    def advance(self, base: str, commit: str) -> None:
        self.require_free()
        git(self.project, "update-ref", f"refs/heads/{self.name}", commit, base)

    def aside(self, item: PlanItem) -> str:
        """The branch of a task's latest attempt, until it is accepted."""
        return f"{self.name}.{item.key}"

    def keep(self, item: PlanItem, commit: str | None) -> None:
        reference = f"refs/heads/{self.aside(item)}"
        if reference not in self._checked_out():
            git(self.project, "update-ref", *((reference, commit) if commit else ("-d", reference)))

    def require_free(self) -> None:
        if f"refs/heads/{self.name}" in self._checked_out():
            raise InputError(f"{self.name} is checked out, so the build can't add to it. Switch to another branch.")

    def _checked_out(self) -> list[str]:
        return re.findall(r"(?m)^branch (.*)", ask(self.project, "worktree", "list", "--porcelain"))


def require_repository(project: Path) -> None:
    if ask(project, "rev-parse", "--is-inside-work-tree") != "true":
        raise InputError(f"{project} is not in a git repository, and a build commits each task. Run: git init")
    if tuple(map(int, re.findall(r"\d+", ask(project, "version"))[:2])) < OLDEST_GIT:
        raise InputError("A build merges with `git merge-tree`, which needs git 2.38 or later. Upgrade git.")


def clean_head(project: Path, but: Collection[Path]) -> str:
    """HEAD's commit, or "" before the first one. Refuses uncommitted changes outside the paths in `but`."""
    top = Path(ask(project, "rev-parse", "--show-toplevel"))
    status = git(project, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uall", ".")
    changed = [line[3:] for line in names(os.fsdecode(status))]
    if dirty := [path for path in changed if not any(map((top / path).is_relative_to, but))]:
        listed = some(dirty, 5)
        raise InputError(f"A build starts from HEAD, and these are not committed: {listed}. Commit or stash them.")
    return ask(project, "rev-parse", "-q", "--verify", "HEAD")


def first_commit(project: Path) -> str:
    return commit_tree(project, git(project, "mktree").decode().strip(), "", "Start the project\n")


def _message(item: PlanItem) -> str:
    """A task's commit message. It has none of the generator's words, since the evaluator can read the log."""
    return f"{item.title}\n\n{TRAILER}: {item.key}\n"
