"""Whose data a run handles, and how much of it may be stored."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

log = logging.getLogger(__name__)

FAILED = "[left out: the redactor failed]"


@dataclass(frozen=True)
class Privacy:
    content: bool = True
    """Whether any text of a request, a reply or a tool is stored."""
    redactor: Callable[[str], str] | None = None
    run: str = ""
    subject: str = ""

    @property
    def hides(self) -> bool:
        return not self.content or self.redactor is not None

    def text(self, text: str) -> str:
        """What may be stored of a text."""
        return self.redact(text) if self.content else ""

    def data(self, value: Any) -> Any:
        """What may be stored of JSON data."""
        if not self.content:
            return None
        if isinstance(value, dict):
            return {self.redact(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.data, value))
        if type(value) is int and (hidden := self.redact(str(value))) != str(value):  # As a phone number may be.
            return hidden
        return self.redact(value) if isinstance(value, str) else value

    def redact(self, text: str) -> str:
        """A text after the user's own redactor. If that breaks, nothing of the text is kept."""
        if not self.redactor or not text:
            return text
        try:
            cleaned: object = self.redactor(text)
        except Exception as error:  # Its message may quote the text.
            cleaned = error
        if isinstance(cleaned, str):
            return cleaned
        log.warning("A text was not stored, because the redactor gave %s in place of text.", type(cleaned).__name__)
        return FAILED


PRIVACY: ContextVar[Privacy] = ContextVar("snaffle_privacy", default=Privacy())  # noqa: B039
"""The privacy of the SDK's open run, which every watchdog inside it follows."""
