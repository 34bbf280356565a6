"""Reporting runs to the server at SNAFFLE_SERVER, through the outbox. A message names a run; the store has the rest."""

import atexit
import base64
import json
import logging
import os
import re
import time
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache, cached_property
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from snaffle.errors import InputError, SnaffleError, StoreError
from snaffle.store import Step, Store
from snaffle.telemetry.outbox import Destination, NotYetError, Outbox, RefusedMessageError
from snaffle.trace import Note, Reply

log = logging.getLogger(__name__)

SERVER, TOKEN = "SNAFFLE_SERVER", "SNAFFLE_TOKEN"
TIMEOUT_SECONDS = 30
MOST_STEPS, MOST_FILES = 500, 1000
BATCH_BYTES = 3 * 2**20
"""The limit for the steps in one request, and again for its ending."""
QUIET_SECONDS = 15 * 60
"""A run with no new step for so long is no longer followed. Its end is reported anew."""
EXIT_SECONDS = 10


def destination() -> Destination | None:
    """The server to report to, if any. The token is part of its address, so a run goes only to its own project."""
    address, token = (os.environ.get(name, "").strip() for name in (SERVER, TOKEN))
    if address and not (re.fullmatch(r"(?i)https?://[!-~]+", address) and re.fullmatch(r"[!-~]+", token)):
        raise InputError(f"To report runs, set {SERVER} to http://HOST:PORT, and {TOKEN} to an operator's token.")
    return Destination("server", f"{address.rstrip('/')} {token}") if address else None


def report(store: Store, run: str) -> None:
    """Have a run sent as it grows, if SNAFFLE_SERVER is set. Call it when the run starts, and when it ends."""
    _hand_over(store, {"run": run})


def erase(store: Store, run: str) -> None:
    """Have the server erase its copy of a run, if SNAFFLE_SERVER is set."""
    _hand_over(store, {"run": run, "erase": True})


def enqueue(outbox: Outbox, *messages: Mapping[str, Any]) -> None:
    """Add messages, and with them the runs that snaffle 0.1 marked as unsent with a file each."""
    marks = list((outbox.store.folder / "owed" / outbox.destination.key.removeprefix("server-")).glob("*.*"))
    with outbox.store.transaction() as connection:
        for message in (*({"run": mark.stem} for mark in marks), *messages):
            outbox.add(connection, message)
    for mark in marks:
        mark.unlink(missing_ok=True)


def _hand_over(store: Store, message: Mapping[str, Any]) -> None:
    target = destination()
    if not target:
        return
    outbox = Outbox(store, target)
    try:
        enqueue(outbox, message)
        outbox.start_sender()
        _wait_at_exit(store.folder, target)
    except (StoreError, OSError) as error:
        log.warning("Run %s will not be reported: %s", message["run"], error)


@cache
def _wait_at_exit(folder: Path, target: Destination) -> None:
    """Give the sender a moment at exit, since a container that ends with this process would kill it."""

    def wait() -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        try:
            outbox = Outbox(Store(folder), target)
            while (backlog := outbox.backlog()).waiting and not backlog.error and time.monotonic() < deadline:
                time.sleep(0.1)
        except SnaffleError:
            return
        if backlog.error:
            log.warning("Runs are kept here until the server takes them: %s", backlog.error)

    atexit.register(wait)


class Uploader:
    """Sends what the server lacks of a run."""

    def __init__(self, outbox: Outbox) -> None:
        self._store = outbox.store
        self._address, self._token = outbox.destination.address.split()
        self._held: dict[str, int] = {}

    def send(self, message: Mapping[str, Any]) -> None:
        """Report or erase a run. Raises NotYetError while the run goes on."""
        run = message["run"]
        row = self._store.get(run)
        if message.get("erase"):
            self._ask(f"{self._reports}/{_reported_id(run)}", method="DELETE")
        elif row and not row["expired"] and not self._catch_up(row):
            last = self._store.steps(run, max(self._held[run] - 1, 0))
            if time.time() < (last[-1].ended if last else row["started"]) + QUIET_SECONDS:
                raise NotYetError
        self._held.pop(run, None)

    def _catch_up(self, row: Mapping[str, Any]) -> bool:
        """Send the steps that the server lacks. Says whether it now has the whole run."""
        run, result = row["id"], self._store.result(row["id"])
        about = {name: row[name][:300] for name in ("role", "task", "agent", "model", "harness")}
        about["id"] = _reported_id(run)
        ending = _ending(result, row["ended"]) if result else None
        while True:
            first = self._held.get(run, 0)
            unsent = self._store.steps(run, first)
            if not unsent and not ending and run in self._held:
                return False
            batch = _batch(unsent)
            last = len(batch) == len(unsent)
            stretch = {"started": row["started"], "first": first, "steps": batch, "ending": ending if last else None}
            held = self._ask(self._reports, about | stretch)["held"]
            if held is None:
                return True
            self._held[run] = held
            if last and held >= first + len(batch):
                return bool(ending)

    @cached_property
    def _reports(self) -> str:
        projects = self._ask("/api/me")["projects"]
        if len(projects) != 1:
            raise InputError(f"{TOKEN} must be for one project. Make it with: snaffle serve token add --project NAME")
        return f"/api/projects/{projects[0]}/reports"

    def _ask(self, path: str, body: Mapping[str, Any] | None = None, method: str | None = None) -> Any:
        content, headers = json.dumps(body).encode() if body else None, {"Content-Type": "application/json"}
        request = urllib.request.Request(self._address + path, content, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as answer:
                return json.loads(answer.read() or "null")
        except HTTPError as error:
            with error:
                said = f"{self._address} answered {error.code}: {error.read(500).decode(errors='replace')}"
            raise (RefusedMessageError if error.code in (400, 413, 422) else SnaffleError)(said) from None
        except (OSError, HTTPException, ValueError) as error:
            raise SnaffleError(f"{self._address} can't be reached: {error}.") from None


def _reported_id(run: str) -> str:
    """A run's id as the 16 hex digits that a server takes. A program may name its runs as it likes."""
    return run if re.fullmatch("[0-9a-f]{16}", run) else sha256(run.encode()).hexdigest()[:16]


def _batch(steps: Sequence[Step]) -> list[dict[str, Any]]:
    batch: list[dict[str, Any]] = []
    room = BATCH_BYTES
    for step in steps[:MOST_STEPS]:
        event = asdict(step.event)
        size = len(json.dumps(event))
        if size > BATCH_BYTES:
            said = f"[This step has {size:,} bytes, too many to report. It is whole in the local trace.]"
            stand_in = Reply(said, usage=step.event.usage) if isinstance(step.event, Reply) else Note("left out", said)
            event, size = asdict(stand_in), len(said)
        room -= size
        if room < 0:
            break
        batch.append({"event": event, "started": step.started, "ended": step.ended})
    return batch


def _ending(result: str, ended: float | None) -> dict[str, Any]:
    """A run's stored result, with as many of its changed text files as fit."""
    run = json.loads(result)
    files, room = [], BATCH_BYTES
    for file in filter(None, map(_text_file, run["changes"][:MOST_FILES])):
        size = len(json.dumps(file))
        if size <= room:
            files.append(file)
            room -= size
    texts = {name: run[name][:100_000] for name in ("output", "reason")}
    return {"status": run["status"], "time": ended or time.time(), "files": files, **texts}


def _text_file(change: Mapping[str, Any]) -> dict[str, Any] | None:
    entries = change["before"], change["after"]
    try:
        before, after = (entry and base64.urlsafe_b64decode(entry["content"]).decode() for entry in entries)
    except UnicodeDecodeError:
        return None
    return {"path": change["path"], "before": before, "after": after}
