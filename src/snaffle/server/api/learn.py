"""What `snaffle learn` last found in a project."""

from pydantic import BaseModel

from snaffle.improve.page.diffs import FileDiff
from snaffle.learn import LearnReport, latest_report
from snaffle.server.api.access import Approver, Viewer, project_router
from snaffle.server.api.jobs import EditSelection
from snaffle.server.api.work import WorkRow, submit
from snaffle.server.diffs import shown_diff
from snaffle.server.errors import ApiError

router = project_router("learn")


class Learnt(BaseModel):
    report: LearnReport | None
    diffs: list[list[FileDiff]]
    """The files of each edit."""


@router.get("/learn")
def get_learn(member: Viewer) -> Learnt:
    """The latest report of `snaffle learn`, if there is one. The server itself reads no transcript."""
    report = latest_report(member.store, member.project.folder)
    return Learnt(report=report, diffs=[shown_diff(edit.diff) for edit in report.edits] if report else [])


@router.post("/learn/apply", status_code=202)
def apply_learnt(member: Approver, selection: EditSelection) -> WorkRow:
    """Queue `snaffle apply` for that report's edits. One that needs consent waits in the approvals."""
    if not (report := latest_report(member.store, member.project.folder)):
        raise ApiError("There is no report yet. Run snaffle learn in the project.")
    return submit(member, member.work("apply", "edits from the transcripts", selection.arguments(report.folder)))
