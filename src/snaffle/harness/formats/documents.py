"""JSON with comments, TOML and front matter, as people write them."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from textwrap import dedent
from typing import Any

import yaml

from snaffle.errors import InputError

# What is left open matches too, or the search would start again at each later opening.
STRING = r'("(?>(?:[^"\\\n]++|\\.)*)"?)'
FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """A settings file, able to say where a value stands."""

    path: str
    text: str
    data: Mapping[str, Any]
    commented: bool = False
    repeated: tuple[str, ...] = ()

    def at(self, *trail: object) -> str:
        """`path:line` of the last of these keys or strings, each looked for after the one before."""
        position = 0
        for step in trail:
            spellings = json.dumps(step, ensure_ascii=False, default=str), f"'{step}'", str(step)
            position = next((at for word in spellings if (at := self.text.find(word, position)) >= 0), position)
        line = self.text.count("\n", 0, position) + 1
        return f"{self.path}:{line}"

    def table(self, key: str) -> Mapping[str, Any]:
        value = self.data.get(key) or {}
        if not isinstance(value, dict):
            raise InputError(f'{self.at(key)}: "{key}" must hold names with their values, not {value!r:.60}.')
        return value


def decode(path: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the file is not UTF-8. Save it as UTF-8.") from None


def read_json(path: str, content: bytes) -> Document:
    def blank(match: re.Match[str]) -> str:
        return match[0] if match.lastindex else re.sub(r"[^\n]", " ", match[0])

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                repeated.append(key)
            found[key] = value
        return found

    # Comments and trailing commas become spaces, so that every value keeps its line.
    repeated: list[str] = []
    written = decode(path, content)
    text = re.sub(STRING + r"|//[^\n]*|/\*(?s:.*?)\*/|(?s:(/\*.*))", blank, written)
    text = re.sub(STRING + r"|,(?=\s*[\]}])", blank, text)
    try:
        data = json.loads(text if text.strip() else "{}", object_pairs_hook=table)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise InputError(f"{path}:{line}: this is not valid JSON ({cause}). Correct that line.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}:1: the file must hold one JSON object. Put its settings between {{ and }}.")
    return Document(path, text, data, text != written, tuple(repeated))


def read_toml(path: str, content: bytes) -> Document:
    text = decode(path, content)
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = match[1] if (match := re.search(r"at line (\d+)", str(error))) else text.count("\n") + 1
        raise InputError(f"{path}:{line}: this is not valid TOML: {error}. Correct that line.") from None
    return Document(path, re.sub(r"(?m)^[ \t]*#.*", "", text), data)


def front_matter(text: str) -> tuple[Mapping[str, Any], str]:
    """The fields and the body. Every scalar stays a string."""
    match = FRONT_MATTER.match(text)
    if not match:
        return {}, text.strip()
    fields = _fields(match[1])
    # Prose between two rule lines is part of the body.
    return fields, text[match.end() :].strip() if fields or not match[1].strip() else text.strip()


@lru_cache(maxsize=8192)
def _fields(header: str) -> Mapping[str, Any]:
    """The fields of front matter. If the whole isn't YAML, each is read alone, so one loose line loses no other."""
    whole = _yaml(header)
    if isinstance(whole, dict) and isinstance(whole.get("description", ""), str):
        return whole
    _, *pieces = re.split(r"""(?m)^["']?([A-Za-z_][\w-]*)["']?[ \t]*:(?!//)""", dedent(header))
    fields: dict[str, Any] = {}
    for key, value in zip(pieces[::2], pieces[1::2], strict=True):
        fields.setdefault(key, _field(key, value))
    return fields


def _field(key: str, value: str) -> Any:
    alone = _yaml(f"key: {value}")
    if alone and (key != "description" or isinstance(alone["key"], str)):
        return alone["key"]
    if key != "description" and (items := re.findall(r"(?m)^[ \t]*- (.*)", value)):
        return items  # such as unquoted globs
    return " ".join(value.split())


def _yaml(text: str) -> Any:
    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return None


def string(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def strings(value: object) -> tuple[str, ...]:
    """One string, or a list of them."""
    return tuple(str(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, str | int))


def extras(fields: Mapping[str, Any], *known: str) -> tuple[str, ...]:
    """The keys that have a value and are not among the known ones."""
    return tuple(str(key) for key, value in fields.items() if key not in known and value not in (None, "", "inherit"))


def flag(value: object) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower()) if isinstance(value, str | bool) else None


def nearest(word: str, known: Iterable[str], cutoff: float = 0) -> str | None:
    by_case = {name.lower(): name for name in known}
    return next((by_case[name] for name in get_close_matches(word.lower(), by_case, 1, cutoff)), None)
