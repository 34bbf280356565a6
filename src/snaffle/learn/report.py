"""What `snaffle learn` found: `report.json`, and what `--json` prints."""

from typing import Any, Literal

from pydantic import BaseModel

Status = Literal["broken", "out of date", "followed", "never applied", "can't tell"]
DOLLARS_A_MINUTE = 1.0
"""A person's time, for ranking it beside what tokens cost."""


class Quotation(BaseModel):
    run: str
    time: float
    quote: str
    """What the agent did or the user said."""
    result: str = ""
    then: str = ""
    """What worked afterwards, or what the user said next."""


class Cost(BaseModel):
    """An estimate of what was lost."""

    tokens: int = 0
    usd: float = 0.0
    minutes: float = 0.0

    @property
    def weight(self) -> float:
        return self.usd + self.minutes * DOLLARS_A_MINUTE


class Finding(BaseModel):
    key: str
    """The finding's identity, which is the same in a later report."""
    kind: str
    summary: str
    advice: str
    count: int
    conversations: int
    cost: Cost
    evidence: list[Quotation]
    periods: list[int] = []
    """Its count in each of the history's periods."""
    edits: list[int] = []
    """The numbers of the edits that answer it."""


class InstructionReport(BaseModel):
    path: str
    line: int
    status: Status
    text: str
    detail: str = ""
    occasions: int = 0
    """How often it applied."""
    broken: int = 0
    evidence: list[Quotation] = []


class Replay(BaseModel):
    """What an edit would have done in some conversations."""

    conversations: int = 0
    calls: int = 0
    stopped: int = 0
    """Calls that it would have denied, or asked about."""
    let_pass: int = 0
    """Of those, the ones that the user had let pass."""
    wrongly_stopped: int = 0
    """Of those, the ones that broke no instruction."""
    spared: int = 0
    """Approval prompts that it would have spared."""
    addressed: int = 0
    """Occurrences of its finding."""
    sensor_runs: int = 0
    tokens_saved: int = 0


class Backtest(Replay):
    """An edit's replay on the whole history."""

    summary: str = ""
    newer: Replay | None = None
    """On the newer conversations alone. None if the edit was derived from those too."""


class BacktestedEdit(BaseModel):
    number: int
    name: str
    component: str
    reason: str
    diff: str
    consent: str = ""
    """Why it needs the user's yes."""
    backtest: Backtest


class HeldOut(BaseModel):
    """The edits that were derived from the older conversations, together, on the newer third."""

    conversations: int = 0
    prompts: int = 0
    prompts_spared: int = 0
    repeated_failures: int = 0
    failures_addressed: int = 0
    accepted_calls: int = 0
    wrongly_stopped: int = 0


class Rate(BaseModel):
    """The share of conversations with a finding, and its 95 % interval."""

    hits: int
    conversations: int
    interval: tuple[float, float]


class FollowUp(BaseModel):
    edit: str
    finding: str
    applied: float
    before: Rate
    after: Rate
    basis: Literal["observed"] = "observed"


class Period(BaseModel):
    start: float
    conversations: int = 0
    tool_calls: int = 0
    failed_calls: int = 0
    tokens: int = 0


class HistoryReport(BaseModel):
    transcripts: int
    own_runs: int
    conversations: int
    agents: dict[str, int]
    tool_calls: int
    failures: dict[str, int] = {}
    """The failed calls, by their cause."""
    unread_lines: int
    unread_files: int
    usage: dict[str, Any]
    first: float
    last: float
    periods: list[Period] = []
    period_days: int = 7
    token_uses: dict[str, int] = {}
    """Estimates of the input tokens that each kind of text took, counted each time that it was sent."""


class LearnReport(BaseModel):
    version: Literal[1] = 1
    project: str
    folder: str
    history: HistoryReport
    findings: list[Finding]
    instructions: list[InstructionReport]
    edits: list[BacktestedEdit]
    held_out: HeldOut | None = None
    follow_ups: list[FollowUp] = []
    rejected: list[str] = []
    """The edits that validation or the backtest threw out, each with why."""
    model_usage: dict[str, Any] | None = None
    next_steps: list[str] = []
    warnings: list[str] = []
