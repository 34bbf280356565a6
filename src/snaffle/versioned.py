"""Reading the JSON that snaffle stores for later, which always carries a `version`."""

import json
import zlib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from snaffle.errors import InputError

T = TypeVar("T")


def load_versioned(file: Path, shape: TypeAdapter[T], fix: str, *, version: int = 1, max_bytes: int = 2**30) -> T:
    """The content of a stored file. `fix` tells the user what to do if it is damaged."""
    try:
        if file.stat().st_size > max_bytes:
            raise InputError(f"{file} is larger than the limit of {max_bytes:,} bytes. {fix}")
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}. {fix}") from None
    return parse_versioned(content, shape, str(file), fix, version=version)


def parse_versioned(content: str | bytes, shape: TypeAdapter[T], name: str, fix: str, *, version: int = 1) -> T:
    """Stored JSON as a `shape`. A format newer than `version` is refused, in a message that calls it `name`."""
    try:
        _refuse_newer(json.loads(content), name, version)
        return shape.validate_json(content if isinstance(content, str) else content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = explain_error(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{name} is damaged ({cause}). {fix}") from None


def unpack_versioned(packed: bytes, name: str) -> dict[str, Any]:
    """The compressed JSON of a database column, in format 1."""
    try:
        data: dict[str, Any] = json.loads(zlib.decompress(packed))
    except (zlib.error, ValueError):
        raise InputError(f"{name} is damaged. Restore the database from a backup.") from None
    _refuse_newer(data, name, 1)
    return data


def _refuse_newer(data: object, name: str, version: int) -> None:
    found = data.get("version") if isinstance(data, dict) else None
    if type(found) is int and found > version:
        raise InputError(f"{name} was written by a newer snaffle (format {found}). Upgrade snaffle.")


def explain_error(error: ValidationError, most: int = 1) -> str:
    """A Pydantic error as one line, which quotes none of the input."""
    faults = ((".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()[:most])
    return "; ".join(f"{place}: {message}" if place else message for place, message in faults)
