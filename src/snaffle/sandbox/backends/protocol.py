"""What a back end is given, and what it gives back."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from snaffle.workspace.copy import Workspace


@dataclass(frozen=True)
class Aliases:
    """Swaps paths in a text, for a back end that can't mount the view at the project's own path."""

    pairs: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self.pairs[match[0]], text) if self.pairs else text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = "|".join(map(re.escape, sorted(self.pairs, key=len, reverse=True)))
        # Whole paths only: not the end of `a/tmp` or `"$PWD"/tmp`, nor the start of `/tmp.old`.
        return re.compile(rf"""(?<![\w.~*)}}/-])(?<![\w)}}]["'])(?:{longest_first})(?![\w-]|\.\w)""")


RUNNER = Path(__file__).parents[1] / "runner.py"
"""The script that a back end starts in its sandbox, under any Python, with the standard input that it was given."""


@dataclass(frozen=True)
class LaunchPlan:
    """What a back end is to show, mask and limit in one sandbox."""

    workspace: Workspace
    readable: tuple[Path, ...]
    masked: tuple[Path, ...]
    """Unreadable, although they lie in a readable or a mounted folder."""
    frozen: tuple[str, ...]
    """Files and folders of the view that must not change."""
    env: Mapping[str, str]
    memory_mb: int
    scratch: Path
    """An empty folder that lasts as long as the sandbox."""
    ports: tuple[int, ...]
    """Where snaffle listens, on a loopback interface that the sandbox shares with it."""


@dataclass(frozen=True)
class Launch:
    """How to start the runner."""

    command: list[str]
    folder: Path
    """Where commands start, as they see it."""
    env: Mapping[str, str]
    inward: Aliases = field(default_factory=Aliases)
    """Applied to commands."""
    outward: Aliases = field(default_factory=Aliases)
    """Applied to their output."""


class Backend(Protocol):
    """A way to confine the runner."""

    @property
    def name(self) -> str: ...

    @property
    def weaknesses(self) -> tuple[str, ...]:
        """What it can't enforce, in sentences for `doctor`."""

    @property
    def own_network(self) -> bool:
        """Whether the sandbox has a loopback interface of its own."""

    def launch(self, plan: LaunchPlan) -> Launch: ...


@dataclass(frozen=True)
class WithVariables:
    """A back end whose commands get more variables."""

    backend: Backend
    variables: Mapping[str, str]
    programs: Path | None = None
    """A folder that comes first on the PATH."""

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def weaknesses(self) -> tuple[str, ...]:
        return self.backend.weaknesses

    @property
    def own_network(self) -> bool:
        return self.backend.own_network

    def launch(self, plan: LaunchPlan) -> Launch:
        env = {**plan.env, **self.variables}
        if self.programs:
            env["PATH"] = f"{self.programs}{os.pathsep}{env['PATH']}"
        return self.backend.launch(replace(plan, env=env))
