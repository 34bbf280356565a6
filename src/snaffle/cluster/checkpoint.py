"""A workspace's files in the store, as the last recorded step left them, so that a run can go on anywhere."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert as upsert

from snaffle.cluster.tables import run_files
from snaffle.errors import SandboxError
from snaffle.store import Store
from snaffle.workspace.copying import CACHES
from snaffle.workspace.tree import Entry, Tree, stamper

# A tree never enters `.git`, so the view's history is one of its own.
TREES = ("view", "view/.git", "attempts")
LARGEST_FILE = 256 * 2**20
FOLDER, GONE = "folder", "gone"

Place = tuple[str, str]
"""A tree, and a path in it."""


class Checkpoint:
    """Stores what has changed in a workspace's folder since its last save, the view's git history included."""

    def __init__(self, folder: Path, run: str) -> None:
        self._folder, self._run = folder, run
        self._known: dict[Place, tuple[str, bytes]] = {}
        self._stamps: dict[Place, int] = {}
        for _ in self._changes():
            pass

    def save(self, connection: Connection) -> None:
        row = upsert(run_files)
        row = row.on_conflict_do_update(
            index_elements=["run", "key"], set_={"mode": row.excluded.mode, "content": row.excluded.content}
        )
        for (tree, path), mode, content in self._changes():
            if len(content) > LARGEST_FILE:
                raise SandboxError(f"{path} is larger than {LARGEST_FILE >> 20} MiB, the limit on a cluster.")
            key = sha256(os.fsencode(f"{tree}/{path}")).hexdigest()
            about = {"run": self._run, "key": key, "tree": tree, "path": os.fsencode(path)}
            connection.execute(row, about | {"mode": mode, "content": content})

    def _changes(self) -> Iterator[tuple[Place, str, bytes]]:
        seen, stamp = set[Place](), stamper()
        for name in TREES:
            tree, folders, files = Tree(self._folder / name), set[str](), {}
            with suppress(FileNotFoundError, NotADirectoryError):
                files = tree.scan(_is_left_out, folders)
            for path in (*folders, *files):
                place = (name, path)
                seen.add(place)
                mode, content = FOLDER, b""
                if status := files.get(path):
                    if self._stamps.get(place) == stamp(status) != 0:
                        continue
                    self._stamps[place] = stamp(status)
                    entry = tree.read(path, LARGEST_FILE + 1)
                    mode, content = (entry.mode, entry.content) if entry else (GONE, b"")
                state = (mode, sha256(content).digest())
                if self._known.get(place) != state:
                    self._known[place] = state
                    yield place, mode, content
        for place in self._known.keys() - seen:
            del self._known[place]
            self._stamps.pop(place, None)
            yield place, GONE, b""


def restore(store: Store, run: str, folder: Path) -> None:
    """Lay what was stored on a fresh workspace. A folder comes before what is in it."""
    query = select(*run_files.c["tree", "path", "mode", "content"]).where(run_files.c.run == run)
    with store.transaction() as connection:
        for name, path, mode, content in connection.execute(query.order_by("tree", "path")):
            tree = Tree(folder / name)
            if mode != GONE:
                tree.root.mkdir(exist_ok=True)
            if mode == FOLDER:
                tree.make_folder(os.fsdecode(path))
            else:
                tree.write(os.fsdecode(path), None if mode == GONE else Entry(content, mode))


def discard(connection: Connection, run: str) -> None:
    connection.execute(delete(run_files).where(run_files.c.run == run))


def _is_left_out(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.lower() == ".git" or name in CACHES
