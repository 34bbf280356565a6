"""A project's improvement jobs, read from their folders."""

import fcntl
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve.adoption import Ledger, Proposal
from snaffle.improve.adoption.loosening import loosenings
from snaffle.improve.adoption.unsandboxed import exposures
from snaffle.improve.page.diffs import FileDiff
from snaffle.improve.report import Report
from snaffle.server.diffs import shown_diff
from snaffle.store import Store
from snaffle.store.search import Search, search


@dataclass(frozen=True)
class JobEdit:
    number: int
    name: str
    component: str
    author: str
    evidence: str
    files: list[FileDiff]
    unsandboxed: list[str]
    """The commands that it would run outside the sandbox. Applying such an edit makes a request for approval."""
    loosenings: list[str]
    """What it would permit, or take out of the harness. That takes an approval too."""
    tested: bool
    applied: bool
    """The project's files hold it now."""


def job_folder(store: Store, name: str) -> Path:
    return store.folder / "jobs" / name


def job_id(folder: Path) -> str:
    """The id that a job's runs are recorded under. Empty until it has begun."""
    try:
        return str(json.loads((folder / "job.json").read_bytes())["id"])
    except (OSError, ValueError, LookupError, TypeError):
        return ""


def job_folders(store: Store, project: Path) -> dict[str, Path]:
    """A project's jobs by name: those in the state folder, and its latest wherever that lies."""
    found = {folder.name: folder for folder in store.folder.glob("jobs/*") if _belongs_to(store, folder, project)}
    with suppress(InputError):
        latest = Ledger(store.folder, project).latest_job()
        if latest not in found.values() and _proposes_for(latest, project):
            found[(job_id(latest) or Proposal.load(latest).job)[:12]] = latest
    return found


def is_running(folder: Path) -> bool:
    """Whether a job holds the lock on its folder, whoever started or resumed it."""
    try:
        with (folder / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def read_report(folder: Path) -> Report | None:
    try:
        return Report.model_validate_json((folder / "report.json").read_bytes())
    except (OSError, ValueError):
        return None


def shown_edits(folder: Path, report: Report, today: Harness) -> list[JobEdit]:
    """A job's edits, each with its diff on top of those before it."""
    proposal = Proposal.load(folder)
    present, untested = proposal.present_in(today), {edit.name for edit in report.edits if not edit.tested}
    shown, before = [], proposal.harness(today, ())
    for number, edit in zip(proposal.numbers, proposal.edits, strict=True):
        after = proposal.harness(today, range(1, number + 1))
        shown.append(
            JobEdit(
                number=number,
                **{name: getattr(edit, name) for name in ("name", "component", "author", "evidence")},
                files=shown_diff(before.diff(after)),
                unsandboxed=exposures(before, after),
                loosenings=list(loosenings(before, after, measured=proposal.measured)),
                tested=edit.name not in untested,
                applied=number in present,
            )
        )
        before = after
    return shown


def _belongs_to(store: Store, folder: Path, project: Path) -> bool:
    """Whether a job is this project's. Its runs tell that before it has a proposal."""
    job = job_id(folder)
    runs = search(store, Search(job=job), limit=1) if job else ()
    return runs[0]["project"] == str(project) if runs else _proposes_for(folder, project)


def _proposes_for(folder: Path, project: Path) -> bool:
    with suppress(InputError):
        proposal = Proposal.load(folder)
        return proposal.project == str(project) and proposal.origin == "improve"
    return False
