"""Writes that wait for a person, and what happens when one is approved."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any

from snaffle.errors import InputError, SnaffleError
from snaffle.memory.entry import MemoryEntry, Scope
from snaffle.memory.forgetting import forget, mark
from snaffle.memory.repository import Repository
from snaffle.oversight import Request
from snaffle.store import Store
from snaffle.workspace.diff import file_diff
from snaffle.workspace.history import History
from snaffle.workspace.tree import Entry as File

REFUSED = "refused by a person"


@dataclass(frozen=True)
class PendingWrite:
    content: dict[str, Any]
    shown: str


def to_keep(repository: Repository, entry: MemoryEntry, replaced: Sequence[MemoryEntry]) -> PendingWrite:
    """A request to store an entry. It names what the memory holds now, so a late approval undoes no newer change."""
    held = {path: _digest(repository.get(path)) for path in (entry.path, *(each.path for each in replaced))}
    lines = [f"Replaces {each.path}:\n{_marked('-', each.text)}" for each in replaced]
    content = _about(repository, entry.path) | {"do": "keep", "text": entry.text, "source": entry.source, "held": held}
    return PendingWrite(content, "\n".join([f"Remember {entry.path}:\n{_marked('+', entry.text)}", *lines]))


def to_forget(repository: Repository, entry: MemoryEntry) -> PendingWrite:
    held = {entry.path: _digest(repository.get(entry.path))}
    content = _about(repository, entry.path) | {"do": "forget", "held": held}
    return PendingWrite(content, f"Forget {entry.path} for good:\n{_marked('-', entry.text)}")


def to_instruct(project: Path, path: str, text: str) -> PendingWrite:
    before = _read(project, path)
    content = {"do": "instruct", "path": path, "text": text, "held": sha256(before).hexdigest()}
    return PendingWrite(content, file_diff(path, File(before), File(text.encode())).rstrip("\n"))


def carry_out(store: Store, project: Path, request: Request) -> str:
    """Do what a person has approved."""
    content, path = request.content, request.content["path"]
    stale = SnaffleError(f"{path} has changed since this was asked, so nothing was done. Refuse the request.")
    if content["do"] == "instruct":
        if sha256(_read(project, path)).hexdigest() != content["held"]:
            raise stale
        History(store.folder, project).write("memory", {project / path: content["text"].encode()}, summary=path)
        return f"Wrote {path}."
    repository = _repository(store, project, content)
    with repository.atomically():
        if any(_digest(repository.get(each)) != digest for each, digest in content["held"].items()):
            raise stale
        if content["do"] == "keep":
            entry = MemoryEntry(path, content["text"], source=content["source"])
            supersede(repository, entry, list(content["held"]), "approved")
            return f"Remembered {path}."
    forget(repository, [path])
    return f"Forgot {path}."


def refuse(store: Store, project: Path, request: Request) -> None:
    """Take an unchecked memory that a person has refused out of every search. `revert` can bring it back."""
    content = request.content
    if content.get("do") != "keep":
        return
    repository = _repository(store, project, content)
    with repository.atomically():
        entry = repository.get(content["path"])
        if entry and not entry.checked and entry.text == content["text"]:
            repository.remove(entry.path, change=REFUSED)


def was_refused(repository: Repository, entry: MemoryEntry) -> bool:
    changes = pairwise(repository.history(entry.path))
    return any(after.change == REFUSED and before.entry.text == entry.text for before, after in changes)


def supersede(repository: Repository, entry: MemoryEntry, paths: Sequence[str], change: str = "written") -> None:
    with repository.atomically():
        for path in paths:
            if path != entry.path:
                repository.remove(path, entry.source, f"superseded by {entry.path}")
        repository.put(entry, change)


def _repository(store: Store, project: Path, content: dict[str, Any]) -> Repository:
    return Repository(store, Scope(project, content["agent"], content["user"], content.get("subject", "")))


def _about(repository: Repository, path: str) -> dict[str, Any]:
    return {
        "agent": repository.scope.agent,
        "user": repository.scope.user,
        "subject": repository.scope.subject,
        "path": path,
        "mark": mark(repository, path),
    }


def _digest(entry: MemoryEntry | None) -> str:
    return sha256(entry.text.encode()).hexdigest() if entry else ""


def _marked(sign: str, text: str) -> str:
    return "\n".join(sign + line for line in text.splitlines())


def _inside(project: Path, path: str) -> Path:
    file = (project / path).resolve()
    if not file.is_relative_to(project.resolve()):
        raise InputError(f"{path} leads out of the project, so it can't be written as a memory.")
    return file


def _read(project: Path, path: str) -> bytes:
    file = _inside(project, path)
    return file.read_bytes() if file.is_file() else b""
