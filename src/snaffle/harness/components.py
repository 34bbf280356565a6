"""The parts of a harness. Each `path` is relative to the project, or starts with `~/` for the user's own level.

`extras` names the settings of a part that only its own agent understands.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from snaffle.errors import InputError
from snaffle.rules import Policy, Rule
from snaffle.verdict import Verdict


@dataclass(frozen=True)
class Instruction:
    path: str
    text: str
    globs: tuple[str, ...] = ()
    """The files whose reading brings this text in, as gitignore patterns. Empty means always on."""
    copies: tuple[str, ...] = ()
    """Other files with the same text, such as a `CLAUDE.md` that is a link to this one."""


@dataclass(frozen=True)
class Memory:
    path: str
    text: str


@dataclass(frozen=True)
class Prompt:
    """A prompt or a tool's description that the user's own program takes from the harness."""

    name: str
    path: str
    text: str


@dataclass(frozen=True)
class Example:
    """A worked example, shown to the model as an earlier turn of the conversation."""

    path: str
    task: str
    reply: str

    @staticmethod
    def render(task: str, reply: str) -> str:
        """The text of an example's file. A line that looks like one of the two headings gains a backslash."""
        task, reply = (re.sub(r"(?m)^(?=\\*## (Task|Reply)[ \t\r]*$)", r"\\", text) for text in (task, reply))
        return f"## Task\n\n{task}\n\n## Reply\n\n{reply}\n"

    @classmethod
    def parse(cls, path: str, text: str) -> "Example":
        # The heading tells a file saved with CRLF from an example whose own text holds some.
        if re.search(r"(?m)^## Task[ \t]*\r$", text):
            text = text.replace("\r\n", "\n")
        _, *sections = re.split(r"(?m)^## (Task|Reply)[ \t]*$\n{0,2}", text)
        if sections[::2] != ["Task", "Reply"]:
            raise InputError(f'{path}: an example needs one "## Task" section and then one "## Reply" section.')
        bodies = sections[1].removesuffix("\n").removesuffix("\n"), sections[3].removesuffix("\n")
        return cls(path, *(re.sub(r"(?m)^\\(?=\\*## (Task|Reply)[ \t\r]*$)", "", body) for body in bodies))


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    body: str
    listed: bool = True
    """False under `disable-model-invocation`: a person may run it by name, but the model is not told of it."""


@dataclass(frozen=True)
class Subagent:
    name: str
    description: str
    path: str
    prompt: str
    tools: tuple[str, ...] | None = None
    """None means every tool."""
    extras: tuple[str, ...] = field(default=(), compare=False)
    rules: tuple[Rule, ...] = field(default=(), compare=False)
    """The deny and ask rules by which its tool list or its permissions narrow a tool, beside the project's rules."""

    def decide(self, policy: Policy, tool: str, input: Mapping[str, object]) -> Verdict | None:
        """The denial or the question for a call that exceeds this sub-agent's own limits."""
        return _objection(self.rules, policy, tool, input) if self.rules else None


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    path: str
    template: str
    extras: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Script:
    path: str
    description: str


@dataclass(frozen=True)
class Hook:
    event: str
    command: str
    path: str
    matcher: str = ""
    timeout: float = 60
    type: str = "command"
    fails_closed: bool = False
    extras: tuple[str, ...] = field(default=(), compare=False)
    condition: Rule | None = None
    """Its `if`: it runs only for the calls that this rule matches."""

    def applies(self, policy: Policy, tool: str | None, input: Mapping[str, object]) -> bool:
        """Whether its condition holds. As in Claude Code, a hook that has one never runs at an event with no tool."""
        return not self.condition or bool(tool and _objection([self.condition], policy, tool, input))


@dataclass(frozen=True)
class McpServer:
    name: str
    path: str
    command: tuple[str, ...] = ()
    url: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    enabled: bool = True
    headers: Mapping[str, str] = field(default_factory=dict)
    """In every value of a server, `${NAME}` stands for a variable, however its agent spells that."""
    transport: str = field(default="", compare=False)
    extras: tuple[str, ...] = field(default=(), compare=False)


def _objection(rules: Sequence[Rule], policy: Policy, tool: str, input: Mapping[str, object]) -> Verdict | None:
    verdict = Policy(rules, policy.project, policy.home, write=("/",)).decide(tool, input)
    return verdict if verdict.source and verdict.action != "allow" else None
