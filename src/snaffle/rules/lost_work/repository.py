"""Questions to git about what exists only here. None of them takes a lock or changes anything."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH110

import os
import time

import snaffle.secrets as secrets
from snaffle.errors import SnaffleError
from snaffle.fast_imports import Iterable, Record, Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules import worktrees
from snaffle.rules.files import FileRules
from snaffle.rules.limits import GIT_SECONDS
from snaffle.rules.shell.words import HOLE, shown
from snaffle.rules.wildcard import within

BUILD_FOLDERS = frozenset(
    "node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .nox .venv venv .cache .next .nuxt .turbo "  # noqa: SIM905
    ".svelte-kit .parcel-cache .gradle .terraform build dist out target coverage htmlcov tmp test-results "
    "playwright-report".split()
)
BY_PRODUCTS = (
    *(".pyc", ".pyo", ".o", ".class", ".log", ".tmp", ".orig", ".rej", ".swp", ".tsbuildinfo"),
    *(".DS_Store", ".coverage", ".egg-info", "nohup.out"),
)
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
_PLAIN_SETTINGS = frozenset({"core", "remote", "branch", "user", "pull", "push", "init", "submodule", "lfs", "gc"})
_CONFLICTS = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")


class UnsavedFile(Record):
    """A file that holds something which no commit does."""

    path: str
    """From the top of the repository."""
    staged: bool = False
    modified: bool = False
    untracked: bool = False


class GitStates:
    """The repositories that one call touches, under one time limit."""

    def __init__(self, files: FileRules) -> None:
        self.files, self._deadline = files, time.monotonic() + GIT_SECONDS

    def at(self, folder: str) -> "GitState | None":
        """The repository that holds a folder. None outside a repository, and in a temporary folder."""
        if HOLE in folder:
            if "mktemp" in folder or "TMP" in folder:
                return None
            raise SnaffleError(f"the folder {shown(folder):.100} is only known when it runs")
        real = os.path.realpath(folder)
        top = worktrees.find_top(real)
        if not top or self.files.at(real).is_scratch(real):
            return None
        common, own = worktrees.common_folder(top), worktrees.find_top(self.files.real_project)
        is_own = bool(own) and within(common, worktrees.common_folder(own))
        if not is_own and _may_run_programs(f"{common}/config"):
            raise SnaffleError(f"{top} is another repository, whose settings could make git run a program")
        return GitState(top, real, self._deadline, is_own)


class GitState:
    def __init__(self, top: str, folder: str, deadline: float, is_own: bool) -> None:
        self.top, self._deadline, self._is_own = top, deadline, is_own
        self.folder = folder if os.path.isdir(folder) else top  # noqa: PTH112
        """Where the command runs, and so where its paths start."""

    def ask(self, *arguments: str, may_fail: bool = False) -> str:
        """The output of a git command. Raises SnaffleError if it fails or times out."""
        from pathlib import Path  # slow to import, like git

        from snaffle.git import git

        seconds, fine = max(self._deadline - time.monotonic(), 0.01), (0, 1) if may_fail else (0,)
        quoting = ("-c", "core.quotePath=false") if arguments[0] == "clean" else ()
        if not self._is_own and arguments[0] in ("status", "diff"):  # A submodule has settings of its own.
            arguments = (arguments[0], "--ignore-submodules=dirty", *arguments[1:])
        said = git(Path(self.folder), *quoting, *arguments, env=_ENVIRONMENT, fine=fine, seconds=seconds)
        return os.fsdecode(said).rstrip("\n")

    def names(self, *arguments: str) -> list[str]:
        return [name for name in self.ask(arguments[0], "-z", *arguments[1:]).split("\0") if name]

    def commit(self, name: str) -> str:
        """The commit that a name stands for. Empty if there is none."""
        if HOLE in name:
            raise SnaffleError(f"{shown(name):.100} is only known when it runs")
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", may_fail=True)

    def work(self, pathspecs: Sequence[str] = (), ignored: bool = False) -> list[UnsavedFile]:
        """The changed and untracked files. With `ignored`, also the ignored secret files, which nothing rebuilds."""
        options = ["--porcelain", "--no-renames", "--untracked-files=all", *(["--ignored=matching"] if ignored else [])]
        found, conflicts = [], set()
        for entry in self.names("status", *options, "--", *pathspecs):
            code, path = entry[:2], entry[3:]
            if code in _CONFLICTS:
                conflicts.add(path)
            elif code in ("??", "!!"):
                if self.is_secret(path) or (code == "??" and not is_disposable(path)):
                    found.append(UnsavedFile(path, untracked=True))
            elif code.strip(" D"):
                found.append(UnsavedFile(path, staged=code[0] not in " D", modified=code[1] not in " D"))
        resolved = conflicts.intersection(self.edited_since_conflict()) if conflicts else ()
        return found + [UnsavedFile(path, modified=True) for path in sorted(resolved)]

    def edited_since_conflict(self) -> list[str]:
        """The files that differ from what the merge, rebase or pick in progress left."""
        if not os.path.exists(f"{worktrees.git_folder(self.top)}/AUTO_MERGE"):
            return []
        return self.differing("AUTO_MERGE")

    def differing(self, *revisions: str) -> list[str]:
        return self.names("diff", "--name-only", "--no-renames", "--no-relative", "--no-ext-diff", *revisions, "--")

    def stranded(self, ref: str, going: Iterable[str] = (), kept: Iterable[str] = ()) -> int:
        """How many commits no other branch, tag or remote would hold, once `ref` and those `going` are gone."""
        if not (tip := self.commit(ref)):
            return 0
        hidden = [f"--exclude={name}" for name in (ref, *going, "refs/stash", "refs/remotes/*/HEAD")]
        others = [*hidden, "--glob=refs/heads", *hidden, "--glob=refs/tags", *hidden, "--glob=refs/remotes"]
        return int(self.ask("rev-list", "--count", tip, "--not", *others, *filter(None, map(self.commit, kept)), "--"))

    def is_merged(self, ref: str) -> bool:
        """Whether the default branch has all that a branch changed, as after a squash or a rebase."""
        for name in self.default_branches():
            for main in (f"refs/remotes/origin/{name}", f"refs/heads/{name}"):
                if main == ref or not self.commit(main):
                    continue
                base = self.ask("merge-base", main, ref, may_fail=True)
                changed = set(self.differing(base, ref)) if base else set()
                if changed and changed.isdisjoint(self.differing(main, ref)):
                    return True
        return False

    def current_ref(self) -> str:
        return self.ask("symbolic-ref", "--quiet", "HEAD", may_fail=True) or "HEAD"

    def default_branches(self) -> list[str]:
        head = self.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", may_fail=True)
        return list(dict.fromkeys(filter(None, (head.removeprefix("refs/remotes/origin/"), "main", "master"))))

    def is_secret(self, path: str) -> bool:
        return secrets.is_secret_name(path) and secrets.is_secret_file(f"{self.top}/{path}")


def _may_run_programs(config: str) -> bool:
    """Whether a git config could start a program. An agent may have written it, and git runs here unsandboxed."""
    try:
        with open(config, errors="replace") as file:  # noqa: PTH123
            sections = regex(r"\[\s*([\w-]*)").findall(file.read().lower())
    except OSError:
        return False
    return not _PLAIN_SETTINGS.issuperset(sections)


def is_disposable(path: str) -> bool:
    """Whether an untracked file is something that a tool makes again."""
    *folders, _ = parts = path.split("/")
    in_sources = folders[:1] in (["src"], ["lib"], ["app"])  # There `build` and `out` are ordinary words.
    is_output = any(name in BUILD_FOLDERS and not (in_sources and name.isalpha()) for name in folders)
    return is_output or any(part.endswith(BY_PRODUCTS) for part in parts)


def describe(work: Sequence[UnsavedFile]) -> str:
    """The loss of these files, in words that complete "The command would…". Empty for no files."""
    changed, untracked = ([each.path for each in work if each.untracked == kind] for kind in (False, True))
    parts = [f"uncommitted changes to {listed(changed)}"] if changed else []
    if untracked:
        parts.append(f"{listed(untracked)}, which git does not track")
    return f"destroy {', and '.join(parts)}" if parts else ""


def listed(names: Sequence[str], most: int = 5) -> str:
    shortest = ", ".join(name[:100] for name in names[:most])
    return f"{shortest} and {len(names) - most:,} more" if names[most:] else shortest
