"""How a run ended, where its work is, and what can be done next. The terminal, the API and the page all say this."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.run.delivery import run_folder
from snaffle.run.pause import Pause, Retry
from snaffle.run.run import STORED, Run
from snaffle.store import Store
from snaffle.text import some
from snaffle.versioned import load_versioned
from snaffle.workspace import apply
from snaffle.workspace.patch import how_to_take

STOPPED = "stopped.json"
Action = Literal["answer", "resume", "apply", "download", "undo", "retry", "drop"]
Work = Literal["none", "landed", "partly", "held", "undone", "elsewhere"]
WHERE: dict[Work, str] = {
    "none": "No file was changed.",
    "landed": "Changed in your project: {files}.",
    "partly": "Its landing was interrupted after it had changed {files}. The next run here takes that back.",
    "held": "Your files are as they were. The changes to {files} wait.",
    "undone": "Its changes to {files} were undone.",
    "elsewhere": "It changed {files}.",
}


@dataclass(frozen=True)
class NextStep:
    action: Action
    label: str
    command: str


@dataclass(frozen=True)
class RunEnding:
    status: str
    cause: str
    """Why it is not plainly done."""
    work: Work
    """`elsewhere`: in a job's own workspace, or made in place by the user's own agent."""
    where: str
    """The same, as a sentence."""
    patch: str | None
    request: str | None
    next_steps: tuple[NextStep, ...]


def ending_of(store: Store, run: str) -> RunEnding:
    """A run's ending as it stands now. It reads none of the trace."""
    if not (row := store.get(run)):
        raise InputError(f"There is no run {run}. See: snaffle runs")
    if row["status"] == "unfinished":
        return RunEnding("unfinished", "", "none", "It has not ended.", None, None, ())
    folder, result = run_folder(store, Path(row["project"]), run), last_result(store, run)
    changed = result.changed if result else []
    patch = folder / apply.PATCHES[apply.LANDING]
    work: Work = "elsewhere" if changed else "none"
    if landed := apply.landed(folder):
        work, changed = "landed", [change.path for change in landed]
    elif written := apply.half_landed(folder):
        work, changed = "partly", written
    elif patch.exists():
        work = "held"
    elif changed and folder.exists() and row["role"] == "run":
        work = "undone"
    cause = result.reason if result else next((stop.text for stop in reversed(store.stops(run))), "")
    request = result.request if result else ""
    if not result and (pause := Pause.load(store, run)):
        request = pause.request
    files = some(changed)
    offered: dict[Action, bool] = {
        "answer": bool(request),
        "resume": Pause.exists(store, run),
        "retry": Retry.exists(folder),
        "drop": Pause.exists(store, run),
        "undo": work == "landed",
        "apply": work == "held" and bool(result),
        "download": work == "held",
    }
    steps = tuple(step for step in _steps(run, request, patch) if offered[step.action])
    where = WHERE[work].format(files=files if changed else "its files")
    return RunEnding(row["status"], cause, work, where, str(patch) if work == "held" else None, request or None, steps)


def last_result(store: Store, run: str) -> Run | None:
    """A run's result without its trace. For a run that can go on, it is what the run had when it stopped."""
    if result := store.result(run):
        return STORED.validate_json(result)
    row = store.get(run)
    if row and (file := run_folder(store, Path(row["project"]), run) / STOPPED).exists():
        return replace(load_versioned(file, STORED, "Remove the file."), status=row["status"])
    return None


def keep_stopped(run: Run, folder: Path) -> None:
    """Save what a run that can go on has so far. The store has a result only for a run that is over."""
    atomic_write(folder / STOPPED, STORED.dump_json(run, exclude={"trace"}))


def _steps(run: str, request: str, patch: Path) -> list[NextStep]:
    return [
        NextStep("answer", "To read the request that it waits on", f"snaffle approvals show {request}"),
        NextStep("resume", "To go on from where it stopped", f"snaffle runs resume {run}"),
        NextStep("retry", "To start again", f"snaffle runs retry {run}"),
        NextStep("drop", "To give it up", f"snaffle runs drop {run}"),
        NextStep("undo", "To undo", f"snaffle runs undo {run}"),
        NextStep("apply", "To merge the changes into your files", f"snaffle runs apply {run}"),
        NextStep("download", "To take them", how_to_take(patch)),
    ]
