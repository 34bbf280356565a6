"""Editing JSON in place. Comments, order, indentation, a byte order mark and line ends stay as they were written.

settings = JsonFile(".claude/settings.json", content)
settings.append(("permissions", "deny"), "Read(.env)")
settings.content
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from snaffle.errors import InputError
from snaffle.harness.formats.documents import STRING, read_json

Trail = Sequence[str | int]
TRIVIA = re.compile(r"(?:[\s\ufeff]+|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
SCALAR = re.compile(STRING + r"|[^\s,\]}/]+")
ASIDE = re.compile(r"[ \t]*//[^\r\n]*")
MAX_DEPTH = 100


@dataclass
class JsonMember:
    lead: str
    """The space and comments before it."""
    key: str | None
    label: str
    """The key as written, up to where the value starts."""
    value: "JsonNode | str"
    gap: str = ""
    """What stands between the value and its comma."""


@dataclass
class JsonNode:
    brackets: str
    indent: str
    """The indentation of the line on which it opens."""
    members: list[JsonMember] = field(default_factory=list)
    trailing_comma: bool = False
    tail: str = ""

    def __str__(self) -> str:
        members = ",".join(f"{each.lead}{each.label}{each.value}{each.gap}" for each in self.members)
        comma = "," if self.trailing_comma and self.members else ""
        return f"{self.brackets[0]}{members}{comma}{self.tail}{self.brackets[1]}"

    def find(self, step: str | int) -> int | None:
        if isinstance(step, int):
            return step if 0 <= step < len(self.members) else None
        # Of a key that is given twice, the last counts.
        return next((at for at in reversed(range(len(self.members))) if self.members[at].key == step), None)


class JsonFile:
    """An editable JSON file. A trail is a path of keys and list positions. Bad JSON raises InputError."""

    def __init__(self, path: str, content: bytes = b"") -> None:
        read_json(path, content)
        self.path, text = path, content.decode()
        self._newline = "\r\n" if "\r\n" in text else "\n"
        start = _skip(text, 0)
        if start == len(text):
            if "/" in text.rpartition("\n")[2]:  # It ends in a comment.
                text += self._newline
            start, text = len(text), text + "{}" + self._newline
        self._root, end = self._container(text, start)
        self._around = text[:start], text[end:]
        self._unit = next((_indent(each.lead) for each in self._root.members if "\n" in each.lead), "  ")

    @property
    def content(self) -> bytes:
        return str(self._root).join(self._around).encode(errors="backslashreplace")

    @property
    def data(self) -> Any:
        return _data(self._root)

    def get(self, trail: Trail = ()) -> Any:
        """The value there, or None."""
        node: JsonNode | str = self._root
        for step in trail:
            if isinstance(node, str) or (at := node.find(step)) is None:
                return None
            node = node.members[at].value
        return _data(node)

    def set(self, trail: Trail, value: object, before: str | None = None) -> None:
        """Replace a value, or add its key: last, or in front of the key `before`. Missing objects are made."""
        parent = self._open(trail[:-1], _brackets_for(trail[-1]))
        if (at := parent.find(trail[-1])) is not None:
            parent.members[at].value = self._written(value, parent.members[at].lead, parent)
        else:
            key = trail[-1] if isinstance(trail[-1], str) else None
            self._insert(parent, None if before is None else parent.find(before), key, value)

    def append(self, trail: Trail, value: object) -> None:
        """Add to the end of a list, which is made if it is missing."""
        self._insert(self._open(trail, "[]"), None, None, value)

    def remove(self, trail: Trail) -> None:
        """Remove a key or a list's item, if it is there. The comments around it stay."""
        node: JsonNode | str = self._root
        for step in trail:
            if isinstance(node, str) or (at := node.find(step)) is None:
                return
            parent, position, node = node, at, node.members[at].value
        gone = parent.members.pop(position)
        if isinstance(node, JsonNode) and not node.members and node.tail.strip():
            gone.lead += node.tail.lstrip()
        if position < len(parent.members):
            parent.members[position].lead = _joined(gone.lead, parent.members[position].lead, keep_space=not position)
        else:
            parent.tail = _joined(gone.lead, parent.tail, keep_space=False)
            if not parent.members and not parent.tail.strip():
                parent.tail, parent.trailing_comma = "", False

    def _open(self, trail: Trail, brackets: str) -> JsonNode:
        node = self._root
        for depth, step in enumerate(trail, 1):
            wanted = brackets if depth == len(trail) else _brackets_for(trail[depth])
            if (at := node.find(step)) is None or node.members[at].value == "null":
                self.set(trail[:depth], json.loads(wanted))
                at = node.find(step)
            child = None if at is None else node.members[at].value
            if not isinstance(child, JsonNode) or child.brackets != wanted:
                name, kind = ".".join(map(str, trail[:depth])), "a list" if wanted == "[]" else "an object"
                raise InputError(f'{self.path}: "{name}" must be {kind}. Correct it, or remove it.')
            node = child
        return node

    def _insert(self, parent: JsonNode, at: int | None, key: str | None, value: object) -> None:
        members = parent.members
        broken = next((each.lead for each in reversed(members) if "\n" in each.lead), None)
        if members and broken is None:
            space = " "
        else:
            space = self._newline + (parent.indent + self._unit if broken is None else _indent(broken))
        if at is None:
            comments = parent.tail.rstrip()
            lead, parent.tail = comments + space, parent.tail[len(comments) :]
            if "//" in comments and space == " ":
                lead = comments + self._newline + parent.indent + self._unit
            if not members and "\n" not in parent.tail:
                parent.tail = self._newline + parent.indent
        elif space == " ":
            lead, members[at].lead = members[at].lead, space
        else:
            # A comment on the line of the member above belongs to that member.
            aside = members[at].lead[: _end(ASIDE, members[at].lead, 0)]
            lead, members[at].lead = aside + space, members[at].lead[len(aside) :]
        label = "" if key is None else json.dumps(key, ensure_ascii=False) + ": "
        members.insert(
            len(members) if at is None else at, JsonMember(lead, key, label, self._written(value, lead, parent))
        )

    def _written(self, value: object, lead: str, parent: JsonNode) -> JsonNode | str:
        text = json.dumps(value, ensure_ascii=False, indent=self._unit if "\n" in lead else None)
        indent = _indent(lead) if "\n" in lead else parent.indent
        return self._value(indent + text.replace("\n", self._newline + indent), len(indent), 0)[0]

    def _value(self, text: str, start: int, depth: int) -> tuple[JsonNode | str, int]:
        if text[start] in "[{":
            return self._container(text, start, depth + 1)
        end = _end(SCALAR, text, start)
        return text[start:end], end

    def _container(self, text: str, start: int, depth: int = 0) -> tuple[JsonNode, int]:
        if depth > MAX_DEPTH:
            raise InputError(f"{self.path}: the file is nested over {MAX_DEPTH} deep. Flatten it.")
        node = JsonNode("{}" if text[start] == "{" else "[]", _indent(text[text.rfind("\n", 0, start) + 1 : start]))
        at = start + 1
        while text[begin := _skip(text, at)] not in "]}":
            if text[begin] == ",":  # alone between the brackets
                at = begin + 1
                continue
            key, value_start = None, begin
            if node.brackets == "{}":
                key_end = _end(SCALAR, text, begin)
                key, value_start = json.loads(text[begin:key_end]), _skip(text, _skip(text, key_end) + 1)
            value, end = self._value(text, value_start, depth)
            comma = _skip(text, end)
            node.trailing_comma = text[comma] == ","
            gap = text[end:comma] if node.trailing_comma else ""
            node.members.append(JsonMember(text[at:begin], key, text[begin:value_start], value, gap))
            at = comma + 1 if node.trailing_comma else end
        node.tail = text[at:begin]
        return node, begin + 1


def _brackets_for(step: str | int) -> str:
    return "[]" if isinstance(step, int) else "{}"


def _data(node: JsonNode | str) -> Any:
    if isinstance(node, str):
        return json.loads(node)
    if node.brackets == "[]":
        return [_data(member.value) for member in node.members]
    return {member.key: _data(member.value) for member in node.members}


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def _skip(text: str, start: int) -> int:
    return _end(TRIVIA, text, start)


def _indent(text: str) -> str:
    line = text.rpartition("\n")[2]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _joined(lead: str, following: str, keep_space: bool) -> str:
    """What stays of a removed member's lead, with what came after the member."""
    comments = lead.rstrip()
    if re.match(r"[ \t]*\r?\n", following) or not (comments or keep_space):
        return comments + following
    return lead + following.lstrip(" \t")
