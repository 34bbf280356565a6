"""Opening and closing a task's workspace, for its agent or for its grader."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from snaffle.harness import Harness
from snaffle.run.sandbox_config import backend_for, confinement, harness_files, opted_in, own_python
from snaffle.sandbox import Backend, Container, Sandbox
from snaffle.store import Store, state_folder
from snaffle.task import Task
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Entry


def work_folder(store: Store, name: str) -> Path:
    return store.folder / "work" / name


async def open_workspace(
    folder: Path, task: Task, harness: Harness, hidden: Sequence[Path], after: str = ""
) -> Workspace:
    """Make a task's workspace in `folder`. In a container, `after` names a run whose files it starts with."""
    environment, hidden = task.environment, [*hidden, *(harness.root / path for path in task.hidden_paths)]
    # A program that is the agent lives in the project, so it needs the project beside the task's own files.
    in_project = task.files is None or harness.settings.agent.startswith("command:")
    if task.project_commit:  # The code is of that day, and the harness of today.
        laid = {path: content for path, content in harness.files.items() if not path.startswith("~")}
    else:
        laid = harness_files(harness, in_project)
    container = Container(environment, after) if environment.contained else None
    place = await asyncio.to_thread(container.workdir) if container else Path(environment.workdir or harness.root)
    return await asyncio.to_thread(
        lambda: Workspace.create(
            folder,
            project=place,
            copy_project=in_project,
            commit=task.project_commit,
            uncommitted=task.uncommitted,
            files={} if container and after else {**laid, **(task.files or {})},
            hidden=hidden if place == harness.root else [*hidden, harness.root],
            fill=container.fill if container else None,
            mounts={name: Path(source) for name, source in environment.mounts.items()},
            shown=own_python() if environment.python else (),
            secrets=[rule.base + rule.pattern if "/" in rule.pattern else rule.pattern for rule in opted_in(harness)],
            # A cluster's node keeps nothing, so there a large file travels with the run.
            state=folder.parents[1] if folder.parent == state_folder() / "work" else None,
        )
    )


async def keep_state(task: Task, workspace: Workspace, run: str) -> None:
    """Save a container's files as an image, for the grader. Without a container, a run's changes are all it leaves."""
    if task.environment.contained:
        await asyncio.to_thread(Container(task.environment).keep, workspace, run)


async def close_workspace(task: Task, workspace: Workspace) -> None:
    if task.environment.contained:
        await asyncio.to_thread(Container(task.environment).discard, workspace)
    await asyncio.to_thread(workspace.remove)


@asynccontextmanager
async def inspecting(
    backend: Backend,
    workspace: Workspace,
    task: Task,
    harness: Harness,
    deliverable: Mapping[str, Entry | None],
    after: str = "",
    scratch: tuple[str, ...] = (),
) -> AsyncIterator[Sandbox]:
    """A sandbox for a grader, around a deliverable. Removes the workspace afterwards."""
    try:
        workspace.apply(deliverable)
        workspace.apply({path: Entry(text, "executable") for path, text in task.grade_files.items()})
        backend = backend_for(backend, harness, task.environment, after, scratch)
        async with Sandbox(backend, workspace, confinement(harness, None, task.environment)) as sandbox:
            yield sandbox
    finally:
        await close_workspace(task, workspace)
