"""What a workspace's folder holds, and starting one from nothing or from an idle copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snaffle.errors import InputError, SandboxError
from snaffle.files import FolderInUse, require_room
from snaffle.workspace import pool
from snaffle.workspace.copying import Listing
from snaffle.workspace.manifest import MANIFEST
from snaffle.workspace.tree import Tree

WITHHELD = "withheld.json"
PARTS = (MANIFEST, *pool.PARTS, WITHHELD, "taken", "git", "upper", "overlay", "twin", "attempts", "door")


@contextmanager
def building(folder: Path, idle_copies: Path | None) -> Iterator[tuple[Tree, Listing, dict[str, int]]]:
    """Prepare a workspace's folder, and clear it if the block fails.

    Gives the baseline's tree, the listing of what an idle copy has brought to it, and the stamps of that copy's view.
    """
    clear(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    use = FolderInUse(folder)
    try:
        if idle_copies:
            pool.take(idle_copies, folder)
        index = pool.load_index(folder)
        (folder / "base").mkdir(exist_ok=True)
        yield Tree(folder / "base"), *index
    except BaseException as error:
        try:
            if isinstance(error, OSError | SandboxError):
                require_room(folder)
        finally:
            clear(folder)
        if isinstance(error, OSError):
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)[:300]
            raise InputError(f"The project can't be copied to {folder}: {cause}. Put that right.") from error
        raise
    finally:
        use.release()


def clear(folder: Path) -> None:
    """Remove a workspace's own parts. The manifest goes first, so that half of one is never taken for whole."""
    for link in (*folder.glob("snaffle-*"), *folder.glob("twin/snaffle-*")):
        if link.is_symlink() and link.readlink().name == link.name:  # The scratch folder of a sandbox that was killed.
            Tree(link.readlink()).remove()
            link.unlink(missing_ok=True)
    for name in PARTS:
        Tree(folder / name).remove()
