"""What a profile can know about one field of text: that it is real, and that it is whole."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, Self

from snaffle.watchdog.fields import PROSE, WRITTEN_BY_PEOPLE, Fields, is_named, shown
from snaffle.watchdog.rules import ProfileRule
from snaffle.watchdog.static_checks import FAILURE, STAND_IN

LONGEST_FORM = 80
MOST_KNOWN = 300
OPENING = re.compile(r"[<(\[{]")
LEFT_OPEN = re.compile(r"[<(\[{][^\s<=>)\]}][^<(\[{>)\]}]*$")
Style = Literal["small letters", "Capitalised", "CONSTANT_NAME"]
STYLES: dict[Style, tuple[re.Pattern[str], re.Pattern[str]]] = {
    "small letters": (re.compile(r"[a-z]+(?: [a-z]+){1,4}"), re.compile(r"[a-z ]{3,}")),
    "Capitalised": (
        re.compile(r"[A-Z][a-z]+(?: [A-Za-z]+){1,4}"),
        re.compile(r"[A-Z](?=.*[a-z ])[^\d/@_]*|[^\x00-\x7f]\D*"),
    ),
    "CONSTANT_NAME": (re.compile(r"[A-Z]+(?:_[A-Z]+)+"), re.compile(r"[A-Z_]{4,}|[A-Z\d]+_[A-Z\d_]+")),
}
"""A phrase in each style, and a value that shows that a field may hold one."""


class TextRule(ProfileRule):
    def covers(self, fields: Fields) -> bool:
        return bool(fields.texts(self.field))

    def problem(self, fields: Fields) -> str:
        for text in fields.texts(self.field):
            if fault := self.fault(text):
                return f"{self.field} {fault}: {shown(text)}"
        return ""

    def fault(self, text: str) -> str:
        raise NotImplementedError


class Real(TextRule):
    """The field never says "N/A", "unknown" or the like. Unless people write it, it holds no error either."""

    check: Literal["real"] = "real"

    def fault(self, text: str) -> str:
        if FAILURE.match(text) and not is_named(self.field, WRITTEN_BY_PEOPLE):
            return "holds an error, not data"
        return "holds a placeholder" if STAND_IN.match(text.strip()) else ""


class Coded(TextRule):
    """The field holds codes, dates or numbers, so words alone don't belong."""

    check: Literal["coded"] = "coded"

    def fault(self, text: str) -> str:
        return "holds words where it always has digits" if LETTERS.search(text) and not CODE.search(text) else ""


class Formatted(TextRule):
    """The field holds no phrase in a style that is foreign to it, as "Not Ready" is among web addresses."""

    check: Literal["formatted"] = "formatted"
    never: tuple[Style, ...] = ()

    def fault(self, text: str) -> str:
        foreign = any(STYLES[style][0].fullmatch(text[:200]) for style in self.never)
        return "holds a phrase unlike its usual values" if foreign else ""

    def fitted(self, samples: Sequence[Fields]) -> Self:
        texts = {text[:200] for sample in samples for text in sample.texts(self.field)}
        is_prose = is_named(self.field, PROSE) or sum(text.count(" ") > 2 for text in texts) > max(3, len(texts) / 2)
        joined = any("_" in text for text in texts) and not any(" " in text for text in texts)
        is_long = all(text.count(" ") >= 8 for text in texts)

        def is_foreign(style: Style) -> bool:
            if is_long or (joined and style != "CONSTANT_NAME"):
                return True
            return (style == "CONSTANT_NAME" or not is_prose) and not any(map(STYLES[style][1].fullmatch, texts))

        return self.model_copy(update={"never": tuple(filter(is_foreign, STYLES))})


class Unabridged(TextRule):
    """The text never trails off in an ellipsis."""

    check: Literal["unabridged"] = "unabridged"

    def fault(self, text: str) -> str:
        return "trails off" if text.endswith(("...", "\u2026")) else ""


class Balanced(TextRule):
    """The text closes each bracket that it opens."""

    check: Literal["balanced"] = "balanced"

    def covers(self, fields: Fields) -> bool:
        return any(map(OPENING.search, fields.texts(self.field)))

    def fault(self, text: str) -> str:
        return "leaves a bracket open" if LEFT_OPEN.search(text[-200:]) else ""


class Closed(TextRule):
    """The text always ends with a full stop, a bracket or the like."""

    check: Literal["closed"] = "closed"

    def fault(self, text: str) -> str:
        return "breaks off" if text.rstrip()[-1:].isalnum() else ""


DIGIT = re.compile(r"\d")
CODE = re.compile(r"\d|^[a-fA-F]+$")
LETTERS = re.compile(r"[^\W\d_]+")
ID_PREFIX = re.compile(r"[a-z]{1,8}_")
SCHEME = re.compile(r"[a-z+]{2,12}:(?=//)")
Form = Literal["text", "word", "pattern", "length", "phrase", "path"]
FORMS: dict[Form, Callable[[str], list[str]]] = {
    "text": lambda text: [text[:LONGEST_FORM]],
    "word": lambda text: LETTERS.findall(text[-LONGEST_FORM:]) if text[-1].isalpha() else [""],
    "pattern": lambda text: [LETTERS.sub("a", DIGIT.sub("9", text[:LONGEST_FORM]))],
    "length": lambda text: [_start(ID_PREFIX, text).ljust(min(len(text), LONGEST_FORM), "x")],
    "phrase": lambda text: [text[:LONGEST_FORM]] if len(text) >= 8 else [],
    "path": lambda text: [_start(SCHEME, text) + "/" * min(text.count("/"), LONGEST_FORM)],
}
"""The pieces of a text, seen one way. The last is where a cut would show."""


class Whole(TextRule):
    """A value that is only the start of a known one was cut off. Any other new value passes."""

    check: Literal["whole"] = "whole"
    form: Form
    known: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{super().name} by {self.form}"

    def fault(self, text: str) -> str:
        return "looks cut off" if self.starts.intersection(FORMS[self.form](text)[-1:]) else ""

    @cached_property
    def starts(self) -> frozenset[str]:
        # A word of two letters may be a unit or a size, and a word less its last letter the singular.
        shortest, spare = (3, 1) if self.form == "word" else (1, 0)
        cuts = ((whole, end) for whole in self.known for end in range(shortest, len(whole) - spare))
        if self.form == "phrase":  # One phrase may be the start of another, but not up to the middle of a word.
            cuts = (cut for cut in cuts if _is_inside_a_word(*cut))
        elif self.form == "text":  # "Pro" may be a value of its own beside "Pro Plus".
            cuts = ((whole, end) for whole, end in cuts if whole[end] != " ")
        return frozenset(whole[:end] for whole, end in cuts) - set(self.known)

    def counts(self, samples: Sequence[Fields]) -> Counter[str]:
        """In how many handoffs each form occurs."""
        return Counter(form for sample in samples for form in self._forms(sample))

    def fitted(self, samples: Sequence[Fields]) -> Self:
        counts = self.counts(samples)
        usual = self._knowing({form for form, count in counts.most_common(MOST_KNOWN) if count > 1})
        return self._knowing({*usual.known, *(usual.starts & counts.keys())})

    def widened(self, fields: Fields) -> Self:
        return self._knowing({*self.known, *(self.starts & self._forms(fields))})

    def _forms(self, fields: Fields) -> set[str]:
        texts = fields.texts(self.field)
        return fields.remember(self.name, lambda: {form for text in texts for form in FORMS[self.form](text) if form})

    def _knowing(self, forms: set[str]) -> Self:
        return self.model_validate(self.model_dump() | {"known": sorted(forms)})  # A copy keeps the old `starts`.


def _start(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""


def _is_inside_a_word(text: str, end: int) -> bool:
    """Whether a cut at `end` splits a later word. A word less its last letter may be the singular."""
    return " " in text[:end] and (text[end - 1] == " " or (text[end - 1 : end + 2].isalpha() and end < len(text) - 1))
