"""Sync's entries in a settings file that the user writes too. Only what differs is touched."""

from collections.abc import Sequence

from snaffle.errors import InputError
from snaffle.harness.export.target import OPENCODE_CONFIGS, OPENCODE_SCHEMA
from snaffle.harness.formats.documents import read_toml
from snaffle.harness.formats.jsonc import JsonFile
from snaffle.harness.formats.tables import Tables, TomlFile
from snaffle.harness.synced import SyncedEntry


def open_settings(path: str, content: bytes) -> JsonFile | TomlFile:
    return TomlFile(path, content) if path.endswith(".toml") else JsonFile(path, content)


def merge_entries(
    path: str, content: bytes | None, old: Sequence[SyncedEntry], new: Sequence[tuple[SyncedEntry, str | None]]
) -> bytes | None:
    """A settings file with the old entries replaced by the new ones, or None if nothing is left in it.

    Each new entry comes with the key that it must precede, if any.
    """
    file = open_settings(path, content or b"")
    if content is None and path in OPENCODE_CONFIGS:
        file.set(["$schema"], OPENCODE_SCHEMA)  # or OpenCode adds it
    meaning = repr(file.data)
    kept = {repr(entry) for entry, _ in new if not _is_ordered(entry)}
    stale = [entry for entry in reversed(old) if repr(entry) not in kept]
    for entry in stale:
        entry.withdraw(file)
    _prune(file, [*filter(_is_ordered, (*stale, *(entry for entry, _ in new)))], keep=1)
    present = Tables(file.data)
    # OpenCode's "bash": "ask" is short for {"*": "ask"}, which has room for more.
    for trail in sorted({e.at[:depth] for e, _ in new if _is_ordered(e) for depth in range(1, len(e.at))}):
        if isinstance(action := present.get(trail), str):
            file.set(trail, {"*": action})
    for entry, before in new:
        if entry.item is not None and not entry.holds(present):
            file.append(entry.at, entry.item)
        elif _is_ordered(entry) or not entry.holds(present):
            file.set(entry.at, entry.value, before)
    _prune(file, stale, keep=0)
    if content is not None and repr(file.data) == meaning:
        return content  # however it has been formatted since
    if not new and not set(file.data) - {"$schema"} and not _has_comments(file.content):
        return None
    if isinstance(file, TomlFile):
        _confirm(path, file, new)
    return file.content


def _prune(file: JsonFile | TomlFile, gone: Sequence[SyncedEntry], keep: int) -> None:
    """Remove the tables and lists that these entries left empty, but for the outermost `keep` levels."""
    for trail in sorted({e.at[: depth + 1] for e in gone for depth in range(keep, len(e.at))}, reverse=True):
        if file.get(trail) in ({}, []):
            file.remove(trail)


def _is_ordered(entry: SyncedEntry) -> bool:
    """Whether an entry's place counts, as among OpenCode's permissions. Each sync places such an entry afresh."""
    return entry.at[0] == "permission"


def _has_comments(content: bytes) -> bool:
    return any(mark in content.replace(b"://", b"") for mark in (b"#", b"//", b"/*"))


def _confirm(path: str, file: TomlFile, new: Sequence[tuple[SyncedEntry, str | None]]) -> None:
    """Check that the edited text means what was intended. An addition to TOML can change the lines below it."""
    try:
        sound = read_toml(path, file.content).data == file.data
    except InputError:
        sound = False
    if not sound:
        tables = ", ".join(sorted({f"[{entry.at[0]}]" for entry, _ in new if entry.at[1:]}))
        raise InputError(f"{path}: sync can't add to this file safely. Write {tables} with headings of their own.")
