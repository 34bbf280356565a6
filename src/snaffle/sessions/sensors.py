"""The sensors, run on the user's own files."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from snaffle.agents import Outcome
from snaffle.guard import judge_for, sensors_for
from snaffle.harness import Harness
from snaffle.run.baseline import Baseline
from snaffle.run.retry_loop import Attempt
from snaffle.sensors.in_place import InPlace
from snaffle.store import Journal
from snaffle.trace import Note


@dataclass(frozen=True)
class Inspection:
    text: str
    status: str
    retry: bool
    """The agent may correct all that stops the work."""
    attempts: int
    events: list[dict[str, Any]]


async def inspect(
    moment: str, harness: Harness, work: InPlace, instruction: str, session: Path | None, head: str | None
) -> Inspection:
    """Run the sensors of a moment. With a `session` folder, failures from before the turn are told from new ones."""
    journal = Journal()  # In memory, since a session's events reach the store by its spool.
    baseline = Baseline.in_place(harness, work, session / "past", session.parents[1]) if session else nullcontext()
    async with baseline as before:
        judge = judge_for(harness, journal)
        sensors = sensors_for(
            harness, work, journal, instruction=instruction, model=judge, before=before, start_head=head
        )
        if moment == "finish":
            found = await sensors.at_finish(None, "")
        else:
            found = await (sensors.after_write() if moment == "write" else sensors.before_commit())
    attempt = Attempt(1, Outcome(""), found)
    retry = bool(attempt.blocking) and all(each.retry for each in attempt.blocking)
    ending = attempt.ending()
    events = [asdict(event) for event in journal.events if not isinstance(event, Note)]
    return Inspection(ending.reason, ending.status, retry, harness.settings.budget.attempts, events)
