"""Let the agent work, check the work, and hand failures back until it passes or the attempts are spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from snaffle.agents import Outcome, Session, start_agent
from snaffle.agents.external import resuming
from snaffle.run.run import CHANGES, Status
from snaffle.sensors import SensorFinding
from snaffle.sensors.deliverable import CHANGING
from snaffle.trace import Judgement, Note, ToolResult
from snaffle.verdict import Verdict
from snaffle.workspace.agent_commits import unstash

FRESH_START = Note("fresh start", "the workspace and the conversation begin again")
REFUSING = ("rule", "hook", "person")
ROLLED_BACK = "Your last attempt made things worse, so the files are back as they were before it."


@dataclass(frozen=True)
class Ending:
    """How the agent's work ended, before its changes are delivered."""

    status: Status
    output: str = ""
    reason: str = ""
    doubts: tuple[Verdict, ...] = ()
    """What a person could settle, when nothing else stands in the way."""
    flags: str = ""
    """What the work is degraded for."""


@dataclass(frozen=True)
class Attempt:
    number: int
    outcome: Outcome
    findings: Sequence[SensorFinding]

    @property
    def blocking(self) -> list[SensorFinding]:
        return [each for each in self.findings if each.verdict.action != "degrade"]

    @property
    def badness(self) -> tuple[int, int, int]:
        """The key by which attempts are ranked.

        A judge runs only once the cheap sensors pass, so failing it alone is progress.
        """
        cheap = [each for each in self.blocking if each.cheap]
        return len(cheap), sum(each.faults for each in cheap), len(self.blocking)

    @property
    def status(self) -> Status:
        if any(each.verdict.action == "deny" and not each.retry for each in self.findings):
            return "failed"
        if self.blocking:
            return "needs_human"
        return "degraded" if self.findings else "done"

    def ending(self) -> Ending:
        verdicts = tuple(each.verdict for each in self.blocking)
        doubts = verdicts if all(verdict.action == "ask" for verdict in verdicts) else ()
        flags = "\n".join(str(each) for each in self.findings if each.verdict.action == "degrade")
        return Ending(self.status, self.outcome.output, "\n".join(map(str, self.findings)), doubts, flags)


ENDING = TypeAdapter(Ending)


async def work_until_done(session: Session, sample: int) -> Ending:
    if session.harness.settings.agent == "native":
        return await _attempts(session, sample, session.task.instruction)
    # An outside agent's steps can't be taken again one by one, so all of its work is one step.
    if not (ended := resuming.catch_up(session)):
        ending = await _attempts(session, sample, resuming.prompt(session))
        ended = session.journal.note(Note(resuming.ENDED, ENDING.dump_json(ending).decode()))
    return ENDING.validate_json(ended.text)


async def _attempts(session: Session, sample: int, prompt: str) -> Ending:
    settings = session.harness.settings
    attempts, restart = settings.budget.attempts, settings.tools.on_failure == "restart"
    agent = start_agent(session, sample * attempts)
    best: Attempt | None = None
    for number in range(1, attempts + 1):
        outcome = await agent.work(prompt)
        attempt = Attempt(number, outcome, await _inspect(session, outcome, again=number > 1))
        # What already failed before the run goes back once, in case fixing it was the task.
        old_failures = number == 1 and not restart and any(each.retry for each in attempt.findings)
        if not (attempt.blocking or old_failures) or not all(each.retry for each in attempt.blocking):
            return _unless_blocked(session, attempt.ending())
        if best and attempt.badness > best.badness:
            await session.journal.step(Note, partial(_roll_back, session, best))
        else:
            best = attempt
            await session.journal.step(Note, partial(_keep, session, best))
        if number == attempts or (outcome.stuck and not restart):
            break
        if restart:
            await session.journal.step(Note, partial(_start_afresh, session))
            agent = start_agent(session, sample * attempts + number)
        else:
            left = "\n".join(session.clip(str(each)) for each in best.findings if each.retry)
            prompt = f"The task is not done yet:\n{left}"
            if best is not attempt:
                prompt = f"{ROLLED_BACK}\n{prompt}"
    assert best
    return best.ending()


async def _inspect(session: Session, outcome: Outcome, again: bool) -> list[SensorFinding]:
    await unstash(session.sandbox)
    found = await session.guard.at_finish(session.task.check, outcome.output or outcome.problem)
    # A check that passes outranks the agent's own doubts.
    checked = session.task.check and not any(each.verdict.kind == "check" for each in found)
    if outcome.problem and not (checked and outcome.finished):
        found.insert(0, SensorFinding(Verdict("deny", outcome.problem), faults=0))
    if all(each.verdict.action == "degrade" for each in found):
        stop = (await session.hooks.fire("Stop", {"stop_hook_active": again})).verdict
        if stop.action != "allow":
            found.append(SensorFinding(stop))
        if not session.attended:
            found += [SensorFinding(verdict, retry=False) for verdict in _unanswered(session)[:1]]
    return found


def _unless_blocked(session: Session, ending: Ending) -> Ending:
    """The ending, or `blocked` for a run that changed nothing because the guard refused what it needed to do."""
    refusal, last = None, None
    for event in session.journal.events:
        if isinstance(event, Judgement) and event.verdict.action == "deny" and event.verdict.kind in REFUSING:
            refusal = event.verdict
        elif isinstance(event, ToolResult):
            last = event
    if not refusal or not last or session.task.check or ending.status not in ("done", "degraded"):
        return ending
    gave_up = last.failed and refusal.reason in last.error
    if (gave_up or CHANGING.match(session.task.instruction)) and not session.sandbox.workspace.changes():
        return Ending("blocked", ending.output, f"Nothing was delivered, and a call was denied: {refusal.reason}")
    return ending


def _unanswered(session: Session) -> list[Verdict]:
    """The calls that a rule or a hook wanted a person to approve. Without them the work may be incomplete."""
    verdicts = (event.verdict for event in session.journal.events if isinstance(event, Judgement))
    return [verdict for verdict in verdicts if verdict.action == "ask" and verdict.kind in ("rule", "hook")]


def _saved(session: Session, attempt: Attempt) -> Path:
    return session.sandbox.workspace.folder / "attempts" / f"{attempt.number}.json"


async def _keep(session: Session, attempt: Attempt) -> Note:
    _saved(session, attempt).parent.mkdir(exist_ok=True)
    _saved(session, attempt).write_bytes(CHANGES.dump_json(session.sandbox.workspace.changes()))
    return Note("kept", f"attempt {attempt.number} is the best so far")


async def _roll_back(session: Session, attempt: Attempt) -> Note:
    workspace = session.sandbox.workspace
    kept = CHANGES.validate_json(_saved(session, attempt).read_bytes())
    workspace.revert_to(kept)
    return Note("rolled back", f"the files are as attempt {attempt.number} left them")


async def _start_afresh(session: Session) -> Note:
    session.sandbox.workspace.reset()
    return FRESH_START
