"""An SDK run's row in the store, through which another process can go on with it. All of this may block."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from snaffle.errors import InputError, SnaffleError, StoreError
from snaffle.integrations.asking import RunSupervision
from snaffle.integrations.identity import ROLE, WrongRunError, require_same
from snaffle.integrations.record import CONTENT, RESUMED, RunRecord, for_trace
from snaffle.integrations.spending import minutes_worked
from snaffle.models import price_of
from snaffle.oversight import Overseer, retention
from snaffle.run.post_run import after_run, require_unpaused
from snaffle.store import Store
from snaffle.store.shared import shared_store
from snaffle.telemetry import upload
from snaffle.trace import Note, Prompt, Usage

if TYPE_CHECKING:
    from snaffle.integrations.guard import Guard

log = logging.getLogger(__name__)

LONGEST_TITLE = 80


@dataclass(frozen=True)
class Opened:
    title: str
    asked: str
    """The latest request, as it is stored."""
    minutes: float = 0
    supervision: RunSupervision | None = None


class StoredRun:
    """A run in the store. A `shared` one may be open in other processes, so its budget needs the store."""

    def __init__(self, guard: "Guard", record: RunRecord, shared: bool) -> None:
        self._guard, self._record, self._shared = guard, record, shared
        self._named = False

    def open(self, request: Any) -> Opened:
        """Start the run, or load what it has done so far. A store out of reach is no reason to drop the guards."""
        record, asked = self._record, "" if request is None else for_trace(request)
        try:
            minutes = self._load(shared_store(), asked)
        except WrongRunError:
            raise
        except (InputError, StoreError) as error:
            if self._shared:
                raise StoreError(f'Run "{record.run}" needs the store, to go on where it stopped. {error}') from error
            self._guard.warn_once(f"Traces stay in memory, and every `ask` is refused: {error}")
            minutes = 0
        if record.events:
            record.note(Note(RESUMED))
        prompts = [each.text for each in record.events if isinstance(each, Prompt) and each.role == "user"]
        latest = record.privacy.text(asked) if asked else "".join(prompts[-1:])
        if asked and not {asked, latest} & set(prompts[-1:]):
            record.note(Prompt(asked))
        if not record.privacy.content:
            record.note_change(Note(CONTENT, "left out"))
        record.try_write()
        return Opened(_title(prompts[0] if prompts else asked), latest, minutes, self._supervision())

    def admit_call(self, require_room: Callable[[Usage], None]) -> None:
        """Count a model call against what every process has used."""
        price_of("", Usage())  # Prices are slow to load, so that happens here, off the event loop.
        if not (store := self._record.store):
            return
        try:
            self._record.write()
            store.admit_call(self._record.run, require_room)
        except StoreError as error:
            if self._shared:
                raise
            self._guard.warn_once(f"A run's budget is counted in memory: {error}")

    def name_model(self, model: str) -> None:
        if model and not self._named:
            self._named = True
            self._record.later(lambda store: store.name_model(self._record.run, model))

    def close(self) -> None:
        """Store how the run ended. Its work is done by now, so a failure here is only a warning."""
        record = self._record
        record.try_write()
        if not (store := record.store) or record.is_behind:
            return
        try:
            if (row := store.get(record.run)) and row["expired"]:  # Its subject was erased while it was open.
                retention.erase_run(store, record.run)
                upload.erase(store, record.run)
                return
            upload.report(store, record.run)
            after_run(store, self._guard.harness, record.run)
        except (SnaffleError, OSError) as error:
            log.warning("Run %s is stored, but was not passed on: %s", record.run, error)

    def _load(self, store: Store, asked: str) -> float:
        record, harness = self._record, self._guard.harness
        require_unpaused(store, harness)
        record.write()
        title, subject = _title(record.privacy.text(asked)), record.privacy.subject
        about = {"role": ROLE, "task": title, "model": "", "harness": harness.id, "agent": ROLE, "subject": subject}
        store.start(record.run, job=record.run, project=harness.root, started=None, **about)
        row = store.get(record.run)
        assert row
        require_same(row, harness.root, subject)
        if row["status"] != "unfinished":
            store.finish(record.run, "unfinished", None)
        steps = store.steps(record.run)
        record.resume(store, [step.event for step in steps])
        record.privacy = replace(record.privacy, subject=row["subject"])
        upload.report(store, record.run)
        return minutes_worked(steps)

    def _supervision(self) -> RunSupervision | None:
        guard, record = self._guard, self._record
        if not record.store:
            return None
        return RunSupervision(
            Overseer(record.store, guard.harness), guard.requester, record.run, privacy=record.privacy
        )


def _title(asked: str) -> str:
    return " ".join(asked.split())[:LONGEST_TITLE]
