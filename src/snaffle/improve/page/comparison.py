"""Each task before and after. The more tasks, the less of each is shown, so that the page stays quick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from snaffle.improve.page.diffs import FileDiff, parse
from snaffle.improve.report import TaskReport
from snaffle.improve.trial import TaskRuns
from snaffle.run import Run
from snaffle.secrets import redact
from snaffle.trace import Event, Judgement, ToolResult, Usage
from snaffle.workspace.diff import file_diff

Outcome = Literal["better", "worse", "failing", "passing", "unscored"]
ORDER: tuple[Outcome, ...] = ("worse", "better", "failing", "passing", "unscored")
PAGE_CHARACTERS = 2_000_000
LEAST, MOST = 300, 6000
"""For each of a run's steps, files and words."""
STEP_CHARACTERS = 240
MOST_FILES = 8
LONGEST_KEY = 200


@dataclass(frozen=True)
class Moment:
    who: str
    text: str
    result: str
    failed: bool


@dataclass(frozen=True)
class Side:
    id: str
    status: str
    usage: Usage
    moments: list[Moment]
    moments_left_out: int
    files: list[FileDiff]
    files_left_out: int
    words: str


@dataclass(frozen=True)
class Comparison:
    about: TaskReport
    outcome: Outcome
    instruction: str
    sides: list[Side]
    """Before and after; one if they are the same run, and none if the job did not get this far."""


def compare(tasks: Sequence[TaskReport], runs: Mapping[str, TaskRuns]) -> list[Comparison]:
    """Each task before and after: the sealed tasks first, and of those the ones that got worse."""
    room = min(max(PAGE_CHARACTERS // (6 * len(tasks) or 1), LEAST), MOST)
    compared = [_comparison(task, runs.get(task.id), room) for task in tasks]
    return sorted(compared, key=lambda each: (each.about.split != "sealed", ORDER.index(each.outcome)))


def _comparison(task: TaskReport, runs: TaskRuns | None, room: int) -> Comparison:
    if not runs:
        return Comparison(task, _outcome(task), "", [])
    distinct = {trial.run.id: trial.run for trial in (runs.before, runs.after)}
    sides = [_side(run, room) for run in distinct.values()]
    return Comparison(task, _outcome(task), _clip(runs.before.task.instruction, room), sides)


def _outcome(task: TaskReport) -> Outcome:
    if task.base is None or task.final is None:
        return "unscored"
    if task.base == task.final:
        return "passing" if task.final else "failing"
    return "better" if task.final > task.base else "worse"


def _side(run: Run, room: int) -> Side:
    moments = list(filter(None, map(_moment, run.trace)))
    shown = moments[: max(room // STEP_CHARACTERS, 2)]
    changes = run.changes[: min(MOST_FILES, room // LEAST)]
    files = parse(redact("".join(file_diff(each.path, each.before, each.after) for each in changes)), room)
    words = _clip(run.reason or run.output, room // 2)
    left_out = len(run.changes) - len(changes)
    return Side(run.id, run.status, run.usage, shown, len(moments) - len(shown), files, left_out, words)


def _moment(event: Event) -> Moment | None:
    if isinstance(event, ToolResult):
        subject = str(next(iter(event.call.input.values()), ""))
        result = event.text if event.output or event.error else ""
        return Moment(
            event.call.tool, _clip(subject, STEP_CHARACTERS), _clip(result, STEP_CHARACTERS // 2), event.failed
        )
    if isinstance(event, Judgement) and event.verdict.source and event.verdict.action != "allow":
        return Moment(event.verdict.source, "", _clip(event.verdict.reason, STEP_CHARACTERS), True)
    return None


def _clip(text: str, length: int) -> str:
    text = redact(text.strip()[: length + LONGEST_KEY])  # Before the cut, since half a key is not known for one.
    return text if len(text) <= length else f"{text[:length].rstrip()}…"
