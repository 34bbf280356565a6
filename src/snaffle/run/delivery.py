"""Applying a finished run's changes to the user's project, if they pass on the files as they are now."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from snaffle.files import atomic_write
from snaffle.guard import sensors_for
from snaffle.harness import Harness
from snaffle.run.baseline import Baseline
from snaffle.run.project_state import ProjectState
from snaffle.run.run import Run
from snaffle.run.runner import Runner
from snaffle.run.sandbox_config import confinement, policy_of
from snaffle.run.workspaces import open_workspace, work_folder
from snaffle.sandbox import Sandbox
from snaffle.secrets import redact
from snaffle.sensors import needs_model
from snaffle.store import Journal, Store
from snaffle.task import Task
from snaffle.versioned import load_versioned
from snaffle.workspace import apply, commits
from snaffle.workspace.apply import Landing
from snaffle.workspace.merge import plan
from snaffle.workspace.project_tree import ProjectTree
from snaffle.workspace.tree import Change

ROUNDS = 3
INPUTS = "inputs.json"


@dataclass(frozen=True)
class TaskInputs:
    paths: list[str]
    version: Literal[1] = 1


INPUT_NAMES = TypeAdapter(TaskInputs)


async def deliver(
    run: Run, runner: Runner, task: Task, harness: Harness, began: ProjectState | None
) -> tuple[Run, Landing]:
    """Land a run's changes, or hold them as a patch. A run whose changes can't land then needs a person."""
    project, folder = harness.root, run_folder(runner.store, harness.root, run.id)
    changes = for_project(run.changes, task.files or (), project)
    if not run.succeeded or task.project_commit:
        return run, hold(changes, folder, project)
    objection = await _objection(changes, run.id, runner, task, harness, began) if changes else ""
    if objection:
        landing = hold(changes, folder, project)
    else:
        # Until the changes have landed, a kill must not leave the run listed as done.
        runner.store.finish(run.id, "interrupted", runner.store.result(run.id))
        landing = land(changes, project, folder)
    if objection or landing.problem:
        run = replace(run, status="needs_human", reason=redact(objection or landing.problem))
    run.save(runner.store)
    return run, landing


def land(changes: Sequence[Change], project: Path, folder: Path) -> Landing:
    """Land a run's changes, so that its branch, if it has one, can be merged."""
    landing = apply.land(changes, project, folder)
    if landing.landed and changes:
        commits.stage(project, f"snaffle/{folder.name}")
    return landing


def hold(changes: Sequence[Change], folder: Path, project: Path) -> Landing:
    return Landing(False, patch=apply.hold(changes, folder, project) if changes else None)


def run_folder(store: Store, project: Path, run: str) -> Path:
    """The folder with a run's patch, or the record of its landing. An SDK's id, which may be any text, is hashed."""
    name = run if run.isascii() and run.isalnum() else sha256(run.encode(errors="replace")).hexdigest()
    return apply.folder_of(store.folder, project) / name


def for_project(changes: Iterable[Change], inputs: Iterable[str], project: Path) -> list[Change]:
    """A run's changes as the project sees them: a task's own input files were never there, so there they are new."""
    foreign = {path for path in inputs if not (project / path).exists()}
    adjusted = (replace(change, before=None) if change.path in foreign else change for change in changes)
    return [change for change in adjusted if change.before or change.after]


def keep_inputs(task: Task, folder: Path) -> None:
    """Note the names of a task's own files beside its held changes, for `for_project` once the task is gone."""
    if task.files:
        atomic_write(folder / INPUTS, INPUT_NAMES.dump_json(TaskInputs(list(task.files))))


def kept_inputs(folder: Path) -> list[str]:
    file = folder / INPUTS
    return load_versioned(file, INPUT_NAMES, "Remove the file.").paths if file.exists() else []


async def _objection(
    changes: Sequence[Change], run: str, runner: Runner, task: Task, harness: Harness, checked: ProjectState | None
) -> str:
    """Why the changes must not land on what the user has made of the project meanwhile."""
    now = ProjectState.of(harness.root)
    if checked and now.branch != checked.branch:
        here, there = (state.branch or "a detached HEAD" for state in (now, checked))
        return f"The run began on {there}, and you are on {here} now. Switch back before you take its changes."
    if task.files is not None or not (harness.sensors or task.check) or now == checked:
        return ""
    for _ in range(ROUNDS):
        if failures := await _failures_when_merged(changes, run, runner, task, harness):
            return f"The changes pass alone, but not together with what you changed meanwhile.\n{failures}"
        # Untracked files are not watched again: a server's log would never let the changes land.
        checked, now = now, ProjectState.of(harness.root)
        if (now.branch, now.tracked) == (checked.branch, checked.tracked):
            return ""
        if now.branch != checked.branch:
            break
    return "The project kept changing while the merged result was being checked."


async def _failures_when_merged(
    changes: Sequence[Change], run: str, runner: Runner, task: Task, harness: Harness
) -> str:
    steps, conflicts = plan(changes, ProjectTree(harness.root))
    if conflicts:
        return ""  # Landing reports these.
    store = runner.store
    # Judges and the built-in sensors look at the agent's own changes, which are the same.
    settings = harness.settings.model_copy(
        update={
            "sensors": tuple(each for each in harness.sensors if not needs_model([each])),
            "watch": harness.settings.watch.model_copy(update={"tests": False}),
        }
    )
    as_on_disk = replace(harness, files={}, settings=settings)
    workspace = await open_workspace(
        work_folder(store, f"{run}-merged"), task, as_on_disk, (*runner.hidden, store.folder)
    )
    try:
        workspace.apply({step.path: step.after for step in steps})
        limits = confinement(harness, policy_of(harness))
        async with Sandbox(runner.backend, workspace, limits) as sandbox, Baseline(sandbox) as before:
            found = await sensors_for(as_on_disk, sandbox, Journal(), before=before).at_finish(task.check, "")
    finally:
        await asyncio.to_thread(workspace.remove)
    # What a person has settled for the run's own files is not asked again.
    return "\n".join(str(each) for each in found if each.verdict.action == "deny")
