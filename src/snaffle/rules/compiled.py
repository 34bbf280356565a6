"""A harness as the hook needs it: plain values, which `marshal` reads back in microseconds."""

from snaffle.fast_imports import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 2
SPOOL_VERSION = 1
SESSIONS, SPOOL = "sessions", "spool.jsonl"
"""In the state folder, each session has a folder, and in it the file to which the hook appends."""


class Compiled(Record):
    project: str
    home: str
    stamps: dict[str, tuple[int, ...]]
    """The files that it was made from, as they then were."""
    harness: str
    requester: str
    """The harness's hash as trust knows it."""
    rules: "list[dict[str, Any]]"
    built_in: "dict[str, Any]"
    write: tuple[str, ...] | None
    protected: tuple[str, ...]
    settings: str
    """The harness's settings, as JSON."""
    moments: tuple[str, ...]
    """The values of `when` that some sensor has."""
    always: bool
    """Whether `approvals.always` lists any rule."""
    loosen: bool
    secret_files: tuple[str, ...] = ()
    """Secret files in the project's subfolders, whose values are redacted from the record."""
    notice: str = ""
    """What to tell the user at each prompt."""
    warning: str = ""
    """Why the files can't be read now. If it is set, the other fields are the last valid ones."""
