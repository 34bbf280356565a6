"""A file as a value, and a change to one."""

import errno
import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Annotated, Literal
from uuid import uuid4

from pydantic import AfterValidator, PlainSerializer

LARGE = 8 * 2**20
"""A file of more bytes is streamed, and never held in memory."""
CHUNK = 2**20
POINTER = b"A large file: %d bytes, SHA-256 %b\n"

Mode = Literal["file", "executable", "link"]


@dataclass(frozen=True, eq=False)
class Entry:
    """A file's content, or a link's target."""

    content: bytes
    """With `stored`, a line that gives the content's size and digest."""
    mode: Mode = "file"
    permissions: int | None = field(default=None, repr=False)
    """Set where they are not the usual ones for its mode. They play no part in equality."""
    stored: str = field(default="", repr=False)
    """The file that holds the content, when that is too much to keep in memory."""

    @staticmethod
    def of(content: bytes, like: "Entry | None" = None) -> "Entry":
        """A file with the mode of the one that it replaces. A new one is executable if it starts with `#!`."""
        if like:
            return Entry(content, like.mode)
        return Entry(content, "executable" if content.startswith(b"#!") else "file")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Entry) or self.mode != other.mode:
            return False
        return self.content == other.content if bool(self.stored) == bool(other.stored) else self._id == other._id

    def __hash__(self) -> int:
        return hash(self.mode)

    @property
    def size(self) -> int:
        return int(self.content.split()[3]) if self.stored else len(self.content)

    def loaded(self) -> "Entry":
        """The same entry with its content in memory, unless that is large."""
        if not self.stored or self.size > LARGE:
            return self
        return replace(self, content=Path(self.stored).read_bytes(), stored="")

    def write_to(self, file: IO[bytes]) -> None:
        if not self.stored:
            file.write(self.content)
            return
        with Path(self.stored).open("rb") as source:
            if pointer_to(source, file) != self.content:
                raise OSError(errno.ESTALE, "The file has changed", self.stored)

    def kept_in(self, folder: Path) -> "Entry":
        """The same entry, with any stored content in `folder`, where nothing changes it."""
        if not self.stored:
            return self
        target = folder / self.content.split()[-1].decode()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if Path(self.stored).name == target.name:
            with suppress(OSError):
                os.link(self.stored, target)
        if not target.exists():
            with Path(self.stored).open("rb") as source:
                if store(source, folder, self.mode) != self:
                    raise OSError(errno.ESTALE, "The file has changed", self.stored)
        return replace(self, stored=str(target))

    @property
    def _id(self) -> bytes:
        if self.stored:
            return self.content
        return POINTER % (len(self.content), hashlib.sha256(self.content).hexdigest().encode())


def _storable_name(path: str) -> str:
    """JSON can't hold a name that is not UTF-8. No real name has a NUL, so that marks its bytes in hexadecimal."""
    return path if path.encode(errors="replace").decode() == path else f"\0{os.fsencode(path).hex()}"


def _real_name(path: str) -> str:
    return os.fsdecode(bytes.fromhex(path[1:])) if path.startswith("\0") else path


@dataclass(frozen=True)
class Change:
    path: Annotated[str, PlainSerializer(_storable_name, when_used="json"), AfterValidator(_real_name)]
    before: Entry | None
    after: Entry | None


def store(source: IO[bytes], folder: Path, mode: Mode) -> Entry:
    """Stream a file into `folder`, under the name of its digest."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = folder / f".{uuid4().hex}"
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            pointer = pointer_to(source, file)
        return Entry(pointer, mode, stored=str(draft.replace(folder / pointer.split()[-1].decode())))
    finally:
        draft.unlink(missing_ok=True)


def pointer_to(source: IO[bytes], copy: IO[bytes] | None = None) -> bytes:
    """The line that stands for a large file's content. That content is also written to `copy`."""
    digest, size = hashlib.sha256(), 0
    while chunk := source.read(CHUNK):
        digest.update(chunk)
        size += len(chunk)
        if copy:
            copy.write(chunk)
    return POINTER % (size, digest.hexdigest().encode())
