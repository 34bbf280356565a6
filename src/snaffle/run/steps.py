"""A task of several steps: one workspace, and a new conversation for each step."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from snaffle.agents import Session
from snaffle.errors import SandboxError
from snaffle.run.retry_loop import Ending, work_until_done
from snaffle.run.run import Run
from snaffle.run.workspaces import keep_state
from snaffle.task import Step, Task
from snaffle.trace import Note
from snaffle.workspace.tree import Entry


def step_of(run: str, number: int) -> str:
    """The id under which the files are stored as they stood after a step. The last step's are the run's own."""
    return f"step{number}-{run}"


async def work_through(task: Task, session_for: Callable[[Task], Session], sample: int) -> tuple[Session, Ending]:
    for number, step in enumerate(task.steps or [Step(task.instruction)], 1):
        session = session_for(replace(task, instruction=step.instruction))
        if step.files or step.setup:
            await session.journal.step(Note, partial(_prepare, session, step))
        ending = await work_until_done(session, sample)
        if number < len(task.steps):
            await session.journal.step(Note, partial(_keep, session, number, ending))
    return session, ending


async def _prepare(session: Session, step: Step) -> Note:
    session.sandbox.workspace.apply({path: Entry(content) for path, content in step.files.items()})
    if step.setup and (result := await session.sandbox.run(step.setup)).status:
        raise SandboxError(f"The step's `{step.setup}` ended with status {result.status}: {result.stderr[-500:]}")
    return Note("step", "its files are in place")


async def _keep(session: Session, number: int, ending: Ending) -> Note:
    store, task, harness, workspace = session.journal.store, session.task, session.harness, session.sandbox.workspace
    name = step_of(session.journal.run, number)
    await keep_state(task, workspace, name)
    store.start(name, job=name, project=harness.root, role="step", task=task.id, model=session.model.name)
    Run(name, task.id, harness.id, ending.status, changes=await asyncio.to_thread(workspace.changes)).save(store)
    return Note("step", f"step {number} ended as {ending.status}")
