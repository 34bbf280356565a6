"""One boundary between agents: its layers of checks, and what it does when one of them objects."""

import asyncio
import inspect
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from snaffle.errors import InputError
from snaffle.event_loop import PATIENCE_SECONDS, in_background, in_thread, wait_briefly
from snaffle.verdict import Action, Verdict
from snaffle.watchdog import learning
from snaffle.watchdog.contract import Contract, Invariant
from snaffle.watchdog.data import UnreadableError, plain, readable_part
from snaffle.watchdog.fields import Fields
from snaffle.watchdog.ids import ids_in_payload
from snaffle.watchdog.privacy import PRIVACY
from snaffle.watchdog.profile import Profile, find_project, profile_path
from snaffle.watchdog.verdict import HandoffFinding, HandoffRejectedError, HandoffVerdict

log = logging.getLogger(__name__)

ACTIONS: dict[str, Action] = {"reject": "deny", "degrade": "degrade", "retry": "deny", "ask": "ask"}
Checked = tuple[HandoffVerdict, Fields | None]
MOST_EARLIER_IDS = 50_000
_original: ContextVar[tuple[Any, set[str] | None]] = ContextVar("original_request", default=(None, None))
"""The original request, and the ids that sound payloads have given since."""


@contextmanager
def original_request(request: Any) -> Iterator[None]:
    """Make each boundary in this block check against `request` too, since an id may go wrong steps earlier."""
    token = _original.set((request, set()))
    try:
        yield
    finally:
        _original.reset(token)


class Watchdog:
    """Checks that a payload is plausible for its request. docs/watchdog.md explains each option."""

    def __init__(
        self,
        name: str,
        *,
        schema: Any = None,
        invariants: Sequence[Invariant] = (),
        model: str | None = None,
        embeddings: str | None = None,
        consult: Literal["doubtful", "always"] = "doubtful",
        confidence: float = 0.35,
        timeout: float = 30,
        on_fail: Literal["reject", "degrade", "retry", "ask"] = "reject",
        fallback: Callable[[HandoffRejectedError], Any] | None = None,
        retries: int = 2,
        wait: float = 300,
        shadow: bool = False,
        record: bool = True,
        project: Path | str | None = None,
    ) -> None:
        for sound, advice in (
            (on_fail in ACTIONS, f"on_fail must be one of {', '.join(ACTIONS)}"),
            (
                on_fail != "degrade" or fallback,
                'on_fail="degrade" needs fallback=, a function that gives what to pass on',
            ),
            (consult in ("doubtful", "always"), "consult must be doubtful or always"),
            (model or consult != "always", 'consult="always" needs model='),
            (0 <= confidence <= 1, "confidence must be from 0 to 1"),
            (min(timeout, retries, wait) >= 0, "timeout, retries and wait can't be negative"),
        ):
            if not sound:
                raise InputError(f"Watchdog {name}: {advice}.")
        self.name, self.consult, self.on_fail, self.fallback = name, consult, on_fail, fallback
        self.retries, self.wait, self.shadow, self.record = retries, wait, shadow, record
        self.project = Path(project).resolve() if project else find_project()
        self.path = profile_path(self.project, name)
        self.profile = Profile.load(self.path)
        self._contract = Contract(schema, invariants)
        self._judge = self._topic = None
        if embeddings:
            from snaffle.watchdog.prose import TopicCheck

            self._topic = TopicCheck(embeddings, self.project)
        if model:
            from snaffle.models.providers import check_model
            from snaffle.watchdog.judge import HandoffJudge

            check_model(model)
            self._judge = HandoffJudge(model, confidence, timeout)

    def learn(self, traffic: Iterable[Sequence[Any]]) -> Profile:
        """Replace the profile with one of ordinary traffic: `(request, payload)` or `(request, payload, original)`."""
        samples = []
        for number, pair in enumerate(traffic, 1):
            if not isinstance(pair, tuple | list) or len(pair) not in (2, 3):
                raise InputError(f"Watchdog {self.name}: sample {number} is not a (request, payload) pair.")
            with suppress(UnreadableError):
                samples.append(Fields(readable_part(pair[0]), plain(pair[1]), *map(readable_part, pair[2:])))
        self.profile = learning.learn(samples, self.profile.muted)
        if self.profile.handoffs < learning.FEWEST_HANDOFFS:
            log.warning("Watchdog %s: %s.", self.name, learning.describe(self.profile))
        return self.profile

    def mark_wrong(self, request: Any, payload: Any, *, original: Any = None) -> None:
        """Teach the profile that this handoff is fine."""
        verdict, fields = self._screen(request, payload, original)
        self.profile = self.profile.allowing(verdict, fields)

    def save(self) -> Path:
        self.profile.save(self.path, self.project)
        return self.path

    def check(self, request: Any, payload: Any, *, original: Any = None) -> HandoffVerdict:
        """Judge a handoff, and neither act on it nor record it."""
        return self._check(request, payload, original)[0]

    async def acheck(self, request: Any, payload: Any, *, original: Any = None) -> HandoffVerdict:
        return (await self._acheck(request, payload, original))[0]

    def guard(
        self,
        request: Any,
        payload: Any,
        *,
        original: Any = None,
        retry: Callable[[], Any] | None = None,
        ask: Callable[[HandoffRejectedError], bool] | None = None,
        seen: Callable[[HandoffVerdict], object] | None = None,
    ) -> Any:
        """Check, record, and act on `on_fail`. Returns what to pass on, or raises `HandoffRejectedError`.

        `retry` makes the payload again, `ask` takes the place of the approval queue, and `seen` gets each verdict.
        """
        retries = self.retries if self.on_fail == "retry" else 0
        while True:
            verdict, fields = self._check(request, payload, original)
            if self.record:
                futures.wait([in_thread(self._record, verdict, fields)], PATIENCE_SECONDS)
            if seen:
                seen(verdict)
            if verdict.action == "allow" or not retry or retries < 1:
                break
            retries -= 1
            payload = retry()
        if verdict.action == "ask" and ask:
            verdict = _answered(verdict, ask(HandoffRejectedError(request, payload, verdict)))
        elif verdict.action == "ask":
            verdict = _answered(verdict, self._queue(verdict, fields).result())
        return payload if verdict.action == "allow" else self._stop(HandoffRejectedError(request, payload, verdict))

    async def aguard(
        self,
        request: Any,
        payload: Any,
        *,
        original: Any = None,
        retry: Callable[[], Awaitable[Any]] | None = None,
        ask: Callable[[HandoffRejectedError], bool | Awaitable[bool]] | None = None,
        seen: Callable[[HandoffVerdict], object] | None = None,
    ) -> Any:
        retries = self.retries if self.on_fail == "retry" else 0
        while True:
            verdict, fields = await self._acheck(request, payload, original)
            if self.record:
                await wait_briefly(self._record, verdict, fields)
            if seen:
                seen(verdict)
            if verdict.action == "allow" or not retry or retries < 1:
                break
            retries -= 1
            payload = await retry()
        if verdict.action == "ask" and ask:
            verdict = _answered(verdict, await _settled(ask(HandoffRejectedError(request, payload, verdict))))
        elif verdict.action == "ask":
            verdict = _answered(verdict, await asyncio.wrap_future(self._queue(verdict, fields)))
        if verdict.action == "allow":
            return payload
        return await _settled(self._stop(HandoffRejectedError(request, payload, verdict)))

    def _check(self, request: Any, payload: Any, original: Any) -> Checked:
        started = time.perf_counter()
        verdict, fields = self._screen(request, payload, original)
        review = self._review(verdict, fields)
        return self._conclude(review.result() if review else verdict, started), fields

    async def _acheck(self, request: Any, payload: Any, original: Any) -> Checked:
        started = time.perf_counter()
        screen = partial(self._screen, request, payload, original)
        verdict, fields = await asyncio.to_thread(screen) if self._topic else screen()
        review = self._review(verdict, fields)
        return self._conclude(await asyncio.wrap_future(review) if review else verdict, started), fields

    def _screen(self, request: Any, payload: Any, original: Any) -> Checked:
        """The layers that need no model, from cheap to dear."""
        fields, profile = None, self.profile
        try:
            earlier_ids = None
            if original is None:
                original, earlier_ids = _original.get()
            fields = Fields(readable_part(request), plain(payload), readable_part(original), profile.maps)
            fields.earlier_ids = earlier_ids or ()
            findings = tuple(self._contract.breaches(request, payload)) or profile.findings(fields)
            if not any(finding.stops for finding in findings):
                if earlier_ids is not None and len(earlier_ids) < MOST_EARLIER_IDS:
                    earlier_ids |= ids_in_payload(fields)
                doubt = self._topic.doubt(fields) if self._topic else None
                if doubt and not profile.mutes(doubt.check):
                    findings += (doubt,)
        except UnreadableError as error:
            findings = (HandoffFinding("limits", f"the payload {error}", layer="limits"),)
        except Exception as error:
            findings = (HandoffFinding("crash", f"the check itself failed: {error!r}", layer="limits"),)
        reason = "nothing is amiss" if profile.rules else "nothing is amiss, but there is no profile to go by"
        verdict = HandoffVerdict("allow", reason, f"watchdog {self.name}", findings=findings, id=os.urandom(6).hex())
        if stop := next((finding for finding in findings if finding.stops), None):
            verdict = replace(verdict, is_plausible=False, reason=stop.reason, layer=stop.layer)
            return replace(verdict, confidence=stop.confidence), fields
        return replace(verdict, reason=f"only a doubt: {findings[0].reason}") if findings else verdict, fields

    def _review(self, verdict: HandoffVerdict, fields: Fields | None) -> Future[HandoffVerdict] | None:
        """Ask the model, if need be. It never sees what was stopped, so no payload can talk its way past a stop."""
        if self._judge and fields and verdict.is_plausible and (verdict.findings or self.consult == "always"):
            return in_background(self._judge.review(self.name, fields, verdict))
        return None

    def _conclude(self, verdict: HandoffVerdict, started: float) -> HandoffVerdict:
        action = "allow" if verdict.is_plausible or self.shadow else ACTIONS[self.on_fail]
        return replace(verdict, action=action, seconds=time.perf_counter() - started)

    def _record(self, verdict: HandoffVerdict, fields: Fields | None) -> None:
        from snaffle.watchdog.traffic import record

        record(self.project, self.name, verdict, fields)

    def _queue(self, verdict: HandoffVerdict, fields: Fields | None) -> Future[Verdict]:
        from snaffle.watchdog.approval import ask_a_person

        return in_background(ask_a_person(self.project, verdict, fields, self.wait, PRIVACY.get()))

    def _stop(self, error: HandoffRejectedError) -> Any:
        if self.fallback:
            return self.fallback(error)
        raise error


def _answered(verdict: HandoffVerdict, answer: Verdict | bool) -> HandoffVerdict:
    if isinstance(answer, Verdict):
        return replace(verdict, action=answer.action, reason=f"{verdict.reason}. {answer.reason}")
    return replace(verdict, action="allow" if answer is True else "deny")


async def _settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
