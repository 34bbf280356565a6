"""`JsonFile`'s edits for the two other forms that settings take: parsed data, and TOML text."""

import re
from collections.abc import Mapping, MutableMapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from snaffle.errors import InputError
from snaffle.harness.formats.documents import decode, read_toml
from snaffle.harness.formats.jsonc import Trail

LINE_WIDTH = 100


class Tables:
    """Parsed settings, edited in place."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def get(self, trail: Trail = ()) -> Any:
        value = self._root
        for step in trail:
            value = value.get(step) if isinstance(value, MutableMapping) else None
        return value

    def set(self, trail: Trail, value: object, before: str | None = None) -> None:
        for step in reversed(trail[1:]):
            if self.get(trail[:-1]) is not None:
                break
            trail, value = trail[:-1], {step: value}
        self.get(trail[:-1])[trail[-1]] = value

    def append(self, trail: Trail, value: object) -> None:
        if (items := self.get(trail)) is None:
            self.set(trail, [value])
        else:
            items.append(value)

    def remove(self, trail: Trail) -> None:
        del self.get(trail[:-1])[trail[-1]]


class TomlFile(Tables):
    """An editable TOML file, which keeps its comments, its byte order mark and its line ends."""

    def __init__(self, path: str, content: bytes = b"") -> None:
        import tomlkit  # slow to import, and reading a harness does without it

        read_toml(path, content)
        self.path, text = path, decode(path, content)
        self._encoding = "utf-8-sig" if content.startswith("\ufeff".encode()) else "utf-8"
        self._newline = "\r\n" if 0 < text.count("\n") == text.count("\r\n") else "\n"
        self._text = text.replace(self._newline, "\n")
        super().__init__(tomlkit.parse(self._text))

    def set(self, trail: Trail, value: object, before: str | None = None) -> None:
        import tomlkit

        # Among dotted keys, a table with a heading would swallow the lines below it.
        if isinstance(value, dict) and re.search(rf"(?m)^[ \t]*{re.escape(str(trail[0]))}[ \t]*\.", self._text):
            table = tomlkit.inline_table()
            table.update(value)
            value = table
        try:
            super().set(trail, value)
        except (TypeError, ValueError):
            raise InputError(f'{self.path}: "{trail[0]}" must be a table. Write it as [{trail[0]}].') from None

    def extend(self, trail: Trail, values: Sequence[object]) -> None:
        """Add to a list. A new one is laid out as the usual formatters would, so that their check passes."""
        import tomlkit

        if not values:
            return
        if self.get(trail) is not None:
            self.get(trail).extend(values)
            return
        items = [tomlkit.item(value).as_string() for value in values]
        line = f"[{', '.join(items)}]"
        lines = "".join(["[\n", *(f"  {item},\n" for item in items), "]"])
        self.set(trail, tomlkit.array(line if len(f"{trail[-1]} = {line}") <= LINE_WIDTH else lines))

    def add_table(self, name: str, fields: Mapping[str, object]) -> None:
        """Add a `[[name]]` entry, or an inline table where the file lists them in that way."""
        import tomlkit

        entries = self._root.setdefault(name, tomlkit.aot())
        headed = isinstance(entries, tomlkit.items.AoT)
        entry = tomlkit.table() if headed else tomlkit.inline_table()
        entry.update({key: _readable(value) for key, value in fields.items()})
        if headed and not entries:
            entry.trivia.indent = "\n"  # tomlkit puts a blank line only before the later ones.
        entries.append(entry)

    @property
    def data(self) -> Any:
        return self._root.unwrap()

    @property
    def content(self) -> bytes:
        """The edited file. Comments stay above their heading, though tomlkit gives them to the table before it."""
        old, new = self._text.splitlines(True), self._root.as_string().splitlines(True)
        lines: list[str] = []
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            comments = [line for line in old[start:end] if kind != "equal" and line.lstrip().startswith("#")]
            added = new[new_start:new_end]
            if kind == "insert" and "".join(old[start : start + 1]).startswith("["):
                added = _above_comments(lines, added)
            lines += added + [line.rstrip("\n") + "\n" for line in comments if line not in new]
        return "".join(lines).replace("\n", self._newline).encode(self._encoding, "replace")


def _readable(value: object) -> object:
    """A command without escaped quotes, and a whole number without its point."""
    import tomlkit

    if isinstance(value, str) and '"' in value and "'''" not in value and not value.endswith("'"):
        return tomlkit.string(value, literal=True, multiline="'" in value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _above_comments(lines: list[str], added: list[str]) -> list[str]:
    """Takes the comments and blank lines off the end of `lines`, and returns them after the added ones."""
    end = max((at for at, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")), default=len(lines))
    trivia, text = lines[end:], "".join(added).strip("\n")
    del lines[end:]
    return ["\n" if text.startswith("[") else "", f"{text}\n", *trivia] if trivia else added
