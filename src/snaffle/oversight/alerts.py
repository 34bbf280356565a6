"""Alerts: each fires once for an incident, acts, and says when the incident is over."""

import json
import shlex
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, func, insert, select, update

from snaffle.errors import InputError, SnaffleError
from snaffle.harness import Harness
from snaffle.harness.settings import AlertSettings
from snaffle.oversight import notifications
from snaffle.oversight.incident import Incident
from snaffle.oversight.metrics import Measure, measure
from snaffle.oversight.self_approval import require_other_than
from snaffle.oversight.tables import incidents
from snaffle.store import Store

__all__ = ["AlertState", "Alerts", "Incident", "PausedError"]

RESOLVED = "a person resolved it"

RollBack = Callable[[AlertSettings], str]
"""Tries to roll the harness back, and says in a sentence what came of it."""


class PausedError(SnaffleError):
    """An alert keeps new runs from starting."""


@dataclass(frozen=True)
class AlertState:
    name: str
    metric: str
    above: float
    minutes: float
    value: float | None
    runs: int
    text: str
    incident: Incident | None
    """The open incident, if the alert is firing."""
    trouble: str = ""
    """Why its messages can't be delivered."""


@dataclass(frozen=True)
class Alerts:
    store: Store
    harness: Harness
    clock: Callable[[], float] = time.time

    def states(self) -> list[AlertState]:
        """Each alert with its present figure. Nothing is changed."""
        firing = self.firing()
        return [self._state(alert, firing.get(alert.name)) for alert in self.harness.settings.alerts]

    def firing(self) -> dict[str, Incident]:
        return {each.alert: each for each in self._select(incidents.c.closed.is_(None))}

    def history(self, limit: int = 20) -> list[Incident]:
        """The latest incidents, the newest first."""
        return self._select(limit=limit)

    def check(self, roll_back: RollBack) -> list[Incident]:
        """Open and close incidents, and give those that changed."""
        firing = self.firing()
        changed = [
            self._check(alert, firing.pop(alert.name, None), roll_back) for alert in self.harness.settings.alerts
        ]
        changed += [self._close(None, incident, "the alert was removed") for incident in firing.values()]
        for alert in self.harness.settings.alerts:
            notifications.send(self.store, alert)
        return [incident for incident in changed if incident]

    def resolve(self, name: str) -> Incident:
        """End an alert's incident, and with it any pause. The runs so far can't start another."""
        require_other_than("", self.harness.root)
        alert, incident = self._named(name), self.firing().get(name)
        closed = incident and self._close(alert, incident, RESOLVED)
        if not closed:
            raise InputError(f'No alert named "{name}" is firing in {self.harness.root}. See: snaffle alerts')
        if alert:
            notifications.send(self.store, alert)
        return closed

    def send_test(self, name: str) -> list[str]:
        """Send a test message to an alert's addresses, and give their kinds."""
        alert = self._named(name)
        if not alert or not (alert.webhook or alert.slack):
            raise InputError(f'snaffle.toml has no alert named "{name}" with a webhook or a slack address.')
        return notifications.send_test(self.store, alert, self.harness.root)

    def require_unpaused(self) -> None:
        for each in self.firing().values():
            if each.pauses:
                raise PausedError(
                    f'Runs are paused, since the alert "{each.alert}" is firing: {each.text}. '
                    f"To go on: snaffle alerts resolve {shlex.quote(each.alert)}"
                )

    def _named(self, name: str) -> AlertSettings | None:
        return next((alert for alert in self.harness.settings.alerts if alert.name == name), None)

    def _check(self, alert: AlertSettings, incident: Incident | None, roll_back: RollBack) -> Incident | None:
        """The alert's incident, if it began or ended just now."""
        found = self._measure(alert, incident)
        if not incident and found.is_over:
            incident = self._open(alert, found)
        if not incident:
            return None
        if incident.done is None:  # New, or whoever opened it was killed before acting.
            return self._act(alert, incident, roll_back)
        return self._close(alert, incident, str(found)) if found.is_within else None

    def _measure(self, alert: AlertSettings, incident: Incident | None) -> Measure:
        """An alert's figure. A rate recovers by the runs since it fired, and fires again only by later ones."""
        since = self.clock() - alert.minutes * 60
        ended = select(func.max(incidents.c.closed)).where(self._ours, incidents.c.alert == alert.name)
        with self.store.transaction() as connection:
            closed = connection.scalar(ended.where(incidents.c.ending == RESOLVED) if alert.is_total else ended)
        since = max(since, closed or 0, incident.opened if incident and not alert.is_total else 0)
        # To roll a version back, it must have failed by its own runs.
        version = self.harness.id if "rollback" in alert.actions and not incident else ""
        return measure(self.store, self.harness.root, alert, since, version=version)

    def _open(self, alert: AlertSettings, found: Measure) -> Incident | None:
        project = str(self.harness.root)
        new = Incident(
            uuid.uuid4().hex[:12],
            alert.name,
            opened=self.clock(),
            closed=None,
            text=str(found),
            ending="",
            done=None,
            pauses="pause" in alert.actions,
            tightens="tighten" in alert.actions,
        )
        already = select(incidents.c.id).where(
            self._ours, incidents.c.alert == alert.name, incidents.c.closed.is_(None)
        )
        with self.store.transaction(lock=f"alerts {project}") as connection:
            if connection.scalar(already):
                return None
            connection.execute(insert(incidents), vars(new) | {"project": project})
        return new

    def _act(self, alert: AlertSettings, incident: Incident, roll_back: RollBack) -> Incident | None:
        done = []
        if incident.tightens:
            done.append("Every action now needs a person's approval.")
        if incident.pauses:
            done.append("New runs are paused.")
        if "rollback" in alert.actions:
            done.append(roll_back(alert))
        values = {"done": json.dumps(done)}
        return self._change(alert, replace(incident, done=done), incidents.c.done.is_(None), values)

    def _close(self, alert: AlertSettings | None, incident: Incident, ending: str) -> Incident | None:
        closed = replace(incident, closed=self.clock(), ending=ending)
        return self._change(alert, closed, incidents.c.closed.is_(None), {"closed": closed.closed, "ending": ending})

    def _change(
        self, alert: AlertSettings | None, incident: Incident, unless_done: ColumnElement[bool], values: dict[str, Any]
    ) -> Incident | None:
        """Store a change with its messages, in one transaction. None if another process made it first."""
        with self.store.transaction() as connection:
            statement = update(incidents).where(incidents.c.id == incident.id, unless_done).values(values)
            if not connection.execute(statement).rowcount:
                return None
            if alert:
                notifications.add(self.store, connection, alert, incident, self.harness.root)
        return incident

    def _state(self, alert: AlertSettings, incident: Incident | None) -> AlertState:
        found, trouble = self._measure(alert, incident), notifications.trouble(self.store, alert)
        return AlertState(
            alert.name, alert.metric, alert.above, alert.minutes, found.value, found.runs, str(found), incident, trouble
        )

    def _select(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Incident]:
        columns = (column for column in incidents.c if column.name != "project")
        query = select(*columns).where(self._ours, *conditions).order_by(incidents.c.opened.desc()).limit(limit)
        with self.store.transaction() as connection:
            rows = connection.execute(query).mappings().all()
        return [Incident(**{**row, "done": row["done"] and json.loads(row["done"])}) for row in rows]

    @property
    def _ours(self) -> ColumnElement[bool]:
        return incidents.c.project == str(self.harness.root)
