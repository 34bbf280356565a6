"""The checks that a payload is about the id that was asked for. They need no training."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from snaffle.watchdog.fields import WORD, Fields, canonical, is_named, name_of, names_an_id, shown
from snaffle.watchdog.verdict import HandoffFinding

SIDES = {"request": "the request", "original": "the original request"}
OWN_FIELD = re.compile(r"payload(?:\.(?:data|result|results|record))?(?:\[\])?\.[^.\[{]+")
NAMED_ID = r"\b{}(?:[ _-]?(?:id|number|no\.?))?(?: is)?[\s:=\"']{{1,4}}(#?[\w-]*\d[\w-]*)"
TOKEN = re.compile(r"(?<![\w.+@$€£-])(?:[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|#?\w[\w-]{2,63}+(?![.,:]\d|%))", re.ASCII)
LABEL = re.compile(r"([A-Za-z]+)(?:[ _-](?:id|number|no|nr|ref)\b)?(?: is)?[\s:=.\"'/]{1,4}$", re.IGNORECASE)
NO_ID = re.compile(r"\d{4}-\d\d(?:-\d\d.*)?|\d\d?-\d\d?-\d{2,4}|\d+-?[a-z]{1,5}|\d{1,4}-\d{1,4}|(?:19|20)\d\d", re.I)
"""Dates, amounts with a unit, ranges and years."""
ID_NAMES = {"id", "ids", "uuid", "number", "no", "nr", "ref", "reference", "code", "key", "sku"}
ID_LABELS = {
    "order",
    "account",
    "ticket",
    "invoice",
    "customer",
    "user",
    "case",
    "booking",
    "issue",
    "patient",
    "claim",
}
NEIGHBOURS = {"parent", "child", "next", "previous", "prev", "related", "duplicate", "new", "old", "similar", "other"}
CURSORS = {"after", "before", "since", "cursor", "exclude", "except", "from", "until", "offset", "start", "end"}
ECHOES = {"query", "request", "requested", "input", "params", "arguments"}
WRAPPERS = {"payload", "request", "original", "data", "result", "record", "item"}
LONGEST_MESSAGE, LONGEST_TEXT = 2000, 20_000
MOST_IDS, MOST_MENTIONS = 20, 5000


@dataclass(frozen=True)
class Mention:
    """An id somewhere in a handoff: a whole value, a key, or a word of a text."""

    path: str
    text: str
    labels: frozenset[str]
    """What it is called: the words of its path, or the word before it in a text."""

    @property
    def id(self) -> str:
        return self.text.lstrip("#").casefold()


def wrong_ids(fields: Fields) -> Iterator[HandoffFinding]:
    yield from _of_the_same_name(fields)
    yield from _near_misses(fields)


def ids_in_payload(fields: Fields) -> set[str]:
    return {mention.id for mention in _mentions(fields, "payload")}


def _of_the_same_name(fields: Fields) -> Iterator[HandoffFinding]:
    """The payload's own ids that differ from those asked for. One further down may belong to something else."""
    own = [path for path in fields.values if OWN_FIELD.fullmatch(path) and names_an_id(path)]
    for path in own[:MOST_IDS]:
        found = [value for value in fields.at(path) if type(value) in (str, int)]
        for side, title in SIDES.items():
            asked = _asked_for(fields, side, name_of(path), found)
            if found and asked and set(map(canonical, asked)).isdisjoint(map(canonical, found)):
                reason = f"{path} is {shown(found[0])}, but {title} is for {shown(asked[0])}"
                # A bare "id" in the original request, or in a list of children, need not name the same thing.
                certain = len(name_of(path)) > 1 or (side == "request" and "[]" not in path)
                explained = side == "original" and canonical(found[0]).lstrip("#") in fields.earlier_ids
                yield HandoffFinding(f"id {path} {side}", reason, certain and not explained)


def _asked_for(fields: Fields, side: str, name: tuple[str, ...], found: list[Any]) -> list[Any]:
    """The ids of this name on one side: in a field, or else in its text, as in "account A-1042"."""
    paths = [path for path in fields.values if path.startswith(side)]
    named = [value for path in paths if name_of(path) == name for value in fields.at(path)]
    if named or len(name) < 2 or not found:
        return [value for value in named if type(value) in (str, int) and value != ""]
    text = "\n".join(text[:LONGEST_MESSAGE] for path in paths for text in fields.texts(path)[:MOST_IDS])
    if any(canonical(value).lstrip("#") in text.casefold() for value in found[:MOST_IDS]):
        return []
    mentioned = re.findall(NAMED_ID.format(re.escape(name[-2])), text, re.IGNORECASE)
    return [each for each in mentioned if _outline(each) == _outline(found[0])]


def _outline(value: Any) -> str:
    return re.sub(r"[^\W_]", "x", str(value).lstrip("#"))


def _near_misses(fields: Fields) -> Iterator[HandoffFinding]:
    """The ids that stand in place of one that was asked for, and are a typing slip away from it."""
    for side, title in SIDES.items():
        asked = _mentions(fields, side)
        given = {each.id for each in asked}
        if not (wanted := [each for each in asked if not each.labels & CURSORS][:MOST_IDS]):
            continue
        found = [each for each in _mentions(fields, "payload") if not each.labels & ECHOES]
        present = {each.id for each in found}
        requested = _mentions(fields, "request") if side == "original" else []
        for one in wanted:
            if one.id in present or any(one.id == each.id for each in requested if each.labels & CURSORS):
                continue
            # A request that holds the right id was not misled, whatever else it holds.
            suspects = found if any(one.id == each.id for each in requested) else [*found, *requested]
            slips = [each for each in suspects if each.id not in given and _is_slip(one, each)]
            if side == "original":
                slips = [each for each in slips if each.id not in fields.earlier_ids]
            if slips:
                sure = [each for each in slips if not each.labels & NEIGHBOURS and _stands_alone(each, suspects)]
                sure = [each for each in sure if not _is_newly_made(fields, one, each)]
                slip = (sure or slips)[0]
                reason = f"{slip.path} has {shown(slip.text)}, but {title} is for {shown(one.text)}"
                yield HandoffFinding(f"near id {slip.path} {side}", reason, bool(sure))
                break


def _is_newly_made(fields: Fields, asked: Mention, slip: Mention) -> bool:
    """Whether the request gave a title or a body, and so made something with a later number."""
    makes = any(path.startswith("request") and is_named(path, {"title", "subject", "body"}) for path in fields.values)
    return makes and slip.path.startswith("payload") and slip.id > asked.id


def _stands_alone(slip: Mention, others: list[Mention]) -> bool:
    """Whether the nearness is telling. In a list of short ids, some lie near any other by chance."""
    alike = {each.id for each in others if each.path == slip.path and _outline(each.id) == _outline(slip.id)}
    variable = len(re.sub(r"^\D+[_-]|^[a-z]{1,4}(?=\d+$)|[_-]", "", slip.id))
    numbers = [int(digits[-1]) for each in alike if (digits := re.findall(r"\d{1,18}", each))]
    spread_out = len(numbers) < 2 or max(numbers) - min(numbers) > 1000 * len(numbers)
    return len(alike) == 1 or (variable >= 6 and spread_out)


def _is_slip(one: Mention, other: Mention) -> bool:
    first, second = one.id, other.id
    if abs(len(first) - len(second)) > 1:
        return False
    prefixes = [re.match(r"[a-z]{1,4}(?=[_-]|\d+$)", each) for each in (first, second)]
    if first.isdigit() or second.isdigit():  # Only their names can tell that two numbers count the same thing.
        names = [each.labels - ID_NAMES - WRAPPERS for each in (one, other)]
        if not (first + second).isdigit() or (all(names) and not names[0] & names[1]):
            return False
    elif all(prefixes):
        if len({prefix[0] for prefix in prefixes if prefix}) > 1:  # A-1042 and B-1042 are of different kinds.
            return False
    elif first.isalpha() and len(first) != len(second):
        return False
    return _is_one_edit_apart(first, second)


def _is_one_edit_apart(first: str, second: str) -> bool:
    """Whether one character was changed, added or dropped, or two were swapped. In a long id, two may change."""
    start = next((i for i, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
    if start is None:
        return first != second and max(first, second)[-1].isdigit()
    mine, theirs = first[start:], second[start:]
    if len(mine) != len(theirs):
        return (mine[1:] == theirs or theirs[1:] == mine) and max(mine, theirs, key=len)[0].isalnum()
    changed = [pair for pair in zip(mine, theirs, strict=True) if pair[0] != pair[1]]
    if not all("".join(pair).isalnum() for pair in changed):
        return False
    return len(changed) == 1 or (len(changed) == 2 and (changed[0] == changed[1][::-1] or len(first) >= 12))


def _mentions(fields: Fields, side: str) -> list[Mention]:
    return fields.remember(f"ids {side}", lambda: list(islice(_find_mentions(fields, side), MOST_MENTIONS)))


def _find_mentions(fields: Fields, side: str) -> Iterator[Mention]:
    for path, values in fields.values.items():
        if not path.startswith(side):
            continue
        words = _labels(path.partition(side)[2])
        named = path.endswith("{key}") or not (ID_NAMES | ID_LABELS).isdisjoint(name_of(path)[-1:])
        for value in values:
            text = str(value)[:LONGEST_TEXT] if type(value) in (str, int) else ""
            for token in TOKEN.finditer(text):
                if token[0] == text:
                    labels, is_named = words, named
                elif token[0].islower() and token[0].isalpha():
                    continue
                else:
                    before = LABEL.search(text[max(token.start() - 30, 0) : token.start()])
                    labels = _labels(before[1] if before else "") & (ID_LABELS | ID_NAMES | NEIGHBOURS | CURSORS)
                    is_named = bool(labels & (ID_LABELS | ID_NAMES))
                    labels = (labels - CURSORS if labels == {"from"} else labels) | (words & ECHOES)
                if _is_id(token[0], is_named):
                    yield Mention(path, token[0].rstrip("-"), labels)


def _labels(text: str) -> frozenset[str]:
    words = {word.lower() for word in WORD.findall(text)}
    return frozenset(word if word in ECHOES else word.removesuffix("s") for word in words)


def _is_id(token: str, named: bool) -> bool:
    """Whether a token is an id. A bare number or word is one only where it is called so."""
    digits = sum(map(str.isdigit, token))
    if "@" in token or (token.startswith("#") and digits >= 3):
        return True
    if token.isdigit() and named:
        return digits >= 3
    if token.isdigit():  # Round numbers are amounts, and those of 10 or 13 digits are times.
        return digits >= 7 and not token.endswith("000") and digits not in (10, 13)
    if NO_ID.fullmatch(token):
        return False
    if token.isalpha():
        return named and token.isupper() and len(token) >= 5
    return digits >= 3 or (digits > 0 and len(token) >= 6 and not token.islower() and not token.istitle())
