"""One conversation in snaffle's own events, whichever agent recorded it. Its text is shortened and redacted."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

from snaffle.models.prices import price_of
from snaffle.rules.protocol import ProtocolError, canonical_calls
from snaffle.secrets import MARK, is_secret_name, redact
from snaffle.text import shortened, storable
from snaffle.trace import Call, Event, Judgement, Note, Prompt, Reply, ToolResult, Usage
from snaffle.verdict import Verdict

PROMPT_CHARACTERS = COMMAND_CHARACTERS = 20_000
TEXT_CHARACTERS = 2000
"""What is kept of a reply or an error."""
OUTPUT_CHARACTERS = 300
"""What is kept of a tool's output, and of each argument but a command or a path."""
MOST_ITEMS, DEEPEST = 50, 4
INTERRUPTED, COMPACTED, COMMAND = "interrupted", "compacted", "slash command"
"""The names of notes."""
USER = "user"
"""The source of the verdict on a call that the user refused."""
NO_REASON = "The user refused the call, and gave no reason."
MAY_BE_SECRET = re.compile(r"\.(?:env|npmrc|netrc|pypirc|pgpass|dev\.vars)[\w.-]*")

Asked = Literal["yes", "no", "maybe"]


@dataclass(slots=True)
class TimedEvent:
    event: Event
    time: float
    id: str = ""
    """The same in every file that repeats this entry."""
    thread: str = ""
    """The sub-agent that it belongs to. Empty for the main conversation."""
    cwd: str = ""
    size: int = 0
    """The length of a tool's whole output."""
    asked: Asked = "no"
    """Whether the user had to approve the call. With "maybe", that depended on their rules."""


@dataclass
class Transcript:
    agent: str
    id: str = ""
    parent: str = ""
    """The conversation that started this one as a sub-agent."""
    cwd: str = ""
    """The folder in which it began."""
    model: str = ""
    commit: str = ""
    entries: list[TimedEvent] = field(default_factory=list)
    unread: int = 0
    """The lines that were passed over."""

    def prompt(self, text: str, time: float, id: str = "", thread: str = "") -> None:
        if text.strip():
            self.entries.append(TimedEvent(Prompt(clean(text.strip(), PROMPT_CHARACTERS)), time, id, thread))

    def note(self, name: str, text: str, time: float, id: str = "", thread: str = "") -> None:
        self.entries.append(TimedEvent(Note(name, clean(text, TEXT_CHARACTERS)), time, id, thread))

    def reply(self, time: float, id: str = "", thread: str = "") -> TimedEvent:
        """An empty reply, for `extend` to fill."""
        self.entries.append(entry := TimedEvent(Reply(""), time, id, thread))
        return entry

    def result(
        self, call: Call, output: str, failed: bool, time: float, thread: str, cwd: str, asked: Asked
    ) -> TimedEvent:
        entry = TimedEvent(outcome(call, output, failed), time, f"result {call.id}", thread, cwd, len(output), asked)
        self.entries.append(entry)
        return entry

    def refusal(self, call: Call, reason: str, time: float, thread: str = "") -> None:
        """Record that the user refused a call. This must directly follow the call's result."""
        verdict = Verdict("deny", clean(reason.strip(), TEXT_CHARACTERS) or NO_REASON, USER)
        self.entries.append(TimedEvent(Judgement(verdict), time, f"refusal {call.id}", thread))

    @property
    def replies(self) -> list[Reply]:
        return [entry.event for entry in self.entries if isinstance(entry.event, Reply)]

    @property
    def usage(self) -> Usage:
        return Usage(*map(sum, zip(*(vars(reply.usage).values() for reply in self.replies), strict=True)))


def extend(entry: TimedEvent, text: str = "", calls: tuple[Call, ...] = (), usage: Usage | None = None) -> None:
    """Add to a reply, which agents record in pieces."""
    reply = entry.event
    assert isinstance(reply, Reply)
    said = f"{reply.text}\n{_ends(text)}".strip() if text else reply.text
    entry.event = Reply(said, reply.calls + calls, usage or reply.usage)


def outcome(call: Call, output: str, failed: bool) -> ToolResult:
    if failed:
        return ToolResult(call, error=_ends(output), failed=True)
    if _shows_secrets(call):
        return ToolResult(call, MARK)
    return ToolResult(call, clean(output, OUTPUT_CHARACTERS))


def call_of(tool: str, input: object, id: str) -> Call:
    """A call under snaffle's names for tools. A patch stays one call, with the further files under `also`."""
    given = input if isinstance(input, dict) else {"input": input}
    try:
        (name, fields), *others = canonical_calls(tool, given)
    except ProtocolError:
        name, fields, others = tool, given, []
    if others:
        fields = fields | {"also": [other["file_path"] for _, other in others]}
    kept = {storable(key): _cleaned(value, _room(key), DEEPEST) for key, value in fields.items()}
    return Call(storable(name), kept, storable(id))


def usage_of(model: str, fresh: int, cache_read: int, cache_write: int, output: int, kept_long: int = 0) -> Usage:
    """One model call, at list prices. `kept_long` of the tokens were cached for an hour, at twice the input's price."""
    if not all(isinstance(count, int) and 0 <= count < 2**40 for count in (fresh, cache_read, cache_write, output)):
        raise ValueError("not a count of tokens")
    rates, usd = _rates(model), 0.0
    if rates:
        fresh_rate, read_rate, write_rate, output_rate = rates
        usd = fresh_rate * fresh + read_rate * cache_read + write_rate * cache_write + output_rate * output
        usd += (2 * fresh_rate - write_rate) * min(kept_long, cache_write)
    return Usage(1, fresh + cache_read + cache_write, output, usd, cache_read, cache_write, int(rates is None))


def clean(text: str, room: int) -> str:
    """The start of a text, fit to store. It is cut between words, since half of a key would not be recognised."""
    if len(text) <= room:
        return storable(redact(text))
    end = max(text.rfind(" ", 0, room), text.rfind("\n", 0, room), 0)
    return f"{storable(redact(text[:end]))}\n[{len(text) - end} characters cut]"


def _ends(text: str) -> str:
    return storable(shortened(redact(text), TEXT_CHARACTERS))


def _shows_secrets(call: Call) -> bool:
    """Whether a call reads a secret file. Its output is dropped, since redaction may not know the old values."""
    if call.tool == "Bash":
        return any(map(is_secret_name, MAY_BE_SECRET.findall(str(call.input.get("command")))))
    return call.tool in ("Read", "Grep") and is_secret_name(str(call.input.get("file_path") or call.input.get("path")))


def _room(key: str) -> int:
    return COMMAND_CHARACTERS if key in ("command", "file_path", "also") else OUTPUT_CHARACTERS


def _cleaned(value: Any, room: int, depth: int) -> Any:
    if isinstance(value, str):
        return clean(value, room)
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return "[cut]"
    if isinstance(value, list):
        return [_cleaned(item, room, depth - 1) for item in value[:MOST_ITEMS]]
    return {storable(key): _cleaned(item, room, depth - 1) for key, item in list(value.items())[:MOST_ITEMS]}


@cache
def _rates(model: str) -> tuple[float, ...] | None:
    """Dollars a token: fresh input, cache read, cache write, output. Pricing each call would take most of the time."""
    n = 10_000
    plain = Usage(1, n)
    probes = plain, replace(plain, cache_read_tokens=n), replace(plain, cache_write_tokens=n), Usage(1, 0, n)
    prices = [price_of(model, probe) if model else None for probe in probes]
    return None if None in prices else tuple((price or 0.0) / n for price in prices)
