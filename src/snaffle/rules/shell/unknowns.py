"""What a word that is only known at run time could turn out to be."""

import os

from snaffle.fast_imports import Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules.shell.arguments import Arguments
from snaffle.rules.shell.programs import FILTERS, PRINTS_FRESH, PRINTS_NAMES
from snaffle.rules.shell.words import HOLE, HOLES, UNQUOTED, hole, shown
from snaffle.rules.wildcard import matches

SOME_NAMES, SOME_WORDS = hole("…", UNQUOTED), hole("…?", UNQUOTED)
"""What `find` and `xargs` add to a command: names of files, or anything."""

_FRESH = regex(r"(?s)\$[$!?#]|\$\(\(.*\)\)|\$\{#.*\}|\$\{?(?:RANDOM|PPID|UID)\}?|\{-?\d+\.\..*\}|[<>]\(.*")
_SUBSTITUTION = regex(r"(?:\$\(|`)((?>(?:2>&1|[^;&\n`])*))`?")
_NAMED = regex(
    r"\0(?:(?:\$\(|`) *(?:which|command -v|type -[pP]|pyenv which|asdf which|mise which) +([\w.+-]+)"
    r"(?: 2>/dev/null)? *[)`]"
    r"|\$\{(\w+):?[-=]([\w./+-]+)\})[\1\2]"
)
_LIST = regex(r"\$@|\$\{(?:\w+\[@\]|@).*")


def _prints(pipeline: Sequence[str], starts: Sequence[str]) -> bool:
    """Whether what leaves these piped commands comes from one that starts in one of the given ways."""
    for command in reversed(pipeline):
        command = command.strip() + " "
        if any(command.startswith(start + " ") for start in starts):
            return True
        if command.partition(" ")[0] not in FILTERS:
            break
    return False


def prints_names(pipeline: Sequence[str]) -> bool:
    return _prints(pipeline, PRINTS_NAMES + PRINTS_FRESH)


def _pipeline(source: str) -> list[str]:
    match = _SUBSTITUTION.fullmatch(source)
    return match[1].removesuffix(")").split("|") if match and "||" not in source else []


def is_fresh(source: str) -> bool:
    """Whether an expansion gives a number, a hash or a temporary name, which no rule would spell out."""
    return bool(_FRESH.fullmatch(source)) or _prints(_pipeline(source), PRINTS_FRESH)


def _is_name(source: str) -> bool:
    return source == shown(SOME_NAMES) or source[:1] == "~" or is_fresh(source) or prints_names(_pipeline(source))


def _splits(source: str, mark: str) -> bool:
    return mark == UNQUOTED or bool(_LIST.fullmatch(source))


def splits(word: str) -> bool:
    """Whether it may become several words."""
    return any(_splits(source, mark) for source, mark in HOLES.findall(word))


def as_program(word: str) -> str:
    """The word, with what can be told of the program that it names: `$(which ruff)` and `${PY:-python}`."""
    if not (named := _NAMED.fullmatch(word)):
        return word
    return named[1] or os.environ.get(named[2]) or named[3]


def could_be(pattern: str, word: str) -> bool:
    """Whether the word could match, going by the text around its holes."""
    if matches(pattern, shown(word)):
        return True
    if all(is_fresh(source) for source, _ in HOLES.findall(word)):
        return False
    known = HOLES.sub("*", word)
    if "*" not in pattern:
        return matches(known, pattern)
    ours, theirs = known.split("*"), pattern.split("*")
    starts = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))


def could_add_flags(words: Sequence[str], arguments: Arguments, needs_operands: bool) -> bool:
    """Whether an unknown word could be a flag. With `needs_operands`, a quoted word that is the only file can't."""
    if any(HOLE in flag for flag in arguments.flags):
        return True
    spare = not needs_operands or len(arguments.operands) - arguments.depth > len(arguments.usage.roles)
    operands: dict[str, int] = {}
    for word in words[1 : None if arguments.entry.refspecs else arguments.flags_end]:
        operands[word] = operands.get(word, 0) + 1
    for _, value, _ in arguments.values:
        operands[value] = operands.get(value, 0) - 1
    for word, count in operands.items():
        holes = [(source, mark) for source, mark in HOLES.findall(word) if not _is_name(source)]
        if count >= 0 and any(_splits(source, mark) for source, mark in holes):
            return True
        # "$name" may be a flag, but not "$name.txt", "src/$name" or the value in -m "$name".
        if holes and count > 0 and spare and word[0] == HOLE and not regex(r"[/. ]").search(HOLES.sub("", word)):
            return True
    return False
