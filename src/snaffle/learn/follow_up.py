"""How often each finding came up before and after its edit was applied. That is observed, and proves no cause."""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter

from snaffle.files import atomic_write
from snaffle.improve.adoption import Record
from snaffle.improve.evaluation.statistics import score_interval
from snaffle.learn.history import AgentHistory
from snaffle.learn.report import FollowUp, LearnReport, Rate
from snaffle.learn.tally import DetectorContext
from snaffle.versioned import load_versioned

UNCHANGING = ("stale", "tokens")
"""The kinds of finding that are not events in a conversation, and so have no rate."""


class FindingBaseline(BaseModel):
    """A finding as it stood when its edit was proposed. Later, the edit itself may hide how it was."""

    key: str
    summary: str
    hits: int
    conversations: int


class FindingBaselines(BaseModel):
    version: int = 1
    edits: dict[int, FindingBaseline]


def remember(history: AgentHistory, job: str, report: LearnReport) -> None:
    total = report.history.conversations
    edits = {
        number: FindingBaseline(key=each.key, summary=each.summary, hits=each.conversations, conversations=total)
        for each in report.findings
        for number in each.edits
        if each.kind not in UNCHANGING
    }
    if edits:
        atomic_write(
            history.folder / "proposed" / f"{job}.json", FindingBaselines(edits=edits).model_dump_json().encode()
        )


def observe(history: AgentHistory, context: DetectorContext, applies: Sequence[Record]) -> list[FollowUp]:
    starts, found = [parts[0].started for parts in history.families()], []
    for record in applies:
        file = history.folder / "proposed" / f"{record.job}.json"
        if record.branch or not file.exists():
            continue
        baselines = load_versioned(file, TypeAdapter(FindingBaselines), "Remove the file.").edits
        for number in sorted(baselines.keys() & record.edits.keys()):
            was = baselines[number]
            hits = sum(started > record.time for started in context.tallies[was.key].hits)
            before, after = _rate(was.hits, was.conversations), _rate(hits, sum(each > record.time for each in starts))
            found.append(
                FollowUp(
                    edit=record.edits[number], finding=was.summary, applied=record.time, before=before, after=after
                )
            )
    return found


def _rate(hits: int, conversations: int) -> Rate:
    interval = score_interval([1] * hits + [0] * (conversations - hits)) if conversations else (0.0, 1.0)
    return Rate(hits=hits, conversations=conversations, interval=interval)
