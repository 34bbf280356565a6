"""Git on the host: for the user's repository and snaffle's own, never for a folder that an agent has had.

The hook imports this, so it imports nothing slow.
"""

# ruff: noqa: B006 (no default is changed)

import os
import subprocess

from snaffle.errors import SandboxError
from snaffle.fast_imports import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from typing import IO

    Folder = str | os.PathLike[str]

NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
"""As `env`: none of the user's settings apply, so no filter of theirs is run."""
QUIET = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false")


def git(
    folder: "Folder",
    *arguments: str,
    stdin: "bytes | IO[bytes]" = b"",
    env: Mapping[str, str] = {},
    fine: "Container[int]" = (0,),
    seconds: float | None = None,
) -> bytes:
    """Git's output. Raises SandboxError unless its exit status is in `fine`."""
    # Inside a commit hook, GIT_DIR and its kin would point every call at the user's repository.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG_")}
    data, file = (stdin, None) if isinstance(stdin, bytes) else (None, stdin)
    try:
        done = subprocess.run(
            ["git", *QUIET, *arguments],
            cwd=folder,
            input=data,
            stdin=file,
            capture_output=True,
            env={**inherited, "GIT_NO_LAZY_FETCH": "1", **env},
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SandboxError(f"git could not be run: {error}") from error
    if done.returncode not in fine:
        command = next((word for word in arguments if word[:1] != "-" and "=" not in word), "")
        raise SandboxError(f"git {command} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def ask(folder: "Folder", *arguments: str, env: Mapping[str, str] = {}) -> str:
    """Git's answer, or nothing where there is no git, no repository or no such thing."""
    try:
        return os.fsdecode(git(folder, *arguments, env=env)).rstrip("\n")
    except SandboxError:
        return ""


def names(listing: str | bytes) -> list[str]:
    """The items of output that git gave with `-z`."""
    return [name for name in os.fsdecode(listing).split("\0") if name]


def uncommitted(folder: "Folder", *paths: str) -> dict[str, str]:
    """Each changed or untracked file, by its path from the top of the repository, with its `git status` code."""
    status = ask(folder, "--no-optional-locks", "status", "--porcelain", "-z", "-uall", "--no-renames", *paths)
    return {line[3:]: line[:2] for line in names(status)}


def tree_changes(folder: "Folder", old: str, new: str) -> dict[str, str]:
    """Each path that differs between two trees, with its new mode and id as `update-index --index-info` takes them."""
    fields = names(git(folder, "diff-tree", "-r", "-z", "--no-renames", old, new))
    changes = {}
    for line, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, blob, _ = line.split()
        changes[path] = f"{mode} {blob}"
    return changes


def listed(paths: "list[str] | set[str]") -> bytes:
    """Input for `-z --stdin`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))
