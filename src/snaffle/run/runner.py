"""Runs tasks: each in a workspace and a sandbox of its own, recorded so that a killed one goes on where it stopped."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from snaffle.agents import Session
from snaffle.errors import InputError, ModelError, OverBudgetError, ProviderError, SnaffleError, StoreError
from snaffle.files import require_room
from snaffle.guard import sensors_for
from snaffle.harness import Harness
from snaffle.models import Meter, MeteredModel, Model
from snaffle.oversight import Answer, Asker, Overseer, Requester, Supervision, Ticket, WaitingError
from snaffle.run.baseline import Baseline
from snaffle.run.final_approval import conclude
from snaffle.run.grading import Grade, grade_run
from snaffle.run.liveness import running
from snaffle.run.retry_loop import Ending
from snaffle.run.run import Run
from snaffle.run.sandbox_config import backend_for, confinement, policy_of
from snaffle.run.start_state import remember_origin
from snaffle.run.steps import work_through
from snaffle.run.workspaces import close_workspace, keep_state, open_workspace, work_folder
from snaffle.sandbox import Backend, Sandbox
from snaffle.secrets import redact
from snaffle.store import Journal, Store
from snaffle.task import Task
from snaffle.telemetry import Sampler, export
from snaffle.trace import Event
from snaffle.workspace import agent_commits
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Change

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    """Runs tasks with one model, one sandbox back end and one store."""

    model: Model
    backend: Backend
    store: Store
    job: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Runs of one job with the same inputs are the same run."""
    job_meter: Meter | None = None
    """With one, the runs are a job's: they never wait for a person, and earn no trust."""
    hidden: tuple[Path, ...] = ()
    asker: Asker | None = None
    watcher: Callable[[Event], None] | None = None
    before_closing: Callable[[Task, str, Sandbox], Awaitable[None]] | None = None
    """Gets a run's task, id and sandbox once the agent has ended, while the processes that it started still live."""

    def identify(self, task: Task, harness: Harness, role: str = "run", sample: int = 0) -> str:
        """A run's id, which is a hash of its inputs."""
        inputs = (self.job, role, sample, harness.id, self.model.name, task.id, task.instruction, task.check)
        digest = sha256(repr(inputs).encode())
        for path, content in sorted((task.files or {}).items()):
            digest.update(sha256(path.encode() + b"\0" + content).digest())
        if task.project_commit:
            digest.update(repr((task.project_commit, sorted(task.uncommitted.items()))).encode())
        if task.environment.contained:
            digest.update(task.environment.image.encode() or Path(task.environment.build, "Dockerfile").read_bytes())
        return digest.hexdigest()[:16]

    def requester(self, harness: Harness) -> Requester:
        return Requester.under(harness, harness.settings.agent, self.model.name)

    async def run(
        self, task: Task, harness: Harness, *, role: str = "run", sample: int = 0, branch: bool = False
    ) -> Run:
        """Run a task, or return its recorded run.

        A run that waits for a person comes back with its `request`, and goes on when this is called again.
        With `branch`, the agent's commits come back to the project on a branch named after the run.
        """
        require_agent(task, harness)
        name = self.identify(task, harness, role, sample)
        if finished := Run.load(self.store, name):
            return finished
        with running(self.store, name):
            self._register(name, task, harness, role)
            try:
                return await self._run(name, task, harness, sample, branch)
            except BaseException:
                with suppress(SnaffleError):
                    self.store.interrupt(name)
                raise

    def _register(self, name: str, task: Task, harness: Harness, role: str) -> None:
        self.store.start(
            name,
            job=self.job,
            project=harness.root,
            role=role,
            task=task.id,
            model=self.model.name,
            harness=harness.id,
            agent=harness.settings.agent,
            title=task.instruction,
        )
        self.store.reopen(name)
        if role == "run":
            remember_origin(self.store, name, task, harness.root, hidden=self.hidden, policy=policy_of(harness))

    async def _run(self, name: str, task: Task, harness: Harness, sample: int, branch: bool) -> Run:
        folder = work_folder(self.store, name)
        journal = Journal(self.store, name, self.watcher, originals=folder / "originals")
        workspace: Workspace | None = None
        changes: tuple[Change, ...] = ()
        try:
            if Workspace.exists(folder):
                workspace = await asyncio.to_thread(Workspace.open, folder)
            else:
                workspace = await self._workspace(folder, task, harness)
            ending = await self._work(task, harness, workspace, journal, sample, f"snaffle/{name}" if branch else "")
            changes = await asyncio.to_thread(workspace.changes)
            await keep_state(task, workspace, name)
        except WaitingError as waiting:
            assert workspace
            self.store.finish(name, "needs_human", None)
            changes, events = await asyncio.to_thread(workspace.changes), tuple(self.store.trace(name))
            reason, request = redact(str(waiting)), waiting.decision.request
            return Run(name, task.id, harness.id, "needs_human", "", reason, changes, events, request)
        except (InputError, ProviderError, StoreError, OverBudgetError):
            raise  # No fault of this task, so the run can be resumed.
        except Exception as error:
            require_room(self.store.folder)
            log.debug("run %s crashed", name, exc_info=True)
            ending = Ending("failed", reason=str(error) or repr(error))
        output, reason = (redact(text).encode(errors="replace").decode() for text in (ending.output, ending.reason))
        run = Run(name, task.id, harness.id, ending.status, output, reason, changes)
        run.save(self.store)
        export(self.store, name, harness.settings.telemetry)
        if workspace:
            await close_workspace(task, workspace)
        # Read back, so that a first pass and a resumed one see exactly the same run.
        return Run.load(self.store, name) or run

    async def score(self, task: Task, harness: Harness, run: Run) -> Grade:
        """A run's score by its task's hidden `grade` or `expected`, with the grader's output."""
        fresh = partial(self._workspace, work_folder(self.store, f"{run.id}-grade"), task, harness, run.id)
        return await grade_run(self.store, self.backend, task, harness, run, fresh)

    async def _work(
        self, task: Task, harness: Harness, workspace: Workspace, journal: Journal, sample: int, branch: str
    ) -> Ending:
        settings, environment = harness.settings, task.environment
        policy = policy_of(harness, environment, workspace.path)
        task = replace(task.blind(), instruction=harness.expand(task.instruction))
        minutes = min(filter(None, (settings.budget.minutes, environment.minutes)), default=None)
        meter = Meter(settings.budget.model_copy(update={"minutes": None}), "run")
        metered = MeteredModel(self.model, journal, meter, self.job_meter)
        backend = backend_for(self.backend, harness, environment)
        async with (
            Sandbox(backend, workspace, confinement(harness, policy, environment)) as sandbox,
            Baseline(sandbox) as before,
            Sampler(self.store, journal.run, sandbox),
        ):

            def session_for(part: Task) -> Session:
                inspector = sensors_for(
                    harness,
                    sandbox,
                    journal,
                    instruction=part.instruction,
                    model=metered,
                    before=before,
                    start_head=workspace.start_head,
                    delivers=True,
                )
                return Session(part, harness, policy, sandbox, metered, journal, inspector, oversight)

            try:
                async with asyncio.timeout(minutes and minutes * 60) as clock:
                    oversight = None if self.job_meter else self._oversight(harness, journal.run, clock)
                    ending = await conclude(*await work_through(task, session_for, sample))
            except OverBudgetError as error:
                if error.owner != "run":
                    raise
                ending = Ending("over_budget", reason=str(error))
            except TimeoutError:
                if not clock.expired():
                    raise
                ending = Ending("over_budget", reason=str(OverBudgetError("run", f"{minutes} minutes")))
            except ModelError as error:
                ending = Ending("failed", reason=str(error))
            if branch:
                ending = await _delivered(ending, sandbox, branch)
            if self.before_closing:
                await self.before_closing(task, journal.run, sandbox)
        return ending

    def _oversight(self, harness: Harness, run: str, clock: asyncio.Timeout) -> Supervision:
        asker = partial(_off_the_clock, self.asker, clock) if self.asker else None
        return Supervision(Overseer(self.store, harness, asker), self.requester(harness), run, confined=True)

    async def _workspace(self, folder: Path, task: Task, harness: Harness, after: str = "") -> Workspace:
        return await open_workspace(folder, task, harness, (*self.hidden, self.store.folder), after)


async def _delivered(ending: Ending, sandbox: Sandbox, branch: str) -> Ending:
    """Bring the agent's commits back. Work that can't come back as it should is not done."""
    await agent_commits.unstash(sandbox)
    delivery = await agent_commits.deliver(sandbox, branch)
    for name in delivery.branches:
        log.info("The agent's commits are on the branch %s.", name)
    if not delivery.problems:
        return ending
    status = "needs_human" if ending.status in ("done", "degraded") else ending.status
    return replace(ending, status=status, reason="\n".join([*delivery.problems, ending.reason]).strip())


def require_agent(task: Task, harness: Harness) -> None:
    if harness.settings.agent != "native" and (task.environment.contained or task.steps):
        kind = "runs in a container" if task.environment.contained else "has several steps"
        raise InputError(f"{task.id} {kind}, which only the native agent can do. Pass --agent native.")


def _off_the_clock(asker: Asker, clock: asyncio.Timeout, tickets: Sequence[Ticket]) -> Answer | None:
    """Ask a person, and move the run's deadline by the time that they take."""
    started = time.monotonic()
    answer = asker(tickets)
    if deadline := clock.when():
        clock.reschedule(deadline + time.monotonic() - started)
    return answer
