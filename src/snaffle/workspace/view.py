"""The agent's files beside their baseline: what differs, and how to take it back. Paths are from the view's top."""

import os
import stat
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from snaffle.errors import SandboxError
from snaffle.workspace import copying
from snaffle.workspace.entry import CHUNK, LARGE
from snaffle.workspace.overlay import Overlay, is_byproduct, was_installed
from snaffle.workspace.tree import Change, Entry, PathTest, Tree, split, stamper
from snaffle.workspace.watcher import Watcher

WATCHED_FILES = 5000
IN_MEMORY = 32 * 2**20
"""Once the changes hold so many bytes, further files stay on disk unless they are `SMALL`."""
SMALL = 4096
USUAL_PERMISSIONS = ({0o644, 0o755}, {0o664, 0o775})


class View:
    """An agent's files (`tree`) and their baseline (`base`). A file is read only when its stamp has moved.

    `stamps` has every file of the baseline, with its stamp in the view when the two were the same, or 0. `large_files`
    is the folder for the content of large changes, and `taken` the baseline's time in nanoseconds.
    """

    def __init__(
        self,
        base: Tree,
        tree: Tree,
        stamps: dict[str, int],
        folders: set[str],
        overlay: Overlay,
        left_out: PathTest,
        large_files: Path | None,
        taken: int,
    ) -> None:
        self.base, self.tree, self.stamps, self.folders, self.overlay = base, tree, stamps, folders, overlay
        self.files = stamps.keys()
        self.applied: dict[str, Entry | None] = {}
        """What snaffle itself has written, which no fence takes back."""
        self.withheld: Counter[str] = Counter()
        """The paths that are kept out, each with the number of open sandboxes that may not read it."""
        self.fences: list[PathTest] = []
        """What each open sandbox forbids."""
        self._left_out, self._large_files, self._taken = left_out, large_files, taken
        self._latest: tuple[Change, ...] | None = None
        self._differing: dict[str, int] = {}
        self._entries: dict[tuple[Path, str], tuple[int, Entry]] = {}
        self._watcher: Watcher | None = None
        self._lock = threading.RLock()

    def watch(self) -> None:
        """Start to watch a large view for writes. It must be the same as its baseline now."""
        if len(self.files) >= WATCHED_FILES:
            self._watcher = Watcher(self.tree.root, self.folders)

    def close(self) -> None:
        """Stop watching, and drop the large files that the last changes no longer hold."""
        if self._watcher:
            self._watcher.close()
        if self._large_files and self._latest is not None:
            held = {entry.stored for change in self._latest for entry in (change.before, change.after) if entry}
            for file in self._large_files.glob("*"):
                if str(file) not in held:
                    file.unlink()

    def changes(self) -> tuple[Change, ...]:
        with self._lock:
            paths = self.changed() - self.withheld.keys()
            fenced = {path for path in paths if any(forbidden(path) for forbidden in self.fences)}
            paths -= fenced
            paths |= self._moved(paths)
            sizes = {path: status.st_size for path in paths if (status := self._sides(path)[1].status(path))}
            if sum(sizes.values()) > copying.MAX_BYTES:
                raise SandboxError(
                    f"The changed files are past the limit of {copying.MAX_BYTES // 2**30} GiB. "
                    f"The largest is {max(sizes, key=sizes.__getitem__)}."
                )
            changes = [Change(path, self.base.read(path), self.applied[path]) for path in fenced & self.applied.keys()]
            room = IN_MEMORY
            for path in sorted(paths, key=lambda path: (path not in sizes, sizes.get(path, 0), path)):
                changes.append(change := self._change(path, min(LARGE, max(room, SMALL))))
                room -= sum(len(entry.content) for entry in (change.before, change.after) if entry)
            real = (each for each in changes if each.before != each.after or (each.after and each.after.permissions))
            self._latest = tuple(sorted(real, key=lambda change: change.path))
            return self._latest

    def changed(self) -> set[str]:
        """The paths that differ from the baseline."""
        with self._lock:
            tops = self._watcher.touched() if self._watcher else None
            if tops is None:
                paths = self._compare(self.tree.measure(stamper(), self._untracked), self.files)
            else:
                paths = self._changed_under(tops)
            return paths | self.overlay.written()

    def apply(self, entries: Mapping[str, Entry | None]) -> None:
        checked = {"/".join(split(path)): entry for path, entry in entries.items()}
        # A grader's dependencies must be the project's own.
        checked = {path: entry for path, entry in checked.items() if self.overlay.kind_of(path) != "dependencies"}
        with self._lock:
            self.applied |= checked
            # Deletions go first, as a file may take the place of a folder.
            for path in sorted(checked, key=lambda path: checked[path] is not None):
                self._put_back(path)

    def reset(self, keep: Collection[str] = ()) -> None:
        """Remove all that the baseline lacks, but for the mount points in `keep`, and restore the rest.

        Unchanged files stay where they are, since an open sandbox may have mounted them.
        """

        def stray(path: str) -> bool:
            if path in self.files or path in self.folders:
                return False
            if path not in keep:
                self.tree.delete(path)
            return True

        with self._lock:
            self.applied.clear()
            present: set[str] = set()
            found = self.tree.measure(stamper(), stray, present)
            for path in sorted(self._compare(found, self.files) | self.overlay.written()):
                self._put_back(path)
            for path in sorted(self.folders - present):
                self.tree.make_folder(path)

    def undo(self, forbidden: PathTest) -> list[str]:
        """Take back the changes to forbidden paths, and name them."""
        with self._lock:
            return self.restore(filter(forbidden, self.changed() | self.applied.keys()))

    def restore(self, paths: Iterable[str]) -> list[str]:
        """Make paths what they should be, and name those that were not."""
        with self._lock:
            wrong = [path for path in sorted(paths) if not self._is_right(path)]
            for path in wrong:
                self._put_back(path)
            return wrong

    def _changed_under(self, tops: set[str]) -> set[str]:
        stamp, linked = stamper(), []

        def measure(status: os.stat_result) -> int:
            if status.st_nlink > 1:
                linked.append(status)
            return stamp(status)

        found: dict[str, int] = {}
        for top in tops:
            found |= self.tree.measure(measure, self._untracked, under=top)
        if linked:  # A write through one name of a file is not reported for its other names.
            self._watcher = None
            return self.changed()
        expected = {top for top in tops if top in self.files}
        if prefixes := tuple(f"{top}/" for top in tops & self.folders):
            expected.update(path for path in self.files if path.startswith(prefixes))
        return self._compare(found, expected)

    def _compare(self, found: Mapping[str, int], expected: Iterable[str]) -> set[str]:
        """Of the files found and expected, those that differ. Only one with an unknown stamp is read."""
        differing = {path for path in expected if path not in found}
        for path, stamp in found.items():
            known = self.stamps.get(path)
            if stamp and stamp == known:
                continue
            if known is None or (stamp and self._differing.get(path) == stamp) or not _same(self.base, self.tree, path):
                differing.add(path)
                self._differing[path] = stamp
            else:
                self.stamps[path] = stamp
        return differing

    def _moved(self, changed: set[str]) -> set[str]:
        """Files of the project that were moved into a folder whose content is otherwise left behind."""
        if not (folders := self.overlay.regenerated()):
            return set()
        gone = (path for path in changed if path in self.files and not self.tree.mode(path))
        by_size: dict[int, list[str]] = {}
        for path in gone:
            if status := self.base.status(path):
                by_size.setdefault(status.st_size, []).append(path)
        upper, moved = self.overlay.upper, set[str]()
        for folder in folders if by_size else ():
            for path, size in upper.measure(lambda status: status.st_size, is_byproduct, under=folder).items():
                if size and any(upper.holds(path, self.base.entry(old)) for old in by_size.get(size, ())):
                    moved.add(path)
        return moved

    def _sides(self, path: str) -> tuple[Tree, Tree]:
        """The trees that hold a path's old and new content."""
        return (self.overlay.lower, self.overlay.upper) if self.overlay.kind_of(path) else (self.base, self.tree)

    def _change(self, path: str, large: int) -> Change:
        old, new = self._sides(path)
        before, after = self._entry(old, path, large), self._entry(new, path, large)
        status = old.status(path)
        if before and status and before != after and old is not self.base and status.st_ctime_ns > self._taken:
            before = Entry(b"")  # The user has changed it meanwhile, and its old content is gone: a conflict.
        if after and after.mode != "link":
            now = stat.S_IMODE(new.mode(path))
            was = stat.S_IMODE(status.st_mode) if status and before and before.mode != "link" else None
            if now != was and not any(now in usual and was in (None, *usual) for usual in USUAL_PERMISSIONS):
                after = replace(after, permissions=now)
        return Change(path, before, after)

    def _entry(self, tree: Tree, path: str, large: int) -> Entry | None:
        if not self._large_files:
            return tree.entry(path, large=copying.MAX_BYTES)
        stamp = stamper()(status) if (status := tree.status(path)) else 0
        known, entry = self._entries.get((tree.root, path), (0, None))
        if not stamp or stamp != known:
            entry = tree.entry(path, self._large_files, large)
            if entry and entry.stored:
                self._entries[tree.root, path] = stamp, entry
        return entry

    def _is_right(self, path: str) -> bool:
        old, new = self._sides(path)
        if path in self.withheld:
            return not self.tree.mode(path)
        if path in self.applied:
            return new.holds(path, self.applied[path])
        return _same(old, new, path)

    def _put_back(self, path: str) -> None:
        if path in self.withheld:
            self.tree.write(path, None)
        elif path not in self.applied:
            if self.overlay.kind_of(path):
                self.overlay.restore(path)
            else:
                self.tree.copy_from(self.base, path)
        else:
            entry, mode = self.applied[path], self._sides(path)[0].mode(path)
            same_kind = entry and stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR) == (entry.mode == "executable")
            if entry and same_kind and entry.permissions is None:
                entry = replace(entry, permissions=stat.S_IMODE(mode))
            target = self.overlay if self.overlay.kind_of(path) else self.tree
            target.write(path, entry)

    def _untracked(self, path: str) -> bool:
        if path in self.files or path in self.folders:
            return False
        if is_byproduct(path) or self._left_out(path):
            return True
        folder = self.tree.root / path
        if folder.name == "node_modules":  # One that is written by hand is a test's fixture.
            return was_installed(folder) or folder.is_symlink()
        return copying.is_tool_folder(folder)


def _same(one: Tree, other: Tree, path: str) -> bool:
    """Whether two trees hold the same file or link at a path, with the same permissions, or both hold none."""
    first, second = one.status(path), other.status(path)
    if not (first and second and stat.S_ISREG(first.st_mode) and stat.S_ISREG(second.st_mode)):
        return Tree.read(one, path, 0) == Tree.read(other, path, 0)
    if (first.st_mode & 0o777, first.st_size) != (second.st_mode & 0o777, second.st_size):
        return False
    try:
        with one.open(path) as left, other.open(path) as right:
            while (chunk := left.read(CHUNK)) == right.read(CHUNK):
                if not chunk:
                    return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False
