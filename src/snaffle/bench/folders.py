"""Reading a data set's folders, with an error that names the file wherever one is missing or half there."""

import json
import os
import tomllib
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from snaffle.errors import InputError
from snaffle.task import MAX_BYTES
from snaffle.versioned import explain_error

M = TypeVar("M", bound=BaseModel)
MAX_TEXT = 16 * 2**20
MAX_DEPTH = 12
POINTER = b"version https://git-lfs.github.com/spec/"
UNFINISHED = (".incomplete", ".crdownload")
ZIPPED = (".docx", ".xlsx", ".pptx")
AGAIN = "Fetch the data set again."


class Files(Mapping[str, bytes]):
    """Files that are read when they are used, since a data set can be larger than memory."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.paths = dict(sorted(paths.items()))

    @classmethod
    def under(cls, folder: Path, prefix: str = "") -> Self:
        paths = {prefix + path.relative_to(folder).as_posix(): path for path in files_in(folder)}
        if sum(path.stat().st_size for path in paths.values()) > MAX_BYTES:
            raise InputError(f"{folder} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        return cls(paths)

    def __getitem__(self, name: str) -> bytes:
        try:
            return self.paths[name].read_bytes()
        except OSError as error:
            raise InputError(f"{error.filename} can't be read: {error.strerror}. {AGAIN}") from None

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __reduce__(self) -> tuple[type, tuple[dict[str, bytes]]]:
        return dict, (dict(self),)  # Another machine does not have the paths.


def files_in(folder: Path) -> Iterator[Path]:
    """The files under a folder. A link that leaves it could hand the agent a rubric, unless it is Hugging Face's."""
    for top, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(top, name) for name in (*folders, *names)):
            if path.is_symlink() and not path.exists():
                raise InputError(f"{path} is a link to nothing. {AGAIN}")
            if path.is_symlink() and not (path.is_file() and _is_own(path.resolve(), folder)):
                raise InputError(f"{path} is a link to a folder, or one that leaves {folder}. Put a copy there.")
            if path.is_file():
                yield path


def _is_own(target: Path, folder: Path) -> bool:
    return target.is_relative_to(folder.resolve()) or target.parent.name == "blobs"


def task_folders(top: Path, is_task: Callable[[Collection[str]], bool]) -> dict[str, Path]:
    """The task folders by their path from `top`. `is_task` gets the names in a folder, in lower case."""
    found: dict[str, Path] = {}

    def visit(folder: Path, above: tuple[Path, ...]) -> None:
        if (real := folder.resolve()) in above or len(above) > MAX_DEPTH:
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"{folder} can't be read: {error.strerror}. Check its permissions.") from None
        if is_task({entry.name.lower() for entry in entries}):
            found[folder.relative_to(top).as_posix() if above else real.name] = folder
            return
        for entry in entries:
            if entry.is_dir() and not entry.name.startswith("."):
                visit(Path(entry.path), (*above, real))

    visit(top, ())
    return found


def named(folder: Path, name: str) -> Path:
    """The path of a folder's entry, whatever its letter case."""
    if (path := folder / name).exists() or not folder.is_dir():
        return path
    return next((each for each in folder.iterdir() if each.name.lower() == name.lower()), path)


def read_text(path: Path, limit: int = MAX_TEXT) -> str:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB.")
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {AGAIN}") from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check its permissions.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 ({error.reason} at byte {error.start}). {AGAIN}") from None
    if text.startswith(POINTER.decode()):
        raise InputError(f"{path} is a Git LFS pointer, not the file. Run `git lfs pull` there.")
    return text


def read_model(path: Path, shape: type[M], fix: str = AGAIN, limit: int = MAX_TEXT) -> M:
    """A JSON or TOML file, checked against a model."""
    parse: Callable[[str], Any] = tomllib.loads if path.suffix.lower() == ".toml" else json.loads
    try:
        return shape.model_validate(parse(read_text(path, limit)))
    except ValidationError as error:
        raise InputError(f"{path}: {explain_error(error)}. {fix}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). {fix}") from None


def damage(path: Path, whole: bool = False) -> str:
    """Why a file looks only partly downloaded, or "". With `whole`, a broken Office file counts too."""
    try:
        with path.open("rb") as file:
            start = file.read(len(POINTER))
    except OSError as error:
        return f"{path} can't be read: {error.strerror}. Check its permissions."
    if start == POINTER:
        return f"{path} is a Git LFS pointer, not the file. Run `git lfs pull` there."
    # An old or a locked Office file is no zip archive, and does not start like one.
    cut = whole and path.suffix.lower() in ZIPPED and b"PK".startswith(start[:2]) and not zipfile.is_zipfile(path)
    return f"{path} is only partly there. {AGAIN}" if cut or path.suffix in UNFINISHED else ""
