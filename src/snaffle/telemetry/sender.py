"""Empties the outbox for one destination, in a process of its own, so that no run waits for a receiver."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from snaffle.errors import InputError, SnaffleError
from snaffle.harness.settings import TelemetrySettings
from snaffle.store import Store
from snaffle.telemetry import exporting, upload
from snaffle.telemetry.outbox import ADDRESS, Backlog, Destination, Kind, NotYetError, Outbox, RefusedMessageError
from snaffle.telemetry.webhook import post

PATIENCE_SECONDS = 15 * 60
"""After so long without a delivery, the sender exits. The next run starts another."""
LONGEST_WAIT = 60
POLL_SECONDS = 0.25

Send = Callable[[Mapping[str, Any]], None]


def deliver(outbox: Outbox, send: Send) -> bool:
    """Send what waits, up to the first failure. Says whether there was none."""
    for message in outbox.due():
        try:
            send(json.loads(message.body))
        except NotYetError:
            continue
        except RefusedMessageError as error:
            outbox.failed(message.id, str(error), refused=True)
        except Exception as error:
            cause = str(error) if isinstance(error, SnaffleError) else type(error).__name__
            outbox.failed(message.id, cause, refused=False)
            return False
        else:
            outbox.delivered(message.id)
    return True


def flush(store: Store, runs: Sequence[str], settings: TelemetrySettings) -> Backlog:
    """Export what waits, and these runs too, in this process."""
    if not (outbox := exporting.receiver(store)):
        raise InputError("No receiver is named. Set OTEL_EXPORTER_OTLP_ENDPOINT, as to http://localhost:4318.")
    for run in runs:
        exporting.enqueue(outbox, run, settings.model_copy(update={"sample": 1}), again=True)
    return deliver_now(outbox)


@dataclass(frozen=True)
class Reported:
    """What came of sending the waiting runs to a server."""

    sent: list[str]
    unsent: int
    error: str


def flush_reports(store: Store, server: Destination) -> Reported:
    """Send a server the runs that wait for it, in this process."""
    outbox = Outbox(store, server)
    upload.enqueue(outbox)
    before = outbox.runs()
    error = deliver_now(outbox).error
    left = outbox.runs()
    return Reported(sorted(before - left), len(left), error)


def deliver_now(outbox: Outbox) -> Backlog:
    """Send in this process. A sender that is at work is told to exit first."""
    while (lock := outbox.claim()) is None:
        outbox.recall.touch()
        time.sleep(POLL_SECONDS)
    try:
        outbox.recall.unlink(missing_ok=True)
        deliver(outbox, _sender(outbox))
    finally:
        os.close(lock)
    return outbox.backlog()


def work(outbox: Outbox, lock: int | None) -> None:
    """The sender's main loop. It starts with the outbox's lock held."""
    while lock is not None:
        if not _persist(outbox):
            return
        os.close(lock)
        # A message that came just now found the lock held, and started no sender.
        lock = outbox.claim() if outbox.due(1) else None


def _persist(outbox: Outbox) -> bool:
    """Deliver until nothing waits. False if it gave up, or was told to exit."""
    send, backoff, give_up = _sender(outbox), 1, time.monotonic() + PATIENCE_SECONDS
    while True:
        if not deliver(outbox, send):
            wait, backoff = float(backoff), min(2 * backoff, LONGEST_WAIT)
        elif outbox.due(1):
            wait, backoff, give_up = 2 * POLL_SECONDS, 1, time.monotonic() + PATIENCE_SECONDS
        else:
            return True
        for _ in range(int(wait / POLL_SECONDS)):
            if outbox.recall.exists() or not outbox.lock.exists() or time.monotonic() > give_up:
                outbox.recall.unlink(missing_ok=True)
                return False
            time.sleep(POLL_SECONDS)


def _sender(outbox: Outbox) -> Send:
    if outbox.destination.kind == "otlp":
        from snaffle.telemetry.otlp import Exporter

        return Exporter(outbox.store).send
    if outbox.destination.kind == "server":
        return upload.Uploader(outbox).send
    return lambda body: post(outbox.destination.address, body["payload"])


if __name__ == "__main__":
    os.nice(10)
    work(Outbox(Store(), Destination(cast(Kind, sys.argv[1]), os.environ[ADDRESS])), int(sys.argv[2]))
