"""A patch as the page shows it."""

from dataclasses import replace

from snaffle.improve.page.diffs import FileDiff, parse
from snaffle.secrets import redact
from snaffle.text import visible

CHARACTERS = 400_000


def shown_diff(patch: str) -> list[FileDiff]:
    """A patch by file, with no secret in it, and no character that could hide a change from its reviewer."""
    files = parse(redact(patch), CHARACTERS)
    return [
        replace(file, path=visible(file.path), lines=[(kind, visible(text)) for kind, text in file.lines])
        for file in files
    ]
