"""Idle copies of large projects. The next run takes one and brings it up to date, so it copies only what changed."""

import json
import time
import uuid
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from snaffle.files import atomic_write
from snaffle.workspace.copying import Listing
from snaffle.workspace.tree import Tree

INDEX = "index.json"
PARTS = (INDEX, "base", "view")
IDLE, LARGE_FILES = "idle", "large"
"""Folders in the state folder."""
LEAST_FILES = 2000
LEAST_BYTES = 64 * 2**20
MOST_COPIES = 4
DAYS = {IDLE: 7, LARGE_FILES: 30}


def save_index(folder: Path, listing: Listing, stamps: dict[str, int]) -> None:
    """Record each file's stamp in the project and in the view."""
    paths = list(listing.files)
    index = {"paths": paths, "project": list(listing.files.values()), "view": [stamps.get(path, 0) for path in paths]}
    index |= {"folders": list(listing.folders), "repositories": listing.repositories}
    atomic_write(folder / INDEX, json.dumps(index).encode())


def load_index(folder: Path) -> tuple[Listing, dict[str, int]]:
    """The baseline's listing and the view's stamps. A workspace from another machine has no index, so it is scanned."""
    if not (folder / INDEX).exists():
        listing = Listing()
        if (folder / "base").is_dir():
            base = Tree(folder / "base")
            listing.files = base.measure(lambda _: 0, lambda path: Path(path).name == ".git", listing.folders)
        return listing, dict(listing.files)
    index = json.loads((folder / INDEX).read_bytes())
    files, stamps = (dict(zip(index["paths"], index[side], strict=True)) for side in ("project", "view"))
    return Listing(files, set(index["folders"]), repositories=index["repositories"]), stamps


def is_worth_keeping(listing: Listing) -> bool:
    return len(listing.files) >= LEAST_FILES or listing.size >= LEAST_BYTES


def folder_of(state: Path, key: object) -> Path:
    """Where the idle copies of one project lie. `key` holds all that decides which files a copy has."""
    return state / IDLE / sha256(ascii(key).encode()).hexdigest()[:16]


def take(pool: Path, folder: Path) -> None:
    """Move an idle copy into `folder`, if there is one."""
    for copy in sorted(pool.glob("[!.]*"), reverse=True):
        with suppress(OSError):  # Another run was quicker.
            taken = copy.rename(folder / "taken")
            break
    else:
        return
    for name in PARTS:
        (taken / name).rename(folder / name)
    taken.rmdir()


def give(pool: Path, folder: Path) -> None:
    """Keep the copy in `folder` for a later run."""
    if len(list(pool.glob("[!.]*"))) >= MOST_COPIES:
        return
    with suppress(OSError):  # It is only a cache.
        pool.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder / "taken"
        draft.mkdir()
        for name in PARTS:
            (folder / name).rename(draft / name)
        draft.rename(pool / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}")


def expire(state: Path, all_idle: bool = False) -> None:
    """Remove the idle copies and the runs' large files that have not been used for a while."""
    for kind, pattern in ((IDLE, "*/*"), (LARGE_FILES, "*")):
        oldest = time.time() - (0 if all_idle and kind == IDLE else DAYS[kind] * 86_400)
        for path in (state / kind).glob(pattern):
            with suppress(OSError):
                if path.lstat().st_mtime <= oldest:
                    # Renamed first, so that no run takes half of it.
                    Tree(path.rename(path.with_name(f".{uuid.uuid4().hex}"))).remove()
