"""The one result that rules, hooks, sensors and judges share."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["allow", "ask", "degrade", "deny"]
Kind = Literal[
    "default", "rule", "precaution", "fault", "hook", "sensor", "check", "watchdog", "person", "trust", "memory",
    "agent", "grade",
]  # fmt: skip

PRECAUTIONS = ("unknown program", "permissions.unmatched")
KINDS: dict[str, Kind] = {
    "": "default",
    **dict.fromkeys(("limit", "malformed call", "guard failure"), "fault"),
    **dict.fromkeys(("tests", "deliverable", "commit sensors"), "sensor"),
    **dict.fromkeys(("person", "approvals"), "person"),
    **dict.fromkeys(("trust", "risk"), "trust"),
    "check": "check",
    "memory gate": "memory",
    "stuck loop": "agent",
    "grade": "grade",
}
KINDS_BY_FIRST_WORD: dict[str, Kind] = {"sensor": "sensor", "watchdog": "watchdog", "request": "person"}


@dataclass(frozen=True)
class Verdict:
    action: Action
    reason: str
    source: str = ""
    """What decided: a rule with its file, a hook, a sensor. Empty when nothing matched."""
    confidence: float = 1.0

    @property
    def kind(self) -> Kind:
        """The kind of thing that decided. It follows from `source`, so verdicts of every stored version have one.

        `default`: nothing matched. `fault`: the guard could not read the call. `check`: the task's own.
        `precaution`: the rules ask about a call that none of them names.
        """
        if self.action == "ask" and self.source in PRECAUTIONS:
            return "precaution"
        first, _, rest = self.source.partition(" ")
        if rest.startswith("hook in "):
            return "hook"
        return KINDS.get(self.source) or KINDS_BY_FIRST_WORD.get(first, "rule")
