"""Recorded runs that went wrong, were corrected or got feedback, as tasks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import select

from snaffle import transcripts
from snaffle.git import ask
from snaffle.improve.mining.results import MinedTasks, Skipped
from snaffle.run import Run
from snaffle.run.start_state import StartState, recall_origin
from snaffle.sessions import ingest_sessions
from snaffle.store import Store
from snaffle.store.tables import runs
from snaffle.task import Task
from snaffle.trace import Prompt

LONGEST_TROUBLE = 300
GOOD_SCORE = 0.5


def troubled_runs(store: Store, project: Path, limit: int) -> list[tuple[Task, Run]]:
    """This project's runs that failed or needed correction, the newest first, each with its task. One run a task."""
    found = _mined(store, project.resolve(), [])
    return list(islice(((task, run) for task, run in found if "trouble" in task.extra), limit))


def tasks_from_runs(store: Store, project: Path, limit: int, check: str | None = None) -> MinedTasks:
    """Those runs' tasks, and the requests whose answers got good feedback. `check` goes to tasks that have none."""
    mined = MinedTasks()
    for task, _ in islice(_mined(store, project.resolve(), mined.skipped), limit):
        mined.tasks.append(replace(task, check=task.check or check))
    return mined


def _mined(store: Store, project: Path, skipped: list[Skipped]) -> Iterator[tuple[Task, Run]]:
    """The runs that can be tasks. Only the user's own have an origin, so a job's runs never come up."""
    ingest_sessions(store)
    query = select(runs.c.id, runs.c.role, runs.c.started, runs.c.score, runs.c.feedback)
    query = query.where(runs.c.project == str(project), runs.c.result.is_not(None))
    with store.transaction() as connection:
        rows = connection.execute(query.order_by(runs.c.started.desc())).mappings().all()
    seen: list[Task] = []
    for row in rows:
        name, origin = row["id"], recall_origin(store, row["id"])
        from_trace = row["role"] == transcripts.ROLE or (row["role"] == "sdk" and row["score"] is not None)
        if not (origin or from_trace) or not (run := Run.load(store, name)):
            continue
        trouble, liked = _trouble(run, row), row["score"] is not None and row["score"] >= GOOD_SCORE
        if not trouble and not (liked and row["role"] == "sdk" and run.output):
            skipped.append(Skipped(name, "it went well"))
            continue
        origin = _as_of_today(origin, project) if origin else _origin_in_trace(run, row, project)
        task = replace(origin.task, id="", split=None)
        if not task.instruction.strip():
            skipped.append(Skipped(name, "its request was not recorded"))
        elif origin.task.split == "sealed":
            skipped.append(Skipped(name, "its task is sealed"))
        elif origin.gap and task.files is not None:
            skipped.append(Skipped(name, origin.gap))
        elif task in seen:
            skipped.append(Skipped(name, "a later run had the same task"))
        else:
            seen.append(task)
            about = {"run": name, "trouble": trouble, "inexact": origin.gap}
            task = replace(task, id=f"run-{name}", extra={key: text for key, text in about.items() if text})
            yield task if trouble else replace(task, expected=run.output), run


def _origin_in_trace(run: Run, row: Mapping[Any, Any], project: Path) -> StartState:
    """The first request. An imported conversation starts from the last commit before it."""
    request = next((each.text for each in run.trace if isinstance(each, Prompt) and each.role == "user"), "")
    if row["role"] != transcripts.ROLE:
        return StartState(Task(request))
    commit = ask(project, "rev-list", "-1", "--first-parent", f"--before=@{int(row['started'])}", "HEAD")
    gap = "a transcript does not hold the uncommitted files" if commit else "git has no commit of that time"
    return StartState(Task(request, project_commit=commit), gap)


def _as_of_today(origin: StartState, project: Path) -> StartState:
    """The task, as far as its commit still exists. Git drops a commit some weeks after a rebase."""
    commit = origin.task.project_commit
    if not commit or ask(project, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}"):
        return origin
    return StartState(replace(origin.task, project_commit="", uncommitted={}), "git no longer has its commit")


def _trouble(run: Run, row: Mapping[Any, Any]) -> str:
    """Why the run did not go well. Feedback has the last word."""
    if row["score"] is not None:
        said = f"scored {row['score']:g}: {row['feedback']}".removesuffix(": ")
        return said[:LONGEST_TROUBLE] if row["score"] < GOOD_SCORE else ""
    verdicts = (each for each in run.verdicts if each.reason != transcripts.NO_REASON)
    objections = [f"{each.source}: {each.reason}" for each in verdicts if each.action in ("deny", "degrade")]
    if run.status != "done":
        objections.insert(0, f"{run.status}: {run.reason}".removesuffix(": "))
    return objections[0][:LONGEST_TROUBLE] if objections else ""
