"""Copying an agent's commits onto the user's real history, without the changes that it may not make."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from snaffle.git import ask, git, listed, tree_changes
from snaffle.workspace.agent_git import start_repository
from snaffle.workspace.tree import PathTest

AUTHORSHIP = {
    "GIT_AUTHOR_NAME": "%an",
    "GIT_AUTHOR_EMAIL": "%ae",
    "GIT_AUTHOR_DATE": "%aI",
    "GIT_COMMITTER_NAME": "%cn",
    "GIT_COMMITTER_EMAIL": "%ce",
    "GIT_COMMITTER_DATE": "%cI",
}


def replay(
    pack: IO[bytes], revisions: str, scratch: Path, project: Path, originals: Mapping[str, str], keep: PathTest
) -> dict[str, str]:
    """Bring the commits of a pack into the project's objects, and return the id that each has there.

    The work is done in `scratch`, so that only the paths which `keep` accepts enter the project. `originals` has the
    real commit for each rewritten one of the baseline.
    """
    git(scratch, "index-pack", "--stdin", "--strict", stdin=pack)
    listing = git(scratch, "rev-list", "--reverse", "--topo-order", "--parents", "--stdin", stdin=revisions.encode())
    copies, known = dict[str, str](), set[str]()
    for line in listing.decode().splitlines():
        commit, *parents = line.split()
        real = [copies.get(parent) or originals.get(parent, parent) for parent in parents]
        known.update(originals.get(parent, parent) for parent in parents if parent not in copies)
        copies[commit] = _rebuilt(scratch, commit, parents, real, keep)
    if copies:
        wanted = revision_list(copies.values(), known).encode()
        name = git(scratch, "pack-objects", "-q", "--revs", "kept", stdin=wanted).decode().strip()
        with (scratch / f"kept-{name}.pack").open("rb") as kept:
            git(project, "unpack-objects", "-q", stdin=kept)
    return copies


def revision_list(wanted: Iterable[str], known: Iterable[str]) -> str:
    """Git's input for the commits that `wanted` reach and `known` do not."""
    return "".join(f"{commit}\n" for commit in wanted) + "".join(f"^{commit}\n" for commit in known)


def start_scratch(scratch: Path, project: Path, base: Path) -> None:
    """Make a repository that can read the objects of the baseline and of the project."""

    def in_both(name: str) -> list[Path]:
        return [base / ".git" / name, project / ask(project, "rev-parse", "--git-path", name)]

    start_repository(scratch, "", ask(project, "rev-parse", "--show-object-format"))
    (scratch / ".git/objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, in_both("objects"))))
    if shallow := b"".join(file.read_bytes() for file in in_both("shallow") if file.is_file()):
        (scratch / ".git/shallow").write_bytes(shallow)


def _rebuilt(scratch: Path, commit: str, parents: list[str], real: list[str], keep: PathTest) -> str:
    """The commit on its real parents, without changes that `keep` refuses. If there are none, it may stay as it is."""
    starts = parents or [git(scratch, "mktree").decode().strip()]
    edits, *others = (tree_changes(scratch, start, commit) for start in starts)
    # What a merge takes from another parent is not its own change.
    refused = {path for path in edits if not keep(path) and all(path in other for other in others)}
    if real == parents and not refused:
        return commit
    git(scratch, "read-tree", real[0] if real else "--empty")
    index = [f"{entry}\t{path}" for path, entry in edits.items() if path not in refused]
    git(scratch, "update-index", "-z", "--index-info", stdin=listed(index))
    tree = git(scratch, "write-tree").decode().strip()
    message = git(scratch, "cat-file", "commit", commit).partition(b"\n\n")[2]
    values = ask(scratch, "log", "-1", "--no-show-signature", "--format=" + "%x00".join(AUTHORSHIP.values()), commit)
    env = dict(zip(AUTHORSHIP, values.split("\0"), strict=True))
    flags = (word for parent in real for word in ("-p", parent))
    return git(scratch, "commit-tree", "--no-gpg-sign", tree, *flags, stdin=message, env=env).decode().strip()
