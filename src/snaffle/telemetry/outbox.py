"""What waits to be sent, to an OTLP receiver, a webhook or a server. A run only adds; `sender.py` sends."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection, Row, case, delete, false, insert, select, update

from snaffle.errors import SnaffleError
from snaffle.secrets import redact
from snaffle.store import Store
from snaffle.store.retention import DAY, UNSENT_DAYS
from snaffle.store.tables import outbox

log = logging.getLogger(__name__)

VERSION = 1
ADDRESS = "SNAFFLE_COURIER_WEBHOOK"
"""The variable that gives a sender its address, which would be public on a command line."""
KNOWN = outbox.c.body.startswith(f'{{"version": {VERSION},')
"""Any other message is a newer snaffle's, and is left for that to send."""
Kind = Literal["otlp", "webhook", "server"]


class RefusedMessageError(SnaffleError):
    """Sending the same message again would not help."""


class NotYetError(Exception):
    """The message is about something that still goes on, so it stays in the outbox."""


@dataclass(frozen=True)
class Destination:
    kind: Kind
    address: str

    @property
    def key(self) -> str:
        """The name under which its messages are stored. It is a hash, since an address can be a secret."""
        return f"{self.kind}-{sha256(self.address.encode(errors='replace')).hexdigest()[:16]}"


@dataclass(frozen=True)
class Backlog:
    waiting: int
    refused: int
    error: str
    """The latest error."""


@dataclass(frozen=True)
class Outbox:
    store: Store
    destination: Destination

    def add(self, connection: Connection, body: Mapping[str, Any]) -> None:
        """Add a message in the caller's transaction, so that it is stored with the change that it reports."""
        row = {"destination": self.destination.key, "body": json.dumps({"version": VERSION, **body})}
        connection.execute(insert(outbox), row | {"created": time.time(), "attempts": 0, "error": "", "refused": False})

    def due(self, limit: int | None = None) -> Sequence[Row[Any]]:
        """The messages to send. A webhook's keep their order; elsewhere, one that keeps failing goes to the back."""
        query = select(outbox).where(outbox.c.destination == self.destination.key, outbox.c.refused == false(), KNOWN)
        if self.destination.kind != "server":  # What goes into a bill is never too late.
            query = query.where(outbox.c.created > time.time() - UNSENT_DAYS * DAY)
        if self.destination.kind != "webhook":
            query = query.order_by(outbox.c.attempts)
        with self.store.transaction() as connection:
            return connection.execute(query.order_by(outbox.c.id).limit(limit)).all()

    def delivered(self, message: int) -> None:
        with self.store.transaction() as connection:
            connection.execute(delete(outbox).where(outbox.c.id == message))

    def failed(self, message: int, error: str, *, refused: bool) -> None:
        values = {"attempts": outbox.c.attempts + 1, "error": redact(error)[:300], "refused": refused}
        with self.store.transaction() as connection:
            connection.execute(update(outbox).where(outbox.c.id == message).values(values))

    def backlog(self) -> Backlog:
        error = case((KNOWN, outbox.c.error), else_="a newer snaffle wrote the message").label("error")
        query = select(outbox.c.refused, error).where(outbox.c.destination == self.destination.key)
        with self.store.transaction() as connection:
            rows = connection.execute(query.order_by(outbox.c.id.desc())).all()
        refused = sum(row.refused for row in rows)
        return Backlog(len(rows) - refused, refused, next((row.error for row in rows if row.error), ""))

    def runs(self) -> set[str]:
        """The runs that the unsent messages are about."""
        query = select(outbox.c.body).where(outbox.c.destination == self.destination.key, KNOWN)
        with self.store.transaction() as connection:
            return {json.loads(body)["run"] for body in connection.scalars(query)}

    @property
    def lock(self) -> Path:
        return self.store.folder / "couriers" / f"{self.destination.key}.lock"

    @property
    def recall(self) -> Path:
        """The file that tells a sender to exit, and not to try again."""
        return self.lock.with_suffix(".recall")

    def claim(self) -> int | None:
        """Take the lock, and give its descriptor for a child to inherit. None if a sender holds it."""
        import fcntl

        self.lock.parent.mkdir(exist_ok=True)
        file = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(file)
            return None
        return file

    def start_sender(self) -> None:
        """Start a sender if anything waits and none is at work. It outlives this process, which never waits for it."""
        try:
            file = self.claim() if self.due(1) else None
            if file is None:
                return
            try:
                # Through a shell that ends at once, so that no process is left for this one to reap.
                command = [sys.executable, "-P", "-m", "snaffle.telemetry.sender", self.destination.kind, str(file)]
                subprocess.run(
                    ["/bin/sh", "-c", '"$@" &', "sh", *command],
                    env=os.environ | {ADDRESS: self.destination.address, "SNAFFLE_HOME": str(self.store.folder)},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[file],
                    start_new_session=True,
                )
            finally:
                os.close(file)
        except OSError as error:
            log.warning("Warning: messages wait unsent, since no sender could be started: %s", error)
