"""Reads `grep -r`, `rg` and their kin as searches."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH112

import os

from snaffle.fast_imports import Iterator
from snaffle.rules.files import FileRules
from snaffle.rules.paths import WILD, Globber
from snaffle.rules.searches import TextSearch, type_globs
from snaffle.rules.shell.accesses import absolute
from snaffle.rules.shell.invocation import Invocation
from snaffle.rules.shell.unknowns import SOME_NAMES
from snaffle.rules.shell.words import HOLE

_NAMES_ONLY = "--files-with-matches --files-without-match --count --quiet --files"
_RIPGREP = ("rg", "ag", "ack")


def searches_in(call: Invocation, files: FileRules, globber: Globber) -> Iterator[TextSearch]:
    arguments, flags, roles = call.arguments, call.arguments.flags, call.arguments.roles()
    if arguments.has(_NAMES_ONLY):
        return
    patterns = [value for role, value in roles if role == "s"]
    exact = patterns and not arguments.has("--invert-match --passthru --file") and HOLE not in "".join(patterns)
    search = TextSearch(patterns if exact else None, (), literal="--fixed-strings" in flags)
    operands = [value for role, value in roles if role == "r"]
    for root, found, name in (word.partition(f"/{SOME_NAMES}") for word in operands):
        if found:  # from `find`
            roots, way_round = _roots([root], call, files, globber), "give find a -name that leaves it out"
            yield search.replace(roots=roots, includes=name.split("/")[1:], way_round=way_round)
    piped = call.command.upstream or call.command.stdin is not None
    search = search.replace(roots=_roots(operands or ([] if piped else ["."]), call, files, globber))
    if arguments.program in _RIPGREP:
        globs, unrestricted = flags.get("--glob", []), _unrestricted(call)
        yield search.replace(
            includes=[glob for glob in globs if glob[:1] != "!"] + type_globs(flags.get("--type", [])),
            excludes=[glob[1:] for glob in globs if glob[:1] == "!"],
            skips_ignored=not (unrestricted or arguments.has("--no-ignore --no-ignore-vcs")),
            skips_hidden=unrestricted < 2 and "--hidden" not in flags,
            way_round="add -g '!{}' at the end of the options",
        )
    elif arguments.name == "git grep":
        unlisted = arguments.has("--no-exclude-standard --no-index") and "--exclude-standard" not in flags
        if unlisted or "--untracked" in flags:
            yield search.replace(skips_ignored=not unlisted, way_round="add -- . ':!{}'")
    elif "--recursive" in flags or "recurse" in flags.get("--directories", ()):
        excludes = [*flags.get("--exclude", ()), *flags.get("--exclude-dir", ())]
        yield search.replace(includes=flags.get("--include", ()), excludes=excludes, way_round="add --exclude='{}'")


def _unrestricted(call: Invocation) -> int:
    """How often -u is given."""
    grouped = (word.count("u") for word in call.words[1:] if word[:1] == "-" and word[1:].isalpha())
    return sum(grouped) + call.words.count("--unrestricted") if "--unrestricted" in call.arguments.flags else 0


def _roots(words: list[str], call: Invocation, files: FileRules, globber: Globber) -> list[str]:
    paths = [path for word in words if HOLE not in (path := absolute(word, call.folders[0], files))]
    expanded = [each for path in paths for each in (globber.expand(path) if WILD.search(path) else [path])]
    return [os.path.realpath(path) for path in expanded if os.path.isdir(path)]
