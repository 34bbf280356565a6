"""`doctor`'s proofs that the guard follows git: through a stash, and into each worktree."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snaffle.git import ask, git
from snaffle.harness import Harness
from snaffle.harness.borrowed import rule_files
from snaffle.harness.kept import KeptRules
from snaffle.rules.worktrees import in_every_worktree


def lost_in_a_stash(harness: Harness) -> list[str]:
    """The guards that go when the files do, tried on a copy of them."""
    with tempfile.TemporaryDirectory(prefix="snaffle-doctor-") as scratch:
        copy, state = Path(scratch).resolve() / "project", Path(scratch, "state")
        copy.mkdir()
        git(copy, "init", "--quiet")
        for name in rule_files(harness.root):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(harness.root / name, copy / name)
        before = Harness.load(copy, state)
        KeptRules(state, copy).update()
        git(copy, "clean", "--quiet", "-fdx")
        return _lacking(before, Harness.load(copy, state))


def faults_in_worktrees(harness: Harness) -> Iterator[tuple[Path, list[str]]]:
    """Each other worktree, with the guards that it lacks and an ordinary write that it would deny."""
    for tree in map(Path, in_every_worktree(str(harness.root))[1:]):
        if tree.is_dir():
            here, there = (harness.decide("Write", {"file_path": str(at / "file")}) for at in (harness.root, tree))
            denied = [there.reason] if there.action == "deny" != here.action else []
            yield tree, _lacking(harness, Harness.load(tree)) + denied


@contextmanager
def new_worktree(project: Path) -> Iterator[Path | None]:
    """The project's folder in an empty worktree, which is removed afterwards. None where there is no commit."""
    if not ask(project, "rev-parse", "--quiet", "--verify", "HEAD"):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="snaffle-doctor-", ignore_cleanup_errors=True) as scratch:
        top = Path(os.path.realpath(scratch), "worktree")
        git(project, "worktree", "add", "--quiet", "--detach", "--no-checkout", str(top))
        try:
            folder = top / ask(project, "rev-parse", "--show-prefix")
            folder.mkdir(parents=True, exist_ok=True)
            yield folder
        finally:
            git(project, "worktree", "remove", "--force", str(top))


def _lacking(wanted: Harness, found: Harness) -> list[str]:
    def guards(harness: Harness) -> list[str]:
        rules = [f"{rule.action} {rule.text}" for rule in harness.rules if rule.action != "allow"]
        return [*rules, *(f"the sensor {sensor.name}" for sensor in harness.sensors)]

    present = set(guards(found))
    return [f"It lacks {guard}." for guard in guards(wanted) if guard not in present]
