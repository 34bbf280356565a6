"""`snaffle sync`: the export, set against the disk and landed like a run's changes, so that it can be undone."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snaffle.errors import InputError, SandboxError
from snaffle.git import git, names
from snaffle.harness import Harness, layout
from snaffle.harness.export import AGENTS, Export, export
from snaffle.harness.read.collect import MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES
from snaffle.harness.synced import SyncRecord
from snaffle.store import state_folder
from snaffle.text import some
from snaffle.workspace.diff import file_diff
from snaffle.workspace.history import History
from snaffle.workspace.project_tree import BlockedError, ProjectTree
from snaffle.workspace.tree import Change, Entry

KIND = "sync"


@dataclass(frozen=True)
class SyncPlan:
    project: Path
    agents: tuple[str, ...]
    changes: tuple[Change, ...]
    notes: tuple[str, ...]
    blocked: dict[str, str]
    warnings: tuple[str, ...]
    """From reading the harness."""

    @property
    def diff(self) -> str:
        return "".join(file_diff(change.path, change.before, change.after) for change in self.changes)


def plan(project: Path, agents: Collection[str] = ()) -> SyncPlan:
    """The changes that a sync would make, by default for the agents of the last sync, or all. It writes nothing."""
    harness = Harness.load(project)
    agents = agents or (() if layout.SYNCED in harness.files else AGENTS)
    tree, real = ProjectTree(harness.root), harness.origin.real
    ignored = _ignored(harness.root, {layout.SYNCED, *map(real, harness.files)})
    # Where the record itself stays out of git, so do the copies, and nothing is too personal for them.
    withheld = set() if layout.SYNCED in ignored else {path for path in harness.sources if real(path) in ignored}
    result = export(harness, *agents, withheld=withheld)
    if obstacles := _obstacles(result, harness, tree):
        result = export(harness, *agents, withheld=withheld, obstacles=obstacles)
    _check_size(result, harness)
    changes = _changes(result, harness, tree)
    notes = [*result.notes, *_left_behind(harness, withheld)]
    if layout.SYNCED not in ignored and (unseen := _ignored(harness.root, (c.path for c in changes if c.after))):
        notes.append(f"Git ignores these copies, so --check fails in a fresh clone: {some(unseen)}")
    synced = tuple(name for name in AGENTS if name in agents or name in SyncRecord.read(harness.files).agents)
    return SyncPlan(harness.root, synced, changes, tuple(notes), dict(result.blocked), harness.warnings)


def write(plan: SyncPlan) -> None:
    if plan.changes:
        History(state_folder(), plan.project).record(KIND, plan.changes, summary=f"for {', '.join(plan.agents)}")


def sync(project: Path, agents: Collection[str] = ()) -> SyncPlan:
    """Plan and write."""
    # The copies of a sync that was killed halfway would otherwise pass for the user's own files.
    History(state_folder(), project).recover()
    planned = plan(project, agents)
    write(planned)
    return planned


def _changes(result: Export, harness: Harness, tree: ProjectTree) -> tuple[Change, ...]:
    changes: dict[str, Change] = {}
    copies = result.origins.keys() - harness.sources.keys() - result.blocked.keys()
    for path in {*result.files, *result.removed, *copies}:
        place = _real(tree, path)
        before, content = tree.read(place), result.files.get(path, harness.files.get(path))
        after = None if path in result.removed or content is None else Entry(content, before.mode if before else "file")
        if after and path in copies:
            runnable = (harness.root / result.origins[path]).stat().st_mode & stat.S_IXUSR
            after = Entry(after.content, "executable" if runnable else "file")
        # Through a link, one agent's stale copy may be another's fresh one.
        if before != after and (after or place not in changes):
            changes[place] = Change(place, before, after)
    return tuple(changes[place] for place in sorted(changes))


def _obstacles(result: Export, harness: Harness, tree: ProjectTree) -> dict[str, str]:
    """The paths that can't be written, each with its cause, which reading the harness did not show."""
    found, taken = {}, dict[str, str]()
    for path in (*result.files, *result.removed):
        place = _real(tree, path)
        try:
            there = tree.read(place)
            if (there and there.content) != harness.files.get(path) or any(tree.in_the_way(place)):
                found[path] = "has something of yours in its place. Move that away."
            elif path in result.files and result.files[twin := taken.setdefault(place, path)] != result.files[path]:
                found[path] = f"is, through a link, the same file as {twin}. Replace the link."
        except (BlockedError, OSError):
            found[path] = "can't be read, or lies outside the project through a link. Replace it."
    if layout.SYNCED in found:
        raise InputError(f"{layout.SYNCED} {found[layout.SYNCED]}")
    return found


def _real(tree: ProjectTree, path: str) -> str:
    """The path with its links resolved. Sync writes to a link's target, and leaves the link."""
    return os.path.relpath(os.path.realpath(tree.root / path), tree.root)


def _check_size(result: Export, harness: Harness) -> None:
    """Refuse copies that would make the harness too large to load, which would lose the user's rules."""
    sizes = {path: len(content) for path, content in {**harness.files, **result.files}.items()}
    for path in result.removed:
        sizes.pop(path, None)
    if (
        len(sizes) > MAX_FILES
        or sum(sizes.values()) > MAX_TOTAL_BYTES
        or max(sizes.values(), default=0) > MAX_FILE_BYTES
    ):
        limit = f"{MAX_FILES:,} files, {MAX_TOTAL_BYTES >> 20} MiB, or {MAX_FILE_BYTES >> 20} MiB in one file"
        fix = "Link the agents' skills folders to one another, or move data out of them."
        raise InputError(f"With its copies the harness would be over {limit}. {fix}")


def _ignored(project: Path, paths: Iterable[str]) -> set[str]:
    listing = b"\0".join(os.fsencode(f"./{path}") for path in paths if layout.in_project(path))
    with suppress(SandboxError):  # no repository, or nothing is ignored
        found = git(project, "check-ignore", "-z", "--stdin", stdin=listing)
        return {name.removeprefix("./") for name in names(os.fsdecode(found))}
    return set()


def _left_behind(harness: Harness, withheld: Collection[str]) -> list[str]:
    parts: tuple[Any, ...] = (
        *harness.instructions,
        *harness.skills,
        *harness.subagents,
        *harness.commands,
        *harness.mcp_servers,
    )
    used = {part.path for part in (*parts, *harness.hooks)} | {rule.source.rpartition(":")[0] for rule in harness.rules}
    personal = {path for path in used if layout.is_personal(path)} | (used & set(withheld))
    return [f"Personal or ignored by git, so not copied: {some(personal)}"] if personal else []
