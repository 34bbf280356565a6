"""Reading files of JSON lines, which may be cut off, enormous, or still being written."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from snaffle.transcripts.transcript import Transcript

MAX_LINE_BYTES = 32 * 2**20
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What reading a record of an unexpected shape raises."""

Record = dict[str, Any]


def records(file: Path) -> Iterator[Record | None]:
    """Each line's object, or None for a line that can't be read."""
    with file.open("rb", buffering=2**18) as stream:
        while line := stream.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                while (rest := stream.readline(2**20)) and not rest.endswith(b"\n"):
                    pass
                yield None
            elif not line.isspace():
                yield parsed(line)


class LineReader(ABC):
    """Reads one agent's file of JSON lines into a transcript."""

    def __init__(self, agent: str) -> None:
        self.transcript = Transcript(agent)

    def read(self, lines: Iterable[Record | None]) -> Transcript:
        """The transcript, in which lines that are malformed or of an unknown kind are counted as unread."""
        for line in lines:
            try:
                if line is None or not self.read_line(line):
                    self.transcript.unread += 1
            except MALFORMED:
                self.transcript.unread += 1
        return self.transcript

    @abstractmethod
    def read_line(self, line: Record) -> bool:
        """Add a line to the transcript. False if its kind is unknown."""


def parsed(text: bytes | str) -> Record | None:
    try:
        value = from_json(text, cache_strings="keys")
    except (ValueError, TypeError):
        # The quick parser refuses half of a surrogate pair, which an agent leaves when it cuts an output short.
        try:
            value = json.loads(text)
        except MALFORMED:
            return None
    return value if isinstance(value, dict) else None


def seconds(timestamp: str) -> float:
    return plausible(datetime.fromisoformat(timestamp).timestamp())


def plausible(time: float) -> float:
    if not 1e9 < time < 2**32:
        raise ValueError("not the time of a conversation")
    return time


def text_of(content: object) -> str:
    """The text of a message or a result, which is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if isinstance(block, dict) and "text" in block)
    return content if isinstance(content, str) else ""
