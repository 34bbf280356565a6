"""The formats of a task file: JSON Lines, JSON, YAML and CSV."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from snaffle.errors import InputError
from snaffle.task.fields import listed
from snaffle.task.task import FILE_KEYS

MAX_BYTES = 1024**3
DELIMITERS = ",;\t|"
ONE_COLUMN = "\x1f"
"""A delimiter that no text has, since the comma of a lone column is part of the sentence."""
HEADER_WITHIN = 20
SHAPE = 'a task is an object, such as {"instruction": "…"}'


class WrittenTask(NamedTuple):
    """One task as it was written."""

    number: int
    """Its line in JSON Lines, and otherwise its position."""
    place: str
    fields: dict[str, Any]


def records(path: Path, text: str) -> Iterator[WrittenTask]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _csv(path, text)
    if suffix in (".yaml", ".yml"):
        from snaffle.task.yaml_text import documents  # PyYAML is slow to import.

        return _items(path, documents(path, text))
    if re.match(r"\s*\[", text) or (suffix == ".json" and re.match(r"\s*\{", text)):
        return _json(path, text)
    return _json_lines(path, text)


def _json_lines(path: Path, text: str) -> Iterator[WrittenTask]:
    # Not splitlines(): JSON may hold U+2028 inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        place = f"{path}:{number}"
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(
                f"{place}: this is not JSON ({cause}). Write each task as one object a line, "
                "or end the file's name in .json, .yaml or .csv if that is its format."
            ) from None
        if not isinstance(fields, dict):
            raise InputError(f"{place}: {SHAPE}. Put one on each line.")
        yield WrittenTask(number, place, fields)


def _json(path: Path, text: str) -> Iterator[WrittenTask]:
    try:
        return _items(path, [json.loads(text)])
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _json_lines(path, text)
        cause = f"{error.msg} at column {error.colno}"
        raise InputError(f"{path}:{error.lineno}: this is not JSON ({cause}). Fix that line.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not JSON ({error}). Write the tasks as one list of objects.") from None


def _items(path: Path, documents: list[Any]) -> Iterator[WrittenTask]:
    tasks = (task for document in documents for task in _unwrapped(document, path))
    for number, fields in enumerate(tasks, 1):
        place = f"{path}, task {number}"
        if not isinstance(fields, dict):
            raise InputError(f"{place}: {SHAPE}. Write the tasks as one list of them.")
        yield WrittenTask(number, place, fields)


def _unwrapped(document: Any, path: Path) -> list[Any]:
    """The tasks of a document, which is a task, a list of them, or an object with one such list."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or "instruction" in map(_key, document):
        return [] if document is None else [document]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) > 1:
        raise InputError(f'{path} has several lists: {listed(lists)}. Join them, and give each task a "split".')
    if lists and (shared := [key for key in document if _key(key) in ("check", "grade", *FILE_KEYS)]):
        raise InputError(f"{path}: {listed(shared)} would apply to no task. Give it to each task of the list.")
    return document[lists[0]] if lists else [document]


def _csv(path: Path, text: str) -> Iterator[WrittenTask]:
    csv.field_size_limit(MAX_BYTES)
    delimiter, skipped, header = _header(path, text)
    names = [_key(cell) for cell in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f'{path}:{skipped + 1}: {count} columns are named "{name}". Keep one.')
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number, place = 0, f"{path}:{skipped + 1}"
    try:
        for row in reader:
            if any(map(str.strip, row)) and list(map(_key, row)) != names:
                if any(map(str.strip, row[len(names) :])):
                    raise InputError(
                        f"{place}: the row has {len(row)} cells, and the header {len(names)}. "
                        f"Put quotes around a cell that holds {delimiter!r}."
                    )
                number += 1
                cells = zip(map(str.strip, header), row, strict=False)
                yield WrittenTask(number, place, {name: _cell(name, cell, place) for name, cell in cells if name})
            place = f"{path}:{skipped + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place}: this is not CSV ({error}). Close the quote, and double each one inside.") from None


def _header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, the number of lines above the header, and the header's cells."""
    seen: list[str] = []
    for above, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN)):
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if "instruction" in map(_key, cells):
                    return delimiter if len(cells) > 1 else ONE_COLUMN, above, cells
                if len(seen) < 2:
                    seen = max(seen, [cell.strip() for cell in cells if cell.strip()], key=len)
    raise InputError(
        f'{path} has no "instruction" column. Its columns are: {listed(seen) or "none"}. '
        'Name the agent\'s input "instruction", and the right answer "expected".'
    )


def _cell(name: str, text: str, place: str) -> Any:
    if _key(name) not in FILE_KEYS or not text.strip():
        return text if text.strip() else None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f'{place}: "{name}" must map paths to text in JSON, such as {{"a.csv": "…"}}.') from None


def _key(name: str) -> str:
    return name.strip().lower()
