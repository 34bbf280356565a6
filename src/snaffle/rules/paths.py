"""Path patterns, which follow gitignore, as regular expressions over absolute paths."""

# Paths stay strings: pathlib is several times slower.
# ruff: noqa: PTH114, PTH116, PTH118, PTH208

import os
import stat
import sys

from snaffle.fast_imports import Iterable, Record, lru_cache
from snaffle.fast_imports.regex import escape, regex
from snaffle.rules.limits import MAX_LISTED, PIECE, LimitError, WorkLimit
from snaffle.rules.wildcard import matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Match, Pattern

_TOKEN = regex(r"(?s)\\(.)|(\*+)|(\?)|\[([!^]?)(\]?[^\]]*)\]|(.)")
WILD = regex(r"[*?\[]")
_BELOW = "(?:/.*)?"


class PathPattern(Record):
    regex: str
    fixed: tuple[str, ...] = ()
    """The paths before the first wildcard. Removing a folder above one removes what the pattern names."""


def compile_any(patterns: Iterable[PathPattern]) -> "Pattern[str]":
    # The usual file system on macOS ignores case.
    flags = "(?si)" if sys.platform == "darwin" else "(?s)"
    return regex(flags + ("|".join(f"(?:{pattern.regex})" for pattern in patterns) or "(?!)"))


def rule_pattern(pattern: str, project: str, home: str, wide: bool) -> PathPattern:
    """Compile a rule's path. With `wide`, as for deny and ask, `dir/**` is at any depth and links are followed."""
    if pattern.startswith("//"):
        return anchored("/", pattern, wide, follow=True)
    for start in ("~", "$HOME", "${HOME}"):
        if pattern == start or pattern.startswith(start + "/"):
            return anchored(home, pattern.removeprefix(start), wide, follow=wide)
    name = pattern.removesuffix("/**") if wide else pattern
    if "/" in name.rstrip("/") or name in (".", ".."):
        return anchored(project, pattern, wide, follow=wide)
    top = anchored(project, pattern, wide, follow=wide)
    return PathPattern(f"{anchored(project, '**/' + pattern, wide, follow=False).regex}|{top.regex}", top.fixed)


def anchored(root: str, pattern: str, wide: bool, follow: bool) -> PathPattern:
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    count = next((at for at, segment in enumerate(segments) if WILD.search(segment) or "\\" in segment), len(segments))
    fixed = [os.path.normpath(os.path.join(base, *segments[:count])) for base in (root, os.path.realpath(root))]
    if follow:
        fixed.append(os.path.realpath(fixed[0]))
    fixed = list(dict.fromkeys(fixed))
    tail = "".join("(?:/[^/]+)*" if segment == "**" else "/" + _segment(segment) for segment in segments[count:])
    # A folder's name covers what is in it, but in an allow rule a final * stays within one folder.
    if segments[-1:] != ["**"] and (wide or not tail or not WILD.search(segments[-1]) or pattern.endswith("/")):
        tail += _BELOW
    source = "(?:" + "|".join(escape(path.rstrip("/")) for path in fixed) + ")" + tail
    # Brackets are as often part of a name, as in app/[id]/page.tsx.
    if "[" in pattern and "\\" not in pattern:
        source += "|" + anchored(root, pattern.replace("[", "\\["), wide, follow).regex
    return PathPattern(source, tuple(fixed) if segments[count:] in ([], ["**"], ["*"]) else ())


def _segment(segment: str) -> str:
    def token(match: "Match[str]") -> str:
        if match[2] or match[3]:
            return "[^/]*" if match[2] else "[^/]"
        if match[5]:
            ranges = regex(r"(?s)(.)(?:-(.))?").findall(match[5])
            members = "".join(escape(low) + (f"-{escape(high)}" if high > low else "") for low, high in ranges)
            return f"[^/{members}]" if match[4] else f"[{members}]"
        return escape(match[1] or match[0])

    return _TOKEN.sub(token, segment)


def spellings(path: str, follow_last: bool = True) -> tuple[str, ...]:
    """The path as written, then where it really leads."""
    folder, name = os.path.split(path)
    follow = follow_last or name in ("", ".", "..")
    real = os.path.realpath(path) if follow else os.path.join(os.path.realpath(folder), name)
    written = "/" + os.path.normpath(path).lstrip("/")
    return (real,) if written == real else (written, real)


def is_direct(folder: str, relative: str) -> bool:
    """Whether a path leads down from a folder through no link and no `..`, which spares resolving it from the root."""
    names = relative.split("/")
    if ".." in names or "." in names or "" in names:
        return False
    for name in names:
        folder += "/" + name
        try:
            if stat.S_ISLNK(os.lstat(folder).st_mode):
                return False
        except OSError:
            break
    return True


def spellings_in_bulk(path: str) -> tuple[str, ...]:
    """As `spellings`, but each folder is resolved once for all the files in it."""
    folder, _, name = path.rpartition("/")
    try:
        if name == ".." or os.path.islink(path):
            return spellings(path)
        inode = os.stat(folder or "/").st_ino
    except OSError:
        return spellings(path)
    return tuple(f"{spelling.rstrip('/')}/{name}" for spelling in _folder_spellings(folder or "/", inode))


@lru_cache(maxsize=1024)
def _folder_spellings(folder: str, inode: int) -> tuple[str, ...]:
    # The inode is in the cache's key, so that a link that was pointed elsewhere is resolved again.
    return spellings(folder)


class Globber:
    """Expands globs as the shell would, within one budget."""

    listed = 0

    def __init__(self, budget: WorkLimit) -> None:
        self.budget = budget

    def expand(self, path: str) -> list[str]:
        found = [""]
        for segment in path.split("/")[1:]:
            self.budget.spend(PIECE * len(found))
            if WILD.search(segment):
                self.budget.spend(2 * PIECE * len(segment))  # compiling a pattern is slow
                pattern = segment.replace("[^", "[!")
                found = [f"{folder}/{name}" for folder in found for name in self._names(folder, pattern)]
            else:
                found = [f"{folder}/{segment}" for folder in found]
        return found

    def _names(self, folder: str, pattern: str) -> list[str]:
        try:
            names = os.listdir(folder or "/")
        except OSError:
            return []
        self.listed += len(names)
        if self.listed > MAX_LISTED:
            raise LimitError(f"its globs cover more than {MAX_LISTED:,} files")
        names = [name for name in names if name[0] != "." or pattern[0] == "."]
        if "?" not in pattern and "[" not in pattern:
            return [name for name in names if matches(pattern, name)]
        from fnmatch import fnmatchcase  # slow to import

        return [name for name in names if fnmatchcase(name, pattern)]
