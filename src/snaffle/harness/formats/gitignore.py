"""Patterns in the syntax of .gitignore."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pathspec import GitIgnoreSpec


def ignore_spec(lines: Iterable[str]) -> GitIgnoreSpec:
    """The patterns of a .gitignore file. A malformed one is skipped, as git skips it."""
    patterns: list[Any] = []
    with warnings.catch_warnings(action="ignore"):  # `re` warns about `[[:alpha:]]`.
        for line in lines:
            with suppress(ValueError, re.error):
                patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)


def is_glob(pattern: str) -> bool:
    """Whether a pattern is well formed, as `[z-a]` and a lone `!` are not."""
    return not pattern or bool(ignore_spec([pattern]).patterns)
