"""A provider's rate limit, kept by all the calls that go to one model."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

WAITING = "Waiting for the provider's rate limit"


@dataclass
class Line:
    """Where the requests to one model wait. Both are in seconds from now."""

    free_in: float = 0
    closed_for: float = 0


class RateLimit:
    """Requests leave at most `rate` a minute, evenly, and none while the provider has asked for a pause."""

    def __init__(self, rate: float | None = None) -> None:
        self.rate = rate
        self._times: dict[str, tuple[float, float]] = defaultdict(lambda: (0, 0))

    async def turn(self, model: str) -> None:
        while (wait := self._book(model)) > 0:
            report_wait(WAITING, wait)
            await asyncio.sleep(wait)
            with self._line(model) as line:
                if line.closed_for <= 0:
                    return

    def pause(self, model: str, seconds: float) -> None:
        with self._line(model) as line:
            line.closed_for = max(line.closed_for, seconds)

    def _book(self, model: str) -> float:
        with self._line(model) as line:
            if not self.rate:
                return line.closed_for
            wait = max(line.free_in, line.closed_for, 0)
            line.free_in = wait + 60 / self.rate
            return wait

    @contextmanager
    def _line(self, model: str) -> Iterator[Line]:
        now = time.monotonic()
        yield (line := Line(*(moment - now for moment in self._times[model])))
        self._times[model] = now + line.free_in, now + line.closed_for


_OF_THE_PROCESS = RateLimit()
_chosen: ContextVar[RateLimit] = ContextVar("pace")
wait_listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("wait_listener", default=None)
"""Hears why the current call waits, and for how many seconds."""


def report_wait(reason: str, seconds: float) -> None:
    if seconds >= 1 and (listener := wait_listener.get()):
        listener(reason, seconds)


def current() -> RateLimit:
    return _chosen.get(_OF_THE_PROCESS)


@contextmanager
def keeping(pace: RateLimit) -> Iterator[None]:
    """Apply a rate limit to the calls made inside, and by the tasks that start there."""
    token = _chosen.set(pace)
    try:
        yield
    finally:
        _chosen.reset(token)
