"""Improvement jobs: starting one, reading what it found, and applying that."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Response
from pydantic import Field, StrictBool

from snaffle.improve.options import Mode
from snaffle.improve.page.wording import Story, story
from snaffle.improve.report import Report
from snaffle.oversight.text import label
from snaffle.server.api.access import (
    Approver,
    Body,
    Id,
    Limit,
    Operator,
    ProjectCaller,
    Viewer,
    project_router,
    sendable,
    without_secrets,
)
from snaffle.server.api.work import ModelChoice, WorkRow, require_quota, submit
from snaffle.server.errors import ApiError, InvalidError, NotFoundError
from snaffle.server.jobs import JobEdit, is_running, job_folder, job_folders, job_id, read_report, shown_edits
from snaffle.server.work import Work, new_id
from snaffle.trace import Usage

router = project_router("jobs")


class JobBudget(Body):
    calls: int | None = Field(default=None, ge=0, le=10**12)
    tokens: int | None = Field(default=None, ge=1, le=10**15)
    usd: float | None = Field(default=None, ge=0.01, le=10**9)
    minutes: float | None = Field(default=None, ge=0.01, le=10**9)

    def options(self) -> list[str]:
        return [f"--budget={amount}{unit}" for unit, amount in self.model_dump(exclude_none=True).items()]


class NewJob(ModelChoice):
    tasks: str = Field(max_length=1000, pattern=r"^[^\x00]+$", description="A file or a folder within the project.")
    k: int = Field(1, ge=1, le=64)
    mode: Mode = "parallel"
    seed: int = Field(0, ge=0, lt=2**31)
    workers: Annotated[int, Field(ge=1, le=256)] | None = None
    executor: Literal["local", "ray"] = "local"
    budget: JobBudget = JobBudget()


class EditSelection(Body):
    edits: list[Annotated[int, Field(ge=1, le=1000)]] = Field([], max_length=1000, description="Default: all.")
    merge: StrictBool = Field(False, description="Go ahead on files that have changed since, in other lines.")

    def arguments(self, folder: str) -> list[str]:
        """The command that applies these edits of the report in a folder."""
        arguments = ["apply", folder, *(f"--edit={number}" for number in self.edits), "--json"]
        if self.merge:
            arguments.append("--merge")
        return arguments


@dataclass(frozen=True)
class JobRow:
    id: str
    job: str
    """Its runs are those with this `job`."""
    created: float
    work: WorkRow | None
    """None if it began on the command line."""
    running: bool
    story: Story | None
    """Its result in words. None until it has one, and again while it is resumed."""
    usage: Usage


@dataclass(frozen=True)
class JobDetail(JobRow):
    report: Report | None
    edits: list[JobEdit]


@router.get("/jobs")
def list_jobs(member: Viewer, limit: Limit = 50) -> list[JobRow]:
    """The improvement jobs, the newest first."""
    jobs = sorted(_jobs(member).items(), key=lambda job: _created(*job[1]), reverse=True)[:limit]
    return sendable([_row(member, name, folder, work) for name, (folder, work) in jobs])


@router.post("/jobs", status_code=202)
def start_job(member: Operator, wanted: NewJob) -> WorkRow:
    """Queue `snaffle improve`. The job's id is that of the work. It changes no file of the project."""
    tasks, name = _tasks(member, wanted.tasks), new_id()
    model, options = wanted.admit(member)
    chosen = wanted.model_dump(include={"k", "mode", "seed", "workers", "executor"}, exclude_none=True)
    options += [*(f"--{option}={value}" for option, value in chosen.items()), *wanted.budget.options()]
    arguments = ["improve", str(tasks), f"--output={job_folder(member.store, name)}", *options]
    return submit(member, member.work("improve", label(wanted.tasks), arguments, model=model, id=name))


@router.get("/jobs/{job}")
def get_job(member: Viewer, job: Id) -> JobDetail:
    """One job with its report, and each edit's evidence and diff."""
    folder, work = _find(member, job)
    row = _row(member, job, folder, work)
    report = None if row.running else read_report(folder)
    edits = shown_edits(folder, report, member.harness()) if report else []
    return without_secrets(JobDetail(**vars(row), report=report, edits=edits))


@router.get("/jobs/{job}/report.html", response_class=Response, responses={200: {"content": {"text/html": {}}}})
def get_job_page(member: Viewer, job: Id) -> Response:
    """The whole report, task by task, as one file."""
    file = _finished(member, job) / "report.html"
    saved_as = {"Content-Disposition": 'attachment; filename="report.html"'}
    return Response(file.read_bytes(), headers=saved_as, media_type="text/html")


@router.post("/jobs/{job}/resume", status_code=202)
def resume_job(member: Operator, job: Id, budget: JobBudget) -> WorkRow:
    """Resume a job that failed, was cancelled or used up its budget, which can be raised. No call is paid twice."""
    _, work = _find(member, job)
    if not work:
        raise ApiError("This job began in a terminal, so it can be resumed only there.")
    require_quota(member, work.user, work.model)
    member.queue.again(work, budget.options())
    member.audit.add("resume", work.id, " ".join([work.title, *budget.options()]))
    return WorkRow.of(member.queue.get(work.project, work.id))


@router.post("/jobs/{job}/apply", status_code=202)
def apply_job(member: Approver, job: Id, selection: EditSelection) -> WorkRow:
    """Queue `snaffle apply`. An edit that would execute outside the sandbox waits in the approvals."""
    arguments = selection.arguments(str(_finished(member, job)))
    title = f"job {job}, edits: {', '.join(map(str, selection.edits)) or 'all'}"
    return submit(member, member.work("apply", label(title), arguments))


def _jobs(member: ProjectCaller) -> dict[str, tuple[Path, Work | None]]:
    started = member.queue.latest(member.project.name, None, "improve")
    found = {name: (folder, None) for name, folder in job_folders(member.store, member.project.folder).items()}
    return {**found, **{work.id: (job_folder(member.store, work.id), work) for work in started}}


def _find(member: ProjectCaller, name: str) -> tuple[Path, Work | None]:
    if not (found := _jobs(member).get(name)):
        raise NotFoundError("job")
    return found


def _finished(member: ProjectCaller, name: str) -> Path:
    folder, work = _find(member, name)
    if (work and work.open) or is_running(folder) or not (folder / "report.html").is_file():
        raise ApiError("This job has no result yet. Wait for it, or resume it.")
    return folder


def _created(folder: Path, work: Work | None) -> float:
    return work.created if work else folder.stat().st_mtime


def _row(member: ProjectCaller, name: str, folder: Path, work: Work | None) -> JobRow:
    running = bool(work and work.open) or is_running(folder)
    report = None if running else read_report(folder)  # While a job is resumed, its report is out of date.
    if report:
        job, usage = report.job, report.usage
    else:
        job = job_id(folder)
        usage = member.store.usage(job) if job else Usage()
    queued = WorkRow.of(work) if work else None
    return JobRow(name, job, _created(folder, work), queued, running, story(report) if report else None, usage)


def _tasks(member: ProjectCaller, given: str) -> Path:
    try:
        path = (member.project.folder / given).resolve()
        if path.is_relative_to(member.project.folder) and path.exists():
            return path
    except (OSError, RuntimeError, ValueError):
        pass
    raise InvalidError({"body.tasks": "The project has no such file or folder. Give the path of your tasks within it."})
