"""What an agent is given for one run, and what it hands back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from snaffle.guard import Nobody, Pausing, ProjectRules, RunGuard, UserHooks
from snaffle.harness import Harness
from snaffle.models import MeteredModel
from snaffle.oversight import Supervision
from snaffle.rules import Policy
from snaffle.sandbox import Sandbox
from snaffle.sensors import Inspector
from snaffle.store import Journal
from snaffle.task import Task
from snaffle.text import shortened

PAGES = "/tmp/snaffle-output"
"""Where long output waits, in the sandbox's own /tmp."""


@dataclass(frozen=True)
class Outcome:
    """What an agent hands back when it stops working."""

    output: str = ""
    problem: str = ""
    """Why the agent itself knows that the work is not done."""
    stuck: bool = False
    """Whether it is repeating itself, so that more feedback in this conversation won't help."""
    finished: bool = True
    """False when the model's last reply was cut off or empty. No passing check outranks that."""


class Agent(Protocol):
    """One conversation. A fresh start is a new agent."""

    async def work(self, prompt: str) -> Outcome:
        """Work until the agent thinks that it is done. Called again, it goes on with feedback."""


@dataclass(frozen=True)
class Session:
    """All that an agent is given for one run."""

    task: Task
    harness: Harness
    policy: Policy
    sandbox: Sandbox
    model: MeteredModel
    journal: Journal
    inspector: Inspector
    oversight: Supervision | None = None
    """None in a job, where nobody can be asked."""

    @cached_property
    def guard(self) -> RunGuard:
        rules = ProjectRules(self.policy, self.harness.settings.permissions, readable=PAGES)
        approver = Pausing(self.oversight) if self.oversight else Nobody()
        return RunGuard(rules, approver, self.journal, self.inspector, self.hooks, self.clip)

    @cached_property
    def hooks(self) -> UserHooks:
        return UserHooks(self.harness.hooks, self.policy, self.sandbox, self.journal, self.clip)

    @property
    def attended(self) -> bool:
        """Whether this is a run of the user's own: a person can be asked, and memory is on."""
        return self.oversight is not None

    @property
    def room(self) -> int:
        """The characters of a tool's output that this model can use."""
        return min(self.model.profile.output_characters, self.model.context // 2)

    def clip(self, text: str) -> str:
        return shortened(text, self.room)
