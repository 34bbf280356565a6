"""Which paths outside its view a sandbox may read, and which paths inside those are masked."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from snaffle.errors import InputError
from snaffle.rules import Policy
from snaffle.sandbox import toolchains
from snaffle.sandbox.path_policy import ANY_NAME, Confinement, denies_reading, start_of
from snaffle.workspace.copy import Workspace
from snaffle.workspace.copying import is_tool_folder

# Settings of package managers, which often hold a registry's password although everyone may read them.
SYSTEM_SECRETS = ("/etc/pip.conf", "/etc/npmrc", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/environment")


def requested(workspace: Workspace, confinement: Confinement) -> list[Path]:
    """The absolute paths of `scope.read`."""
    paths = [Path(os.path.normpath(workspace.path / Path(entry).expanduser())) for entry in confinement.read]
    for path in paths:
        if path == path.parent or path.parts[1] in ("proc", "dev"):
            raise InputError(f'scope.read: "{path}" would undo the sandbox. Name the folders that tools need.')
    return paths


def access(workspace: Workspace, policy: Policy | None, extra: list[Path]) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    """The readable paths, and the masked ones inside them or inside mounted folders."""
    project, manifest = workspace.top, workspace.manifest
    wanted = {path for path in (*toolchains.folders(workspace), *extra) if path.exists()}
    # A link in a readable folder works only if its target is readable too.
    real = {path: path.resolve() for path in wanted}
    real |= {target: target for target in real.values()}
    # A hidden folder around the project, such as the folder of a demo, does not hide the toolchains in it.
    closed = [project, *(path for path in manifest.hidden if path not in project.parents)]
    shown = {path for path, target in real.items() if not _within(path, closed) and not _within(target, closed)}
    # What a task was given by name is no secret, even where it lies beside its graders.
    given = {path: path for path in (*manifest.shown, *manifest.mounts.values()) if path.exists()}
    real |= given
    shown |= given.keys()
    roots = {path: real[path] for path in shown if not _covered(path, shown)}
    mounted = [project / path for path in manifest.mounted]
    roots |= {path: path for path in mounted}

    secrets = {project, *manifest.hidden, *_system_secrets()}
    secrets |= {project / path for path in manifest.secrets}
    if policy and denies_reading(policy):
        data = [path for path in mounted if not is_tool_folder(path)]
        secrets |= set(_denied(policy, list(roots.values()), [*(real[p] for p in extra if p in real), *data]))
    masked = {
        root / secret.relative_to(target)
        for root, target in roots.items()
        for secret in secrets
        if _within(secret, [target]) and secret.exists()
    }
    # The view is mounted over any mask around it, so such a mask does not stand for those in mounted folders.
    outermost = masked - {
        path
        for path in masked
        for top in path.parents
        if top in masked and (project in top.parents or project not in path.parents)
    }
    return tuple(sorted(roots.keys() - mounted)), tuple(sorted(outermost))


def _within(path: Path, tops: Iterable[Path]) -> bool:
    # Path.is_relative_to is many times slower, and this runs for every pair at every start.
    return f"{path}/".startswith(tuple(f"{top}/" for top in tops))


def _covered(path: Path, shown: set[Path]) -> bool:
    """Whether a readable folder above a path shows it already.

    None above the home folder does, as that starts empty.
    """
    home = Path.home()
    return any(top in shown and not (top in home.parents and _within(path, [home])) for top in path.parents)


@cache
def _system_secrets() -> list[Path]:
    """The system's private files that this user can read. Root owns them, so it needs no capability for that."""

    def private(folder: str, depth: int) -> Iterator[Path]:
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if not entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH:
                    if os.access(entry, os.R_OK):
                        yield Path(entry.path)
                elif depth and entry.is_dir(follow_symlinks=False):
                    yield from private(entry.path, depth - 1)

    return [path.resolve() for path in (*map(Path, SYSTEM_SECRETS), *private("/etc", 3))]


def _denied(policy: Policy, roots: list[Path], searched: list[Path]) -> Iterator[Path]:
    """The paths that a rule keeps from being read.

    Outside `searched`, only the places that a rule names are looked at.
    """
    yield from (root for root in roots if _closed(policy, root))
    named = (start_of(policy, rule.pattern) for rule in policy.rules if rule.action == "deny" and rule.tool == "Read")
    pending = [*searched, *(path for path in named if _within(path, roots))]
    while pending:
        path = pending.pop()
        if path.is_symlink():
            continue
        if _closed(policy, path):
            yield path
        elif path.is_dir() and path != policy.project:
            with suppress(OSError):
                pending += path.iterdir()


def _closed(policy: Policy, path: Path) -> bool:
    return policy.unreadable(path) or (path.is_dir() and policy.unreadable(path / ANY_NAME))
