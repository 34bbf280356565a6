"""Which paths of a view the rules keep from being read or changed."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from heapq import nsmallest
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from pathspec import GitIgnoreSpec

from snaffle.rules import Policy
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import parents

MANY_PATHS = 2000


@dataclass(frozen=True)
class Confinement:
    """What a sandbox may reach and use."""

    read: tuple[str, ...] = ()
    """Paths to read, besides the project, the system and the toolchains."""
    env: tuple[str, ...] = ()
    """Variables to pass on."""
    network: tuple[str, ...] = ()
    """Hosts to reach: `example.com`, `*.example.com` or `example.com:8443`."""
    write: tuple[str, ...] | None = None
    """What may change in the project. None is all of it."""
    policy: Policy | None = None
    seconds: float = 120
    memory_mb: int = 4096
    output_kb: int = 1024
    disk_mb: int = 10_240


ANY_NAME = "\x01"
"""A name that only a wildcard matches: a rule that covers it covers the whole folder."""


def fixed_part(pattern: str) -> str:
    """The path before the first part that has a wildcard."""
    return re.sub(r"[^/]*[*?\[{].*", "", pattern, flags=re.S)


def denies_reading(policy: Policy | None) -> bool:
    return policy is not None and any(rule.action == "deny" and rule.tool == "Read" for rule in policy.rules)


class PathPolicy:
    """The rules and the write scope, applied to a view. In a monorepo its paths start at the top of the repository."""

    def __init__(self, workspace: Workspace, confinement: Confinement) -> None:
        self._workspace, self._policy = workspace, confinement.policy
        self._scope = confinement.write
        # Asked of the rule engine, so that a scope means here what it means there.
        self._scoped = Policy((), workspace.path, Path.home(), self._scope)
        self.forbidden = cache(self._forbidden)
        self.active = self._policy is not None or self._scope is not None

    def secret(self, path: str) -> bool:
        return self._policy is not None and self._policy.unreadable(self._absolute(self._policy, path))

    def secrets(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths that a rule keeps from being read."""
        return set(filter(self.secret, self._named(list(paths), ("Read",))))

    def must_undo(self, path: str) -> bool:
        """Whether a change to a path is undone at once. A forbidden build product may stay until the sandbox closes."""
        if not self.forbidden(path):
            return False
        if path in self._workspace.view.files or self._denied(path):
            return True
        ignored = (spec.match_file(path.removeprefix(top)) for top, spec in self._ignores if path.startswith(top))
        return not any(ignored) and self._workspace.view.overlay.kind_of(path) in (None, "data")

    def frozen(self) -> tuple[str, ...]:
        """The fewest files and folders that cover what must not change; shallow ones first, and never a link."""
        view, mounted, prefix = self._workspace.view, self._workspace.manifest.mounted, self._workspace.prefix
        inside = [path for path in (*view.files, *view.folders) if path.startswith(prefix)]
        paths = set(self._named(inside, ("Read", "Edit")))
        if self._scope is not None:
            paths.update(nsmallest(MANY_PATHS, inside, key=lambda path: path.count("/")))
        files = paths - view.folders
        # A mounted folder is put in the view later, for which its parents must be open.
        holders = {
            top for path in (*(each for each in files if not self.forbidden(each)), *mounted) for top in parents(path)
        }
        closed = {path for path in (paths & view.folders) - holders if self._closed(path)}
        closed |= set(filter(self.forbidden, files))
        tops = {path for path in closed if closed.isdisjoint(parents(path))}
        tops = {path for path in tops if (S_ISDIR if path in view.folders else S_ISREG)(view.tree.mode(path))}
        tops |= {path for path in mounted if self._denied(f"{path}/{ANY_NAME}")}
        return tuple(sorted(tops, key=lambda path: (path.count("/"), path)))

    @cached_property
    def _ignores(self) -> list[tuple[str, GitIgnoreSpec]]:
        files = {top: self._workspace.view.base.read(f"{top}.gitignore") for top in ("", self._workspace.prefix)}
        lines = {top: file.content.decode(errors="replace").splitlines() for top, file in files.items() if file}
        return [(top, GitIgnoreSpec.from_lines(each)) for top, each in lines.items()]

    def _named(self, paths: list[str], tools: tuple[str, ...]) -> list[str]:
        """Of many paths, those that hold a word of some deny rule. The engine is too slow to be asked about all."""
        if len(paths) <= MANY_PATHS:
            return paths
        if not (policy := self._policy):
            return []
        rules = [rule for rule in policy.rules if rule.action == "deny" and rule.tool in tools]
        patterns = [rule.pattern for rule in rules if not rule.pattern.startswith("!")]
        patterns += policy.protected if "Edit" in tools else ()
        # A pattern may lead through a link, to a place of another name.
        starts = {start_of(policy, pattern) for pattern in patterns}
        top, project = self._workspace.top, self._workspace.path
        words = {*map(_last_word, patterns), *(path.name for path in starts - {project} if top in path.parents)}
        # Such a pattern may match by the project's own place alone.
        if any(not _last_word(each) or (each[:1] in "/~$" and _last_word(each) in str(top)) for each in patterns):
            return paths
        search = re.compile("|".join(re.escape(word.lower()) for word in words) or "(?!)").search
        return [path for path in paths if search(path.lower())]

    def _absolute(self, policy: Policy, path: str) -> Path:
        return Path(os.path.normpath(f"{policy.project}/{self._workspace.relative(path)}"))

    def _forbidden(self, path: str) -> bool:
        if self._denied(path) or not path.startswith(self._workspace.prefix):
            return True
        call = {"file_path": f"{self._workspace.top}/{path}"}
        return self._scope is not None and self._scoped.decide("Write", call).action == "deny"

    def _denied(self, path: str) -> bool:
        return self._policy is not None and self._policy.unwritable(self._absolute(self._policy, path))

    def _closed(self, folder: str) -> bool:
        """Whether nothing can ever be written in a folder."""
        project, here = self._workspace.path, self._workspace.top / folder
        starts = [Path(os.path.normpath(project / Path(fixed_part(each)).expanduser())) for each in self._scope or ()]
        may_hold = any(start.is_relative_to(here) or here.is_relative_to(start) for start in starts)
        return self._denied(f"{folder}/{ANY_NAME}") or (self._scope is not None and not may_hold)


def start_of(policy: Policy, pattern: str) -> Path:
    """The real place that a rule's pattern names before its first wildcard."""
    fixed = fixed_part(pattern)
    for mark, folder in (("//", Path("/")), ("~/", policy.home), ("$HOME/", policy.home)):
        if fixed.startswith(mark):
            return (folder / fixed.removeprefix(mark)).resolve()
    return (policy.project / fixed.lstrip("/")).resolve()


def _last_word(pattern: str) -> str:
    """Text that every path which the pattern matches holds, or nothing."""
    words = re.findall(r"[\w.-]*\w[\w.-]*", re.sub(r"\$\{?HOME|\[[^/]*\]|\{.*\}", "*", pattern))
    return words[-1] if words else ""
