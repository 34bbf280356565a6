"""Bringing back what an agent did with git in its view: commits on any branch of any repository, and stashes.

The view's repository is the agent's, so git reads it only in the sandbox, and only a pack of objects comes out.
"""

import asyncio
import logging
import re
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from snaffle.errors import SandboxError
from snaffle.git import ask, names, uncommitted
from snaffle.text import some
from snaffle.workspace.agent_git import create_branch
from snaffle.workspace.copy import Workspace
from snaffle.workspace.replay import replay, revision_list, start_scratch

log = logging.getLogger(__name__)

PACK = ".git/return.pack"
LIST_TIPS = r"""
echo "$(git rev-parse -q --verify HEAD) head $(git symbolic-ref -q --short HEAD)"
git for-each-ref --format='%(objectname) branch %(refname:lstrip=2)' refs/heads
git stash list --format='%H stash'
git reflog --format=%gs | sed -n 's/^checkout: moving from \([0-9a-f]\{40,\}\) to .*/\1 detached/p'
"""
# Git merges a stash only into files that are staged.
POP = """
name=$(git stash list --format='%H %gd' | sed -n 's/^{stash} //p' | head -1); index=$(git write-tree) || exit
git add -u; git stash pop -q "$name"; status=$?
git read-tree "$index"; exit $status
"""
TIP = re.compile(r"(?m)^([0-9a-f]{40,64}) (head|branch|stash|detached) ?(\S*)$")


class Confined(Protocol):
    """The sandbox that a workspace is open in."""

    @property
    def workspace(self) -> Workspace: ...

    async def run(self, command: str, /, *, stdin: str = "") -> Any: ...

    def may_write(self, path: str, /) -> bool: ...


@dataclass(frozen=True)
class Delivery:
    branches: tuple[str, ...] = ()
    """The branches that were made in the project. One in a submodule has that folder and a colon before it."""
    problems: tuple[str, ...] = ()
    """Why the run's changes must not land as they are, in sentences."""


async def unstash(sandbox: Confined) -> None:
    """Take the user's uncommitted work out of any stash that the agent has left it in, where that merges."""
    workspace = sandbox.workspace
    for repository in _repositories(sandbox):
        while stash := await repository.stash_of_users_work():
            kept = await asyncio.to_thread(workspace.changes)
            if not await repository.pop(stash):
                await asyncio.to_thread(workspace.revert_to, kept)
                break


async def deliver(sandbox: Confined, branch: str) -> Delivery:
    """Put the agent's commits on branches of the real project, and say what keeps its changes from landing."""
    branches, problems = list[str](), list[str]()
    for repository in _repositories(sandbox):
        delivery = await repository.deliver(branch)
        branches += delivery.branches
        problems += delivery.problems
        if await repository.stash_of_users_work():
            problems.append("The agent left your uncommitted work in a stash, so its changes would remove that work.")
    workspace = sandbox.workspace
    if edited := await asyncio.to_thread(workspace.edited_dependencies):
        problems.append(f"The agent changed {some(edited)}, among your installed dependencies. Read that first.")
    for folder in map(workspace.relative, workspace.view.overlay.regenerated()):
        log.warning("What was built or installed in %s stays in the sandbox. Do that again here.", folder)
    return Delivery(tuple(branches), tuple(problems))


def _repositories(sandbox: Confined) -> list["AgentRepository"]:
    return [AgentRepository(sandbox, prefix) for prefix in sandbox.workspace.manifest.histories]


class AgentRepository:
    """One git repository of a view, with the user's own (`project`) and the baseline's copy (`base`)."""

    def __init__(self, sandbox: Confined, prefix: str) -> None:
        self.sandbox, self.workspace, self.prefix = sandbox, sandbox.workspace, prefix
        self.view = self.workspace.view.tree
        self.project = self.workspace.top / prefix
        self.base = self.workspace.view.base.root / prefix
        self.history = self.workspace.manifest.histories[prefix]

    async def run(self, script: str, stdin: str = "") -> Any:
        """Run a script in the agent's repository. Without its own `.git`, git would take one further up."""
        enter = f"cd {shlex.quote(str(self.project))} && [ -d .git ] || exit 0"
        return await self.sandbox.run(f"{enter}\n{script}", stdin=stdin)

    async def stash_of_users_work(self) -> str:
        """The newest stash that holds one of the user's uncommitted files, if that file has changed in the view."""
        try:
            self.view.open(f"{self.prefix}.git/logs/refs/stash").close()
        except OSError:
            return ""
        changed = await asyncio.to_thread(self.workspace.view.changed)
        at_risk = {path for path in uncommitted(self.base) if self.prefix + path in changed}
        for stash in (await self.run("git stash list --format=%H")).stdout.split():
            held = f"git diff --name-only --no-renames -z {stash}^ {stash}; git ls-tree -rz --name-only {stash}^3"
            if at_risk & set(names((await self.run(held)).stdout)):
                return str(stash)
        return ""

    async def pop(self, stash: str) -> bool:
        """Pop a stash, given by its id, and leave the index as it was. A conflict leaves its marks in the files."""
        return not (await self.run(POP.format(stash=stash))).status

    async def deliver(self, branch: str) -> Delivery:
        """Put all new commits on branches of the project."""
        tips = TIP.findall((await self.run(LIST_TIPS)).stdout)
        start, own_branch = self.history.start, self.history.branch
        if tips == [(start, "head", own_branch), (start, "branch", own_branch)]:
            return Delivery()
        listing = ask(self.base, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        branches = dict(line.split() for line in listing.splitlines())
        known = {start, *branches.values()} - {""}
        problems = tuple(
            f"The agent ended on the branch {name}, so its files are not changes to {own_branch or 'yours'}."
            for _, kind, name in tips
            if kind == "head" and branches.get(name, start) != start
        )
        new = [(commit, kind, name) for commit, kind, name in tips if commit not in known]
        if not new:
            return Delivery(problems=problems)
        wanted = revision_list((commit for commit, _, _ in new), known)
        packed = await self.run(f"git pack-objects -q --revs --stdout > {PACK}", wanted)
        try:
            if packed.status:
                raise SandboxError(packed.stderr.strip())
            with self.view.open(self.prefix + PACK) as pack:
                copies = await asyncio.to_thread(self._replay, pack, wanted)
        except (OSError, SandboxError) as error:
            return Delivery(problems=(*problems, f"The agent's commits could not be brought back: {error}"))
        returned = [(copies[commit], kind, name) for commit, kind, name in new if commit in copies]
        return Delivery(self._name(returned, branch), problems)

    def _name(self, tips: list[tuple[str, str, str]], branch: str) -> tuple[str, ...]:
        """Make a branch for each tip.

        A new branch keeps its name if that is free, and the rest are named after `branch`.
        """
        made: dict[str, str] = {}
        for number, (commit, kind, name) in enumerate(tips):
            if kind == "head":
                chosen = branch
            elif kind == "branch" and self._is_free(name, commit):
                chosen = name
            elif any(ask(self.project, "merge-base", commit, other) == commit for other in made.values()):
                continue
            else:
                chosen = f"{branch}-{re.sub(r'[^A-Za-z0-9_-]', '-', name) or f'{kind}-{number}'}"
                if chosen in made:
                    chosen += f"-{number}"
            create_branch(self.project, chosen, commit)
            made[chosen] = commit
        return tuple(f"{self.prefix[:-1]}:{name}" if self.prefix else name for name in made)

    def _is_free(self, name: str, commit: str) -> bool:
        """Whether a name hides no branch, tag or remote of the user's, and clashes with no folder of branches."""
        if not re.fullmatch(r"\w[\w./-]*", name) or ask(self.project, "check-ref-format", "--branch", name) != name:
            return False
        listing = ask(self.project, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)")
        taken = {line.split()[0] for line in listing.splitlines() if line != f"{name} {commit}"}
        reserved = {"refs", "heads", "tags", "remotes", *ask(self.project, "remote").split()}
        clashes = (f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/") for other in taken)
        return name.partition("/")[0] not in reserved and not name.endswith("HEAD") and not any(clashes)

    def _replay(self, pack: IO[bytes], wanted: str) -> dict[str, str]:
        with tempfile.TemporaryDirectory(dir=self.workspace.folder) as scratch:
            start_scratch(Path(scratch), self.project, self.base)
            return replay(pack, wanted, Path(scratch), self.project, self.history.originals, self._may_change)

    def _may_change(self, path: str) -> bool:
        path = self.prefix + path
        withheld = self.workspace.hides(path) or path in self.workspace.manifest.secrets
        return not withheld and self.sandbox.may_write(self.workspace.relative(path))
