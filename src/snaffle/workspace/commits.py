"""Making commits in the user's repository, while their work tree, index and HEAD stay as they are."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from snaffle.errors import InputError
from snaffle.git import ask, git, listed, names, tree_changes
from snaffle.workspace.git_settings import IDENTITY


@dataclass(frozen=True)
class Draft:
    """A few of a commit's files in a scratch folder, with an index of their own."""

    project: Path
    head: str
    folder: Path
    """The scratch folder that stands for the project's own."""
    env: dict[str, str]

    def unignored(self) -> list[str]:
        """The new files in the folder that git does not ignore."""
        return names(ask(self.folder, "ls-files", "-z", "--others", "--exclude-standard", env=self.env))

    def commit(self, paths: Iterable[str], message: str, parent: str = "") -> str:
        stage = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        git(self.folder, *stage, stdin=listed(list(paths)), env=self.env)
        tree = git(self.folder, "write-tree", env=self.env).decode().strip()
        return commit_tree(self.project, tree, parent or self.head, message)


@contextmanager
def draft_on(project: Path, head: str, paths: Iterable[str]) -> Iterator[Draft]:
    """Start a commit on `head`. The draft's folder gets those of `paths` that `head` has, and its .gitignore files."""
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch).resolve() / "tree"
        folder = top / ask(project, "rev-parse", "--show-prefix")
        folder.mkdir(parents=True)
        repository = ask(project, "rev-parse", "--absolute-git-dir")
        env = {"GIT_DIR": repository, "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": f"{scratch}/index"}
        git(folder, "read-tree", head, env=env)
        wanted, tracked = set(paths), names(ask(folder, "ls-files", "-z", ":/", env=env))
        present = (path for path in tracked if path in wanted or Path(path).name == ".gitignore")
        git(folder, "checkout-index", "-z", "--stdin", stdin=listed(list(present)), env=env)
        yield Draft(project, head, folder, env)


def commit_tree(project: Path, tree: str, parent: str, message: str, merged: str = "") -> str:
    unset = (key for key in IDENTITY if not ask(project, "config", key))
    author = [word for key in unset for word in ("-c", f"{key}={IDENTITY[key]}")]
    parents = [word for each in (parent, merged) if each for word in ("-p", each)]
    return git(project, *author, "commit-tree", tree, *parents, stdin=message.encode()).decode().strip()


def tip(project: Path, branch: str) -> str:
    return ask(project, "rev-parse", "-q", "--verify", f"refs/heads/{branch}")


def require_new_branch(project: Path, branch: str) -> None:
    if ask(project, "check-ref-format", "--branch", branch) != branch or not branch:
        raise InputError(f'"{branch}" can\'t be the name of a branch. Use one such as snaffle/improved.')
    if tip(project, branch):
        raise InputError(f"The branch {branch} exists already. Name a new one.")


def stage(project: Path, branch: str) -> None:
    """Let `git merge` take a branch whose changes have landed in the work tree already.

    Git refuses to overwrite a changed file, even with the same content, unless that content is staged.
    """
    head, commit = ask(project, "rev-parse", "-q", "--verify", "HEAD"), tip(project, branch)
    if not (head and commit):
        return
    if ask(project, "merge-base", head, commit) != head:  # Staged files allow only a fast-forward.
        if not (tree := ask(project, "merge-tree", "--write-tree", head, commit)):
            return
        merged = commit_tree(project, tree, commit, f"Merge your later commits into {branch}\n", head)
        git(project, "update-ref", f"refs/heads/{branch}", merged, commit)
    _set_index(project, head, f"refs/heads/{branch}")


def unstage(project: Path, branch: str) -> None:
    """Reverse `stage`, unless the branch was merged."""
    head, commit = ask(project, "rev-parse", "-q", "--verify", "HEAD"), tip(project, branch)
    if head and commit and ask(project, "merge-base", head, commit) == head:
        _set_index(project, commit, head)


def _set_index(project: Path, old: str, new: str) -> None:
    """Stage the changes from one commit to another, in each file whose staged content is that of the first."""
    top = ask(project, "rev-parse", "--show-toplevel")
    users = set(names(git(top, "diff-index", "--cached", "-z", "--name-only", "--no-renames", old)))
    entries = [f"{entry}\t{path}" for path, entry in tree_changes(top, old, new).items() if path not in users]
    # While another git holds the index, the work has landed all the same.
    git(top, "update-index", "-z", "--index-info", stdin=listed(entries), fine=range(256))
