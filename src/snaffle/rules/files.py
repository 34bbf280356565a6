"""Decides what may be read and written: path rules, secret files, the write scope and protected paths."""

# Paths stay strings: pathlib is several times slower.
# ruff: noqa: PTH110, PTH112, PTH118, PTH119

import os

import snaffle.secrets as secrets
from snaffle.fast_imports import Callable, Sequence, cached_property
from snaffle.rules import reasons, worktrees
from snaffle.rules.built_in import BUILT_IN, BuiltIn, Memo
from snaffle.rules.path_rules import PathRules
from snaffle.rules.paths import anchored, compile_any, is_direct, spellings
from snaffle.rules.reasons import Ruling
from snaffle.rules.rule import Rule
from snaffle.rules.wildcard import within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Pattern

TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
READS = ("r", "u")
"""The roles of an access that changes nothing. `programs` lists them all."""
_PUBLIC = (".pub", "/known_hosts", "/.ssh/config", "/.aws/config")


class FileRules:
    """The rules on files, anchored in one worktree. A path in another worktree is judged there."""

    def __init__(
        self,
        rules: Sequence[Rule],
        project: str,
        home: str,
        write: Sequence[str] | None,
        protected: Sequence[str],
        built_in: BuiltIn | None,
        memo: Memo | None = None,
    ) -> None:
        self.rules, self.project, self.home, self.write = rules, project, home, write
        self.built_in, self.memo, self._governing_names = built_in, memo, protected
        self._sets: dict[tuple[str, str], PathRules] = {}
        self._others: dict[str, FileRules] = {}

    def ruled(self, action: str, tool: str) -> PathRules:
        """The `Read` or `Edit` rules of one action, compiled on first use."""
        if (action, tool) not in self._sets:
            rules = [rule for rule in self.rules if (rule.action, rule.tool, rule.default) == (action, tool, False)]
            self._sets[action, tool] = PathRules(rules, self.project, self.home)
        return self._sets[action, tool]

    def at(self, real: str, planned: Sequence[str] = ()) -> "FileRules":
        """The same rules in the worktree that holds this path. `planned` worktrees are about to be made."""
        trees = [*self.trees, *planned]
        if self.built_in and "worktrees/" in real:  # Git's own list may have lost one that an agent made.
            trees += worktrees.unlisted(real, self.real_project)
        tree = worktrees.holding(real, trees) if trees[1:] else ""
        if tree in ("", self.real_project):
            return self
        if tree not in self._others:
            self._others[tree] = FileRules(
                self.rules, tree, self.home, self.write, self._governing_names, self.built_in, self.memo
            )
        return self._others[tree]

    def denying(self, paths: Sequence[str], writes: bool) -> Rule | None:
        rule = self.ruled("deny", "Read").find(paths)
        return rule or (self.ruled("deny", "Edit").find(paths) if writes else None)

    def unreadable(self, paths: Sequence[str]) -> Rule | None:
        return self.denying(paths, writes=False) or self.secret(paths)

    def secret(self, paths: Sequence[str]) -> Rule | None:
        """The built-in rule that keeps this file from being shown, unless a rule of the user's names it."""
        path = next((path for path in paths if self._is_secret(path)), "") if self.built_in else ""
        if not path or self._opened.find(paths[-1:]):
            return None
        name = os.path.basename(path)
        return Rule("deny", f"Read({name})", BUILT_IN, "Read", name)

    def governs(self, paths: Sequence[str]) -> bool:
        """Whether a file is among the harness's protected paths."""
        return _among(paths, self._governing)

    def in_project(self, real: str) -> bool:
        return within(real, self.real_project)

    def stop(self, role: str, paths: Sequence[str], subject: Callable[[], str], scoped: bool = True) -> Ruling | None:
        """The denial or the question that one access meets, if any."""
        if role in READS:
            if rule := self.denying(paths, writes=False):
                return reasons.denied(rule, subject(), reasons.NOT_READ)
            if role == "r" and (rule := self.secret(paths)):
                return reasons.denied(rule, subject(), reasons.SECRET)
        elif ruling := self._stop_write(role, paths, subject, scoped):
            return ruling
        rule = self.ruled("ask", "Read" if role in READS else "Edit").find(paths)
        return reasons.asked(rule, subject()) if rule else None

    def name(self, paths: Sequence[str]) -> str:
        """A path for a message: relative to the project, and with its target if it is a link."""
        inside = self.real_project + "/"
        return " → ".join(dict.fromkeys(p.removeprefix(self.project + "/").removeprefix(inside)[:200] for p in paths))

    def spellings(self, path: str, follow_last: bool = True) -> tuple[str, ...]:
        """As `paths.spellings`, but quicker inside the project."""
        relative = path.removeprefix(self.project + "/")
        if relative == path or not is_direct(self.real_project, relative):
            return spellings(path, follow_last)
        return (path,) if self.project == self.real_project else (path, f"{self.real_project}/{relative}")

    def is_scratch(self, real: str) -> bool:
        """Whether a path is in a temporary folder, outside the part that holds the project or the home folder."""
        if self.in_project(real):
            return False
        for root in self._temporary:
            if within(real, root):
                top = os.path.join(root, real[len(root) + 1 :].partition("/")[0])
                return real == root or not (within(self.real_project, top) or within(self._real_home, top))
        return False

    def _stop_write(self, role: str, paths: Sequence[str], subject: Callable[[], str], scoped: bool) -> Ruling | None:
        real = paths[-1]
        rule = self.ruled("deny", "Edit").find(paths) if role == "n" else self.denying(paths, writes=True)
        if role == "x" and not rule:
            rule = self.ruled("deny", "Read").find_below(real) or self.ruled("deny", "Edit").find_below(real)
        if rule:
            return reasons.denied(rule, subject(), reasons.NOT_WRITTEN)
        if role == "x" and self.built_in and self._is_repository(real):
            return reasons.repository(subject())
        protected = [*self._governing, *(self.built_in.own_files if self.built_in else ())]
        if _among(paths, protected) or (role == "x" and any(within(path, real) for path in protected)):
            return reasons.protected(subject())
        if scoped and role != "k" and not self._in_scope(real, role):
            return reasons.outside_scope(subject(), self.write)
        if self.memo and scoped and role != "x":
            self.memo.written.append(real)
        return None

    def _is_repository(self, real: str) -> bool:
        """Whether removing it takes the project's history. A stale lock or a hook is no part of that."""
        top = worktrees.find_top(self.real_project) or self.real_project
        for folder in (f"{top}/.git", worktrees.common_folder(top)):
            part = real[len(folder) + 1 :].partition("/")[0]
            if real == folder or (within(real, folder) and part in ("objects", "refs", "HEAD", "packed-refs", "*")):
                return not real.endswith(".lock")
        return False

    def _is_secret(self, path: str) -> bool:
        if path.startswith(self.home + "/.") and not path.endswith(_PUBLIC) and self._home_secrets.find([path]):
            return True
        if not secrets.is_secret_name(path):
            return False
        return secrets.is_secret_file(path) if os.path.exists(path) else secrets.is_secret_content(path, b"")

    def _in_scope(self, real: str, role: str) -> bool:
        if self._scope.fullmatch(real):
            return True
        if (self.is_scratch(real) and not (role == "x" and real in self._temporary)) or self._added.fullmatch(real):
            return True
        # Writing into a folder above the scope, as `mkdir -p` and `find .` do, may well stay within the scope.
        return role == "i" and self.in_project(real) and any(within(path, real) for path in self._scope_roots)

    @cached_property
    def trees(self) -> list[str]:
        return worktrees.in_every_worktree(self.real_project) if self.built_in else [self.real_project]

    @cached_property
    def real_project(self) -> str:
        return os.path.realpath(self.project)

    @cached_property
    def _real_home(self) -> str:
        return os.path.realpath(self.home)

    @cached_property
    def _home_secrets(self) -> PathRules:
        rules = [Rule("deny", "", "", "Read", pattern) for pattern in secrets.SECRET_HOME_FILES]
        return PathRules(rules, self.project, self.home)

    @cached_property
    def _opened(self) -> PathRules:
        """Allow rules and exceptions that name a file. `Read(src/**)` is not about a secret."""
        reads = [rule for rule in self.rules if rule.tool == "Read"]
        named = [rule for rule in reads if (rule.action == "allow") != rule.pattern.startswith("!")]
        opened = [rule.replace(action="allow", pattern=rule.pattern.removeprefix("!")) for rule in named]
        opened = [rule for rule in opened if os.path.basename(rule.pattern).strip("*.")]
        files = [rule for rule in opened if not os.path.isdir(self._named_by(rule.pattern))]
        return PathRules(files, self.project, self.home)

    @cached_property
    def _temporary(self) -> list[str]:
        return [os.path.realpath(folder) for folder in (*TEMPORARY, os.environ.get("TMPDIR") or "/tmp")]

    @cached_property
    def _governing(self) -> list[str]:
        return [path for name in self._governing_names for path in self.spellings(os.path.join(*self._rooted(name)))]

    @cached_property
    def _added(self) -> "Pattern[str]":
        folders = self.built_in.added_folders if self.built_in else ()
        return compile_any(anchored(*self._rooted(entry), True, follow=True) for entry in folders)

    @cached_property
    def _scope(self) -> "Pattern[str]":
        # A link inside the project must not carry the scope out of it.
        entries = [self._rooted(entry) for entry in (("",) if self.write is None else self.write)]
        return compile_any(anchored(root, entry, True, follow=root != self.project) for root, entry in entries)

    @cached_property
    def _scope_roots(self) -> list[str]:
        return [os.path.realpath(os.path.join(*self._rooted(entry))) for entry in self.write or ()]

    def _named_by(self, pattern: str) -> str:
        return os.path.join(*self._rooted(pattern.removeprefix("/")))

    def _rooted(self, entry: str) -> tuple[str, str]:
        if entry == "~" or entry.startswith("~/"):
            return self.home, entry[2:]
        return "/" if entry.startswith("/") else self.project, entry


def _among(paths: Sequence[str], protected: Sequence[str]) -> bool:
    """Whether a path is protected or lies in a protected folder. Case is ignored, as it usually is on macOS."""
    folders = tuple(f"{path}/".lower() for path in protected)
    return any(f"{path}/".lower().startswith(folders) for path in paths)
