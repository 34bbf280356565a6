"""A build's result: `report.json`, and what `--json` prints."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from snaffle.builder.plan import BuildPlan, PlanItem
from snaffle.builder.progress import BuildProgress, CheckEvidence, TaskState
from snaffle.trace import Usage

Status = Literal["done", "waiting", "blocked", "to do"]
BuildStatus = Literal["planned", "done", "needs_human", "over_budget"]


class BuildTaskReport(BaseModel):
    id: str
    title: str
    status: Status
    after: tuple[str, ...]
    criteria: tuple[str, ...]
    rounds: int
    commit: str | None
    request: str | None
    evidence: list[CheckEvidence]
    usage: Usage


class Report(BaseModel):
    version: Literal[1] = 1
    status: BuildStatus
    stopped: str | None = None
    plan: Path
    branch: str | None
    folder: Path
    tasks: list[BuildTaskReport]
    usage: Usage


def task_reports(plan: BuildPlan, progress: BuildProgress, done: dict[str, str]) -> list[BuildTaskReport]:
    statuses: dict[str, Status] = {}

    def report(item: PlanItem) -> BuildTaskReport:
        state = progress.efforts.get(item.key, TaskState())
        if item.key in done:
            statuses[item.id] = "done"
        elif state.request and state.rounds >= state.last_round:
            statuses[item.id] = "waiting"
        elif any(statuses[earlier] in ("waiting", "blocked") for earlier in item.after):
            statuses[item.id] = "blocked"
        else:
            statuses[item.id] = "to do"
        return BuildTaskReport(
            id=item.id,
            title=item.title,
            status=statuses[item.id],
            after=item.after,
            criteria=item.criteria,
            rounds=min(state.rounds + (item.key in done), state.last_round),
            commit=done.get(item.key),
            request=state.request if statuses[item.id] == "waiting" else None,
            evidence=state.evidence,
            usage=state.usage,
        )

    return list(map(report, plan.items))
