"""A run's only way to its model: metered, recorded, and never paid for twice."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from snaffle.models.meter import Meter
from snaffle.models.model import Model, ModelProfile, Request
from snaffle.models.rate_limit import wait_listener
from snaffle.store import Journal, quotas
from snaffle.store.records import Stop
from snaffle.trace import Reply, Usage


@dataclass(frozen=True)
class MeteredModel:
    inner: Model
    journal: Journal
    meter: Meter
    job_meter: Meter | None = None

    async def ask(self, request: Request) -> Reply:
        return await self.pay(partial(self.inner.ask, request))

    async def pay(self, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """Make a call, or replay it. A recorded call counts for the run again; the job has counted it already."""
        return await _metered(self.meter, lambda: self.journal.step(Reply, partial(self._send, call)))

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def profile(self) -> ModelProfile:
        return self.inner.profile

    @property
    def context(self) -> int:
        """The tokens that one conversation may hold."""
        return min(self.meter.budget.context or self.inner.profile.context, self.inner.profile.context)

    async def _send(self, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """Make a call that is not in the journal."""
        if self.journal.is_stored:
            quotas.require_room(self.journal.store, self.journal.run, self.inner.name, priced=self._is_priced)
        token = wait_listener.set(self._record_wait if self.journal.is_stored else None)
        try:
            return await (_metered(self.job_meter, call) if self.job_meter else call())
        finally:
            wait_listener.reset(token)

    @property
    def _is_priced(self) -> bool:
        return self.inner.price(Usage()) is not None

    def _record_wait(self, reason: str, seconds: float) -> None:
        self.journal.store.stop(self.journal.run, Stop("wait", reason, time.time() + seconds))


async def _metered(meter: Meter, call: Callable[[], Awaitable[Reply]]) -> Reply:
    usage = Usage()
    meter.admit()
    try:
        reply = await call()
        usage = reply.usage
        return reply
    finally:
        meter.settle(usage)
