"""Starting and cancelling a run, and taking the next steps that its ending offers."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from fastapi import Response
from pydantic import Field

from snaffle.files import atomic_write
from snaffle.oversight.text import label
from snaffle.run import Pause, Retry, RunEnding, apply_run, ending_of, undo_run
from snaffle.run.delivery import run_folder
from snaffle.run.ending import Action
from snaffle.secrets import holds_secret
from snaffle.server.api.access import Approver, Operator, ProjectCaller, Viewer, project_router, sendable
from snaffle.server.api.runs import RunId, find_run, title_of
from snaffle.server.api.work import ModelChoice, WorkRow, cancel, require_quota, resumption, submit
from snaffle.server.errors import ApiError, ForbiddenError, InvalidError
from snaffle.server.usage import own
from snaffle.server.work import new_id
from snaffle.task import Task

router = project_router("runs")
Text = Annotated[str, Field(max_length=200_000, pattern=r"^[^\x00]*$")]
NOT_OFFERED: dict[Action, str] = {
    "resume": "This run can't go on: it is over, or was not started by a person.",
    "retry": "This run can't be retried: it delivered, can still go on, or was not started by a person.",
    "apply": "This run holds no changes: it made none, or they have landed.",
    "download": "This run holds no patch: it changed nothing, or its changes have landed.",
    "undo": "This run has nothing to undo: its changes never landed, or were undone.",
}


class NewRun(ModelChoice):
    prompt: Text = Field(min_length=1)
    check: Text | None = Field(None, description="A shell command that must pass, run in the sandbox.")


@router.post("/runs", status_code=202)
def start_run(member: Operator, wanted: NewRun) -> WorkRow:
    """Queue `snaffle run` in the project. Its changes land in the project's folder."""
    if not wanted.prompt.strip():
        raise InvalidError({"body.prompt": "Say what the agent is to do."})
    model, options = wanted.admit(member)
    name, title = new_id(), label(wanted.prompt, 80)
    file = member.queue.folder(name) / "task.jsonl"
    fields = {"id": title, "instruction": wanted.prompt} | ({"check": wanted.check} if wanted.check else {})
    atomic_write(file, json.dumps(fields).encode(), 0o600)
    again = Retry(Task(wanted.prompt, id=title, check=wanted.check), wanted.agent, model, False, False, ())
    return _submit_run(member, name, title, again, ["run", f"--task={file}", *options])


@router.post("/runs/{run}/retry", status_code=202)
def retry_run(member: Operator, run: RunId) -> WorkRow:
    """Queue a new run of the same task, on today's files and under today's harness."""
    found = _offering(member, run, "retry")
    again = Retry.load(run_folder(member.store, member.project.folder, run))
    require_quota(member, member.token.user, again.model)
    return _submit_run(member, new_id(), title_of(found), again, ["runs", "retry", run, "--json"])


@router.post("/runs/{run}/resume", status_code=202)
def resume_run(member: Operator, run: RunId) -> WorkRow:
    """Resume a run from where it stopped. No recorded model call is made again."""
    work = resumption(member, _offering(member, run, "resume"))
    require_quota(member, work.user, work.model)
    return submit(member, work)


@router.post("/runs/{run}/cancel", status_code=202)
def cancel_run(member: Operator, run: RunId) -> WorkRow:
    """Stop a run that the server started, or give up one that could go on."""
    found = find_run(member, run)
    work = member.queue.of_job(member.project.name, found["job"])
    if work and work.open:
        return cancel(member, work)
    if found["status"] == "unfinished" or not Pause.exists(member.store, run):
        raise ApiError("The server can't stop this run: it has ended, belongs to a job, or began elsewhere.")
    return submit(member, member.work("drop", title_of(found), ["runs", "drop", run], job=found["job"]))


@router.get("/runs/{run}/patch", response_class=Response, responses={200: {"content": {"text/x-patch": {}}}})
def get_patch(member: Viewer, run: RunId) -> Response:
    """The changes that a run holds, for `git apply`. A patch with a secret in it takes the role approver."""
    _offering(member, run, "download")
    patch = Path(str(ending_of(member.store, run).patch)).read_bytes()
    if not member.token.has("approver") and holds_secret(patch.decode(errors="replace")):
        raise ForbiddenError("This patch holds a secret, so it takes the role approver.")
    saved_as = {"Content-Disposition": 'attachment; filename="changes.patch"'}
    return Response(patch, headers=saved_as, media_type="text/x-patch")


@router.post("/runs/{run}/apply")
def apply_changes(member: Approver, run: RunId) -> RunEnding:
    """Merge the changes that a run holds into the project, though they have not passed the checks."""
    found = _offering(member, run, "apply")
    apply_run(member.store, run)
    member.audit.add("apply run", run, title_of(found))
    return sendable(ending_of(member.store, run))


@router.post("/runs/{run}/undo")
def undo_changes(member: Approver, run: RunId) -> RunEnding:
    """Take a run's changes out of the project again. What was changed since is kept."""
    found = _offering(member, run, "undo")
    undone = undo_run(member.store, run, member.project.folder)
    if not undone.landed:
        raise ApiError(f"The same lines of {', '.join(undone.conflicts)} have changed since, so nothing was undone.")
    member.audit.add("undo run", run, title_of(found))
    return sendable(ending_of(member.store, run))


def _offering(member: ProjectCaller, run: str, action: Action) -> Mapping[Any, Any]:
    """The run, whose ending must offer this action."""
    found = find_run(member, run)
    work = member.queue.of_job(member.project.name, found["job"])
    if found["status"] == "unfinished" or (work and work.open and work.kind != "run"):
        raise ApiError("This run is going on. Wait for it, or cancel it.")
    if action not in (step.action for step in ending_of(member.store, run).next_steps):
        raise ApiError(NOT_OFFERED[action])
    return found


def _submit_run(member: ProjectCaller, name: str, title: str, again: Retry, arguments: list[str]) -> WorkRow:
    again.save(member.queue.folder(name))  # For a start that fails before there is a run.
    own(member.store, name, member.token.user)
    return submit(
        member, member.work("run", title, [*arguments, f"--job={name}"], model=again.model, job=name, id=name)
    )
