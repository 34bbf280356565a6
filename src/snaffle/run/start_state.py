"""What a run started from, kept so that the run can become a task."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.git import ask, uncommitted
from snaffle.rules import Policy
from snaffle.secrets import is_secret_file, redact, redact_bytes
from snaffle.store import Store
from snaffle.store.retention import origin_file
from snaffle.task import Task, read_task

log = logging.getLogger(__name__)

VERSION = 1
MAX_FILES = 2000
MAX_BYTES = 16 * 2**20


@dataclass(frozen=True)
class StartState:
    task: Task
    gap: str = ""
    """Why the task's workspace is not the one that the run had. Empty when it is."""


def remember_origin(
    store: Store, run: str, task: Task, project: Path, *, hidden: Sequence[Path] = (), policy: Policy | None = None
) -> None:
    """Record what a run starts from. Only its first call counts, and a failure here is only a warning.

    Files under `hidden`, such as a task set, and those that `policy` keeps from being read are left out.
    """
    file = origin_file(store, run)
    if file.exists():
        return
    try:
        origin = _observe(task.blind(), project.resolve(), [store.folder, *hidden], policy)
        record = {"version": VERSION, "gap": origin.gap, "task": _redacted(origin.task).fields()}
        file.parent.mkdir(mode=0o700, exist_ok=True)
        atomic_write(file, json.dumps(record).encode())
    except OSError as error:
        log.warning("Warning: this run can't become a task later, as its start could not be recorded: %s", error)


def recall_origin(store: Store, run: str) -> StartState | None:
    file = origin_file(store, run)
    if not file.exists():
        return None
    try:
        record = json.loads(file.read_bytes())
        if record["version"] != VERSION:
            raise InputError(f"{file} has version {record['version']}, which this snaffle can't read. Upgrade it.")
        return StartState(read_task(record["task"], str(file)), record["gap"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged. Remove it.") from None


def _observe(task: Task, project: Path, hidden: Sequence[Path], policy: Policy | None) -> StartState:
    if task.files is not None:
        if sum(map(len, task.files.values())) > MAX_BYTES:
            return StartState(replace(task, files={}), f"its files were more than {MAX_BYTES // 2**20} MiB")
        return StartState(task)
    if task.project_commit:
        return StartState(task)
    prefix, _, commit = ask(project, "rev-parse", "--show-prefix", "--verify", "-q", "HEAD").rpartition("\n")
    if not commit:
        return StartState(task, "the project had no git commit")
    task = replace(task, project_commit=commit)
    changed = [path.removeprefix(prefix) for path in uncommitted(project, ".")]
    too_much = StartState(task, f"more than {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB were uncommitted")
    if len(changed) > MAX_FILES:
        return too_much
    closed = [(project / path).resolve() for path in hidden]
    kept = {name: project / name for name in changed if _may_keep(project / name, closed, project, policy)}
    if sum(path.stat().st_size for path in kept.values() if path.is_file()) > MAX_BYTES:
        return too_much
    files = {name: path.read_bytes() if path.is_file() else None for name, path in kept.items()}
    return StartState(
        replace(task, uncommitted={n: data for n, data in files.items() if not _grades(project, n, data)})
    )


def _grades(project: Path, name: str, content: bytes | None) -> bool:
    """Whether a file is part of some task set, which may hold graders."""
    in_task_folder = any((project / folder / "instruction.md").exists() for folder in Path(name).parents[:-1])
    return in_task_folder or (name.lower().endswith(".jsonl") and b'"grade' in (content or b"").lower())


def _may_keep(path: Path, hidden: Sequence[Path], project: Path, policy: Policy | None) -> bool:
    if path.is_symlink() or path.is_dir() or is_secret_file(str(path)) or not str(path).isprintable():
        return False
    is_hidden = any(path.is_relative_to(top) for top in hidden if project in top.parents)
    return not is_hidden and not (policy and policy.unreadable(path))


def _redacted(task: Task) -> Task:
    def text(value: str) -> str:
        return redact(value).replace("\0", "").encode(errors="replace").decode()

    return replace(
        task,
        id=text(task.id),
        instruction=text(task.instruction),
        check=task.check and text(task.check),
        files=task.files and {path: redact_bytes(content) for path, content in task.files.items()},
        uncommitted={path: content and redact_bytes(content) for path, content in task.uncommitted.items()},
    )
