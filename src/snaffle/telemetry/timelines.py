"""A run's trace in time: each step joined to the samples around it, and to its cause."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from snaffle.store import Sample, Step, Stop, Store
from snaffle.telemetry import causes
from snaffle.telemetry.causes import Cause
from snaffle.telemetry.sampler import WINDOW
from snaffle.trace import Event, Judgement, Note, Prompt, Reply, ToolResult
from snaffle.verdict import Verdict

SUB_AGENT = "sub-agent"
DENIED = "Denied: "
AROUND = 12
"""Steps read on each side of a stretch, to tell which call a verdict at its edge is about."""
LAST_STEPS = 100
NO_CAUSE = ("done", "degraded", "unfinished", "")
ENDLESS = 2**31 - 1 - AROUND


@dataclass(frozen=True)
class Moment:
    number: int | None
    """The step's number. None for a model call that failed, whose event is a note."""
    name: str
    event: Event
    started: float
    ended: float
    parent: int | None = None
    """The tool call that this verdict is about, or that started this sub-agent."""
    cause: Cause | None = None

    @property
    def seconds(self) -> float:
        return self.ended - self.started


@dataclass(frozen=True)
class Timeline:
    moments: list[Moment]
    samples: list[Sample]
    cause: Cause | None = None
    """Why the run did not succeed, as far as these steps show. None unless its last step is among them."""

    def around(self, started: float, ended: float) -> list[Sample]:
        """The samples that cover a time. Each describes the seconds before it, so the next one counts too."""
        first, last = (bisect_left(self.samples, time, key=attrgetter("time")) for time in (started, ended))
        return [each for each in self.samples[first : last + 1] if each.time <= ended + WINDOW]


def timeline(store: Store, run: str, first: int = 0, end: int = ENDLESS) -> Timeline:
    """The steps from `first` up to `end`. Only those are read, so a page of a long run is quick."""
    about, steps = store.get(run) or {}, store.steps(run, max(first - AROUND, 0), end + AROUND)
    since = max((step.ended for step in steps if step.number < first), default=0)
    until = min((step.ended for step in steps if step.number >= end), default=math.inf)
    stops = [stop for stop in store.stops(run) if stop.kind != "wait" and since < stop.time <= until]
    moments = [each for each in _nested(_moments(steps)) if first <= (each.number or 0) < end]
    line = Timeline(moments, store.samples(run))
    local = about.get("model", "").startswith(("local:", "ollama:"))
    moments = [replace(each, cause=_cause(each, line, local)) for each in line.moments]
    for stop in stops:
        if stop.started:
            note = Note("failed call", stop.text)
            moments.append(Moment(None, "model", note, stop.started, stop.time, cause=causes.of_stop(stop, ())))
        elif (at := _stopped_step(moments, stop)) is not None:
            samples = line.around(moments[at].started, moments[at].ended)
            moments[at] = replace(moments[at], cause=causes.of_stop(stop, samples))
    if any(stop.started for stop in stops):
        moments.sort(key=attrgetter("ended"))
    cause = _of_run(about.get("status", ""), moments, stops) if until == math.inf else None
    return Timeline(moments, line.samples, cause)


def cause_of(store: Store, run: str) -> Cause | None:
    """Why a run did not succeed, as far as its last steps show."""
    if (store.get(run) or {}).get("status", "") in NO_CAUSE:
        return None
    return timeline(store, run, max(store.count_steps(run) - LAST_STEPS, 0)).cause


def _moments(steps: Sequence[Step]) -> list[Moment]:
    """Steps as moments. A call whose start was not seen began when the step before it ended."""
    moments: list[Moment] = []
    for step in steps:
        unseen = moments[-1].ended if moments and isinstance(step.event, Reply | ToolResult) else step.ended
        started = min(step.started or unseen, step.ended)
        moments.append(Moment(step.number, _name(step.event), step.event, started, step.ended))
    return moments


def _name(event: Event) -> str:
    match event:
        case Prompt():
            return f"{event.role} prompt"
        case Reply():
            return "model" if event.usage.calls or event.overflow else "example"
        case ToolResult():
            return event.call.tool or "malformed call"
        case Judgement():
            return event.verdict.action
        case Note():
            return event.name


def _nested(moments: list[Moment]) -> list[Moment]:
    """Give each verdict and each sub-agent's step its tool call as a parent."""
    parents: dict[int, int] = {}
    waiting: list[int] = []
    delegations: list[tuple[int, list[int]]] = []
    for at, moment in enumerate(moments):
        match moment.event:
            # A call's verdicts begin with that of the rules, so what comes before that reviews the call before.
            case Judgement(verdict=verdict) if not waiting and (reviewed := _reviewed(moments, at, verdict)):
                parents[at] = reviewed
            case Judgement():
                waiting.append(at)
            case Note(name=name) if name == SUB_AGENT:
                delegations.append((at, waiting))
                waiting = []
            case ToolResult(call=call):
                if call.tool == "Agent" and delegations:
                    start, waiting = delegations.pop()
                    waiting += [each for each in range(start, at) if each not in parents]
                    moments[at] = replace(moment, started=moments[start].started)
                parents |= dict.fromkeys(waiting, at)
                waiting = []
            case Prompt() | Reply():
                waiting = []
    return [
        replace(each, parent=moments[parents[at]].number) if at in parents else each for at, each in enumerate(moments)
    ]


def _reviewed(moments: Sequence[Moment], at: int, verdict: Verdict) -> int | None:
    """The call that a hook, a sensor or the watchdog looked at after it had run."""
    if verdict.kind in ("hook", "sensor", "watchdog"):
        for before in range(at - 1, 0, -1):
            event = moments[before].event
            if not isinstance(event, Judgement | Note):
                return before if isinstance(event, ToolResult) else None
    return None


def _cause(moment: Moment, line: Timeline, local: bool) -> Cause | None:
    event = moment.event
    if isinstance(event, ToolResult) and event.failed and event.error.startswith(DENIED):
        return Cause("denied", "harness", "The call was not allowed, so it did not run.")
    if isinstance(event, Judgement) and moment.parent is not None and moment.parent > (moment.number or 0):
        if event.verdict.action == "deny":
            return None  # The call that it stopped says so.
    elif moment.name == "Agent" and isinstance(event, ToolResult) and not event.failed:
        return None  # Its own steps say where the time went.
    return causes.of_step(event, moment.seconds, line.around(moment.started, moment.ended), local=local)


def _stopped_step(moments: Sequence[Moment], stop: Stop) -> int | None:
    """The command that was running at a kill. If none was, the first that failed within the window after it."""
    commands = [(at, each) for at, each in enumerate(moments) if isinstance(each.event, ToolResult | Judgement)]
    running = (at for at, each in commands if each.started <= stop.time <= each.ended)
    later = (at for at, each in commands if each.cause and 0 <= each.started - stop.time <= WINDOW)
    return None if stop.kind in ("interrupted", "died") else next(running, next(later, None))


def _of_run(status: str, moments: Sequence[Moment], stops: Sequence[Stop]) -> Cause | None:
    if status in NO_CAUSE:
        return None
    if status == "cancelled" or (stops and stops[-1].kind in ("interrupted", "died")):
        return causes.of_stop(stops[-1], ()) if stops else None
    if moments and moments[-1].number is None:
        return moments[-1].cause
    found = [
        each.cause for each in moments if each.cause and each.cause.kind not in ("slow_model", "waiting", "computing")
    ]
    # A check that fails after a kill is the kill's doing.
    limits = [
        cause
        for cause in found
        if cause.kind == "time_limit" or (cause.blame == "machine" and cause.kind != "busy_machine")
    ]
    if limits:
        return limits[-1]
    if status == "over_budget":
        return Cause("over_budget", "harness", "The run reached a budget or a quota.")
    last = moments[-1].event if moments else None
    if isinstance(last, Judgement) and last.verdict.action == "ask":
        return None  # It only waits for a person.
    return found[-1] if found else None
