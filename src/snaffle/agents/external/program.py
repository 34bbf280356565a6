"""What snaffle must know of another vendor's agent. One file in `programs/` says it for each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from snaffle.errors import ModelError
from snaffle.harness.formats.documents import read_json, read_toml
from snaffle.models.gateway import Dialect
from snaffle.models.gateway.dialect import Json
from snaffle.vendors import Vendor


class AgentError(ModelError):
    """The agent's program hung, died or gave up. That fails its run, and no other."""


@dataclass(frozen=True)
class Link:
    """The server that an agent is to take for its provider."""

    url: str
    dialect: Dialect
    model: str
    key: str = "unused"
    subscription: bool = False
    context: int | None = None
    """The tokens that one conversation may hold. None leaves it to what the agent knows of the model."""
    effort: str | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Invocation:
    """The arguments, variables and files with which a program starts.

    It reads its prompt on stdin, and prints JSON lines.
    """

    arguments: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    home: Mapping[str, bytes] = field(default_factory=dict)
    """Files for the home folder."""

    def __add__(self, more: "Invocation") -> "Invocation":
        return Invocation([*self.arguments, *more.arguments], {**self.env, **more.env}, {**self.home, **more.home})


@dataclass(frozen=True)
class Brief:
    """The harness, for an agent that reads nothing but its fresh home."""

    instructions: str
    files: Mapping[str, bytes]
    """The harness's files as `snaffle sync` would leave them, with no rule or hook."""
    present: Collection[str]
    """The paths that the workspace has already."""
    seconds: float
    """The time limit of one command."""

    def moved(self, target: str, *folders: str) -> dict[str, bytes]:
        """The files in some folders, as they would lie in another."""
        found = ((folder, path) for folder in reversed(folders) for path in self.files if path.startswith(folder))
        return {target + path.removeprefix(folder): self.files[path] for folder, path in found}

    def setting(self, path: str, key: str) -> Json:
        """A table in a settings file."""
        read = read_toml if path.endswith(".toml") else read_json
        table = read(path, self.files[path]).data.get(key) if path in self.files else None
        return dict(table) if isinstance(table, Mapping) else {}


class Program(Protocol):
    vendor: Vendor
    again: Sequence[str]
    """The last arguments, to go on with the latest conversation."""
    knows_models: bool
    """Whether it knows the context of its own vendor's models."""
    failed_call: str
    """For an agent whose hooks don't say that a call failed: a pattern for how it tells its model."""
    rewritable_tools: str
    """A pattern for the tools whose input it replaces with a hook's `updatedInput`."""

    @property
    def dialects(self) -> Sequence[Dialect]:
        """The APIs that it speaks. The first is used for a model that speaks none of them."""

    def headless(self, link: Link) -> Invocation:
        """One turn against `link`. It writes no file, and leaves the user's settings, trust and hooks as they are."""

    def confined(self, link: Link, brief: Brief) -> Invocation:
        """What `headless` lacks in a sandbox: the harness, and none of the project's settings, hooks or plugins."""

    def hooked(self, command: str, seconds: Mapping[str, int]) -> Invocation:
        """What makes it run a hook, for these kinds of event and with this much patience for each."""

    def failure(self, events: Sequence[Json]) -> str:
        """What the agent says went wrong."""

    def answer(self, events: Sequence[Json]) -> str | None:
        """Its last words, or None if it never came to an end."""
