"""Keeps a recursive search from printing the lines of a file that may not be read.

A search is only stopped if it would: the file is there, the search reaches it, and the pattern may match a line.
"""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH113, PTH116, PTH118, PTH119, PTH123

import os
import time

import snaffle.secrets as secrets
from snaffle.fast_imports import Iterator, Record, Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules import reasons, worktrees
from snaffle.rules.files import FileRules
from snaffle.rules.limits import MAX_PATH, MAX_SEARCHED_FILES, MAX_SEARCHED_FOLDERS
from snaffle.rules.reasons import Ruling
from snaffle.rules.rule import Rule
from snaffle.rules.wildcard import matches

_NOT_THE_USERS = frozenset({".git", "node_modules", ".venv", "venv", "__pycache__", "site-packages", ".next", ".tox"})
_SETTLED_NS = 2 * 10**9
"""How old a folder's last change must be for its listing to be cached. A newer one may repeat within a clock tick."""
_NOT_LITERAL = r"(?:\\[^|(){}?+]|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|[^\\|])\\?(?:[?*]|\{[\d,]*\\?\})|\\[xpPu]\{?\w*|\\\w"
_PIECES = rf"\(\?[\w:-]*|{_NOT_LITERAL}|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|[\\.^$+?*(){{}}<>]"


class TextSearch(Record):
    """A recursive search, whichever tool or program makes it."""

    patterns: Sequence[str] | None
    """None if any line may be printed."""
    roots: Sequence[str]
    includes: Sequence[str] = ()
    excludes: Sequence[str] = ()
    literal: bool = False
    skips_ignored: bool = False
    skips_hidden: bool = False
    way_round: str = ""
    """How to leave out a file, with {} for its name."""


def stop_search(search: TextSearch, files: FileRules, subject: str) -> Ruling | None:
    includes = [glob for each in search.includes for glob in _without_braces(each)]
    excludes = [glob for each in search.excludes for glob in _without_braces(each)]
    for root in search.roots:
        tree = files.at(root)
        for glob in includes:  # `.env*` and `*.pem` are aimed at such files, whatever lies there now.
            name = os.path.basename(glob).replace("*", "")
            if name and (rule := tree.unreadable([f"{root}/{name}"])) and not _fits(excludes, name):
                return reasons.denied(rule, f"{subject}, which picks out {glob:.100},", reasons.NARROWER)
        if not (files.built_in and files.built_in.own_tree):
            continue
        for count, (path, rule) in enumerate(_unreadable_below(root, files)):
            if _reaches(search, root, path, includes, excludes) and (count > MAX_SEARCHED_FILES or _hits(search, path)):
                way_round = search.way_round.format(os.path.basename(path))
                reading = f"{subject} would print lines of {files.name([path])}, which"
                return reasons.denied(rule, reading, f"To search without that file, {way_round}.")
    return None


def type_globs(types: list[str]) -> list[str]:
    """The globs for ripgrep's file types. They are exact only for the types that a secret file may have."""
    return [f"*.{'y*ml' if name == 'yaml' else name}" for name in types]


def _unreadable_below(root: str, files: FileRules) -> Iterator[tuple[str, Rule]]:
    known = files.memo.listings() if files.memo else {}
    folders = [root]
    for folder in folders:  # grows as it goes, so shallow folders come first
        try:
            changed = os.stat(folder).st_mtime_ns
            if not (listing := known.get(folder)) or listing[0] != changed:
                listing = changed, *_list(folder, files.at(folder))
                if time.time_ns() - changed > _SETTLED_NS:
                    known[folder] = listing
        except OSError:
            continue
        if len(folders) < MAX_SEARCHED_FOLDERS:
            folders += listing[1]
        for path in listing[2]:
            if rule := files.at(path).unreadable([path]):
                yield path, rule


def _list(folder: str, files: FileRules) -> tuple[list[str], list[str]]:
    """The folders in it, and the files that some rule may cover."""
    folders, guarded = [], []
    ruled, at_home = files.ruled("deny", "Read").any, folder.startswith(files.home + "/.")
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            if entry.name not in _NOT_THE_USERS:
                folders.append(entry.path)
        elif (
            secrets.is_secret_name(entry.name)
            or ruled.fullmatch(entry.path)
            or (at_home and files.secret([entry.path]))
        ):
            guarded.append(entry.path)
    return folders, guarded


def _reaches(search: TextSearch, root: str, path: str, includes: list[str], excludes: list[str]) -> bool:
    relative = path[len(root) :].lstrip("/")
    parts = relative.split("/")
    if any(_fits(excludes, "/".join(parts[:end])) for end in range(1, len(parts) + 1)):
        return False
    if includes:  # To ripgrep, a glob also brings in the files that it would skip.
        return _fits(includes, relative) or _fits(includes, f"{os.path.basename(root)}/{relative}")
    if search.skips_hidden and any(part.startswith(".") for part in parts):
        return False
    return not (search.skips_ignored and _is_ignored(path, root))


def _is_ignored(path: str, root: str) -> bool:
    """Whether the .gitignore files above a path hide it. The folder that was named for the search is not hidden."""
    if not (top := worktrees.find_top(root)):
        return False
    parts, ignored = path[len(top) + 1 :].split("/"), False
    for depth in range(len(parts)):
        folder = os.path.join(top, *parts[:depth])
        ends = [end for end in range(depth + 1, len(parts) + 1) if len(os.path.join(top, *parts[:end])) > len(root)]
        for line in _text(f"{folder}/.gitignore").splitlines():
            glob = line.strip().removeprefix("!")
            if glob[:1] not in "#" and any(_fits([glob], "/".join(parts[depth:end])) for end in ends):
                ignored = not line.startswith("!")
    return ignored


def _fits(globs: Sequence[str], relative: str) -> bool:
    for glob in globs:
        glob = glob.removeprefix("./").removeprefix("**/").removesuffix("/**").rstrip("/")
        text, glob = relative if "/" in glob else os.path.basename(relative), glob.lstrip("/").replace("**/", "*")
        if "?" in glob or "[" in glob:
            from fnmatch import fnmatchcase  # slow to import

            if fnmatchcase(text, glob):
                return True
        elif matches(glob, text):
            return True
    return False


def _without_braces(glob: str) -> list[str]:
    start, brace, rest = glob.partition("{")
    choices, closed, end = rest.partition("}")
    if not (brace and closed) or glob.count("{") > 3:
        return [glob]
    return [each for choice in choices.split(",")[:20] for each in _without_braces(start + choice + end)]


def _hits(search: TextSearch, path: str) -> bool:
    """Whether a line may match. No pattern is run: a line must hold the plain words of one of its alternatives."""
    lines = [line for line in _text(path).lower().splitlines() if line.strip()]
    if search.patterns is None or sum(map(len, search.patterns)) > MAX_PATH:
        return bool(lines)
    for pattern in (line for each in search.patterns for line in each.lower().split("\n")):
        if search.literal:
            alternatives = [[pattern]]
        elif regex(r"\)\\?[?*{]|\(\?[<!=x]|\[[^\]]*\|").search(pattern):  # Then no word is sure to be needed.
            alternatives = [[]]
        else:
            alternatives = [regex(_PIECES).split(each) for each in pattern.split("|")]
        if any(all(word in line for word in words) for words in alternatives for line in lines):
            return True
    return False


def _text(file: str) -> str:
    try:
        if not os.path.isfile(file):
            return ""
        with open(file, "rb") as opened:
            return opened.read(secrets.MAX_FILE_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return ""
