"""The approval inbox."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field, StrictBool

from snaffle.answers import apply_answer
from snaffle.errors import InputError, SnaffleError
from snaffle.oversight import Answer, Kind, Queue, Risk, Ticket, batches
from snaffle.oversight.request import State
from snaffle.oversight.text import label
from snaffle.server.api.access import Approver, Body, Id, ProjectCaller, Viewer, project_router
from snaffle.server.api.work import WorkRow, resumption
from snaffle.server.errors import NotFoundError, for_the_page
from snaffle.server.work import Work
from snaffle.text import visible

router = project_router("approvals")


@dataclass(frozen=True)
class Approval:
    id: str
    state: State
    kind: Kind
    risk: Risk
    action: str
    shown: str
    """Exactly what is asked for, with control and direction characters spelt out."""
    context: str
    reason: str
    requester: str
    run: str
    rule: str
    """What `always` would save. Empty where it can't be offered."""
    created: float
    expires: float
    answered_by: str
    note: str
    failure: str
    """Why it could not be carried out after it was approved. It can then be answered again."""

    @classmethod
    def of(cls, ticket: Ticket) -> "Approval":
        asked = ticket.request
        texts = ("action", "shown", "context", "reason", "requester", "run", "rule")
        spelt_out: dict[str, Any] = {name: visible(str(getattr(asked, name))) for name in texts}
        return cls(
            kind=asked.kind,
            risk=asked.risk,
            failure=for_the_page(ticket.failure),
            **spelt_out,
            **{name: getattr(ticket, name) for name in ("id", "state", "created", "expires", "answered_by", "note")},
        )


class GivenAnswer(Body):
    approve: StrictBool
    note: str = Field("", max_length=2000, description="What the agent is told.")
    always: StrictBool = Field(False, description="With an approval, also save the request's `rule`.")
    seconds: float | None = Field(None, deprecated=True, description="Has no effect.")


@dataclass(frozen=True)
class Answered:
    approval: Approval
    work: WorkRow | None
    """The work that now resumes the run, or has carried out the request."""


@router.get("/approvals")
def list_approvals(member: Viewer, state: Literal["waiting", "sampled"] = "waiting") -> list[Approval]:
    """The requests that wait or have failed, high risk first and similar ones together; or the audit sample."""
    queue = Queue(member.store)
    tickets = [*queue.failed(), *queue.waiting()] if state == "waiting" else queue.sampled()
    ours = (ticket for ticket in tickets if ticket.project == member.project.folder)
    return [Approval.of(ticket) for batch in batches(ours) for ticket in batch]


@router.get("/approvals/{approval}")
def get_approval(member: Viewer, approval: Id) -> Approval:
    """One request in any state, with who answered it."""
    return Approval.of(_find(member, approval))


@router.post("/approvals/{approval}")
def answer_approval(member: Approver, approval: Id, answer: GivenAnswer) -> Answered:
    """Approve or refuse. A run that waits for it goes on. The first answer stands: a second gets a 409."""
    queue = Queue(member.store)
    ticket = _find(member, approval)
    always = answer.always and answer.approve
    queue.answer([ticket], Answer(answer.approve, answer.note, always, member.token.user))
    action = "approve" if answer.approve else "refuse"
    if always:
        action = "always allow"
    member.audit.add(action, ticket.id, f"{label(ticket.request.shown)} {answer.note}")
    work = _follow_up(member, queue.find(ticket.id))
    return Answered(Approval.of(queue.find(ticket.id)), WorkRow.of(member.queue.add(work)) if work else None)


def _find(member: ProjectCaller, name: str) -> Ticket:
    with suppress(InputError):
        ticket = Queue(member.store).find(name)
        if ticket.id == name and ticket.project == member.project.folder:
            return ticket
    raise NotFoundError("request")


def _follow_up(member: ProjectCaller, ticket: Ticket) -> Work | None:
    """Give an answer its effect, and say what work that is."""
    request, project = ticket.request, member.project.name
    carried_out = member.work("carry out", label(request.reason), [], state="done")
    try:
        effect = apply_answer(member.store, ticket)
    except SnaffleError as error:
        return replace(carried_out, state="failed", error=for_the_page(str(error)))
    if effect.done:
        return carried_out
    run = member.store.get(request.run)
    if request.deferred or ticket.closed or not run:
        return None
    # A quick answer can come before the run's process has saved its pause.
    pausing = any(work.job == run["job"] for work in member.queue.open(project))
    return resumption(member, run) if effect.pause or pausing else None
