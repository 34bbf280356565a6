"""snaffle's own files: `snaffle.toml` and `.snaffle/`. They are read strictly, as no other program defines them."""

import re
import tomllib
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from snaffle.errors import InputError
from snaffle.harness import layout
from snaffle.harness.components import Example, Hook, Memory, Prompt, Script
from snaffle.harness.formats.documents import decode, nearest, read_toml
from snaffle.harness.formats.gitignore import is_glob
from snaffle.harness.read.hooks import is_matcher
from snaffle.harness.read.prompts import TOOLS
from snaffle.harness.read.reading import Reading
from snaffle.harness.settings import Settings
from snaffle.rules.rule import STRICTNESS

Trail = Sequence[str | int]
SUMMARY = re.compile(r"""(?m)^[ \t]*(?:[rR]?(?:\"{3}|'{3})\s*|/\*+[\s*]*|(?:#+|//+|--)[ \t]*)(?![!#/ \t-])(\S.*)""")


def read_own(reading: Reading) -> None:
    if layout.SETTINGS in reading.files:
        _read_settings(reading, reading.files[layout.SETTINGS])
    for path, _ in reading.under([f"{layout.OWN}/memory"], ".md"):
        reading.memory.append(Memory(path, reading.text(path).strip()))
    for path, name in reading.under([layout.PROMPTS], ".md"):
        reading.prompts.append(Prompt(name.removesuffix(".md"), path, reading.text(path).strip()))
    for path, _ in reading.under([f"{layout.OWN}/examples"], ".md"):
        reading.examples.append(Example.parse(path, decode(path, reading.files[path])))
    for path, name in reading.under([f"{layout.OWN}/scripts"]):
        if "/" not in name and not name.startswith("."):
            reading.scripts.append(Script(path, _summary(reading.files[path][:4096].decode("utf-8-sig", "replace"))))


def _summary(source: str) -> str:
    """The first line of a script's docstring, or its first comment."""
    lines = (re.sub(r"""(\"{3}|'{3}|\*/).*""", "", line).strip() for line in SUMMARY.findall(source))
    directive = r"(en)?coding[:=]|shellcheck |noqa|ruff:|type:|SPDX-|requires-python|dependencies ="
    return next((line for line in lines if line and not re.match(directive, line)), "")


def _read_settings(reading: Reading, content: bytes) -> None:
    document = read_toml(layout.SETTINGS, content)

    def invalid(trail: Trail, message: str) -> InputError:
        return InputError(f"{document.path}:{_line(decode(document.path, content), trail)}: {message}")

    try:
        settings = reading.settings = Settings.model_validate(document.data)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing. The misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        trail = error["loc"][:-1] if error["type"] == "missing" else error["loc"]
        raise invalid(trail, _explain(error["type"], error["loc"], error["msg"], error["input"])) from None
    for name in settings.tools.descriptions:
        if name not in TOOLS:
            message = f'there is no tool "{name}". Did you mean "{nearest(name, TOOLS)}"?'
            raise invalid(("tools", "descriptions", name), message)
    for index, sensor in enumerate(settings.sensors):
        if malformed := next((glob for glob in sensor.files if not is_glob(glob)), None):
            raise invalid(("sensors", index, "files"), f'"{malformed}" is not a valid glob. Write it as in .gitignore.')
    for action in STRICTNESS:
        for text in getattr(settings.permissions, action):
            reading.add_rule(action, text, document.at("permissions", action, text))
    for index, hook in enumerate(settings.hooks):
        if not is_matcher(hook.matcher):
            message = 'the matcher must be a regular expression, such as "Edit|Write".'
            raise invalid(("hooks", index, "matcher"), message)
        reading.hooks.append(Hook(hook.event, hook.command, document.path, hook.matcher, hook.timeout))


def _explain(kind: str, trail: Trail, message: str, value: object) -> str:
    keys = [step for step in trail if isinstance(step, str)]
    name = ".".join(keys)
    if kind == "missing":
        return f'this [[{keys[0]}]] entry has no "{keys[-1]}". Add one.'
    if kind == "value_error":
        return f"{message.removeprefix('Value error, ')}."
    if kind != "extra_forbidden":
        expected = {
            "tuple_type": "should be a list",
            "model_type": "should be a table",
            "dict_type": "should be a table",
        }
        return f'"{name}" {expected.get(kind, message.removeprefix("Input "))}, not {value!r:.60}.'
    known = _known(Settings)
    siblings = [key[-1] for key in known if list(key[:-1]) == keys[:-1]]
    homes = [key[:-1] for key in known if key[-1] == keys[-1]]
    if homes and not nearest(keys[-1], siblings, cutoff=0.8):
        home = f"under [{'.'.join(homes[0])}]" if homes[0] else "at the top, before the first table"
        return f'unknown key "{name}". "{keys[-1]}" belongs {home}.'
    return f'unknown key "{name}". Did you mean "{nearest(keys[-1], siblings)}"?'


def _known(table: type[BaseModel]) -> list[tuple[str, ...]]:
    keys: list[tuple[str, ...]] = []
    for name, field in table.model_fields.items():
        keys.append((name,))
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                keys += [(name, *key) for key in _known(inner)]
    return keys


def _line(text: str, trail: Trail) -> int:
    """The line of a key. TOML parsers keep no positions, so longer and longer starts of the file are parsed."""
    lines, start = text.split("\n")[:1000], 1
    for end in range(1, len(lines) + 1):
        try:
            value: Any = tomllib.loads("\n".join(lines[:end]) + "\n")
            for step in trail:
                value = value[step]
        except tomllib.TOMLDecodeError:
            continue
        except (LookupError, TypeError):
            start = end + 1
        else:
            return start
    return 1
