"""An alert's messages, for Slack or a plain webhook."""

import html
import logging
import os
import time
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from snaffle.errors import InputError, SnaffleError
from snaffle.harness.settings import URL, VARIABLE, AlertSettings
from snaffle.oversight.incident import Incident
from snaffle.secrets import redact, redacted
from snaffle.store import Store
from snaffle.telemetry import webhook
from snaffle.telemetry.outbox import Destination, Outbox

log = logging.getLogger(__name__)

VERSION = 1


def add(store: Store, connection: Connection, alert: AlertSettings, incident: Incident, project: Path) -> None:
    """Put an incident's messages in the outbox."""
    for kind in _kinds(alert):
        try:
            _outbox(store, alert, kind).add(connection, {"payload": _payload(kind, alert, incident, project)})
        except InputError as error:
            log.warning("Warning: no message was sent. %s", error)


def send(store: Store, alert: AlertSettings) -> None:
    """Send an alert's waiting messages, in the background."""
    for kind in _kinds(alert):
        try:
            _outbox(store, alert, kind).start_sender()
        except InputError:
            continue  # `add` and `trouble` say so.


def send_test(store: Store, alert: AlertSettings, project: Path) -> list[str]:
    """Send a message that is marked as a test, and wait for the answer."""
    incident = Incident("test", alert.name, time.time(), None, "this is only a test", "", [], False, False)
    for kind in _kinds(alert):
        address = _outbox(store, alert, kind).destination.address
        try:
            webhook.post(address, _payload(kind, alert, incident, project))
        except SnaffleError as error:
            raise SnaffleError(f'The {kind} address of "{alert.name}" did not take the message: {error}.') from None
    return _kinds(alert)


def trouble(store: Store, alert: AlertSettings) -> str:
    """Why an alert's messages can't be delivered. Empty if they can."""
    found = []
    for kind in _kinds(alert):
        try:
            backlog = _outbox(store, alert, kind).backlog()
        except InputError as error:
            found.append(str(error))
        else:
            counts = f"{backlog.waiting} waiting and {backlog.refused} refused"
            if backlog.error:
                found.append(f"Messages to its {kind} address: {counts}, since {backlog.error}.")
    return " ".join(found)


def _kinds(alert: AlertSettings) -> list[str]:
    return [kind for kind in ("webhook", "slack") if getattr(alert, kind)]


def _outbox(store: Store, alert: AlertSettings, kind: str) -> Outbox:
    address = getattr(alert, kind)
    if named := VARIABLE.fullmatch(address):
        address = os.environ.get(named[1], "").strip()
        if not URL.fullmatch(address):
            raise InputError(f'The alert "{alert.name}" needs an address in the variable {named[1]}. Set it to one.')
    return Outbox(store, Destination("webhook", address))


def _payload(kind: str, alert: AlertSettings, incident: Incident, project: Path) -> Any:
    text = f"snaffle, in {project.name}: {incident}"
    if kind == "slack":
        # In Slack, <…> makes a link or calls a whole channel. Secrets go first, since an escaped one is not recognised.
        return {"text": html.escape(redact(text), quote=False)}
    state = "over" if incident.closed else "firing"
    return redacted(
        {
            "version": VERSION,
            "state": "test" if incident.id == "test" else state,
            "incident": incident.id,
            "alert": alert.name,
            "metric": alert.metric,
            "above": alert.above,
            "project": str(project),
            "opened": incident.opened,
            "closed": incident.closed,
            "actions": incident.done,
            "text": text,
        }
    )
