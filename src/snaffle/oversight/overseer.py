"""The overseer takes every request. It lets through what needs no person, and queues the rest."""

import asyncio
import json
import logging
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.oversight import allow_rules
from snaffle.oversight.queue import MAX_WAITING, Queue
from snaffle.oversight.request import Answer, Decision, Request, Ticket
from snaffle.oversight.trust import Trust
from snaffle.store import Store
from snaffle.trace import Call
from snaffle.verdict import Action

log = logging.getLogger(__name__)

Asker = Callable[[Sequence[Ticket]], Answer | None]
"""Puts requests to a person who is there. None leaves them waiting."""

MAX_CHARACTERS = 4_000_000
POLL_SECONDS = 0.25
UNANSWERED = "Nobody approved it in time, and no answer means no."
SPENT = "Its approval has been used already, by another worker or before a restart, so it is not done again."


class Overseer:
    def __init__(
        self,
        store: Store,
        harness: Harness,
        asker: Asker | None = None,
        *,
        clock: Callable[[], float] = time.time,
        chance: Callable[[], float] = random.random,
    ) -> None:
        self.harness = harness
        self.queue = Queue(store, clock)
        self.trust = Trust(store, harness.root, harness.settings.trust, clock)
        self._asker = asker
        self._chance = chance
        self._settings = harness.settings.approvals
        self._always = list(self._settings.always)

    def submit(self, request: Request) -> Decision:
        """Decide a request, or queue it. Submit it again to learn the answer: the first to do so spends an approval."""
        size = len(request.shown) + len(json.dumps([request.content, request.context], default=str))
        if size > MAX_CHARACTERS:
            return _over_limit(f"it has {size:,} characters, past the limit of {MAX_CHARACTERS:,}. Split it")
        decision = self._answer(request) or self.screen(request)
        if decision:
            return decision
        ticket = self.queue.enqueue(self.harness.root, request, self._settings.hours)
        if not ticket:
            return _over_limit(f"{MAX_WAITING:,} requests wait already. A person must run: snaffle approvals")
        self._ask(ticket)
        return self._answer(request) or _waits(ticket)

    async def wait(self, request: Request, seconds: float) -> Decision:
        """Submit, and wait for the answer. With none in time the request expires, so this never gives `ask`."""
        decision = await asyncio.to_thread(self.submit, request)
        deadline = time.monotonic() + seconds
        while decision.action == "ask":
            ticket = await asyncio.to_thread(self.queue.find, decision.request)
            if ticket.state in ("approved", "refused"):
                decision = await asyncio.to_thread(self.submit, request)
            elif ticket.state == "expired" or time.monotonic() >= deadline:
                await asyncio.to_thread(self.queue.withdraw, [ticket])
                return _decision("deny", UNANSWERED, ticket)
            else:
                await asyncio.sleep(POLL_SECONDS)
        return decision

    def screen(self, request: Request) -> Decision | None:
        """Allow and log a request that needs no person. For any other it gives None, and queues nothing."""
        if request.kind == "harness" and request.risk != "low":
            return None
        if self.trust.restriction(request.requester, request.action):
            return None
        if request.risk == "low":
            return self._pass(request, "Its risk is low.", "", self._settings.audit)
        if self._covers(self._always, request):
            return self._pass(request, "You chose to always allow it.", allow_rules.SOURCE, self._settings.audit)
        trust = self.trust.settings
        if request.risk == "medium" and trust.loosen:
            standing = self.trust.standing(request.requester, request.action)
            if standing.level == "trusted" and (request.kind in trust.ceiling or self._covers(trust.rules, request)):
                return self._pass(request, f"{request.action} is trusted: {standing.why}", "trust", trust.audit)
        return None

    def _covers(self, rules: Sequence[str], request: Request) -> bool:
        content = request.content
        if request.kind != "call" or not {"tool", "input", "cwd"} <= content.keys():
            return False
        return allow_rules.covers(self.harness, rules, Call(content["tool"], content["input"]), Path(content["cwd"]))

    def _pass(self, request: Request, why: str, source: str, audit: float) -> Decision:
        sampled = self._chance() < audit
        name = self.queue.log(self.harness.root, request, why, sampled=sampled, hours=self._settings.hours)
        return Decision("allow", why, source, request=name)

    def _ask(self, ticket: Ticket) -> None:
        answer = self._asker([ticket]) if self._asker and ticket.state == "waiting" else None
        if not answer:
            return
        try:
            self.queue.answer([ticket], answer)
        except InputError as error:
            log.warning("Warning: %s", error)
        else:
            if answer.always:
                self._always.append(ticket.request.rule)

    def _answer(self, request: Request) -> Decision | None:
        """The answer that this request has been given, if any.

        A no holds for the rest of its run, so that an agent can't nag. Without a run, a refusal is told once.
        """
        earlier = self.queue.matching(self.harness.root, request)
        for ticket in sorted(earlier, key=lambda each: each.state != "approved"):
            if ticket.state == "approved":
                if self.queue.close(ticket):
                    return _decision("allow", f"A person approved it. {ticket.note}", ticket)
                if request.call_id:
                    return Decision("deny", SPENT, "spent", request=ticket.id)
            elif ticket.state != "waiting":
                own = request.call_id or (request.run and (not request.deferred or request.run == ticket.request.run))
                if not own:
                    self.queue.close(ticket)
                if ticket.state == "refused":
                    return _decision("deny", f"A person refused it. {ticket.note}", ticket)
                if own:
                    return _decision("deny", UNANSWERED, ticket)
        return None


def _waits(ticket: Ticket) -> Decision:
    how = f"It waits for a person, who can answer with: snaffle approvals approve {ticket.id}"
    return _decision("ask", f"{ticket.request.reason} {how}", ticket)


def _decision(action: Action, reason: str, ticket: Ticket) -> Decision:
    return Decision(action, reason.strip(), f"request {ticket.id}", request=ticket.id)


def _over_limit(why: str) -> Decision:
    return Decision("deny", f"The request was not queued, because {why}.", "limit")
