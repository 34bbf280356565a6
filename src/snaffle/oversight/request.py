"""What is asked, by whom, and what came of it."""

import json
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self, get_args

from snaffle.errors import InputError, SnaffleError
from snaffle.harness import Harness, layout
from snaffle.verdict import Verdict

Kind = Literal["call", "memory", "judgement", "harness"]
Risk = Literal["low", "medium", "high"]
State = Literal["waiting", "approved", "refused", "expired", "passed", "sampled"]


@dataclass(frozen=True)
class Requester:
    agent: str
    model: str = ""
    harness: str = ""
    """A hash of the harness. A record that was earned under another does not count."""

    @classmethod
    def under(cls, harness: Harness, agent: str, model: str = "") -> Self:
        """The requester under a harness. Turning trust on, or saving an "always", does not change its hash."""
        settings = harness.settings.model_dump_json(exclude={"agent", "model", "approvals", "trust"})
        digest = sha256(settings.encode())
        for path, content in harness.files.items():
            if path not in (layout.SETTINGS, layout.CLAUDE_STATE):
                digest.update(repr((path, sha256(content).digest())).encode())
        return cls(agent, model, digest.hexdigest()[:12])

    def __str__(self) -> str:
        return f"{self.agent} on {self.model}" if self.model else self.agent


@dataclass(frozen=True)
class Request:
    kind: Kind
    content: dict[str, Any]
    """Exactly what is to happen, as JSON values."""
    shown: str
    """What a person reads: the call, the text or the diff."""
    reason: str
    requester: Requester
    risk: Risk = "medium"
    action: str = ""
    """The kind of action, such as `Bash(git push)`. Similar requests share it, and trust is earned for it."""
    run: str = ""
    """The run or session that asks. An answer holds in that run alone, unless the request is deferred."""
    deferred: bool = False
    """Nobody will submit it again, so whoever approves it has it carried out."""
    rule: str = ""
    """The narrowest rule that covers it, where "always allow" can be offered."""
    context: str = ""
    """What else the person needs in order to decide, such as the customer and their message."""
    call_id: str = ""
    """Names this one occurrence in its run. It is then asked about once, and allowed once at most."""
    version: Literal[1] = 1

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind) or self.risk not in get_args(Risk) or not isinstance(self.content, dict):
            raise InputError(f"A request needs a kind {get_args(Kind)}, a risk {get_args(Risk)} and a dict as content.")
        if self.deferred and self.kind not in ("memory", "harness"):
            raise InputError(f'Nothing can carry out a "{self.kind}" later. Submit it again in place of deferring it.')
        object.__setattr__(self, "action", self.action or self.kind)

    def digest(self, project: Path) -> str:
        """A hash of what an approval is bound to, besides its run."""
        bound = [str(project), self.kind, self.requester.agent, self.risk, self.content, self.shown]
        if self.call_id:
            bound.append(self.call_id)
        return sha256(json.dumps(bound, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Ticket:
    """A request in the queue or in its log, with secrets taken out."""

    id: str
    project: Path
    request: Request
    digest: str = field(repr=False)
    state: State
    closed: bool
    """The answer has had its one effect."""
    created: float
    expires: float
    note: str = ""
    """Why it passed unasked, or what the person said."""
    answered_by: str = ""
    failure: str = ""
    """Why an approved, deferred request could not be carried out. It can then be answered again."""

    def summary(self) -> dict[str, Any]:
        request = {name: value for name, value in vars(self.request).items() if name != "version"}
        about = {name: value for name, value in vars(self).items() if name not in ("request", "digest")}
        return about | request | {"requester": vars(self.request.requester), "project": str(self.project)}


@dataclass(frozen=True)
class Answer:
    approved: bool
    note: str = ""
    always: bool = False
    """Also save each request's rule, so that such calls don't ask again."""
    by: str = ""
    """The name of the person who answers."""


@dataclass(frozen=True)
class Decision(Verdict):
    """The verdict on a request. `allow`: go ahead, this once. `deny`: refused, expired or spent. `ask`: it waits."""

    request: str = ""
    """The id that `snaffle approvals` knows it by."""


class AnsweredError(InputError):
    """The request no longer waits, so an answer to it changed nothing."""


class WaitingError(SnaffleError):
    """A run can't go on until a person answers."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision.reason)
        self.decision = decision
