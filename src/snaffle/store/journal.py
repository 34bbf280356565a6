"""A run's trace, which is also what lets a killed run go on where it stopped."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from snaffle.errors import InputError, ModelError, ProviderError, SnaffleError
from snaffle.store.database import Store
from snaffle.store.records import Stop
from snaffle.trace import Event, Reply

E = TypeVar("E", bound=Event)


class Journal:
    """Whatever costs money, has an effect or can vary goes through `step`.

    The code between the steps then takes the same path every time, so a step's number is its key.
    """

    store: Store
    _started: float | None = None
    """When the event that is being recorded began."""
    _watcher: Callable[[Event], None] | None = None

    def __init__(self, store: Store, run: str, watcher: Callable[[Event], None] | None = None) -> None:
        """`watcher` gets each new event, with its secrets still in it."""
        self._watcher = watcher
        self.store = store
        self.run = run
        self._recorded = store.trace(run)
        self.events: list[Event] = []

    async def step(self, kind: type[E], produce: Callable[[], Awaitable[E]]) -> E:
        """The recorded event if there is one. Otherwise produce it, and record it."""
        if recorded := self._replay(kind):
            return recorded
        started = time.time()
        try:
            event = await produce()
        except (ModelError, ProviderError, InputError) as error:
            if kind is Reply:
                self._failed(
                    Stop(
                        "model_error" if isinstance(error, ModelError) else "provider", str(error), time.time(), started
                    )
                )
            raise
        self._started = started
        return self._record(event)

    def note(self, event: E) -> E:
        return self._replay(type(event)) or self._record(event)

    def _replay(self, kind: type[E]) -> E | None:
        if len(self.events) >= len(self._recorded):
            return None
        event = self._recorded[len(self.events)]
        if not isinstance(event, kind):
            raise SnaffleError(f"run {self.run} can't be resumed: it no longer takes the steps that were recorded")
        self.events.append(event)
        return event

    def _record(self, event: E) -> E:
        started, self._started = self._started, None
        self.store.record(self.run, len(self.events), event, started=started)
        self.events.append(event)
        if self._watcher:
            self._watcher(event)
        return event

    def _failed(self, stop: Stop) -> None:
        """A call that failed is no step, since a resumed run must make it again."""
        if hasattr(self, "store"):  # The SDK's record may have none.
            self.store.stop(self.run, stop)
