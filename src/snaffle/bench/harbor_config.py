"""Harbor's `task.toml`, in every version so far."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

Text = Annotated[str, BeforeValidator(lambda given: str(given).lower() if isinstance(given, bool) else str(given))]
VERIFIER_SECONDS = 600
MEGABYTES = {"k": 1 / 1024, "m": 1, "": 1, "g": 1024, "t": 1024**2}
DESCRIPTIVE = ("schema_version", "version", "task", "source")


class ConfigTable(BaseModel):
    model_config = ConfigDict(extra="allow")

    def unknown_keys(self, prefix: str = "") -> Iterator[str]:
        """The keys, at any depth, that snaffle does not read."""
        yield from (prefix + key for key, value in (self.model_extra or {}).items() if value not in ([], {}))
        for name in sorted(self.model_fields_set & type(self).model_fields.keys()):
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, ConfigTable):
                    yield from part.unknown_keys(f"{prefix}{name}.")


class Phase(ConfigTable):
    network_mode: str | None = None
    allowed_hosts: list[str] | None = None
    timeout_sec: float | None = None
    user: Text = ""
    env: dict[str, Text] = {}

    def network(self, otherwise: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """The hosts that it may reach. None is the public network."""
        mode = (self.network_mode or "").lower().replace("_", "-")
        modes = {"public": None, "no-network": (), "allowlist": tuple(self.allowed_hosts or ())}
        return modes.get(mode, otherwise)


class EnvironmentConfig(Phase):
    docker_image: str = ""
    workdir: str = ""
    cpus: float | None = None
    memory_mb: int | None = None
    memory: Text = ""
    allow_internet: bool | None = None
    os: str = "linux"
    gpus: int = 0
    mcp_servers: list[Any] = []

    @property
    def megabytes(self) -> int | None:
        old = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)i?b?", self.memory.strip().lower())
        return self.memory_mb or (int(float(old[1]) * MEGABYTES[old[2]]) if old else None)

    @property
    def hosts(self) -> tuple[str, ...] | None:
        return self.network(() if self.allow_internet is False else None)


class Verifier(Phase):
    environment_mode: str | None = None
    environment: EnvironmentConfig | None = None

    @property
    def separate(self) -> bool:
        """Whether it runs in a container of its own, which gets only the task's artifacts."""
        return (self.environment_mode or ("separate" if self.environment else "shared")) == "separate"


class Artifact(ConfigTable):
    source: str


Artifacts = list[
    Annotated[Artifact, BeforeValidator(lambda given: {"source": given} if isinstance(given, str) else given)]
]


class StepConfig(ConfigTable):
    name: str
    agent: Phase = Phase()
    verifier: Verifier = Verifier()
    min_reward: float | dict[str, float] | None = None
    artifacts: Artifacts = []


class Config(ConfigTable):
    metadata: dict[str, Any] = {}
    agent: Phase = Phase()
    verifier: Verifier = Verifier()
    solution: Phase = Phase()
    environment: EnvironmentConfig = EnvironmentConfig()
    steps: list[StepConfig] = []
    multi_step_reward_strategy: str = "mean"
    artifacts: Artifacts = []

    @property
    def stages(self) -> Sequence[StepConfig | None]:
        """The task's steps. A task that has none has the one stage None."""
        return self.steps if self.steps else (None,)

    def ignored(self, contained: bool) -> list[str]:
        """The settings that a run does not honour, in a container or without one."""
        unused: dict[str, object] = {
            "agent.env": self.agent.env,
            "verifier.network_mode": self.verifier.network_mode,
            "verifier.allowed_hosts": self.verifier.allowed_hosts,
            **{
                f"steps.agent.{key}": True
                for step in self.steps
                for key in step.agent.model_fields_set - {"timeout_sec"}
            },
        }
        if not contained:
            unused |= {"environment.cpus": self.environment.cpus, "agent.user": self.agent.user}
            unused |= {"verifier.user": self.verifier.user}
        unknown = (key for key in self.unknown_keys() if key not in DESCRIPTIVE)
        return sorted({*unknown, *(key for key, value in unused.items() if value)})

    def stretch(self, factor: float) -> None:
        """Multiply every time limit."""
        self.verifier.timeout_sec = self.verifier.timeout_sec or VERIFIER_SECONDS
        stages: list[Config | StepConfig] = [self, *self.steps]
        for phase in (phase for stage in stages for phase in (stage.agent, stage.verifier)):
            if phase.timeout_sec:
                phase.timeout_sec *= factor

    def verifier_of(self, step: StepConfig | None) -> Verifier:
        """A step's verifier. Its own keys come before the task's."""
        if not step:
            return self.verifier
        own = {key: getattr(step.verifier, key) for key in step.verifier.model_fields_set}
        if step.verifier.environment:
            own.setdefault("environment_mode", "separate")
        return self.verifier.model_copy(update=own | {"env": self.verifier.env | step.verifier.env})
