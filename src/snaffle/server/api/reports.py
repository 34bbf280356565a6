"""Taking in the runs that the SDK and the hook make on other machines."""

import threading
from hashlib import sha256
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from snaffle.run import Run
from snaffle.run.run import STORED, Status
from snaffle.secrets import redact
from snaffle.server.api.access import Body, Id, Operator, ProjectCaller, project_router
from snaffle.server.erasure import erase_run
from snaffle.server.errors import InvalidError
from snaffle.server.usage import own
from snaffle.store import Store
from snaffle.telemetry.upload import MOST_FILES, MOST_STEPS
from snaffle.text import storable
from snaffle.trace import Event, Reply
from snaffle.workspace.tree import Change, Entry

router = project_router("reports")
MOST_A_CALL = {"calls": 1000, "input_tokens": 10**9, "output_tokens": 10**9, "usd": 10**6}
MOST_A_CALL |= {"cache_read_tokens": 10**9, "cache_write_tokens": 10**9, "unpriced_calls": 1000}
# SQLite has one writer anyway, and a retry that overtakes its first try must not add a step twice.
_writing = threading.Lock()
Time = Annotated[float, Field(ge=1, le=2**32)]
Name = Annotated[str, Field(max_length=300)]


class ReportedStep(Body):
    event: Annotated[Event, Field(discriminator="kind")]
    started: Time | None = None
    ended: Time


class ReportedFile(Body):
    path: str = Field(min_length=1, max_length=4096)
    before: str | None
    after: str | None


class ReportedEnding(Body):
    status: Status
    time: Time
    output: str = ""
    reason: str = ""
    files: list[ReportedFile] = Field([], max_length=MOST_FILES)


class RunReport(Body):
    """A part of a run. Sending it again changes nothing, so a reporter that got no answer can retry."""

    version: Literal[1] = 1
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    role: Literal["sdk", "interactive"]
    task: Name = ""
    agent: Name = ""
    model: Name = ""
    harness: Name = ""
    started: Time
    first: int = Field(0, ge=0, le=10**6, description="The number of the first of `steps`.")
    steps: list[ReportedStep] = Field([], max_length=MOST_STEPS)
    ending: ReportedEnding | None = None


class Receipt(BaseModel):
    run: str
    """Its id on the server."""
    held: int | None
    """How many of its steps the server now holds. Go on from there. None if it wants no more of this run."""


@router.post("/reports")
def report_run(member: Operator, report: RunReport) -> Receipt:
    """Add to a run that is made elsewhere. The SDK and the hook call this when SNAFFLE_SERVER is set."""
    _check_usage(report)
    store = member.store
    here = store.get(report.id)
    if here and here["project"] == str(member.project.folder):
        return Receipt(run=report.id, held=None)  # The reporter shares the server's store.
    name = _name(member, report.id)
    with _writing:
        known = store.get(name)
        if not known:
            _begin(member, name, report)
        elif known["expired"]:
            return Receipt(run=name, held=None)  # Its usage is billed already.
        elif report.model and not known["model"]:
            store.name_model(name, report.model)
        held = store.count_steps(name)
        if report.first <= held:
            for step in report.steps[held - report.first :]:
                store.record(name, held, step.event, started=step.started, ended=step.ended)
                held += 1
            if report.ending and held == report.first + len(report.steps):
                _end(store, name, report, report.ending)
    return Receipt(run=name, held=held)


@router.delete("/reports/{report}", status_code=204)
def erase_report(member: Operator, report: Id) -> None:
    """Erase all that a run which you reported said and did. Its usage is kept, for the bill."""
    name = _name(member, report)
    with _writing:
        if member.store.get(name):
            erase_run(member.store, name)
            member.audit.add("erase", name)


def _name(member: ProjectCaller, reported: str) -> str:
    """A reported run's id on the server. Whatever is sent, it names only a run of this user in this project."""
    return f"{reported}-{sha256(f'{member.project.name} {member.token.user}'.encode()).hexdigest()[:12]}"


def _check_usage(report: RunReport) -> None:
    """Refuse usage that is absurd or negative, since it goes into the bills."""
    usages = {at: step.event.usage for at, step in enumerate(report.steps) if isinstance(step.event, Reply)}
    for at, usage in usages.items():
        for unit, most in MOST_A_CALL.items():
            if not 0 <= getattr(usage, unit) <= most:
                raise InvalidError({f"body.steps.{at}.event.usage.{unit}": f"It must lie between 0 and {most:,}."})


def _begin(member: ProjectCaller, name: str, report: RunReport) -> None:
    about = {key: redact(getattr(report, key)) for key in ("role", "task", "model", "harness", "agent")}
    own(member.store, name, member.token.user)
    member.store.start(name, job=name, project=member.project.folder, started=report.started, **about)
    member.audit.add("report", name)


def _end(store: Store, name: str, report: RunReport, ending: ReportedEnding) -> None:
    def text(value: str) -> str:
        return storable(redact(value))

    def entry(content: str | None) -> Entry | None:
        return None if content is None else Entry(text(content).encode())

    changes = tuple(Change(text(file.path), entry(file.before), entry(file.after)) for file in ending.files)
    run = Run(
        name, text(report.task), text(report.harness), ending.status, text(ending.output), text(ending.reason), changes
    )
    store.finish(name, run.status, STORED.dump_json(run, exclude={"trace"}).decode(), ending.time)
