"""Who answers when the guard says `ask`."""

from dataclasses import dataclass
from typing import Protocol

from snaffle.oversight import Supervision, WaitingError
from snaffle.trace import Call
from snaffle.verdict import Verdict


class Approver(Protocol):
    @property
    def present(self) -> bool:
        """Whether anyone can answer. If not, an `ask` stops the call before any hook or sensor runs."""

    async def screen(self, call: Call, verdict: Verdict) -> Verdict:
        """The rules' verdict after risk, trust and standing answers. Nobody is asked yet."""

    async def ask(self, call: Call, verdict: Verdict) -> Verdict:
        """The answer for a call that still needs a person."""


class Nobody:
    """The approver of a job's runs: no person. A call that no rule names goes ahead, since the sandbox confines it."""

    present = False

    async def screen(self, call: Call, verdict: Verdict) -> Verdict:
        return Verdict("allow", verdict.reason) if verdict.action == "ask" and verdict.kind == "default" else verdict

    async def ask(self, call: Call, verdict: Verdict) -> Verdict:
        return verdict


@dataclass(frozen=True)
class Pausing:
    """Files a request, and pauses the run with `WaitingError` until a person has answered."""

    supervision: Supervision
    present = True

    async def screen(self, call: Call, verdict: Verdict) -> Verdict:
        return self.supervision.screen(call, verdict)

    async def ask(self, call: Call, verdict: Verdict) -> Verdict:
        decision = self.supervision.submit(call, verdict)
        if decision.action == "ask":
            raise WaitingError(decision)
        return decision
