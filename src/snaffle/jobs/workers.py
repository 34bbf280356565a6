"""A job's workers: so many runs at a time, none while the provider is down, and none after a stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from snaffle.errors import ProviderError, SnaffleError
from snaffle.harness.settings import Budget
from snaffle.models import Model

log = logging.getLogger(__name__)

T = TypeVar("T")
LONGEST_PAUSE = 60
CEILING = Budget(calls=5000)
"""The default budget of a whole job."""


def usual_count(model: Model) -> int:
    return model.profile.parallel


class Workers:
    def __init__(self, count: int, wait_minutes: float = 0) -> None:
        self.count = count
        self.free = asyncio.Semaphore(count)
        self.graders = asyncio.Semaphore(count)
        """A grade costs no call, so it waits behind no run, and a stopped job still grades what it has."""
        self.stopped: SnaffleError | None = None
        self._patience = wait_minutes * 60

    async def do(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self.free:
            if self.stopped:
                raise self.stopped
            try:
                return await self._through_outages(work)
            except SnaffleError as error:
                self.stopped = self.stopped or error
                raise

    async def _through_outages(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work, waiting out an outage. It keeps its worker meanwhile, so that no other run starts."""
        waited = 0.0
        while True:
            try:
                return await work()
            except ProviderError as error:
                if waited >= self._patience or self.stopped:
                    raise
                pause = min(max(waited, 2), LONGEST_PAUSE, self._patience - waited)
                log.warning("Paused for %.0f s: %s", pause, error)
                await asyncio.sleep(pause)
                waited += pause


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but an error waits for the rest, so that calls in flight are recorded before the job stops."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results  # type: ignore[return-value]
