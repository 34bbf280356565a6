"""What is known of the paths that `find` comes upon, and of the words that `xargs` adds to its command."""

from itertools import dropwhile

from snaffle.fast_imports import Sequence
from snaffle.rules.limits import MAX_DEPTH, MAX_NAME
from snaffle.rules.shell.arguments import Arguments, program_name
from snaffle.rules.shell.programs import FIND_ACTIONS, PRINTERS, WRAPPERS
from snaffle.rules.shell.syntax import SimpleCommand
from snaffle.rules.shell.unknowns import SOME_NAMES, SOME_WORDS, prints_names
from snaffle.rules.shell.words import unescape

_NOT = ("!", "-not")
_MAX_NAMES = 32


def found_by(words: Sequence[str]) -> list[str]:
    """Paths such as `src/…/*.py`, in which SOME_NAMES stands for any depth of folders."""
    roots = []
    for word in words[1:]:
        if word not in ("-H", "-L", "-P"):
            if word[:1] in "-(!":
                break
            roots.append(word.rstrip("/"))
    endings = [f"/{name[:MAX_NAME]}" for name in _names(words)] or [""]
    return [f"{root}/{SOME_NAMES}{ending}" for root in roots or ["."] for ending in endings]


def _names(words: Sequence[str]) -> list[str]:
    """The `-name` patterns, one of which every result matches. Empty if some alternative takes any name."""
    branches: list[list[str]] = [[]]
    for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        if word in FIND_ACTIONS:
            break
        if word == "(" and before in _NOT:
            return []
        if word == "-prune":
            branches = []
        elif word in ("-o", "-or"):
            branches.append([])
        elif word in ("-name", "-iname") and before not in _NOT and branches:
            branches[-1].append(after)
    return [names[0] for names in branches] if all(branches) and len(branches) <= _MAX_NAMES else []


def added_by(command: SimpleCommand, arguments: Arguments) -> list[str]:
    """What `xargs` adds to its command."""
    source = command.upstream
    if arguments.name == "fd":
        return [SOME_NAMES]
    if not source or command.redirects or command.stdin is not None or "--arg-file" in arguments.flags:
        return [SOME_WORDS]
    if source.words[:1] == ["find"] and FIND_ACTIONS.isdisjoint(source.words) and "-printf" not in source.words:
        return found_by(source.words)
    pipeline: list[str] = []
    while source and len(pipeline) < MAX_DEPTH:
        pipeline.insert(0, source.text[:MAX_NAME])
        source = source.upstream
    return [SOME_NAMES if prints_names(pipeline) else SOME_WORDS]


def input_of(command: SimpleCommand) -> str | None:
    """The text on a command's standard input, where the line itself spells it out."""
    upstream = command.upstream
    if command.stdin is not None or not upstream or not upstream.words:
        return command.stdin
    words: Sequence[str] = upstream.words
    for _ in range(MAX_DEPTH):
        name = program_name(words[0])
        if name not in WRAPPERS or not (inner := Arguments(name, words).rest):
            break
        words = inner
    if program_name(words[0]) in PRINTERS:
        return unescape(" ".join(dropwhile(lambda word: word in ("-e", "-n") or word.startswith("%"), words[1:])))
    return upstream.stdin
