"""Putting a stopped handoff to a person, through the approval queue."""

import json
import logging
from pathlib import Path
from typing import Any

from snaffle.errors import SnaffleError
from snaffle.event_loop import off_loop
from snaffle.harness import Harness
from snaffle.oversight import Overseer, Request, Requester
from snaffle.secrets import redacted
from snaffle.store.shared import shared_store
from snaffle.verdict import Verdict
from snaffle.watchdog.fields import Fields
from snaffle.watchdog.privacy import Privacy
from snaffle.watchdog.verdict import HandoffVerdict

log = logging.getLogger(__name__)


def request_for(verdict: HandoffVerdict, request: Any, payload: Any, privacy: Privacy) -> Request:
    """A stopped handoff as a request of the queue."""
    sides = redacted(privacy.data({"request": request, "payload": payload}), "likely")
    shown = json.dumps(sides, indent=2) if sides else "Its content was left out."
    reason, who = privacy.text(verdict.reason) or "The handoff was stopped.", Requester(verdict.source)
    return Request(
        "judgement", {"handoff": verdict.id}, shown, reason, who, "high", "handoff", privacy.run or verdict.id
    )


async def ask_a_person(
    project: Path, verdict: HandoffVerdict, fields: Fields | None, seconds: float, privacy: Privacy
) -> Verdict:
    """Wait for a person's verdict. No answer in time is a no, and so is a queue that can't be reached."""
    if not fields:
        return Verdict("deny", "It can't be shown to a person.")
    try:
        overseer = Overseer(await off_loop(shared_store), Harness.from_files({}, project))
        log.warning("%s holds a handoff for up to %g s. To answer, run: snaffle approvals", verdict.source, seconds)
        return await overseer.wait(request_for(verdict, fields.request, fields.payload, privacy), seconds)
    except SnaffleError as error:
        return Verdict("deny", f"Nobody could be asked: {error}")
