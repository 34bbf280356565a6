"""A patch, split into files and lines for showing."""

import re
from dataclasses import dataclass

KINDS = {"+": "added", "-": "removed", "@": "gap"}


@dataclass(frozen=True)
class FileDiff:
    path: str
    note: str
    added: int
    removed: int
    lines: list[tuple[str, str]]
    """Each line's kind, and its text without the sign."""
    left_out: int


def parse(patch: str, characters: int) -> list[FileDiff]:
    """The files of a patch, which share `characters`. Lines past a file's share are counted, and not kept."""
    parts = re.split(r"^diff --git ", patch, flags=re.MULTILINE)[1:]
    return [_file(part, characters // len(parts)) for part in parts]


def _file(part: str, room: int) -> FileDiff:
    header, marker, body = part.partition("\n@@")
    names = header.partition("\n")[0]
    path = names[len(names) // 2 + 1 :].strip('"').removeprefix("b/")
    path = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path.encode()).decode(errors="replace")
    notes = {"\nGIT binary patch": "binary", "\nnew file": "new", "\ndeleted file": "deleted"}
    rows = [row.removesuffix("\r") for row in f"{marker}{body}".split("\n")[2:-1] if not row.startswith("\\")]
    lines = []
    for row in rows:
        if room <= 0:
            break
        text = "⋯" if row.startswith("@") else row[1:] if len(row) <= room + 1 else f"{row[1 : room + 1]}…"
        lines.append((KINDS.get(row[:1], "same"), text))
        room -= len(row) + 20  # Its markup counts too.
    added, removed = (sum(row.startswith(sign) for row in rows) for sign in "+-")
    note = next((note for sign, note in notes.items() if sign in header), "")
    return FileDiff(path, note, added, removed, lines, len(rows) - len(lines))
