"""Finding and reading runs. `run_actions.py` starts them, and acts on their endings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Path, Query

from snaffle.improve.page.diffs import FileDiff
from snaffle.run import Pause, RunEnding, ending_of, last_result
from snaffle.run.run import Status
from snaffle.server.api.access import Limit, ProjectCaller, Viewer, project_router, sendable
from snaffle.server.api.work import WorkRow
from snaffle.server.diffs import shown_diff
from snaffle.server.errors import NotFoundError
from snaffle.server.markdown import markdown_tree
from snaffle.server.usage import owners_of, usage_of
from snaffle.store.search import Search, search, values_of
from snaffle.task import Task
from snaffle.telemetry import Activity, Cause, Moment, Sample, activity_of, cause_of, silent_since, timeline
from snaffle.telemetry.timelines import ENDLESS
from snaffle.trace import Judgement, Reply, Usage
from snaffle.workspace.diff import file_diff

router = project_router("runs")
MOST_SAMPLES = 300
Filter = Annotated[str, Query(max_length=200)]
Time = Annotated[float | None, Query(ge=0, le=2**40)]
StepCount = Annotated[int, Query(ge=0, le=ENDLESS)]


def _run_id(member: Viewer, run: Annotated[str, Path(max_length=1200)]) -> str:
    """The run's id from the path. An SDK run's id may hold a slash, and must then be percent-encoded twice."""
    return unquote(run) if "%" in run and member.store.get(unquote(run)) else run


RunId = Annotated[str, Depends(_run_id)]


@dataclass(frozen=True)
class RunRow:
    id: str
    job: str
    role: str
    task: str
    title: str
    """The task's id or, for a task that has none, the start of its instruction."""
    user: str
    agent: str
    model: str
    status: str
    """A status of `snaffle run`, or `unfinished`."""
    started: float
    ended: float | None
    silent_since: float | None
    """Set when it is unfinished and has recorded nothing for ten minutes, so that it may well be over."""
    usage: Usage


@dataclass(frozen=True)
class RunPage:
    runs: list[RunRow]
    next: str | None
    """The `before` of the next page, if there is one."""


@dataclass(frozen=True)
class Filters:
    agents: list[str]
    models: list[str]


@dataclass(frozen=True)
class RunDetail(RunRow):
    harness: str
    expired: bool
    """Its trace has been deleted."""
    steps: int
    tool_calls: int
    tool_errors: int
    model_seconds: float
    cancellable: bool
    work: WorkRow | None
    """The latest command that the server ran for it."""
    now: Activity | None
    ending: RunEnding
    cause: Cause | None
    """Where its trace puts the blame."""
    output: str
    markdown: list[Any]
    """The output as elements. Each is a string, or [tag, attributes, children]."""
    reason: str
    changes: list[FileDiff]


@dataclass(frozen=True, kw_only=True)
class ShownMoment(Moment):
    markdown: list[Any]
    """A reply's text as elements."""
    decided_by: str
    """A verdict's kind, such as `rule` or `person`."""


@dataclass(frozen=True)
class ShownTimeline:
    moments: list[ShownMoment]
    samples: list[Sample]
    cause: Cause | None


@router.get("/runs")
def list_runs(
    member: Viewer,
    text: Annotated[str, Query(max_length=200, description="Words of its task, answer or files, or its id.")] = "",
    status: Status | Literal["unfinished", ""] = "",
    agent: Filter = "",
    model: Filter = "",
    job: Filter = "",
    since: Time = None,
    until: Time = None,
    before: Filter = "",
    limit: Limit = 50,
) -> RunPage:
    """The runs that match every filter, the newest first."""
    if before:
        find_run(member, before)
    wanted = Search(member.project.folder, text, status, agent, model, job, since, until)
    found = search(member.store, wanted, before=before, limit=limit)
    return RunPage(_rows(member, found), found[-1]["id"] if len(found) == limit else None)


@router.get("/run-filters")
def list_filters(member: Viewer) -> Filters:
    """The agents and the models that the project's runs have used."""
    return Filters(*(values_of(member.store, member.project.folder, name) for name in ("agent", "model")))


@router.get("/runs/{run}")
def get_run(member: Viewer, run: RunId) -> RunDetail:
    """What a run is doing, or how it ended: its answer, its changes, where those are, and what can be done next."""
    store, found = member.store, find_run(member, run)
    going = found["status"] == "unfinished"
    result = None if going else last_result(store, run)
    patch = "".join(file_diff(each.path, each.before, each.after) for each in result.changes) if result else ""
    work = member.queue.of_job(member.project.name, found["job"])
    ending = ending_of(store, run)
    detail = RunDetail(
        **vars(_rows(member, [found])[0]),
        **{name: found[name] for name in ("harness", "expired", "tool_calls", "tool_errors", "model_seconds")},
        steps=store.count_steps(run),
        cancellable=bool(work and work.open) or (not going and Pause.exists(store, run)),
        work=WorkRow.of(work) if work else None,
        now=activity_of(store, run, found["started"]) if going and found["role"] != "interactive" else None,
        ending=ending,
        cause=cause_of(store, run),
        output=result.output if result else "",
        markdown=markdown_tree(result.output) if result else [],
        reason=ending.cause,
        changes=shown_diff(patch),
    )
    return sendable(detail)


@router.get("/runs/{run}/timeline")
def get_timeline(member: Viewer, run: RunId, first: StepCount = 0, limit: StepCount = ENDLESS) -> ShownTimeline:
    """A run's steps with their times and causes, and its resource use. To follow it, ask from the next step on."""
    line = timeline(member.store, find_run(member, run)["id"], first, min(first + limit, ENDLESS))
    return sendable(ShownTimeline(list(map(_shown, line.moments)), _thinned(line.samples), line.cause))


def find_run(member: ProjectCaller, run: str) -> Mapping[Any, Any]:
    found = member.store.get(run)
    if not found or found["project"] != str(member.project.folder):
        raise NotFoundError("run")
    return found


def title_of(run: Mapping[Any, Any]) -> str:
    return str(run["title"] if run["task"] == Task.id else run["task"])


def _rows(member: ProjectCaller, runs: Sequence[Mapping[Any, Any]]) -> list[RunRow]:
    users = owners_of(member.store, [run["job"] for run in runs])
    names = ("id", "job", "role", "task", "agent", "model", "status", "started", "ended")
    return [
        RunRow(
            **{name: run[name] for name in names},
            title=title_of(run),
            user=users[run["job"]],
            usage=usage_of(run),
            silent_since=silent_since(member.store, run["id"], run["started"])
            if run["status"] == "unfinished"
            else None,
        )
        for run in runs
    ]


def _shown(moment: Moment) -> ShownMoment:
    event = moment.event
    return ShownMoment(
        **vars(moment),
        markdown=markdown_tree(event.text) if isinstance(event, Reply) and event.text else [],
        decided_by=event.verdict.kind if isinstance(event, Judgement) else "",
    )


def _thinned(samples: Sequence[Sample]) -> list[Sample]:
    """Fewer samples: of each stretch the one with the most memory, since a peak is what kills a step."""
    stride = len(samples) // MOST_SAMPLES + 1
    return [max(samples[at : at + stride], key=attrgetter("memory")) for at in range(0, len(samples), stride)]
