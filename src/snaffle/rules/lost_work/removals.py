"""What `rm`, `find -delete` and their kin would take."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH110, PTH112, PTH120

import os

from snaffle.fast_imports import Sequence
from snaffle.rules.lost_work.repository import GitState, GitStates, UnsavedFile, describe
from snaffle.rules.paths import Globber
from snaffle.rules.shell.accesses import absolute, targets
from snaffle.rules.shell.invocation import Access
from snaffle.rules.shell.unknowns import SOME_NAMES, is_fresh
from snaffle.rules.shell.words import HOLE, HOLES
from snaffle.rules.wildcard import matches, within

MAX_PATHSPECS = 500


def lost_by_removing(accesses: Sequence[Access], repositories: GitStates, globber: Globber) -> str:
    """The loss from removing these files, in words that complete "The command would…". Empty if there is none."""
    files, work = repositories.files, []
    made = files.memo.made() if files.memo and accesses else []
    by_top: dict[str, tuple[GitState, list[str]]] = {}
    for access in accesses:
        if HOLE in (path := absolute(access.path, access.folders[0], files)):
            work += _matching(path, access.folders[0], repositories)
            continue
        for _, (*_, real), likeliest in targets(access, files, globber):
            is_own = "/.git/" in real or any(within(real, each) for each in made)
            if not likeliest or is_own or not os.path.exists(real) or os.path.islink(real):  # noqa: PTH114
                continue
            if repository := repositories.at(real if os.path.isdir(real) else os.path.dirname(real)):
                by_top.setdefault(repository.top, (repository, []))[1].append(real)
    for top, (repository, paths) in by_top.items():
        if top in paths and os.path.isdir(f"{top}/.git") and _has_unpushed(repository):
            return f"destroy the repository {files.name([top])}, which has commits that were never pushed"
        found = repository.work([f":(literal){path}" for path in paths[:MAX_PATHSPECS]], ignored=True)
        if paths[MAX_PATHSPECS:]:
            named = set(paths)
            found = [each for each in repository.work([":/"], True) if _is_below(f"{top}/{each.path}", named)]
        # What is only staged stays in the index.
        keeps_index = accesses[0].call.arguments.program != "git"  # type: ignore[union-attr]
        work += [each for each in found if each.modified or each.untracked or not keeps_index]
    loss = describe(work)
    if loss and any(HOLE in each.path for each in accesses):
        return f"{loss}, for all that is known before it runs"
    return loss


def _matching(path: str, folder: str, repositories: GitStates) -> list[UnsavedFile]:
    """The unsaved files that a partly unknown path may stand for."""
    if any(is_fresh(source) or "TMP" in source or "TEMP" in source for source, _ in HOLES.findall(path)):
        return []
    known, *_ = path.partition(HOLE)
    start = os.path.dirname(known) if known else folder
    if (known and not os.path.isdir(start)) or not (repository := repositories.at(start)):
        return []
    rest = path[len(start) :] if known else path
    pattern = HOLES.sub("*", rest.replace(f"/{SOME_NAMES}/", "*/")).rstrip("/")
    pattern = repository.folder + pattern if known else pattern
    found = [each for each in repository.work(["." if known else ":/"], True) if each.modified or each.untracked]
    return [each for each in found if _fits(pattern, f"{repository.top}/{each.path}")]


def _fits(pattern: str, path: str) -> bool:
    """Whether the pattern is the file or a folder above it. After its last slash it is about one name."""
    from fnmatch import fnmatchcase  # slow to import

    folder, slash, name = pattern.rpartition("/")
    while slash and path != "/":
        path, last = os.path.split(path)
        if fnmatchcase(last.lower(), name.lower()) and matches(folder, path):
            return True
    return not slash and matches(pattern, path)


def _is_below(path: str, folders: set[str]) -> bool:
    while path != "/" and path not in folders:
        path = os.path.dirname(path)
    return path != "/"


def _has_unpushed(repository: GitState) -> bool:
    return bool(repository.ask("rev-list", "--max-count=1", "--branches", "--not", "--remotes"))
