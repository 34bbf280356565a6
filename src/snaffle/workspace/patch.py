"""Changes that did not land, as a patch that the user can apply."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from snaffle.errors import SandboxError
from snaffle.files import atomic_write
from snaffle.git import ask, git, listed, names
from snaffle.workspace.diff import file_diff
from snaffle.workspace.journal import LARGE_FILES
from snaffle.workspace.project_tree import is_safe
from snaffle.workspace.tree import Change

UNFILTERED = ("--git-dir=/dev/null", "-c", "core.autocrlf=false")


def write_patch(changes: Iterable[Change], patch: Path, project: Path) -> Path:
    """Write changes as a patch. What a patch can't hold, large files and permissions, goes in a script beside it."""
    # In a sub-folder, git reads a patch's paths from the top of the repository, and skips the rest in silence.
    prefix = ask(project, "rev-parse", "--show-prefix")
    patch.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    commands = []
    # Deletions first, so that git knows when a file makes way for a folder.
    ordered = sorted((each for each in changes if is_safe(each.path)), key=lambda each: (bool(each.after), each.path))
    with os.fdopen(os.open(patch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        for change in ordered:
            before, after = change.before and change.before.loaded(), change.after and change.after.loaded()
            if (before and before.stored) or (after and after.stored):
                commands += _replacing(Change(change.path, before, after), patch.parent / LARGE_FILES)
            else:
                file.write(file_diff(prefix + change.path, before, after).encode())
            if after and after.permissions is not None:
                commands.append(f"chmod {after.permissions:o} {shlex.quote(f'./{change.path}')}")
    script = patch.with_suffix(".sh")
    script.unlink(missing_ok=True)
    if commands or _any_filtered(project, [change.path for change in ordered]):
        start = ["set -e", f"cd {shlex.quote(str(project))}"]
        if patch.stat().st_size:
            top = "./" + "../" * prefix.count("/")
            start.append(shlex.join(["git", "-C", top, *UNFILTERED, "apply", str(patch)]))
        atomic_write(script, os.fsencode("\n".join([*start, *commands, ""])))
    return patch


def how_to_take(patch: Path) -> str:
    """The command that applies a patch, in the project's folder."""
    script = patch.with_suffix(".sh")
    return shlex.join(["sh", str(script)] if script.exists() else ["git", "apply", str(patch)])


def remove_patch(patch: Path) -> None:
    patch.unlink(missing_ok=True)
    patch.with_suffix(".sh").unlink(missing_ok=True)


def _any_filtered(project: Path, paths: list[str]) -> bool:
    """Whether a git filter applies to one of the paths.

    `git apply` would then patch its filtered form, not the file.
    """
    with suppress(SandboxError):
        attributes = ("filter", "ident", "working-tree-encoding")
        found = names(git(project, "check-attr", "-z", "--stdin", *attributes, stdin=listed(paths)))
        return any(value not in ("unspecified", "unset") for value in found[2::3])
    return False


def _replacing(change: Change, folder: Path) -> list[str]:
    """Commands that replace a large file. They stop if the user has changed it."""
    place = shlex.quote(f"./{change.path}")
    versions = []
    for number, entry in enumerate((change.before, change.after)):
        if entry and not entry.stored:
            file = folder / f"{os.urandom(8).hex()}-{number}"
            atomic_write(file, entry.content)
            versions.append(shlex.quote(str(file)))
        else:
            versions.append(shlex.quote(entry.kept_in(folder).stored) if entry else "")
    old, new = versions
    commands = [f"cmp {old} {place}", f"rm {place}"] if old else [f"test ! -e {place}"]
    if change.after and change.after.mode == "link":
        commands.append(f"ln -s -- {shlex.quote(os.fsdecode(change.after.content))} {place}")
    elif change.after:
        commands += [f"mkdir -p {shlex.quote(f'./{Path(change.path).parent}')}", f"cat {new} > {place}"]
        if change.after.mode == "executable":
            commands.append(f"chmod +x {place}")
    return commands
