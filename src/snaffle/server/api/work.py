"""Following and cancelling the commands that other routes have queued."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from snaffle.harness.settings import AgentName
from snaffle.secrets import redact, redacted
from snaffle.server.api.access import Body, Id, Limit, Operator, ProjectCaller, Viewer, project_router, sendable
from snaffle.server.errors import MODEL, InvalidError, TooManyError
from snaffle.server.usage import is_priced, owners_of
from snaffle.server.work import Kind, State, Work
from snaffle.store import Stop
from snaffle.store.quotas import QuotaError, Quotas
from snaffle.store.search import Search, search

router = project_router("work")


@dataclass(frozen=True)
class WorkRow:
    id: str
    kind: Kind
    title: str
    user: str
    state: State
    created: float
    job: str
    """Its runs are those with this `job`."""
    cancelling: bool
    error: str

    @classmethod
    def of(cls, work: Work) -> "WorkRow":
        cancelling = bool(work.cancelled) and work.open
        return cls(
            work.id, work.kind, work.title, work.user, work.state, work.created, work.job, cancelling, work.error
        )


@dataclass(frozen=True)
class WorkDetail(WorkRow):
    run: str | None
    """The latest of its runs."""
    log: str
    result: Any
    """What the command prints with --json, once it has ended."""


def submit(member: ProjectCaller, work: Work) -> WorkRow:
    member.queue.add(work)
    member.audit.add(work.kind, work.id, work.title)
    return WorkRow.of(work)


class ModelChoice(Body):
    """The agent and the model of a run or a job."""

    agent: AgentName | None = Field(None, description="Default: the one in snaffle.toml.")
    model: str | None = Field(None, max_length=200, pattern=MODEL, description="Default: the one in snaffle.toml.")

    def admit(self, member: ProjectCaller) -> tuple[str, list[str]]:
        """Check the quota, and give the model and the command's options."""
        model = self.model or member.harness().settings.model
        if not model:
            raise InvalidError({"body.model": "The project names no model. Enter one, or set it in snaffle.toml."})
        require_quota(member, member.token.user, model)
        options = [f"--model={model}", "--json"]
        if self.agent:
            options.append(f"--agent={self.agent}")
        return model, options


def require_quota(member: ProjectCaller, user: str, model: str) -> None:
    """Refuse work at once if a quota would refuse its first model call."""
    try:
        Quotas(member.store, member.project.name).require_room(user, model, priced=is_priced(model))
    except QuotaError as error:
        raise TooManyError(str(error)) from None


def resumption(member: ProjectCaller, run: Mapping[Any, Any]) -> Work:
    """The work that goes on with a run, billed to whoever started it."""
    owner = owners_of(member.store, [run["job"]])[run["job"]]
    arguments = ["runs", "resume", run["id"], "--json"]
    return Work(member.project.name, owner, "resume", run["task"], arguments, run["model"], run["job"])


def cancel(member: ProjectCaller, work: Work) -> WorkRow:
    why = f"{member.token.user} cancelled it."
    if work.open and work.kind in ("run", "resume"):  # First, so that the run finds the reason when it is stopped.
        for run in search(member.store, Search(job=work.job, status="unfinished")):
            member.store.stop(run["id"], Stop("interrupted", why, time.time()))
    member.queue.cancel(work, why)
    member.audit.add("cancel", work.id, work.title)
    return WorkRow.of(member.queue.get(work.project, work.id))


@router.get("/work")
def list_work(member: Viewer, limit: Limit = 50) -> list[WorkRow]:
    """The commands that the server was asked for, the newest first."""
    return [WorkRow.of(work) for work in member.queue.latest(member.project.name, limit)]


@router.get("/work/{work}")
def get_work(member: Viewer, work: Id) -> WorkDetail:
    """A command's state, its progress and, at the end, its result."""
    found = member.queue.get(member.project.name, work)
    child = member.queue.child(found)
    runs = search(member.store, Search(job=found.job), limit=1) if found.job else ()
    more = {"run": runs[0]["id"] if runs else None, "log": redact(child.log()), "result": redacted(child.result())}
    return sendable(WorkDetail(**vars(WorkRow.of(found)), **more))


@router.post("/work/{work}/cancel", status_code=202)
def cancel_work(member: Operator, work: Id) -> WorkRow:
    """Stop a run or a job, as Ctrl-C would. What a run had changed is kept as a patch."""
    return cancel(member, member.queue.get(member.project.name, work))
