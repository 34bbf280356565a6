"""How patiently a provider is asked again, and what a failure that lasts means for the work."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_random_exponential

from snaffle.errors import InputError, ProviderError, SnaffleError
from snaffle.models import rate_limit
from snaffle.models.failures import FailedCallError
from snaffle.secrets import redact

log = logging.getLogger(__name__)

T = TypeVar("T")
TRIES = 5
LONGEST_WAIT = 300
BACKOFF = wait_random_exponential(multiplier=1, max=30)


@dataclass
class Retrier:
    """Makes the calls to one model."""

    name: str
    credential: str = "API key"
    reached: bool = False
    """The provider has answered. Until then a refusal is more likely a mistake in the set-up than an outage."""

    async def call(self, send: Callable[[], Awaitable[T]]) -> T:
        """The answer, after up to five tries. Raises the last FailedCallError."""
        answer: T = await AsyncRetrying(
            retry=retry_if_exception(self._may_pass),
            wait=_wait,
            stop=stop_after_attempt(TRIES),
            before_sleep=self._announce,
            reraise=True,
        )(self._in_turn, send)
        self.reached = True
        return answer

    def stop_for(self, failure: FailedCallError) -> SnaffleError | None:
        """The error that stops all work with this model. None if the failure concerns one request alone."""
        if failure.kind == "spent":
            return ProviderError(f"{self.name}: the account is out of credit ({failure}). Top it up, and run again.")
        if self._may_pass(failure):
            return ProviderError(f"{self.name} is not answering: {failure}. Try again later.")
        fixes = {
            "unreachable": "Start the server, or correct its base URL.",
            "key": f"Check the {self.credential} and its account.",
            "missing": "Check the model's name and the base URL.",
        }
        if "does not support tools" in failure.text:
            fixes["rejected"] = 'Set small_model = true in snaffle.toml, or action = "code" under [tools].'
        if failure.kind not in fixes:
            return None
        return (ProviderError if self.reached else InputError)(redact(f"{self.name}: {failure}. {fixes[failure.kind]}"))

    async def _in_turn(self, send: Callable[[], Awaitable[T]]) -> T:
        await rate_limit.current().turn(self.name)
        return await send()

    def _may_pass(self, error: BaseException) -> bool:
        if not isinstance(error, FailedCallError):
            return False
        # A server that has never answered is more likely misnamed than down.
        return error.kind in ("rate", "down", "fault") or (error.kind == "unreachable" and self.reached)

    def _announce(self, state: RetryCallState) -> None:
        """Report a wait. After a 429, every other call to the model waits too."""
        seconds, failure = state.upcoming_sleep, _failure(state)
        log.warning("%s did not answer; trying again in %.0f s", self.name, seconds)
        if failure.kind == "rate":
            self.reached = True
            rate_limit.current().pause(self.name, seconds)
            rate_limit.report_wait(rate_limit.WAITING, seconds)
        else:
            rate_limit.report_wait("The provider did not answer. Waiting to try again", seconds)


def _failure(state: RetryCallState) -> FailedCallError:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, FailedCallError)
    return failure


def _wait(state: RetryCallState) -> float:
    asked = _failure(state).retry_after
    return min(asked, LONGEST_WAIT) if asked is not None and asked >= 0 else BACKOFF(state)
