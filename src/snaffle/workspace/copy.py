"""A private copy of a project for an agent to work in, and the baseline that its changes are measured against."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from snaffle.errors import InputError, SandboxError
from snaffle.files import FolderInUse, atomic_write
from snaffle.workspace import agent_git, baseline, copying, git_settings, pool
from snaffle.workspace.copying import Listing, Secrecy
from snaffle.workspace.layout import WITHHELD, building, clear
from snaffle.workspace.manifest import MANIFEST, WorkspaceManifest
from snaffle.workspace.overlay import Overlay
from snaffle.workspace.tree import Change, Entry, Tree, copy_folder, split, stamper
from snaffle.workspace.view import View


class Workspace:
    """A run's private copy of the project.

    `folder` holds `base`, which no agent sees, `view`, which is the agent's, and a manifest, written last.
    For a package of a monorepo, both hold the whole repository. Paths here are relative to the project all the same.
    """

    def __init__(
        self,
        folder: Path,
        manifest: WorkspaceManifest | None = None,
        index: tuple[Listing, dict[str, int]] | None = None,
    ) -> None:
        self.folder, self.manifest = folder, manifest or WorkspaceManifest.load(folder)
        self._use = FolderInUse(folder)
        self.path = self.manifest.path
        """Where tools see the project: at its own path."""
        self.top, self.prefix = self.manifest.top, self.manifest.prefix
        self._listing, stamps = index or pool.load_index(folder)
        self.hides = hides = baseline.hiding(self.top, self.manifest.hidden)
        """Whether a path of the view lies in one of the hidden folders."""
        self._mount_points = mount_points = self.manifest.mount_points
        self.view = View(
            Tree(folder / "base"),
            Tree(folder / "view"),
            stamps,
            self._listing.folders,
            Overlay(self.top, folder / "upper", self.manifest.mounted),
            lambda path: path in mount_points or hides(path),
            self.manifest.state and self.manifest.state / pool.LARGE_FILES / f"{folder.name}-{self.manifest.taken}",
            self.manifest.taken,
        )

    @classmethod
    def create(
        cls,
        folder: Path,
        *,
        project: Path,
        copy_project: bool,
        files: Mapping[str, bytes | None] = {},
        hidden: Sequence[Path] = (),
        commit: str = "",
        uncommitted: Mapping[str, bytes | None] = {},
        fill: Callable[[Path], None] | None = None,
        mounts: Mapping[str, Path] = {},
        shown: Sequence[Path] = (),
        secrets: Sequence[str] = (),
        state: Path | None = None,
    ) -> Self:
        """Take a snapshot and lay `files` on it. What an earlier attempt left in `folder` is replaced.

        With `commit`, the snapshot is of that commit and `uncommitted`, in place of the project as it is now.
        With `fill`, it is what that puts in the folder which it is given. Secret files are left out, but for those
        that a pattern in `secrets` names. `state` is where large files and idle copies are kept, if anywhere.
        """
        folder, project = folder.resolve(), project.resolve()
        hidden = (folder, *((project / path).resolve() for path in hidden))
        if copy_project and not project.is_dir():
            raise InputError(f"{project} is not a folder. Run snaffle in the project.")
        if copy_project and project in hidden:
            raise InputError(
                f"{project} is the project, so it can't be hidden. Give tasks and output their own folder."
            )
        top = baseline.top_of(project, hidden) if copy_project else project
        prefix = f"{project.relative_to(top)}/" if top != project else ""
        source = baseline.BaselineSource(top, hidden, Secrecy(tuple(secrets), prefix))
        manifest = WorkspaceManifest(
            project, hidden, prefix=prefix, mounts=dict(mounts), state=state, taken=time.time_ns()
        )
        if state and copy_project and not commit:
            manifest = replace(manifest, pool=pool.folder_of(state, (top, source.secrecy)))
        laid = {prefix + "/".join(split(name)): content for name, content in files.items()}
        with building(folder, manifest.pool) as (base, held, stamps):
            if not copy_project:
                if fill:
                    fill(base.root)
                listing, changed = baseline.list_files(base, Listing()), set[str]()
            elif commit:
                commit = source.resolve(commit)
                listing, changed = baseline.list_files(base, source.at_commit(base, commit)), set()
                laid = source.shareable(uncommitted) | laid
            else:
                listing, changed = source.as_it_is(base, held)
            changed |= baseline.lay(base, listing, laid)
            histories, programs = source.histories(base, listing, commit)
            manifest = replace(
                manifest,
                mounted=tuple(sorted(listing.mounted)),
                shown=(*shown, *(path for path in programs if not path.is_relative_to(top))),
                histories=histories,
                secrets=source.secret_settings(listing),
                pool=manifest.pool if pool.is_worth_keeping(listing) else None,
            )
            return cls._finish(folder, manifest, listing, held, _without(stamps, changed))

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Take up a workspace that no sandbox is using, as after a kill."""
        if not cls.exists(folder):
            raise SandboxError(f"{folder} holds no complete workspace.")
        workspace = cls(folder.resolve())
        if (folder / WITHHELD).exists():
            workspace.view.restore(json.loads((folder / WITHHELD).read_bytes()))
            (folder / WITHHELD).unlink()
        return workspace

    def twin(self) -> Self:
        """A second workspace with the same baseline, and none of the changes."""
        listing = replace(self._listing, files=dict(self._listing.files))
        with building(self.folder / "twin", self.manifest.pool) as (base, held, stamps):
            changed = copying.mirror(self.view.base.root, listing, base, held)
            for prefix in self.manifest.histories:
                base.delete(f"{prefix}.git")
                copy_folder(self.view.base.root / prefix / ".git", base.root / prefix / ".git")
            return self._finish(self.folder / "twin", self.manifest, listing, held, _without(stamps, changed))

    @cached_property
    def files(self) -> Collection[str]:
        """The project's files in the baseline."""
        if not self.prefix:
            return self.view.files
        return {path.removeprefix(self.prefix) for path in self.view.files if path.startswith(self.prefix)}

    @property
    def mounted(self) -> tuple[str, ...]:
        """The folders of the real project that the sandbox mounts in the view. One above the project has `../`."""
        return tuple(map(self.relative, self.manifest.mounted))

    @property
    def start_head(self) -> str:
        """The view's HEAD at the snapshot."""
        return history.start if (history := self.manifest.histories.get("")) else ""

    def relative(self, path: str) -> str:
        """A path of the view, as seen from the project."""
        return path.removeprefix(self.prefix) if path.startswith(self.prefix) else os.path.relpath(path, self.prefix)

    def changes(self) -> tuple[Change, ...]:
        """What differs from the baseline in the project, sorted by path."""
        inside = (change for change in self.view.changes() if change.path.startswith(self.prefix))
        return tuple(replace(change, path=self.relative(change.path)) for change in inside)

    def apply(self, entries: Mapping[str, Entry | None]) -> None:
        """Put files in the view; None deletes. They count as changes, and no write scope binds them."""
        self.view.apply({self.prefix + "/".join(split(path)): entry for path, entry in entries.items()})

    def revert_to(self, changes: Iterable[Change]) -> None:
        """Make these the only changes."""
        kept = {change.path: change.after for change in changes}
        others = [self.prefix + change.path for change in self.changes() if change.path not in kept]
        for path in others:
            self.view.applied.pop(path, None)
        self.view.restore(others)
        self.apply(kept)

    def reset(self) -> None:
        """Go back to the baseline, commits and caches included."""
        self.view.reset(keep=self._mount_points)
        self._renew_history()

    def remove(self) -> None:
        self.view.close()
        was_whole = self.exists(self.folder)
        (self.folder / MANIFEST).unlink(missing_ok=True)
        if was_whole and self.manifest.pool:
            pool.give(self.manifest.pool, self.folder)
        clear(self.folder)
        Tree(self.folder / "originals").remove()
        self._use.release()
        if self.folder.is_dir() and not any(self.folder.iterdir()):
            self.folder.rmdir()
        if self.manifest.state:
            pool.expire(self.manifest.state)

    def edited_dependencies(self) -> list[str]:
        """The changed files that lie among the installed dependencies."""
        overlay = self.view.overlay
        if not overlay.written():
            return []
        changed = (change.path for change in self.view.changes())
        return [self.relative(path) for path in changed if overlay.kind_of(path) == "dependencies"]

    @contextmanager
    def withholding(self, denied: Callable[[Iterable[str]], set[str]]) -> Iterator[None]:
        """Keep the files that `denied` picks out of the view for a while, and out of its history for good.

        A mask would do only under bubblewrap, and `git add` fails on a file that it can't read.
        """
        histories = {prefix: self._history_without(prefix, denied) for prefix in self.manifest.histories}
        if histories != self.manifest.histories:
            self.manifest = replace(self.manifest, histories=histories)
            self._renew_history()
            self.manifest.save(self.folder)
        paths = Counter(denied(self.view.files | self.view.applied.keys()))
        self._withhold(self.view.withheld + paths)
        try:
            yield
        finally:
            if self.exists(self.folder):
                self._withhold(self.view.withheld - paths)

    @classmethod
    def _finish(
        cls, folder: Path, manifest: WorkspaceManifest, listing: Listing, held: Listing, stamps: dict[str, int]
    ) -> Self:
        """Make the view the same as the baseline. `stamps` are those of an old view's files that need no change."""
        for prefix in set(held.repositories) - set(listing.repositories):
            Tree(folder / "base").delete(f"{prefix}.git")
        fresh = not (folder / "view").exists()
        if fresh:
            copy_folder(folder / "base", folder / "view")
            stamps = Tree(folder / "view").measure(stamper(), baseline.is_git)
        workspace = cls(folder, manifest, (listing, {path: stamps.get(path, 0) for path in listing.files}))
        if not fresh:
            workspace.view.reset()
            workspace._renew_history()
        for name, source in manifest.mounts.items():  # A back end that can mount puts the folder in the link's place.
            workspace.view.tree.write(manifest.prefix + name, Entry(os.fsencode(source), "link"))
        pool.save_index(folder, listing, workspace.view.stamps)
        manifest.save(folder)
        workspace.view.watch()
        return workspace

    def _history_without(self, prefix: str, denied: Callable[[Iterable[str]], set[str]]) -> agent_git.AgentGit:
        def pick(versions: agent_git.Versions) -> set[str]:
            return {path.removeprefix(prefix) for path in denied(prefix + path for path in versions)}

        base, history = self.view.base.root / prefix, self.manifest.histories[prefix]
        rewritten = agent_git.without(history, base, pick)
        if rewritten != history:
            git_settings.copy_index(self.top / prefix, base)
            agent_git.match_index(base, rewritten)
        return rewritten

    def _withhold(self, withheld: Counter[str]) -> None:
        if affected := list(self.view.withheld | withheld):
            # Noted before and after, so that a kill never makes a withheld file look deleted.
            atomic_write(self.folder / WITHHELD, json.dumps(affected).encode())
            self.view.withheld = withheld
            self.view.restore(affected)
            atomic_write(self.folder / WITHHELD, json.dumps(list(withheld)).encode())

    def _renew_history(self) -> None:
        """Replace each `.git` of the view with the baseline's."""
        self.view.tree.delete(".git")
        for prefix in {"", *self.manifest.histories}:
            if (known := self.view.base.root / prefix / ".git").is_dir() and not known.is_symlink():
                # Built aside and moved in whole, so that nothing is written through a link made meanwhile.
                fresh = self.folder / "git"
                Tree(fresh).remove()
                copy_folder(known, fresh)
                self.view.tree.move_in(fresh, f"{prefix}.git")


def _without(stamps: dict[str, int], paths: set[str]) -> dict[str, int]:
    return {path: stamp for path, stamp in stamps.items() if path not in paths}
