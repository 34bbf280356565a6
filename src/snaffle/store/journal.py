"""The journal records a run's steps, and replays them when the run is resumed."""

import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar, cast

from snaffle.errors import InputError, ModelError, ProviderError, SnaffleError
from snaffle.files import atomic_write
from snaffle.secrets import MARK, redacted
from snaffle.store.database import EVENT, Store
from snaffle.store.records import Stop
from snaffle.trace import Call, Event, Note, Reply

E = TypeVar("E", bound=Event)


class Journal:
    """The steps of one run. Whatever costs money, has an effect or can vary goes through `step`.

    The code between the steps then takes the same path every time, so a step's number is its key.
    With no store, the steps stay in memory and nothing is replayed.

    `watcher` gets each new event, with its secrets still in it. `originals` is a private folder that lasts as long as
    the run. It keeps the steps that the store has only in redacted form, so that a resumed run makes the same calls.
    """

    def __init__(
        self,
        store: Store | None = None,
        run: str = "",
        watcher: Callable[[Event], None] | None = None,
        originals: Path | None = None,
    ) -> None:
        self.run = run
        self.events: list[Event] = []
        self._store, self._watcher, self._originals = store, watcher, originals
        self._recorded = store.trace(run) if store else []
        self._redacted_calls: Sequence[Call] = ()

    @property
    def store(self) -> Store:
        assert self._store, "this journal is in memory"
        return self._store

    @property
    def is_stored(self) -> bool:
        return self._store is not None

    async def step(self, kind: type[E], produce: Callable[[], Awaitable[E]]) -> E:
        """The recorded event if there is one. Otherwise produce it, and record it."""
        if recorded := self._replay(kind):
            return recorded
        started = time.time()
        try:
            event = await produce()
        except (ModelError, ProviderError, InputError) as error:
            # A model call that failed is no step, since a resumed run must make it again.
            if kind is Reply and self._store:
                cause = "model_error" if isinstance(error, ModelError) else "provider"
                self._store.stop(self.run, Stop(cause, str(error), time.time(), started))
            raise
        return self._record(event, started)

    def note(self, event: E) -> E:
        """Record an event that the run makes again by itself when it is resumed."""
        recorded = self._replay(type(event))
        if isinstance(recorded, Note) and isinstance(event, Note) and recorded.name != event.name:
            raise self._diverged()
        return recorded or self._record(event)

    async def later_note(self, name: str, produce: Callable[[], Awaitable[str]]) -> str | None:
        """Take a step that older versions lack, and give its text. None for a run that was recorded without it."""
        recorded = self._recorded[len(self.events) :][:1]
        if any(not isinstance(event, Note) or event.name != name for event in recorded):
            return None

        async def note() -> Note:
            return Note(name, await produce())

        return (await self.step(Note, note)).text

    def lost_its_secrets(self, call: Call) -> bool:
        """Whether a call that has yet to run was read back in redacted form, and so is not the one that was made."""
        return call in self._redacted_calls and len(self.events) >= len(self._recorded)

    def _replay(self, kind: type[E]) -> E | None:
        if len(self.events) >= len(self._recorded):
            return None
        event = self._recorded[len(self.events)]
        if not isinstance(event, kind):
            raise self._diverged()
        original = self._original()
        if original and original.exists():
            event = cast(E, EVENT.validate_python(json.loads(original.read_bytes())))
        elif isinstance(event, Reply):
            self._redacted_calls = [call for call in event.calls if MARK in str(call.input)]
        self.events.append(event)
        return event

    def _record(self, event: E, started: float | None = None) -> E:
        if original := self._original():
            data = json.dumps(asdict(event))
            if data != json.dumps(redacted(asdict(event))):
                atomic_write(original, data.encode())
        if self._store:
            self._store.record(self.run, len(self.events), event, started=started)
        self.events.append(event)
        if self._watcher:
            self._watcher(event)
        return event

    def _original(self) -> Path | None:
        return self._originals and self._originals / f"{len(self.events)}.json"

    def _diverged(self) -> SnaffleError:
        return SnaffleError(f"run {self.run} can't be resumed: it no longer takes the steps that were recorded")
