"""Making an agent's text fit to be stored, and to be judged on a screen."""

import re
from datetime import datetime

from snaffle.secrets import redact
from snaffle.text import visible


def label(text: str, length: int = 300) -> str:
    """Text as one short line, with no secret and no control character."""
    line = visible(re.sub(r"\s+", " ", redact(text)).strip())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def moment(seconds: float) -> str:
    """A Unix time as the local date and time."""
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")
