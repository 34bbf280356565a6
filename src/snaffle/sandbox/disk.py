"""The limit on the disk that a sandbox's files may use."""

import os
from contextlib import suppress
from pathlib import Path

from snaffle.files import free_bytes
from snaffle.workspace.copy import Workspace
from snaffle.workspace.manifest import MANIFEST
from snaffle.workspace.tree import Tree

GROWTH = 2**20


class DiskLimit:
    """Watches the size of a sandbox's files. It counts them only once the disk has lost enough room to matter."""

    def __init__(self, workspace: Workspace, megabytes: int) -> None:
        self._workspace, self._limit = workspace, megabytes * 2**20
        self.note = f"the run's files are past the disk limit of {megabytes} MB (sandbox.disk_mb). Delete some"
        self.scratch: Path | None = None
        self._free, self._used, self._lost = free_bytes(workspace.folder), 0, 0
        self._made = (workspace.folder / MANIFEST).stat().st_mtime_ns

    def passed(self) -> bool:
        """Whether the files are past the limit, and have grown since the last time."""
        with suppress(OSError):  # The workspace is being removed.
            free = free_bytes(self._workspace.folder)
            self._lost, self._free = self._lost + max(self._free - free, 0), free
            if self._lost >= max(self._limit - self._used, GROWTH):
                before, self._used, self._lost = self._used, self._count(), 0
                return self._used > max(self._limit, before)
        return False

    def _count(self) -> int:
        def size(status: os.stat_result) -> int:
            return status.st_blocks * 512 if status.st_ctime_ns >= self._made else 0

        view = self._workspace.view
        trees = [view.tree, view.overlay.upper]
        if self.scratch:
            trees.append(Tree(self.scratch))
        return sum(sum(tree.measure(size, lambda _: False).values()) for tree in trees if tree.root.is_dir())
