"""Counting what recurs. A tally's size does not depend on how long the conversations are."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from snaffle.harness import Harness
from snaffle.improve.edits.edit import Edit
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.report import Cost, Finding, Quotation
from snaffle.setup.project import Project

MOST_EVIDENCE = 5
QUOTE_CHARACTERS = 300


@dataclass
class Tally:
    hits: Counter[float] = field(default_factory=Counter)
    """How often it occurred, by the start of the conversation."""
    tokens: int = 0
    usd: float = 0.0
    agents: Counter[str] = field(default_factory=Counter)
    evidence: list[Quotation] = field(default_factory=list)
    """The latest occurrences, one for each conversation."""

    def add(
        self,
        conversation: Conversation,
        action: Action,
        result: str = "",
        then: str = "",
        tokens: int = 0,
        usd: float = 0.0,
    ) -> None:
        if not self.hits[conversation.started] or (then and not self.evidence[-1].then):
            quote, result, then = (brief(text, QUOTE_CHARACTERS) for text in (action.shown, result, then))
            others = [each for each in self.evidence if each.run != conversation.run]
            latest = Quotation(run=conversation.run, time=action.time, quote=quote, result=result, then=then)
            self.evidence = [*others, latest][-MOST_EVIDENCE:]
        self.hits[conversation.started] += 1
        self.agents[conversation.agent] += 1
        self.tokens += tokens
        self.usd += usd

    @property
    def count(self) -> int:
        return self.hits.total()

    @property
    def conversations(self) -> int:
        return len(self.hits)

    @property
    def agent(self) -> str:
        return self.agents.most_common(1)[0][0]


@dataclass(frozen=True)
class Detection:
    """A finding, with the edit that answers it."""

    finding: Finding
    edit: Edit | None = None
    consent: str = ""
    """Why the edit needs the user's yes."""
    saved_tokens: int = 0
    """What the edit takes off each model call."""


@dataclass
class DetectorContext:
    """What the detectors share."""

    harness: Harness
    files: Project
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """By the key of the finding that each may become."""
    conversations: int = 0
    """The number of conversations that have been seen."""

    def under(self, prefix: str) -> list[tuple[str, Tally]]:
        """The tallies whose keys start so, each with the rest of its key."""
        return [(key.removeprefix(prefix), tally) for key, tally in self.tallies.items() if key.startswith(prefix)]

    def finding(self, key: str, summary: str, advice: str, minutes: float = 0.0) -> Finding:
        """The finding for a tally. The key's first word is its kind, and `minutes` is what each occurrence costs."""
        tally = self.tallies[key]
        return Finding(
            key=key,
            kind=key.partition(" ")[0],
            summary=summary,
            advice=advice,
            count=tally.count,
            conversations=tally.conversations,
            cost=Cost(tokens=tally.tokens, usd=round(tally.usd, 4), minutes=round(minutes * tally.count, 1)),
            evidence=tally.evidence[::-1],
        )


class Detector(Protocol):
    def see(self, conversation: Conversation) -> None: ...

    def found(self) -> list[Detection]:
        """The findings in the conversations so far. More conversations may follow."""
        ...


def brief(text: str, room: int = 80) -> str:
    """One line of at most this length."""
    line = " ".join(text[: 4 * room].split())
    return line if len(line) <= room and len(text) <= 4 * room else f"{line[: room - 1].rstrip()}…"
