"""Patches in git's format, with no need for git. A harness's diff and a run's waiting changes both come from here."""

import base64
import hashlib
import os
import string
import zlib
from collections.abc import Iterator
from difflib import unified_diff
from io import StringIO
from typing import Protocol

MODES = {"file": "100644", "executable": "100755", "link": "120000"}
MAX_TEXT_BYTES = 2**20
"""Beyond this nobody reads the lines, and matching them is slow."""


class FileVersion(Protocol):
    @property
    def content(self) -> bytes: ...
    @property
    def mode(self) -> str: ...


def file_diff(path: str, before: FileVersion | None, after: FileVersion | None) -> str:
    """One file's part of a patch. Write it as UTF-8, and leave its line ends as they are."""
    if before == after:
        return ""
    if before and after and (before.mode == "link") != (after.mode == "link"):
        return file_diff(path, before, None) + file_diff(path, None, after)
    old, new = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    lines = [f"diff --git {old} {new}\n"]
    if before and after:
        if before.mode != after.mode:
            lines.append(f"old mode {MODES[before.mode]}\nnew mode {MODES[after.mode]}\n")
        if before.content == after.content:
            return "".join(lines)
    elif after:
        lines.append(f"new file mode {MODES[after.mode]}\n")
    elif before:
        lines.append(f"deleted file mode {MODES[before.mode]}\n")
    contents = [version.content if version else b"" for version in (before, after)]
    old_lines, new_lines = map(_lines, contents)
    # A binary patch needs the ids, and with them `git apply --3way` can merge a text one.
    lines.append(f"index {_blob_id(before)}..{_blob_id(after)}\n")
    if old_lines is None or new_lines is None:
        lines += ("GIT binary patch\n", *_literal(contents[1]), *_literal(contents[0]))
    else:
        for line in unified_diff(old_lines, new_lines, old if before else "/dev/null", new if after else "/dev/null"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)


def _lines(content: bytes) -> list[str] | None:
    try:
        is_text = b"\0" not in content and len(content) <= MAX_TEXT_BYTES
        return StringIO(content.decode(), newline="\n").readlines() if is_text else None
    except UnicodeDecodeError:
        return None


def _quoted(path: str) -> str:
    plain = (string.ascii_letters + string.digits + string.punctuation + " ").encode().translate(None, b'"\\')
    escaped = "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(path))
    return path if escaped == path and " " not in path else f'"{escaped}"'


def _blob_id(version: FileVersion | None) -> str:
    if version is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(version.content), version.content), usedforsecurity=False).hexdigest()


def _literal(content: bytes) -> Iterator[str]:
    yield f"literal {len(content)}\n"
    packed = zlib.compress(content)
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        length = (string.ascii_uppercase + string.ascii_lowercase)[len(chunk) - 1]
        yield f"{length}{base64.b85encode(chunk, pad=True).decode()}\n"
    yield "\n"
