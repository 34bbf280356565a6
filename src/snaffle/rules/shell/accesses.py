"""Checks the files that a command line touches against the rules on files."""

# Paths stay strings: pathlib is several times slower.
# ruff: noqa: PTH118, PTH119, PTH120

import os

import snaffle.secrets as secrets
from snaffle.fast_imports import Callable, Iterator, Sequence
from snaffle.fast_imports.regex import regex
from snaffle.rules.files import READS, TEMPORARY, FileRules
from snaffle.rules.limits import MAX_PATH, PIECE, WorkLimit
from snaffle.rules.paths import WILD, Globber, spellings
from snaffle.rules.reasons import Ruling
from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.invocation import Access
from snaffle.rules.shell.programs import PROJECT_ROOTS
from snaffle.rules.shell.unknowns import SOME_NAMES
from snaffle.rules.shell.words import HOLE, HOLES, shown

_DEVICES = regex(r"/dev/(?:null|zero|stdin|stdout|stderr|tty|fd/\d+)")
_VERBS = {"r": "Reading", "u": "Reading", "x": "Removing or replacing"}
_EXAMPLES = ("example", "sample", "template", ".dist", ".tpl")


def decide_accesses(effects: Effects, files: FileRules, budget: WorkLimit) -> Ruling | None:
    """The first denial, or else the first question."""
    reads_matter = files.built_in or files.ruled("deny", "Read").entries or files.ruled("ask", "Read").entries
    asked, globber, seen, planned = None, Globber(budget), set(), list[str]()
    for access in effects.accesses:
        key = access.role, access.path, access.folders, access.glob
        if (access.role in READS and not reads_matter) or key in seen or _DEVICES.fullmatch(access.path):
            continue
        seen.add(key)
        for role, paths, scoped in targets(access, files, globber):
            budget.spend(len(paths[0]) + PIECE * access.path.count("/"))
            tree = files.at(paths[-1], planned)
            ruling = tree.stop(role, paths, _subject(access, files, paths), scoped)
            if ruling and (milder := _milder_role(access, paths[-1], effects, files, budget)):
                ruling = None if milder == "-" else tree.stop(milder, paths, _subject(access, files, paths), scoped)
                seen.discard(key)  # Another command may have no such excuse.
            if ruling and ruling.action == "deny":
                return ruling
            asked = asked or ruling
            if role == "k" and not os.path.lexists(paths[-1]):
                planned.append(paths[-1])
    return asked


def targets(access: Access, files: FileRules, globber: Globber) -> Iterator[tuple[str, tuple[str, ...], bool]]:
    """Each file that an access may reach: its role, its spellings, and whether it is sure enough for the scope."""
    role = access.role
    for at, folder in enumerate(access.folders[:1] if access.path.startswith("/") else access.folders):
        path = absolute(access.path, folder, files)
        if len(path) > MAX_PATH and HOLE not in path:
            continue  # the kernel refuses it
        if HOLE in path:
            # The known parts still count: `$DIR/.env` by its name, and `~/$NAME` by its folder.
            guess = os.path.join(files.project, shown(path))[-MAX_PATH:]
            yield role, (os.path.normpath(guess),), False
            if role not in (*READS, "k") and not path.startswith(HOLE):
                known = os.path.dirname(path.partition(HOLE)[0])
                empties = known in TEMPORARY and path == f"{known}/{SOME_NAMES}"
                yield "x" if empties else "i", spellings(known), at == 0
            continue
        wild = WILD.search(access.path)
        if wild and not access.glob and role in READS and not os.path.lexists(path):
            continue  # A quoted pattern is no path.
        for target in (globber.expand(path) if wild and access.glob else None) or [path]:
            yield role, files.spellings(target, follow_last=role != "x"), at == 0


def absolute(word: str, folder: str, files: FileRules) -> str:
    """A path from the root, unless it starts with a hole."""
    path = word if word.startswith(("/", HOLE)) else f"{folder}/{word}"
    if (start := HOLES.match(path)) and start[1] in PROJECT_ROOTS:
        return files.project + path[start.end() :]
    return path


def _milder_role(access: Access, real: str, effects: Effects, files: FileRules, budget: WorkLimit) -> str:
    """A milder role for a copy that shows no secret: empty if there is none, and `-` if it needs no check.

    Such a copy makes an env file from its example, or copies one secret file to another.
    """
    if not secrets.is_secret_name(real):
        return ""
    budget.spend(len(effects.accesses) + len(effects.calls))
    others = [other for other in effects.accesses if other.command is access.command and other is not access]
    sources = [os.path.basename(other.path) for other in others if other.role == "r"]
    copies = access.command.words[:1] in (["cp"], ["ln"], ["mv"], ["install"])
    name = os.path.basename(real)
    if access.role == "r":
        written = [other for other in others if other.role in "wx" and not _DEVICES.fullmatch(other.path)]
        if not (copies and written and all(secrets.is_secret_name(other.path) for other in written)):
            return ""
        # A new worktree needs its own copy, which the same rule covers there.
        copy = os.path.realpath(absolute(written[0].path, written[0].folders[0], files).replace(HOLE, ""))
        return "-" if files.at(copy) is not files.at(real) and files.at(copy).denying([copy], False) else "u"
    from_its_like = sources and all(each == name or any(word in each for word in _EXAMPLES) for each in sources)
    return "n" if access.role in "wx" and from_its_like and not _overwrites(access, real, effects) else ""


def _overwrites(access: Access, real: str, effects: Effects) -> bool:
    """Whether a copy replaces an existing file, as `cp -n` and `[ -f .env ] || cp …` do not."""
    tests = (call for call in effects.calls if call.arguments.program in ("[", "test"))
    tested = access.command.conditional and any(access.path in call.words for call in tests)
    return os.path.lexists(real) and not tested and {"-n", "--no-clobber"}.isdisjoint(access.command.words)


def _subject(access: Access, files: FileRules, paths: Sequence[str]) -> Callable[[], str]:
    return lambda: f"{_VERBS.get(access.role, 'Writing')} {files.name(paths)} in `{access.command.text:.200}`"
