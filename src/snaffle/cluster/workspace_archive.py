"""A view of the project, packed for a node that does not have the project."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

from snaffle.archives import tarfile
from snaffle.workspace.copy import Workspace
from snaffle.workspace.manifest import MANIFEST
from snaffle.workspace.tree import copy_folder


def pack(workspace: Workspace) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in ("base", MANIFEST):
            archive.add(workspace.folder / name, name)
    return packed.getvalue()


def unpack(packed: bytes, folder: Path, hidden: Sequence[Path]) -> Workspace:
    """Make a workspace in `folder`, which also hides this node's `hidden` paths."""
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="tar")
    copy_folder(folder / "base", folder / "view")
    manifest = json.loads((folder / MANIFEST).read_bytes())
    manifest["hidden"] += map(str, hidden)
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return Workspace(folder)
