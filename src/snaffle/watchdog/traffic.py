"""Recording handoffs in the store, and reading them back."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, delete, insert, select, tuple_, update

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.secrets import MARK, redacted
from snaffle.store import Store, retention
from snaffle.store.handoffs import handoffs
from snaffle.store.shared import shared_store
from snaffle.versioned import parse_versioned
from snaffle.watchdog.fields import Fields
from snaffle.watchdog.privacy import PRIVACY, Privacy
from snaffle.watchdog.verdict import HandoffVerdict

log = logging.getLogger(__name__)

MAX_CHARACTERS = 200_000
PAUSE_SECONDS = 60
_paused_until: dict[Path, float] = {}


@dataclass(frozen=True)
class Handoff:
    boundary: str
    time: float
    verdict: HandoffVerdict
    request: Any = None
    payload: Any = None
    original: Any = None
    kept: bool = True
    """False when the payload was unreadable, too large to store, or left out."""
    wrong: bool = False
    """A person said that this stop was a mistake."""
    version: Literal[1] = 1

    @property
    def id(self) -> str:
        return self.verdict.id

    def fields(self) -> Fields:
        return Fields(*map(_without_redactions, (self.request, self.payload, self.original)))

    def stored(self) -> str:
        data = redacted(vars(self) | {"verdict": asdict(self.verdict)}, "likely")
        return json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()


HANDOFF = TypeAdapter(Handoff)


def record(project: Path, boundary: str, verdict: HandoffVerdict, fields: Fields | None) -> None:
    """Store a handoff. Losing a record must never lose a handoff, so a store that fails gets a warning and a pause."""
    if time.monotonic() < _paused_until.get(project, 0):
        return
    privacy = PRIVACY.get()
    findings = tuple(replace(each, reason=_quoting(privacy, each.reason)) for each in verdict.findings)
    said = replace(verdict, reason=_quoting(privacy, verdict.reason), findings=findings)
    handoff = Handoff(boundary, time.time(), said, kept=False)
    sides = [fields.request, fields.payload, fields.original] if fields and privacy.content else []
    if sides and len(json.dumps(sides)) <= MAX_CHARACTERS:
        handoff = Handoff(boundary, handoff.time, said, *(_marked(side, privacy.data(side)) for side in sides))
    row = {"id": verdict.id, "project": str(project), "boundary": boundary, "time": handoff.time}
    row |= {"run": privacy.run, "subject": privacy.subject, "plausible": verdict.is_plausible}
    try:
        with shared_store().transaction() as connection:
            connection.execute(insert(handoffs), row | {"record": handoff.stored()})
        _expire_daily(project, int(handoff.time // retention.DAY))
    except Exception as error:
        _paused_until[project] = time.monotonic() + PAUSE_SECONDS
        log.warning("Handoffs at %s are checked, but not recorded: %s", boundary, error)


@lru_cache(64)
def _expire_daily(project: Path, day: int) -> None:
    """Delete old handoffs. A run's end does so too, but a program may have watchdogs and no run."""
    try:
        days = Harness.load(project).settings.telemetry.days
    except InputError as error:
        log.warning("Old handoffs were not deleted: %s", error)
    else:
        retention.expire_handoffs(shared_store(), project, time.time() - max(days, 1) * retention.DAY)


def _quoting(privacy: Privacy, reason: str) -> str:
    return privacy.text(reason) or "its content was left out"


def _marked(value: Any, cleaned: Any) -> Any:
    """The cleaned data, with snaffle's own mark in each value that the user's redactor changed."""
    if value == cleaned:
        return value
    if isinstance(value, dict) and len(value) == len(cleaned):
        return {key: _marked(old, new) for old, (key, new) in zip(value.values(), cleaned.items(), strict=True)}
    if isinstance(value, list):
        return list(map(_marked, value, cleaned))
    return f"{cleaned} {MARK}" if isinstance(cleaned, str) else MARK


def _without_redactions(value: Any) -> Any:
    """The data less its redacted values, or a profile would learn that a field always says "[redacted]"."""

    def hidden(item: Any) -> bool:
        return isinstance(item, str) and MARK in item

    if isinstance(value, dict):
        return {key: _without_redactions(item) for key, item in value.items() if not hidden(item)}
    if isinstance(value, list):
        return [_without_redactions(item) for item in value if not hidden(item)]
    return None if hidden(value) else value


@dataclass(frozen=True)
class Traffic:
    store: Store
    project: Path | None
    """None takes in every project, as when a server recorded under another path."""

    def boundaries(self) -> list[str]:
        with self.store.transaction() as connection:
            return sorted(connection.scalars(select(handoffs.c.boundary).where(*self._ours).distinct()))

    def entries(self, boundary: str, days: float | None = None) -> Iterator[Handoff]:
        """A boundary's handoffs, the newest first."""
        since = 0 if days is None else time.time() - days * retention.DAY
        return self._read(handoffs.c.boundary == boundary, handoffs.c.time >= since)

    def stops(self, boundary: str = "", before: str = "", limit: int = 50) -> list[Handoff]:
        """The implausible handoffs, the newest first. For the next page, give the last one's id as `before`."""
        wanted = [~handoffs.c.plausible]
        if boundary:
            wanted.append(handoffs.c.boundary == boundary)
        if before:
            last = self.find(before)
            wanted.append(tuple_(handoffs.c.time, handoffs.c.id) < (last.time, last.id))
        return list(self._read(*wanted, limit=limit))

    def find(self, prefix: str) -> Handoff:
        prefix = prefix.strip().lower()
        found = list(self._read(handoffs.c.id.startswith(prefix), limit=2)) if prefix.isalnum() else []
        if len(found) != 1:
            how_many = "More than one" if found else "No"
            raise InputError(f"{how_many} handoff's id starts with {json.dumps(prefix)}. See: snaffle watchdog report")
        return found[0]

    def mark_wrong(self, handoff: Handoff) -> None:
        marking = update(handoffs).where(handoffs.c.id == handoff.id)
        with self.store.transaction() as connection:
            connection.execute(marking.values(record=replace(handoff, wrong=True).stored()))

    def forget(self, boundary: str, days: float) -> int:
        """Delete the handoffs that are older than `days`, and count them."""
        old = handoffs.c.boundary == boundary, handoffs.c.time <= time.time() - days * retention.DAY
        with self.store.transaction() as connection:
            deleted = connection.execute(delete(handoffs).where(*self._ours, *old)).rowcount
        self.store.scrub([handoffs])
        return deleted

    @property
    def _ours(self) -> list[ColumnElement[bool]]:
        return [handoffs.c.project == str(self.project)] if self.project else []

    def _read(self, *conditions: ColumnElement[bool], limit: int | None = None) -> Iterator[Handoff]:
        query = select(handoffs.c.record).where(*self._ours, *conditions).limit(limit)
        newest = query.order_by(handoffs.c.time.desc(), handoffs.c.id.desc())
        with self.store.transaction() as connection:
            for stored in connection.scalars(newest.execution_options(yield_per=200)):
                data = json.dumps(json.loads(stored), ensure_ascii=False).encode(errors="replace")
                yield parse_versioned(data, HANDOFF, "A recorded handoff", "Delete it with: snaffle watchdog forget")
