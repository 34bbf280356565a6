"""Why a request is refused, in words that fit the page. `app.py` turns each into its status."""

import re
from collections.abc import Mapping
from typing import Any

from snaffle.errors import InputError
from snaffle.server.tokens import USER, USER_ADVICE

MODEL = r"^[a-z][a-z0-9-]*:[!-~]+$"
NO_SPACE = r"^[!-~]*$"
PATTERNS = {
    USER: USER_ADVICE,
    MODEL: "Write the provider, a colon and the model's name, such as anthropic:claude-sonnet-4-6.",
    NO_SPACE: "Write it without spaces or accents.",
}
SENTENCES = {
    "missing": "Fill this in.",
    "string_too_short": "Fill this in.",
    "string_too_long": "Use at most {max_length:,} characters.",
    "string_pattern_mismatch": "It holds a character that can't be used here.",
    "greater_than": "Enter a number above {gt:,.16g}.",
    "greater_than_equal": "Enter {ge:,.16g} or more.",
    "less_than": "Enter a number below {lt:,.16g}.",
    "less_than_equal": "Enter {le:,.16g} or less.",
    "extra_forbidden": "There is no such field.",
    "literal_error": "Choose {expected}.",
    **dict.fromkeys(("int_parsing", "int_from_float", "int_type"), "Enter a whole number, such as 100."),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "Enter a number, such as 12.5."),
    **dict.fromkeys(("date_parsing", "date_from_datetime_parsing"), "Write the date as 2026-01-31."),
}
SENTENCE = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")
TERMINAL_ADVICE = re.compile(r"(?:^|\s)--[a-z]|: snaffle [a-z]|\bsame command\b")


class ApiError(InputError):
    """A request that is refused, with its HTTP status. Any other `SnaffleError` gets 409 too."""

    status = 409


class ForbiddenError(ApiError):
    status = 403


class NotFoundError(ApiError):
    status = 404

    def __init__(self, what: str) -> None:
        super().__init__(f"There is no such {what}, or this token may not see it.")


class InvalidError(ApiError):
    """Fields of the request are wrong. Each has a sentence, by its place, such as `body.prompt`."""

    status = 422

    def __init__(self, faults: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"{place}: {sentence}" for place, sentence in faults.items()))
        self.fields = {place.rpartition(".")[2]: sentence for place, sentence in faults.items()}


class TooManyError(ApiError):
    status = 429


def explain_fault(fault: Mapping[str, Any]) -> str:
    """One of Pydantic's faults as a sentence that quotes neither the value nor a pattern."""
    context = fault.get("ctx", {})
    if sentence := PATTERNS.get(context.get("pattern")) or SENTENCES.get(fault["type"]):
        return sentence.format(**context)
    return f"{fault['msg'].removeprefix('Value error, ').removesuffix('.')}."


def for_the_page(message: str) -> str:
    """A command's message without the sentences that advise a flag or a command, for which the page has buttons."""
    first, *rest = SENTENCE.split(message)
    return " ".join([first, *(sentence for sentence in rest if not TERMINAL_ADVICE.search(sentence))])
