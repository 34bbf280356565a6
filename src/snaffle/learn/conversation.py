"""A conversation cut down to what the analysis needs: what was said, what was called, and what came of it."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from snaffle.rules.rule import READERS, WRITERS
from snaffle.rules.tools import SUBJECTS
from snaffle.text import storable
from snaffle.trace import Call, Judgement, Note, Prompt, Reply, ToolResult, Usage
from snaffle.transcripts import COMMAND, COMPACTED, INTERRUPTED, USER, TimedEvent, Transcript

SAID_CHARACTERS = 600
USUAL_PRICE = 3e-6
"""Dollars for a token of fresh input, to rank by where a model's price is not known."""
CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 5
"""What such tokens usually cost beside fresh input."""
NOT_CODE = (
    ".md", ".mdx", ".mdc", ".rst", ".txt", ".adoc", ".json", ".jsonl", ".yml", ".yaml", ".toml", ".lock", ".svg",
    ".csv", ".example",
)  # fmt: skip


class Action(NamedTuple):
    kind: str
    """prompt, command (a slash command), call, interrupt, or finish (the agent's last words of a turn)."""
    time: float
    thread: str
    text: str
    """What was said, or a call's command, path or other subject. A path in the project is relative to it."""
    tool: str = ""
    cwd: str = ""
    """Relative to the project. Outside it, absolute."""
    outcome: str = "ok"
    """ok, failed, refused (by the user) or blocked (by a guard)."""
    output: str = ""
    """A failure's error, a refusal's reason, or a short output."""
    size: int = 0
    asked: str = "no"
    tokens: int = 0
    """With `usd`: a tool call's share of the model call that made it."""
    usd: float = 0.0
    carried: int = 0
    """How many later model calls were sent its output again."""
    also: tuple[str, ...] = ()
    """The further files of a patch."""

    @property
    def ran(self) -> bool:
        return self.kind == "call" and self.outcome in ("ok", "failed")

    @property
    def in_project(self) -> bool:
        return not self.cwd.startswith("/")

    @property
    def edited(self) -> list[str]:
        """The project's files that it changed."""
        if self.tool not in WRITERS or self.outcome != "ok":
            return []
        return [path for path in (self.text, *self.also) if not path.startswith(("/", "~"))]

    @property
    def edited_code(self) -> list[str]:
        return [path for path in self.edited if _is_code(path)]

    @property
    def shown(self) -> str:
        return self.text if self.tool in ("", "Bash") else f"{self.tool} {self.text}".strip()


@dataclass
class Conversation:
    """One conversation's actions and those of its sub-agents, in the order of time."""

    run: str
    agent: str
    started: float
    commit: str = ""
    usage: Usage = field(default_factory=Usage)
    actions: list[Action] = field(default_factory=list)
    score: float | None = None
    feedback: str = ""

    def calls(self, tool: str = "") -> Iterator[Action]:
        return (each for each in self.actions if each.kind == "call" and tool in ("", each.tool))

    @property
    def cached_price(self) -> float:
        """Dollars for a token that is sent again."""
        known = self.usage.cost and self.usage.usd / _weighted(self.usage)
        return CACHE_READ * (known or USUAL_PRICE)


def actions_of(transcript: Transcript, root: str, project: str) -> list[Action]:
    """A transcript's actions. `root` is where the project lay for it: a worktree, or a folder on another machine."""
    entries = transcript.entries
    carried, actions = _carried(entries), list[Action]()
    shares: dict[str, tuple[int, float]] = {}
    last_words, stopped = None, ""
    for at, entry in enumerate(entries):
        event, time, thread = entry.event, entry.time, entry.thread
        if isinstance(event, Reply):
            usage, among = event.usage, len(event.calls) or 1
            share = usage.tokens // among, (usage.usd or _weighted(usage) * USUAL_PRICE) / among
            shares |= dict.fromkeys((call.id for call in event.calls), share)
            if not thread and (event.calls or event.text):
                last_words = None if event.calls else Action("finish", time, "", _ends(event.text))
        elif isinstance(event, ToolResult):
            folder = storable(entry.cwd) or root
            cwd, (subject, *also) = _relative(folder, root), _subjects(event.call, folder, root, project)
            outcome = (stopped or "failed") if event.failed else "ok"
            output = event.error or (
                event.output if event.call.tool in ("Bash", "Glob") and not event.output.endswith(" cut]") else ""
            )
            tokens, usd = shares.get(event.call.id, (0, 0.0))
            call = Action(
                "call",
                time,
                thread,
                subject,
                tool=event.call.tool,
                cwd=cwd,
                outcome=outcome,
                output=output.replace(f"{root}/", ""),
                size=entry.size,
                asked=entry.asked,
                tokens=tokens,
                usd=usd,
                carried=carried[at],
                also=tuple(also),
            )
            actions.append(call)
            stopped = ""
        elif isinstance(event, Judgement) and event.verdict.action == "deny":
            if event.verdict.source != USER:  # snaffle's own verdicts come before the result.
                stopped = {"person": "refused", "rule": "blocked", "hook": "blocked"}.get(event.verdict.kind, "")
            elif actions:
                actions[-1] = actions[-1]._replace(outcome="refused", output=event.verdict.reason)
        elif not thread and (said := _said(entry)):
            if last_words and said.kind != "interrupt":
                actions.append(last_words)
            actions.append(said)
            last_words = None
    return [*actions, last_words] if last_words else actions


def _said(entry: TimedEvent) -> Action | None:
    event = entry.event
    if isinstance(event, Prompt) and event.role == "user":
        return Action("prompt", entry.time, "", event.text[:SAID_CHARACTERS], size=len(event.text))
    if isinstance(event, Note) and event.name in (COMMAND, INTERRUPTED):
        return Action("command" if event.name == COMMAND else "interrupt", entry.time, "", event.text[:SAID_CHARACTERS])
    return None


def _carried(entries: list[TimedEvent]) -> list[int]:
    """For each entry, the model calls that follow in its thread before the context is compacted."""
    later, counts = Counter[str](), []
    for entry in reversed(entries):
        counts.append(later[entry.thread])
        if isinstance(entry.event, Reply):
            later[entry.thread] += 1
        elif isinstance(entry.event, Note) and entry.event.name == COMPACTED:
            later[entry.thread] = 0
    return counts[::-1]


def _subjects(call: Call, cwd: str, root: str, project: str) -> list[str]:
    given = call.input
    if call.tool == "Bash":
        return [str(given.get("command", "")).replace(root, project)]
    if call.tool == "Glob":
        return [_relative(posixpath.join(cwd, str(given.get("path") or ""), str(given.get("pattern", ""))), root)]
    if call.tool in READERS or call.tool in WRITERS:
        first = given.get("file_path") or given.get("notebook_path") or given.get("path") or "."
        also = given["also"] if isinstance(given.get("also"), list) else []
        return [_relative(posixpath.join(cwd, str(path)), root) for path in (first, *also)]
    # `chars` is what Codex types into a running command.
    return [str(given.get(SUBJECTS.get(call.tool, "chars"), ""))]


def _relative(path: str, root: str) -> str:
    path = posixpath.normpath(path)
    return "" if path == root else path.removeprefix(f"{root}/")


def _ends(text: str) -> str:
    if len(text) <= 300:
        return text
    return f"{text[:160].rpartition(' ')[0]} … {text[-100:].partition(' ')[2] or text[-100:]}"


def _is_code(path: str) -> bool:
    return "." in path.rpartition("/")[2] and not path.endswith(NOT_CODE) and "/." not in f"/{path}"


def _weighted(usage: Usage) -> float:
    """The number of fresh input tokens that would cost as much as this usage."""
    cached = (1 - CACHE_READ) * usage.cache_read_tokens - (CACHE_WRITE - 1) * usage.cache_write_tokens
    return usage.input_tokens - cached + OUTPUT * usage.output_tokens
