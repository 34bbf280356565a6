"""`snaffle sync --undo`. A file that is as sync left it gets its bytes back. From any other, sync's part alone goes."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import layout
from snaffle.harness.export.settings import merge_entries
from snaffle.harness.kept import KeptRules
from snaffle.harness.synced import BLOCK, SyncRecord, block, is_same
from snaffle.setup.sync import KIND
from snaffle.store import state_folder
from snaffle.workspace.history import History
from snaffle.workspace.tree import Change, Entry


@dataclass(frozen=True)
class Undone:
    restored: tuple[str, ...]
    spared: tuple[str, ...]
    """Files that keep what the user changed in them since."""


def undo(project: Path) -> Undone:
    """Reverse every sync that was made on this machine, the last first."""
    history, touched, spared = History(state_folder(), project), set[str](), set[str]()
    for revision in reversed(history.list(KIND)):
        settle = partial(_settle, history.project, _records(history.project, revision.changes), spared)
        touched.update(change.path for change in history.undo(revision.id, settle))
    if touched:
        KeptRules(state_folder(), history.project).forget()
    return Undone(tuple(sorted(touched - spared)), tuple(sorted(spared)))


def _records(project: Path, steps: tuple[Change, ...]) -> list[SyncRecord]:
    """The sync record before and after one sync."""
    step = next((step for step in steps if _is(project, layout.SYNCED, step)), Change("", None, None))
    return [SyncRecord.read({layout.SYNCED: side.content} if side else {}) for side in (step.before, step.after)]


def _settle(
    project: Path, records: list[SyncRecord], spared: set[str], step: Change, now: Entry | None
) -> Entry | None:
    """What to leave in a file that changed after the sync. It is added to `spared` if it keeps an edit."""
    if now is None:
        return None  # what the user deleted stays deleted
    if step.after and is_same(now.content, step.after.content):
        return step.before  # git gave it other line ends
    spared.add(step.path)
    content: bytes | None = now.content
    before, after = records
    if path := next((path for path in after.entries if _is(project, path, step)), None):
        added = [entry for entry in after.entries[path] if entry not in before.entries.get(path, ())]
        with suppress(InputError):  # a file that can't be parsed is never rewritten
            content = merge_entries(path, now.content, added, ())
    elif step.after and (written := block(now.content)) and is_same(written, block(step.after.content)):
        earlier = block(step.before.content if step.before else None)
        content = now.content.replace(written, earlier) if earlier else BLOCK.sub(b"", now.content, 1)
    return None if content is None else replace(now, content=content)


def _is(project: Path, path: str, step: Change) -> bool:
    return os.path.realpath(project / path) == str(project / step.path)
