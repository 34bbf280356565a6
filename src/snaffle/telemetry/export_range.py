"""The part of a run that one export covers: all of it, or the turns that a session has gained."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from snaffle.store import Store
from snaffle.telemetry.exporting import trace_id
from snaffle.telemetry.timelines import Moment, Timeline, timeline

# Pydantic AI's names for providers, where the GenAI conventions have another.
PROVIDERS = {
    "google-vertex": "gcp.vertex_ai",
    "google-gla": "gcp.gemini",
    "google": "gcp.gemini",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "grok": "x_ai",
    "xai": "x_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
}


@dataclass(frozen=True)
class ExportRange:
    run: Mapping[str, Any]
    line: Timeline
    status: str
    started: float
    ended: float
    first: int
    """The number of its first step."""
    content: bool
    """Prompts, replies and tool output are exported too."""
    kept: bool
    """Sampling has kept its trace."""

    @classmethod
    def load(cls, store: Store, message: Mapping[str, Any]) -> Self | None:
        run = store.get(message["run"])
        if not run or run["expired"]:
            return None
        whole, first, end = timeline(store, run["id"]), message["first"], message["end"]
        numbered = [each for each in whole.moments if each.number is not None and first <= each.number < end]
        started = min((each.started for each in numbered), default=message["ended"])
        if not first:
            started = min(started, run["started"])
        ended = max(message["ended"], started, *(each.ended for each in numbered))
        failed = [each for each in whole.moments if each.number is None and started <= each.ended <= ended]
        line = Timeline([*numbered, *failed], whole.around(started, ended), whole.cause)
        return cls(run, line, message["status"], started, ended, first, message["content"], message["kept"])

    @property
    def trace_id(self) -> int:
        return trace_id(self.run["id"])

    def span_id(self, of: Moment | int | None) -> int:
        """The id of the span of a moment, or of a step by its number. None gives the run's own."""
        key: object = of
        if of is None:
            key = f"from {self.first}"
        elif isinstance(of, Moment):
            key = of.started if of.number is None else of.number
        return int.from_bytes(sha256(f"{self.run['id']} {key}".encode(errors="replace")).digest()[:8])

    @property
    def agent(self) -> str:
        return str(self.run["agent"] or self.run["role"])

    @property
    def model(self) -> dict[str, str]:
        """The run's model as span attributes. Empty when it is not known."""
        provider, colon, name = self.run["model"].partition(":")
        if not colon:
            return {"gen_ai.request.model": provider} if provider else {}
        return {"gen_ai.provider.name": PROVIDERS.get(provider, provider), "gen_ai.request.model": name}

    @property
    def failed(self) -> bool:
        return self.status not in ("done", "degraded")


def nanoseconds(seconds: float) -> int:
    return round(seconds * 10**6) * 1000
