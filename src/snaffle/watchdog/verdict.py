"""What the watchdog says about a handoff."""

from dataclasses import dataclass
from typing import Any

from snaffle.errors import SnaffleError
from snaffle.verdict import Verdict


@dataclass(frozen=True)
class HandoffFinding:
    check: str
    """The check and its field, such as `filled payload.invoices`. A profile mutes it by this name."""
    reason: str
    stops: bool = True
    """Otherwise it is only a doubt, for the model to settle."""
    layer: str = "signs"
    confidence: float = 1.0


@dataclass(frozen=True)
class HandoffVerdict(Verdict):
    is_plausible: bool = True
    """In shadow mode this can be false while the action is `allow`."""
    layer: str = ""
    """What decided: limits, schema, invariant, signs, profile or model. Empty when nothing objected."""
    findings: tuple[HandoffFinding, ...] = ()
    seconds: float = 0.0
    tokens: int = 0
    usd: float = 0.0
    id: str = ""
    """Names the recorded handoff, for `snaffle watchdog show` and `wrong`."""


class HandoffRejectedError(SnaffleError):
    def __init__(self, request: Any, payload: Any, verdict: HandoffVerdict) -> None:
        super().__init__(request, payload, verdict)
        self.request = request
        self.payload = payload
        self.verdict = verdict

    def __str__(self) -> str:
        return f"{self.verdict.source} stopped a handoff: {self.verdict.reason}"
