"""Putting an SDK run's questions to a person. An answer holds for one call of one run, in whichever process."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

from snaffle.event_loop import off_loop
from snaffle.integrations.record import as_data
from snaffle.integrations.tool_rules import ToolRules
from snaffle.oversight import Answer, AnsweredError, Decision, Request, Supervision
from snaffle.oversight.overseer import POLL_SECONDS, SPENT, UNANSWERED
from snaffle.text import shortened
from snaffle.trace import Call
from snaffle.verdict import Verdict
from snaffle.watchdog import HandoffRejectedError
from snaffle.watchdog.approval import request_for
from snaffle.watchdog.privacy import Privacy

log = logging.getLogger(__name__)

NO_QUEUE = Verdict("deny", "There is no queue to ask in, so the answer is no.", "approvals")
APPROVED = Verdict("allow", "A person approved it.", "person")
REFUSED = Verdict("deny", "A person refused it.", "person")
RISKS = ("low", "medium", "high")


@dataclass(frozen=True)
class Interrupt:
    """A framework's own way to pause for an answer, in place of waiting for it."""

    id: str
    """Names this step of the framework's run, alike in every process that resumes it."""
    ask: Callable[[Call, Verdict, str], bool | None]
    """Takes the call, the verdict and the request's id. It raises to pause, and gives None for neither yes nor no."""


@dataclass(frozen=True)
class RunSupervision(Supervision):
    """Makes requests that hold no more than the run may store."""

    privacy: Privacy = field(default_factory=Privacy)

    def request(self, call: Call, verdict: Verdict, cwd: Path | None = None) -> Request:
        request = super().request(call, verdict, cwd)
        if not self.privacy.hides:
            return request
        shown = self.privacy.text(request.shown) or f"{call.tool}\n(left out: {', '.join(call.input)})"
        reason = self.privacy.text(request.reason) or f"{verdict.source} asks first."
        return replace(request, content={"tool": call.tool}, shown=shown, reason=reason, rule="")


@dataclass
class Questions:
    """The questions of one run."""

    seconds: float
    lasting: bool
    """The run can be resumed by its id, so a request outlasts the wait for it."""
    supervision: RunSupervision | None = None
    """None where there is no store, and so no queue."""
    asked: str = ""
    """The run's latest request, as it is stored."""
    waiting: list[Verdict] = field(default_factory=list)
    """The verdicts whose questions had no answer."""
    paused: bool = False
    _taken: set[str] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    async def about_call(
        self, call: Call, readings: Sequence[tuple[Call, Verdict]], verdict: Verdict, interrupt: Interrupt | None
    ) -> Verdict:
        """Ask about a call. `readings` are the parts of it that need a person, such as each path that it writes."""

        def request(supervision: RunSupervision) -> Request:
            each = [supervision.request(reading, verdict, _folder(call, reading)) for reading, _ in readings]
            if len(each) == 1:
                return each[0]
            risk = max((one.risk for one in each), key=RISKS.index)
            return replace(supervision.request(call, verdict), risk=risk, rule="")

        shown = readings[0][0] if len(readings) == 1 else call
        return await self._put(request, [call.tool, call.input], shown, verdict, interrupt)

    async def about_handoff(self, name: str, stop: HandoffRejectedError, interrupt: Interrupt) -> Verdict:
        shown = as_data(Call(name, {"request": stop.request, "payload": stop.payload}))

        def request(supervision: RunSupervision) -> Request:
            made = request_for(stop.verdict, shown.input["request"], shown.input["payload"], supervision.privacy)
            return replace(made, content={})  # A resumed step is checked again, and gets a new id.

        return await self._put(request, ["handoff", shown.input], shown, stop.verdict, interrupt)

    async def about_work(self, verdict: Verdict) -> Verdict:
        def request(supervision: RunSupervision) -> Request:
            shown, reason = supervision.privacy.text(verdict.reason), f"{verdict.source} doubts the work."
            return Request("judgement", {}, shown, reason, supervision.requester, run=supervision.run)

        return await self._put(request, [verdict.source, verdict.reason], Call("", {}), verdict, None)

    async def _put(
        self,
        make: Callable[[RunSupervision], Request],
        exactly: Any,
        shown: Call,
        verdict: Verdict,
        interrupt: Interrupt | None,
    ) -> Verdict:
        if not (supervision := self.supervision):
            if interrupt:
                return APPROVED if self._pause(interrupt, shown, verdict, "") else REFUSED
            self.waiting.append(verdict)
            return replace(NO_QUEUE, reason=f"{verdict.reason} {NO_QUEUE.reason}")
        call_id = _digest(interrupt.id, exactly) if interrupt else self._take_turn(exactly)
        request = replace(await off_loop(make, supervision), call_id=call_id, context=self._context(supervision))
        if interrupt:
            answer = await self._by_interrupt(supervision, request, interrupt, shown, verdict)
        else:
            answer = await self._by_waiting(supervision, request)
        if answer.action == "allow":
            return answer
        if answer.reason != SPENT:
            self._taken.discard(call_id)  # So that asking again meets the same request, and the same answer.
        if answer.action == "ask" or answer.reason == UNANSWERED:
            self.waiting.append(verdict)
        return answer if answer.action == "ask" else replace(answer, reason=f"{verdict.reason} {answer.reason}")

    def _take_turn(self, exactly: Any) -> str:
        """An id for the first, second, … such call since the request, which a worker that starts over gives too."""
        with self._lock:
            ids = (_digest(self.asked, exactly, number) for number in count())
            self._taken.add(call_id := next(each for each in ids if each not in self._taken))
        return call_id

    def _context(self, supervision: RunSupervision) -> str:
        parts = {"Subject": supervision.privacy.subject, "Request": shortened(self.asked, 1000)}
        return "\n".join(f"{name}: {text}" for name, text in parts.items() if text)

    async def _by_waiting(self, supervision: RunSupervision, request: Request) -> Verdict:
        overseer, deadline = supervision.overseer, time.monotonic() + self.seconds
        decision = await off_loop(overseer.submit, request)
        if decision.action == "ask":
            log.warning("%s", decision.reason)
        while decision.action == "ask":
            ticket = await off_loop(overseer.queue.find, decision.request)
            if ticket.state != "waiting":
                decision = await off_loop(overseer.submit, request)
            elif time.monotonic() < deadline:
                await asyncio.sleep(POLL_SECONDS)
            elif self.lasting:
                break
            else:
                await off_loop(overseer.queue.withdraw, [ticket])
                return Decision("deny", UNANSWERED, decision.source)
        return decision

    async def _by_interrupt(
        self, supervision: RunSupervision, request: Request, interrupt: Interrupt, shown: Call, verdict: Verdict
    ) -> Verdict:
        """Pause for an answer, from the queue or with the framework's resume. Either way the queue spends it."""
        overseer, queue = supervision.overseer, supervision.overseer.queue
        if not (tickets := await off_loop(queue.matching, overseer.harness.root, request)):
            if (decision := await off_loop(overseer.submit, request)).action != "ask":
                return decision
            tickets = [await off_loop(queue.find, decision.request)]
        ticket = tickets[0]
        if ticket.state == "waiting":
            said: bool | None = bool(self._pause(interrupt, shown, verdict, ticket.id))
            with suppress(AnsweredError):
                await off_loop(queue.answer, [ticket], Answer(bool(said), by="the application"))
        else:
            said = None
            with suppress(Exception):  # There is no need to pause, but a no that came with the resume counts.
                said = interrupt.ask(shown, verdict, ticket.id)
        if said is False:
            await off_loop(queue.withdraw, [ticket])
            return replace(REFUSED, source=f"request {ticket.id}")
        return await off_loop(overseer.submit, request)

    def _pause(self, interrupt: Interrupt, shown: Call, verdict: Verdict, request: str) -> bool | None:
        try:
            return interrupt.ask(shown, verdict, request)
        except Exception:
            self.paused = True
            self.waiting.append(verdict)
            raise


@dataclass
class CallApprover:
    """The guard's approver for one call."""

    questions: Questions
    rules: ToolRules
    interrupt: Interrupt | None
    present = True
    _open: list[tuple[Call, Verdict]] = field(default_factory=list)

    async def screen(self, call: Call, verdict: Verdict) -> Verdict:
        """Weigh an `ask` by risk and trust. Denials are not counted, since all runs share one requester."""
        if verdict.action != "ask":
            return verdict
        supervision, screened = self.questions.supervision, []
        for reading, ruled in self.rules.verdicts(call):
            if ruled.action == "ask":
                shown, folder = as_data(reading), _folder(call, reading)
                weighed = await off_loop(supervision.screen, shown, ruled, folder) if supervision else ruled
                screened.append((shown, weighed))
        self._open = [each for each in screened if each[1].action == "ask"]
        denials = [each for each in screened if each[1].action == "deny"]
        return next((ruled for _, ruled in denials or self._open or screened), verdict)

    async def ask(self, call: Call, verdict: Verdict) -> Verdict:
        call = as_data(call)
        return await self.questions.about_call(call, self._open or [(call, verdict)], verdict, self.interrupt)


def _folder(call: Call, reading: Call) -> Path | None:
    """Where a call's paths start. For a tool that has none, workers in different folders make the same request."""
    return Path.cwd() if reading.tool != call.tool or reading.tool[:1].isupper() else None


def _digest(*parts: Any) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
