"""A run for the user's project, from its start to its ending, and what can be done with it afterwards."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from snaffle.errors import InputError, OverBudgetError, SnaffleError, StoreError
from snaffle.harness import Harness
from snaffle.memory import remember_run
from snaffle.oversight import Queue, Trust
from snaffle.run.delivery import deliver, for_project, hold, keep_inputs, kept_inputs, land, run_folder
from snaffle.run.ending import STOPPED, keep_stopped, last_result
from snaffle.run.liveness import dead_runs
from snaffle.run.pause import Pause, Retry
from snaffle.run.post_run import after_run, require_unpaused
from snaffle.run.run import Run, Status
from snaffle.run.runner import Runner
from snaffle.run.workspaces import work_folder
from snaffle.secrets import redact
from snaffle.store import Stop, Store
from snaffle.task import Task
from snaffle.workspace import apply, commits
from snaffle.workspace.apply import Landing
from snaffle.workspace.copy import Workspace
from snaffle.workspace.history import History

log = logging.getLogger(__name__)

DIED = "Its process died before the run had ended."


async def run_in_project(runner: Runner, task: Task, harness: Harness) -> tuple[Run, Landing]:
    """Run a task and deliver its changes. If an error or an interrupt stops it, `ending_of` still has its ending."""
    store = runner.store
    History(store.folder, harness.root).recover()
    require_unpaused(store, harness)
    pause = Pause.of(runner, task, harness)
    with pause.claimed(store):
        pause = Pause.load(store, pause.run) or pause  # The same job again goes on where it stopped.
        pause.save(store)
        return await _go_on(pause, runner, task, harness)


async def resume(pause: Pause, runner: Runner, today: Harness) -> tuple[Run, Landing]:
    """Go on from the step at which a run stopped. If that fails, it can be resumed again."""
    with pause.claimed(runner.store):
        pause.require_current(runner.store)
        runner = replace(runner, job=pause.job, hidden=pause.hidden)
        harness = pause.harness(today)
        if runner.identify(pause.task, harness) != pause.run:
            raise InputError(f"Run {pause.run} can't go on with this model or snaffle. See: snaffle runs drop --help")
        return await _go_on(pause, runner, pause.task, harness)


def drop(pause: Pause, store: Store) -> Path | None:
    """Give up a run that could go on, and free its workspace. Its changes wait in the patch that is returned."""
    with pause.claimed(store):
        pause.require_current(store)
        if store.result(pause.run):
            raise InputError(f"Run {pause.run} has finished its work. To land it: snaffle runs resume {pause.run}")
        store.stop(pause.run, Stop("interrupted", "the run was dropped", time.time()))
        return _stopped(store, pause, "cancelled", "The run was dropped.", resumable=False).patch


def apply_run(store: Store, run: str) -> Landing:
    """Merge a run's held changes into the project, on the user's word alone. `undo_run` takes them out again."""
    project = Path(store.find(run)["project"])
    folder = run_folder(store, project, run)
    if not (folder / apply.PATCHES[apply.LANDING]).exists() or not last_result(store, run):
        raise InputError(f"Run {run} holds no changes: it made none, or they have landed. See: snaffle runs show {run}")
    pause = Pause.load(store, run)
    inputs = (pause.task.files or ()) if pause else kept_inputs(folder)
    if pause and not store.result(run):
        drop(pause, store)
    result = last_result(store, run)
    assert result
    landing = land(for_project(result.changes, inputs, project), project, folder)
    if landing.conflicts:
        raise SnaffleError(f"{landing.problem[:-1]}, so nothing was changed. See {landing.patch}")
    return landing


def undo_run(store: Store, run: str, project: Path) -> Landing:
    undone = apply.undo(project, run_folder(store, project, run))
    if undone.landed:
        commits.unstage(project, f"snaffle/{run}")
        Trust(store, project).revoke(run, f"you undid run {run}")
    return undone


def reap(store: Store) -> None:
    """Mark the runs whose process has died as interrupted, and hold what they had changed."""
    for run in dead_runs(store):
        if not (row := store.get(run)) or row["status"] != "unfinished":
            continue
        cancelled = _cancellation(store, run, row["started"])
        store.stop(run, Stop("died", DIED, time.time()))
        store.finish(run, "interrupted", None)
        if pause := Pause.load(store, run):
            with suppress(SnaffleError), pause.claimed(store):
                if cancelled:
                    _stopped(store, pause, "cancelled", cancelled, resumable=False)
                else:
                    _stopped(store, pause, "interrupted", DIED, resumable=True)


async def _go_on(pause: Pause, runner: Runner, task: Task, harness: Harness) -> tuple[Run, Landing]:
    store, began = runner.store, time.time()
    pause.rewind(store)
    try:
        run = await runner.run(task, harness, branch=True)
    except StoreError:
        raise  # Nothing can be recorded, and all that it takes to go on is saved already.
    except (SnaffleError, asyncio.CancelledError) as error:
        _cut_short(store, pause, harness, error, began)
        raise
    folder = run_folder(store, harness.root, run.id)
    run, landing = await deliver(run, runner, task, harness, pause.began)
    if run.request:
        keep_stopped(run, folder)
        replace(pause, request=run.request).save(store)
    else:
        _close(store, pause, retry=not run.succeeded)
        _remember(runner, task, harness, run)
        after_run(store, harness, run.id)
    return run, landing


def _cut_short(store: Store, pause: Pause, harness: Harness, error: BaseException, began: float) -> None:
    """End a run that an error or an interrupt has stopped. It stays resumable if it has paid for a call."""
    if not (row := store.get(pause.run)):
        Pause.remove(store, pause.run)
        return
    resumable = bool(row["calls"])
    if isinstance(error, asyncio.CancelledError):
        if not (cancelled := _cancellation(store, pause.run, began)):
            store.stop(pause.run, Stop("interrupted", "the run was cancelled", time.time()))
        _stopped(store, pause, "cancelled", cancelled or "The run was cancelled.", resumable=False)
    elif isinstance(error, OverBudgetError):
        _stopped(store, pause, "over_budget", str(error), resumable)
    else:
        _stopped(store, pause, "interrupted", str(error), resumable)
    after_run(store, harness, pause.run)


def _cancellation(store: Store, run: str, since: float) -> str:
    """Who asked for the run to stop, if someone did through the server."""
    asked = (stop.text for stop in store.stops(run) if stop.kind == "interrupted" and stop.time >= since)
    return next((f"{text.removesuffix('.')}." for text in asked), "")


def _stopped(store: Store, pause: Pause, status: Status, cause: str, resumable: bool) -> Landing:
    """End a run that did not finish. What it had changed waits as a patch."""
    place, folder = work_folder(store, pause.run), run_folder(store, pause.project, pause.run)
    workspace = Workspace.open(place) if Workspace.exists(place) else None
    row = store.find(pause.run)
    changes = workspace.changes() if workspace else ()
    run = Run(pause.run, pause.task.id, row["harness"], status, reason=redact(cause), changes=changes)
    landing = hold(for_project(changes, pause.task.files or (), pause.project), folder, pause.project)
    if resumable:
        keep_stopped(run, folder)
        store.finish(run.id, status, None)
    else:
        run.save(store)
        if workspace:
            workspace.remove()
        _close(store, pause, retry=True)
    return landing


def _close(store: Store, pause: Pause, retry: bool) -> None:
    """Remove what a run needed to go on. A deferred request outlives its run."""
    folder = run_folder(store, pause.project, pause.run)
    keep_inputs(pause.task, folder)
    if retry:
        Retry.of(pause).save(folder)
    (folder / STOPPED).unlink(missing_ok=True)
    Pause.remove(store, pause.run)
    queue = Queue(store)
    queue.withdraw(ticket for ticket in queue.of_run(pause.run) if not ticket.request.deferred)


def _remember(runner: Runner, task: Task, harness: Harness, run: Run) -> None:
    try:
        remember_run(
            runner.store,
            harness,
            run.id,
            task=task.instruction,
            status=run.status,
            output=run.output,
            changed=run.changed,
            trace=run.trace,
            requester=runner.requester(harness),
        )
    except SnaffleError as error:  # The user must still hear what has landed.
        log.warning("Warning: the run was not remembered: %s", error)
