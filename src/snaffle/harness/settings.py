"""What `snaffle.toml` can say."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from snaffle.errors import InputError
from snaffle.registry import Registry
from snaffle.rules import Rule

LOOSENED_KINDS = ("call", "memory", "judgement")
VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")
URL = re.compile(r"(?i)https?://[^\s/?#]+\S*")
BUILT_IN_AGENTS = ("native", "claude", "codex", "opencode")
AGENT_ENTRY_POINTS = "snaffle.agents"


def agent_name(text: str) -> str:
    """An agent's name in its one spelling: a known name, or "command:PROGRAM ARGS". Raises ValueError."""
    name, colon, program = text.strip().partition(":")
    name = name.strip().lower()
    if name == "command":
        if not program.strip():
            raise ValueError('"command:" needs a program, as in "command:python app.py"')
        return f"command:{program.strip()}"
    if not colon and name in BUILT_IN_AGENTS:
        return name
    added = Registry[object]("agent", AGENT_ENTRY_POINTS, {}).names()
    if colon or name not in added:
        known = ", ".join([*BUILT_IN_AGENTS, *added])
        raise ValueError(f'there is no agent "{text}". Use one of {known}, or "command:PROGRAM ARGS"')
    return name


def _a_rule(text: str) -> str:
    try:
        return Rule.parse("allow", text).text
    except InputError as error:
        raise ValueError(str(error).removeprefix("rule: ").removesuffix(".")) from None


def _a_backend(text: str) -> str:
    if (name := text.strip().lower()) == "none":
        raise ValueError("a file can't turn the sandbox off. Pass --no-sandbox")
    return name


def _an_address(text: str) -> str:
    """Check a webhook's address. The message does not quote it, since the address is its password."""
    if text and not (VARIABLE.fullmatch(text) or URL.fullmatch(text)):
        raise ValueError(
            'a webhook is an address that starts with https:// or http://, or a variable, as in "$MY_WEBHOOK"'
        )
    return text


def _keywords(annotation: Any) -> dict[str, str]:
    """The words that a type allows, by their lower case."""
    if isinstance(annotation, str):
        return {annotation.lower(): annotation}
    return {low: word for part in get_args(annotation) for low, word in _keywords(part).items()}


def _as_listed(value: object, keywords: dict[str, str]) -> object:
    if isinstance(value, list):
        return [keywords.get(each.lower(), each) if isinstance(each, str) else each for each in value]
    return keywords.get(value.lower(), value) if isinstance(value, str) else value


AgentName = Annotated[str, AfterValidator(agent_name)]
RuleText = Annotated[str, AfterValidator(_a_rule)]
Address = Annotated[str, AfterValidator(_an_address)]


def optional(default: Any, **limits: Any) -> Any:
    """A key that counts only when set. Trust and resumed builds go by a hash of the settings, which must not move."""
    return Field(default, exclude_if=lambda value: value == default, repr=False, **limits)


class SettingsTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _keyword_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        keywords = _keywords(cls.model_fields[str(info.field_name)].annotation)
        return _as_listed(value, keywords) if keywords else value


class Permissions(SettingsTable):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    unmatched: Literal["allow", "ask", "deny"] = "allow"
    """What a sandboxed run does with a call that no rule names."""
    lost_work: Literal["ask", "deny", "allow"] = optional("ask")
    """What a call gets that would destroy work which git can't bring back, or go round the commit hooks."""


class Scope(SettingsTable):
    write: tuple[str, ...] | None = None
    read: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    network: tuple[str, ...] = ()


class SandboxSettings(SettingsTable):
    backend: Annotated[str, AfterValidator(_a_backend)] = "auto"
    """auto, bubblewrap, portable, or one that another package adds."""
    seconds: PositiveFloat = 120
    memory_mb: PositiveInt = 4096
    output_kb: PositiveInt = 1024
    disk_mb: PositiveInt = optional(10_240)


class Tools(SettingsTable):
    action: Literal["calls", "code"] = "calls"
    language: str = "python"
    """The language of a code block, unless the task asks for a source file."""
    opening: str = ""
    """The first lines of every block that is run."""
    runners: dict[str, str] = {}
    """By language: the command that runs a block, given its file."""
    on_failure: Literal["continue", "restart"] = "continue"
    descriptions: dict[str, str] = {}


class HookSettings(SettingsTable):
    event: Literal["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]
    command: str
    matcher: str = ""
    timeout: PositiveFloat = 60


class Step(SettingsTable):
    do: Literal["open", "click", "fill", "select", "press", "see", "lack", "request", "run"]
    on: str = ""
    """A path, a selector, "METHOD /path" or a command."""
    text: str = ""
    """What to type, or what must be seen."""
    body: str = ""
    status: int | None = None

    @property
    def in_browser(self) -> bool:
        return self.do not in ("request", "run")

    @property
    def expects(self) -> bool:
        return self.do in ("see", "lack") or (not self.in_browser and (bool(self.text) or self.status is not None))

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.on.strip() or (self.text and self.do in ("see", "lack", "press"))):
            raise ValueError(f'the step "{self.do}" needs "on": a path, a selector or a command')
        return self


class Walk(SettingsTable):
    """An end-to-end test of the product: start it, act, and look at what happens."""

    serve: str = ""
    port: int | None = Field(default=None, gt=0, lt=65536)
    """Default: a free one, which `serve` gets as $PORT."""
    steps: tuple[Step, ...] = Field(default=(), max_length=100)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.steps and not any(step.expects for step in self.steps):
            raise ValueError('these steps expect nothing. Add a "see" or a "lack", or give a "text" or a "status"')
        if not self.serve.strip() and any(step.do != "run" for step in self.steps):
            raise ValueError('these steps need "serve": the command that starts the app')
        return self


class SensorSettings(Walk):
    name: str
    run: str = ""
    rubric: str = ""
    """In place of `run`: what a model is to judge the changed files by."""
    when: Literal["write", "finish", "commit"] = "finish"
    files: tuple[str, ...] = ()
    on_fail: Literal["retry", "ask", "degrade", "deny"] = "retry"
    seconds: PositiveFloat | None = None
    coverage: bool = False
    floor: float = Field(default=80, ge=0, le=100)
    confidence: float = Field(default=0.6, ge=0, le=1)
    """The confidence below which a model's judgement goes to a person."""
    report: str = optional("")
    """A JUnit XML file that `run` writes, by which old failures are told from new ones."""
    kind: str = optional("")
    """In place of `run`: a kind of sensor that another package adds."""
    options: dict[str, Any] = optional({})
    """The settings of that kind of sensor."""

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def kind_name(self) -> str:
        if self.kind:
            return self.kind
        if self.rubric.strip():
            return "rubric"
        return "steps" if self.steps else "command"

    @property
    def commands(self) -> list[str]:
        return list(filter(None, (self.run, self.serve, *(step.on for step in self.steps if step.do == "run"))))

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.run.strip(), self.rubric.strip(), self.steps, self.kind))) != 1:
            raise ValueError(f'the sensor "{self.name}" needs either run (a command), rubric (for a model) or steps')
        if "floor" in self.model_fields_set and not self.coverage:
            raise ValueError(f'the sensor "{self.name}" has a floor, which needs coverage = true')
        return self


class Watch(SettingsTable):
    """The sensors that are built in."""

    deliverable: bool = True
    tests: bool = True
    handoffs: bool = True


class MemorySettings(SettingsTable):
    enabled: bool = True
    recall_tokens: NonNegativeInt = 1000
    episode_minutes: PositiveFloat = 60
    on_contradiction: Literal["supersede", "ask"] = "supersede"
    embeddings: str | None = None
    """A model's name or folder, to search by meaning too."""


class ApprovalSettings(SettingsTable):
    always: tuple[RuleText, ...] = ()
    """Calls for which the answer to an `ask` is yes."""
    high: tuple[RuleText, ...] = ()
    medium: tuple[RuleText, ...] = ()
    """Calls that are rated medium risk, in place of the built-in rating. `high` does likewise."""
    hours: float = Field(default=72, gt=0, le=24 * 365)
    """How long a request waits for its answer, and an approval for its use."""
    audit: float = Field(default=0.02, ge=0, le=1)
    """The share of what passes unasked that is drawn for a person to look at."""


class TrustSettings(SettingsTable):
    loosen: bool = False
    ceiling: tuple[RuleText, ...] = ("call",)
    """What a clean record may let through, of medium risk: kinds of request, or rules."""
    days: float = Field(default=7, ge=0, le=3650)
    runs: PositiveInt = 20
    errors: PositiveInt = 3
    hours: float = Field(default=24, gt=0, le=24 * 365)
    """So many errors within so many hours make every action ask, for as long again."""
    audit: float = Field(default=0.05, ge=0, le=1)

    @property
    def rules(self) -> list[str]:
        return [entry for entry in self.ceiling if entry not in LOOSENED_KINDS]


class TelemetrySettings(SettingsTable):
    sample: float | None = Field(default=None, ge=0, le=1)
    """The share of the runs that went well whose traces are exported. Default: OTEL_TRACES_SAMPLER's, or all."""
    content: bool = False
    """Export prompts, replies, tool calls and reasons too."""
    days: float = Field(default=30, ge=1, le=36500)
    """How long the store keeps a trace."""


class AlertSettings(SettingsTable):
    name: str = Field(min_length=1, max_length=100)
    metric: Literal["error_rate", "tool_error_rate", "latency_ms", "run_seconds", "usd", "tokens"]
    above: float = Field(ge=0, allow_inf_nan=False)
    minutes: float = Field(default=60, gt=0, le=60 * 24 * 31)
    runs: PositiveInt = 5
    """The fewest runs from which a rate or a mean can fire the alert."""
    webhook: Address = ""
    slack: Address = ""
    actions: tuple[Literal["tighten", "pause", "rollback"], ...] = ()

    @property
    def is_total(self) -> bool:
        return self.metric in ("usd", "tokens")

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        if self.metric.endswith("_rate") and self.above >= 1:
            raise ValueError(f'the alert "{self.name}" could never fire: a rate is at most 1. For 5 %, write 0.05')
        if self.is_total and "rollback" in self.actions:
            raise ValueError(f'the alert "{self.name}" is on a total, which is no measure of a harness. Use "pause"')
        return self


def _named_apart(alerts: tuple[AlertSettings, ...]) -> tuple[AlertSettings, ...]:
    for name, count in Counter(alert.name for alert in alerts).items():
        if count > 1:
            raise ValueError(f'{count} alerts are named "{name}". Give each a name of its own')
    return alerts


class Budget(SettingsTable):
    attempts: PositiveInt = 3
    calls: NonNegativeInt = 200
    tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    context: PositiveInt | None = None
    """The tokens that one conversation may hold. Default: the model's own limit."""


class Role(SettingsTable):
    agent: AgentName | None = None
    model: str | None = None


class BuildSettings(SettingsTable):
    rounds: PositiveInt = 3
    planner: Role = Role()
    generator: Role = Role()
    evaluator: Role = Role()


class Settings(SettingsTable):
    version: Literal[1] = 1
    agent: AgentName = "native"
    model: str | None = None
    small_model: bool | None = None
    """Whether the model is too small for tool calls. By default only a local one under 1.5 GB is."""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = optional(None)
    """How hard the agent's model thinks. Default: the model's own choice."""
    max_reply_tokens: PositiveInt | None = optional(None)
    """The longest reply of the agent's model. Default: the model's own limit."""
    permissions: Permissions = Permissions()
    scope: Scope = Scope()
    sandbox: SandboxSettings = SandboxSettings()
    tools: Tools = Tools()
    hooks: tuple[HookSettings, ...] = ()
    sensors: tuple[SensorSettings, ...] = ()
    watch: Watch = Watch()
    budget: Budget = Budget()
    memory: MemorySettings = MemorySettings()
    approvals: ApprovalSettings = ApprovalSettings()
    trust: TrustSettings = TrustSettings()
    build: BuildSettings = BuildSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    alerts: Annotated[tuple[AlertSettings, ...], Field(max_length=100), AfterValidator(_named_apart)] = ()
