"""Which of a project's files are copied, and keeping a copy up to date. Dependency folders are mounted instead."""

import logging
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import Path

from snaffle.errors import InputError, StoreError
from snaffle.files import free_bytes
from snaffle.git import ask, names
from snaffle.secrets import is_secret_file, is_secret_name
from snaffle.workspace.tree import PathTest, Tree, parents, stamper

log = logging.getLogger(__name__)

MAX_FILES = 2_000_000
MAX_BYTES = 32 * 2**30
BIG_FILES = 1000
BIG_BYTES = 32 * 2**20
KEY_BYTES = range(200, 8192)
"""The sizes at which a file of any name is searched for a private key."""

DEPENDENCIES = frozenset({".venv", "node_modules", ".tox", ".nox"})
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache"}
    | {".coverage", ".eslintcache", ".gradle", ".turbo", ".parcel-cache", ".nyc_output", ".DS_Store"}
)
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")


def is_generated(folder: Path) -> bool:
    """Whether a folder says of itself that a tool made it, as virtual environments and cargo's `target` do."""
    return any(os.path.lexists(folder / marker) for marker in MARKERS)


def is_tool_folder(folder: Path) -> bool:
    """Whether a folder holds installed dependencies or a tool's output, and so none of the user's own data."""
    return folder.name in DEPENDENCIES or is_generated(folder)


@dataclass
class Listing:
    """What a snapshot holds, by paths from its top."""

    files: dict[str, int] = field(default_factory=dict)
    """Each with the stamp of its original, or 0."""
    folders: set[str] = field(default_factory=set)
    mounted: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    """Secret files, which are left out, or masked if they lie in a mounted folder."""
    repositories: list[str] = field(default_factory=list)
    """The prefixes of its git repositories: "" for the top, and "lib/" for a submodule."""
    size: int = 0

    def drop(self, path: str) -> None:
        """Leave out a file or a folder."""
        self.files.pop(path, None)
        if path in self.folders:
            self.files = {name: stamp for name, stamp in self.files.items() if not name.startswith(f"{path}/")}
            self.folders = {name for name in self.folders if not f"{name}/".startswith(f"{path}/")}


@dataclass(frozen=True)
class Secrecy:
    """Which files are withheld as secret. `allowed` holds patterns, as seen from the folder `prefix`."""

    allowed: tuple[str, ...] = ()
    prefix: str = ""

    def allows(self, path: str) -> bool:
        name, relative = path.rpartition("/")[2], os.path.relpath(path, self.prefix or ".")
        patterns = (each.removeprefix("./").removeprefix("/") for each in self.allowed)
        return any(fnmatchcase(relative, each) or fnmatchcase(name, each.removeprefix("**/")) for each in patterns)

    def withholds(self, top: Path, path: str, size: int = 0) -> bool:
        suspect = is_secret_name(path) or size in KEY_BYTES
        return suspect and is_secret_file(f"{top}/{path}") and not self.allows(path)


class _Repository:
    """What git knows of the files below one `.git`."""

    def __init__(self, top: Path, prefix: str) -> None:
        self._folder, self._prefix = top / prefix, prefix
        listing = ask(self._folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        self.ignored = {prefix + name.rstrip("/") for name in names(listing)}

    @cached_property
    def tracked(self) -> set[str]:
        """Files, and the folders that hold them."""
        files = {self._prefix + name for name in names(ask(self._folder, "ls-files", "-z"))}
        folders = {file.rpartition("/")[0] + "/" for file in files}
        return files | {parent for folder in folders for parent in parents(folder)}


def survey(top: Path, hidden: PathTest, secrecy: Secrecy, known: Mapping[str, int]) -> Listing:
    """List the project. A file that has the stamp that it has in `known` is not looked into again."""
    found, stamp = Listing(), stamper()
    pending = [("", _Repository(top, ""), False)]
    while pending:
        prefix, repository, in_ignored = pending.pop()
        entries = _entries(top, prefix, in_ignored)
        if not in_ignored and any(entry.name == ".git" for entry in entries):
            found.repositories.append(prefix)
            repository = _Repository(top, prefix) if prefix else repository
        for entry in entries:
            name, path = entry.name, prefix + entry.name
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            number = stamp(status)
            if number and known.get(path) == number and not hidden(path):
                found.files[path] = number
                found.size += status.st_size
                continue
            ignored = in_ignored or path in repository.ignored
            if name.lower() == ".git" or hidden(path):
                continue
            if name in CACHES and (ignored or path not in repository.tracked):
                continue
            if stat.S_ISDIR(status.st_mode):
                folder = Path(entry.path)
                installed = is_tool_folder(folder) and (ignored or path not in repository.tracked)
                if installed or (path in repository.ignored and _is_big(folder)):
                    found.mounted.append(path)
                else:
                    found.folders.add(path)
                    pending.append((path + "/", repository, ignored))
            elif stat.S_ISLNK(status.st_mode) or stat.S_ISREG(status.st_mode):
                if secrecy.withholds(top, path, status.st_size):
                    found.secrets.append(path)
                elif stat.S_ISLNK(status.st_mode) or os.access(entry, os.R_OK):
                    found.files[path] = number
                    found.size += status.st_size
                else:
                    _unreadable(top / path, ignored)
        if len(found.files) > MAX_FILES or found.size > MAX_BYTES:
            raise InputError(
                f"{top} is too big to copy: the limit is {MAX_FILES:,} files and {MAX_BYTES // 2**30} GiB. "
                "Add its big folders to .gitignore, so that they are mounted and not copied."
            )
    _follow_secrets(top, found)
    found.secrets += _mounted_secrets(top, found.mounted, secrecy)
    return found


def _mounted_secrets(top: Path, mounted: list[str], secrecy: Secrecy) -> list[str]:
    """The secret files in mounted folders of data. Those in dependencies are their makers' public test keys."""
    data = (top / path for path in mounted if not is_tool_folder(top / path))
    files = (entry.path for folder in data for entry in _files(folder) if is_secret_name(entry.name))
    paths = (os.path.relpath(file, top) for file in files)
    return [path for path in paths if secrecy.withholds(top, path)]


def mirror(source: Path, wanted: Listing, target: Tree, held: Listing) -> set[str]:
    """Bring a copy that holds `held` up to date, and return the files that were written or removed."""
    stale = {path for path, stamp in wanted.files.items() if not stamp or held.files.get(path) != stamp}
    if not held.files and 2 * wanted.size > free_bytes(target.root):
        raise StoreError(
            f"The disk of {target.root} is too full for a copy of {source}, which needs {2 * wanted.size >> 20:,} MiB. "
            "Make room, as with `snaffle runs clean`, then run the same command again."
        )
    gone = held.files.keys() - wanted.files.keys()
    for path in (*gone, *(stale & held.files.keys()), *(held.folders - wanted.folders)):
        target.write(path, None)
    for path in sorted(wanted.folders - held.folders):
        (target.root / path).mkdir()
    for path in stale:
        try:
            shutil.copy2(f"{source}/{path}", f"{target.root}/{path}", follow_symlinks=False)
        except FileNotFoundError:  # The user has just deleted it.
            del wanted.files[path]
    return stale | gone


def _follow_secrets(top: Path, found: Listing) -> None:
    """Withhold the target of a link that has a secret file's name."""
    for path in list(found.secrets):
        real = os.path.relpath((top / path).resolve(), top)
        if real != path and real in found.files:
            found.drop(real)
            found.secrets.append(real)


def _entries(top: Path, prefix: str, ignored: bool) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(f"{top}/{prefix}"))
    except PermissionError:
        _unreadable(top / prefix, ignored)
    except (FileNotFoundError, NotADirectoryError):
        pass
    return []


def _unreadable(path: Path, ignored: bool) -> None:
    """Refuse an unreadable file, unless git ignores it. Left out, it would look deleted, and could be committed so."""
    if not ignored:
        raise InputError(f"{path} can't be read. Make it readable, or add it to .gitignore.")
    log.warning("Warning: %s can't be read, so the agent does not see it.", path)


def _is_big(folder: Path) -> bool:
    sizes = [entry.stat(follow_symlinks=False).st_size for entry in islice(_files(folder), BIG_FILES)]
    return len(sizes) == BIG_FILES or sum(sizes) > BIG_BYTES


def _files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif entry.name not in DEPENDENCIES:
            yield from _files(entry.path)
