"""Whether two memories say the same, or can't both be true.

It goes by English wording. To lose a true fact is worse than to keep a stale one, so only sure cases contradict.
"""

import re
import unicodedata
from dataclasses import dataclass

WORD = re.compile(r"[^\s,;!\"`]+")
NEGATIONS = ("not", "never", "no")
PADDING = ("a", "an", "the", "do", "does", "always", "longer", "now")
HEDGE = re.compile(r"\b(?:some(?:times)?|many|often|may|might|also|too|not always)\b|^(?:an?|one|another) ", re.I)
CLAIM = re.compile(r"(.+?)( is | are | ?= ?|: | (?:runs?|listens?) on (?=port ))(.+)", re.I)
SETTING = re.compile(
    r"(?:^|[ _.-])(?:port|version|timeout|limit|size|count|level|name|url|address|e-?mail|host|endpoint|path|region|id"
    r"|number|owner|lead|manager|plan|price|budget|quota|deadline|date|time ?zone|currency|default|minimum|maximum)$"
    r"|^(?:default|preferred|max(?:imum)?|min(?:imum)?|number of)[ _]"
)
"""A subject that names a setting, which has one value at a time."""
QUANTITY = re.compile(
    r"[$€£]?\d[\d.]* ?(?P<unit>%|[kmgt]i?b|m?s|(?:millisecond|second|minute|hour|day|week|month|year)s?(?: old)?)"
    r"|(?P<money>[$€£])\d[\d.]*|(?P<port>port) \d+"
)
VALUE_FORMS = {
    "number": r"v?\d[\d.:-]*",
    "address": r"\w+://\S+",
    "e-mail": r"\S+@\S+\.\w+",
    "path": r"[~.]*/\S+",
    "code": r"[a-z][\w.-]*[._-]\d[\w.-]*",
    "name": r"[A-Z][a-z]+(?: [A-Z][a-z]+)*",
    "abbreviation": r"[A-Z]{2,4}",
}
EXCLUSIVE = (
    "true false",
    "on off",
    "enabled disabled",
    "allowed forbidden",
    "required optional",
    "public private",
    "open closed",
    "active inactive",
    "read-only writable",
    "main master trunk develop",
    "debug info warning error",
    "postgresql mysql sqlite mongodb oracle",
    "npm pnpm yarn",
    "monday tuesday wednesday thursday friday saturday sunday",
)
"""Words of which only one can describe a thing."""


@dataclass(frozen=True)
class Claim:
    subject: str
    link: str
    value: str


def same(one: str, other: str) -> bool:
    return _sense(one) == _sense(other)


def contradict(one: str, other: str) -> bool:
    """Whether one text denies the other, or they give one setting two values of the same kind."""
    if HEDGE.search(one) or HEDGE.search(other):
        return False
    (first, denied), (second, also_denied) = _sense(one), _sense(other)
    if first == second:
        return bool(denied) != bool(also_denied)
    claim, rival = _claim(one), _claim(other)
    if denied or also_denied or not claim or not rival or claim.subject != rival.subject:
        return False
    return _sense(claim.value) != _sense(rival.value) and _exclude_each_other(claim, rival)


def share_a_subject(one: str, other: str) -> bool:
    claim, rival = _claim(one), _claim(other)
    return bool(claim and rival and claim.subject == rival.subject)


def _exclude_each_other(claim: Claim, rival: Claim) -> bool:
    values = claim.value.casefold(), rival.value.casefold()
    if claim.link == rival.link == "=":
        return True
    if claim.link != "are" and any(set(values) <= set(words.split()) for words in EXCLUSIVE):
        return True
    if claim.link == "are" and any(set(values) == set(words.split()) for words in EXCLUSIVE):
        return True
    is_setting = bool(SETTING.search(claim.subject))
    amount, other = map(QUANTITY.fullmatch, values)
    if amount and other:
        units = [each[each.lastgroup or 0].replace("s", "") for each in (amount, other)]
        return is_setting or units[0] == units[1]
    return is_setting and bool(_form(claim.value)) and _form(claim.value) == _form(rival.value)


def _form(value: str) -> str:
    return next((name for name, pattern in VALUE_FORMS.items() if re.fullmatch(pattern, value)), "")


def _claim(text: str) -> Claim | None:
    words = [word for word in WORD.findall(unicodedata.normalize("NFKC", text)) if word.casefold() not in PADDING]
    found = CLAIM.fullmatch(" ".join(words).rstrip("."))
    return Claim(found[1].casefold(), found[2].strip().casefold(), found[3]) if found else None


def _sense(text: str) -> tuple[str, tuple[int, ...]]:
    """The words that matter, and the places among them of each negation."""
    text = re.sub("n['\u2019]t\\b", " not", unicodedata.normalize("NFKC", text))
    kept: list[str] = []
    negations: list[int] = []
    for word in WORD.findall(text):
        # Letter case matters in `git branch -D`.
        word = word.rstrip(".\u3002") if word.startswith("-") else word.rstrip(".\u3002").casefold()
        if word in NEGATIONS:
            negations.append(len(kept))
        elif word not in PADDING:
            kept.append("use" if word == "uses" else word or ".")
    return " ".join(kept), tuple(negations)
