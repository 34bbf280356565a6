"""The roles that a model plays in a search. Each is an ordinary sandboxed run that reads its evidence as files."""

import asyncio
import logging
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import TypeVar

import tomlkit

from snaffle.harness import Harness
from snaffle.improve.edits.edit import Candidate
from snaffle.improve.trial import Trial
from snaffle.jobs.roles import NoAnswerError, consult
from snaffle.jobs.run_cache import RunCache
from snaffle.models import plain_agent
from snaffle.run import Run
from snaffle.run.workspaces import open_workspace, work_folder
from snaffle.task import Environment, Task
from snaffle.workspace.tree import Tree

log = logging.getLogger(__name__)

T = TypeVar("T")
Files = Mapping[str, bytes]

EDITORS = ("general editor", "domain editor")
PROMPTS = {
    "general editor": ("general", "evidence", "editing"),
    "domain editor": ("domain", "evidence", "editing"),
    "composer": ("composer", "evidence", "editing"),
    "reflector": ("reflector", "evidence"),
    "selector": ("selector",),
    "judge": ("selector",),
}
REPOSITORY, VALIDATOR = "repository", ".validator/snaffle"
"""Where a role finds folders of this machine."""
CALLS = 40
PATIENCE = 3


class Roles:
    def __init__(
        self, runs: RunCache, base: Candidate, without: Collection[str] = (), python: bool = False, commit: str = ""
    ) -> None:
        """The roles for a search from `base`.

        With `python` the roles can read what the agent wrote with it.
        `commit` is the state of the project that editors see: one from before every sealed task was done.
        """
        self.runs, self.base, self.commit, self._python = runs, base, commit, python
        self.dropped: dict[str, str] = {}
        self.rejections: list[str] = []
        self._failures: Counter[str] = Counter()
        self._without = without
        if not runs.runner.model.profile.tool_calls:
            self.dropped = dict.fromkeys(PROMPTS, "the model is too small to play them. --editor-model names another")
        settings = {
            "agent": plain_agent(runs.runner.model),
            "budget": {"calls": CALLS},
            "watch": {"deliverable": False, "tests": False},
            "sandbox": base.harness.settings.sandbox.model_dump(),
        }
        self._harness = Harness.from_files({"snaffle.toml": tomlkit.dumps(settings).encode()}, base.harness.root)

    @property
    def editors(self) -> list[str]:
        if "model-editors" in self._without or not self.runs.runner.model.profile.tool_calls:
            return []
        return [role for role in EDITORS if role.replace(" ", "-") not in self._without]

    def can_play(self, role: str) -> bool:
        return role not in self.dropped

    def project_of(self, trials: Sequence[Trial]) -> Task | None:
        """The project as those who edit or reflect may see it, if any of these runs worked on it."""
        tasks = [trial.task for trial in trials if trial.task.files is None]
        if tasks and self.commit:
            return replace(tasks[0], project_commit=self.commit, uncommitted={})
        return tasks[0] if tasks else None

    async def consult(
        self,
        role: str,
        subject: str,
        files: Files,
        read: Callable[[Files], T],
        *,
        sample: int = 0,
        project: Task | None = None,
        mounts: Mapping[str, str] = {},
    ) -> T | None:
        """What `read` makes of the files that the role leaves, or None. An InputError earns the role one retry.

        `project` is a task whose starting state the role gets a read-only copy of. `mounts` hold Python packages.
        """
        prompts = resources.files("snaffle.improve") / "prompts"
        instruction = "\n".join((prompts / f"{name}.md").read_text(encoding="utf-8") for name in PROMPTS[role])
        if "editing" in PROMPTS[role] and self.base.locked:
            instruction += (
                f"\nIn this job, leave these components as they are: {', '.join(sorted(self.base.locked))}.\n"
            )
        task = Task(
            instruction, subject, files, environment=Environment(python=self._python or bool(mounts), mounts=mounts)
        )

        def correction(asked: Task, run: Run, objection: str) -> Task:
            self.reject(role, subject, objection)
            again = f"{instruction}\nYour work was rejected. Correct it:\n{objection}"
            return replace(asked, instruction=again, files=_files_after(asked, run))

        # Which try is the third failure depends on timing. A resumed job must not pass over one that it made.
        name = self.runs.runner.identify(task, self._harness, role, sample)
        if not self.can_play(role) and not self.runs.runner.store.get(name):
            return None
        try:
            play = partial(self._play, role, sample, project)
            answer = await consult(play, task, lambda asked, run: read(_files_after(asked, run)), correction)
        except NoAnswerError:
            self._failures[role] += 1
            if self._failures[role] >= PATIENCE and self.can_play(role):
                self.dropped[role] = f"it produced nothing valid {PATIENCE} times in a row"
                log.info("Dropped the %s: %s.", role, self.dropped[role])
            return None
        self._failures[role] = 0
        return answer

    def reject(self, role: str, subject: str, reason: str) -> None:
        self.rejections.append(f"{role} on {subject}: {reason}")

    async def _play(self, role: str, sample: int, project: Task | None, task: Task) -> Run:
        if not project:
            return await self.runs.run(task, self._harness, role, sample)
        runner = self.runs.runner
        folder = work_folder(runner.store, f"{runner.identify(task, self._harness, role, sample)}-{REPOSITORY}")
        environment = replace(task.environment, mounts={**task.environment.mounts, REPOSITORY: str(folder)})
        around = partial(self._repository, project, folder)
        return await self.runs.run(replace(task, environment=environment), self._harness, role, sample, around=around)

    @asynccontextmanager
    async def _repository(self, task: Task, folder: Path) -> AsyncIterator[None]:
        """The files that an agent would start with, but for the history and what the rules keep from it."""
        harness, runner = self.base.harness, self.runs.runner
        hidden = (*runner.hidden, runner.store.folder)
        workspace = await open_workspace(folder.with_suffix(".source"), task, harness, hidden)

        def copy() -> None:
            Tree(folder).remove()
            folder.mkdir()
            for name in workspace.files:
                if not harness.policy.unreadable(harness.root / name):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(
                        workspace.view.base.root / workspace.prefix / name, folder / name, follow_symlinks=False
                    )

        try:
            await asyncio.to_thread(copy)
            yield
        finally:
            await asyncio.to_thread(workspace.remove)
            await asyncio.to_thread(Tree(folder).remove)


def _files_after(task: Task, run: Run) -> dict[str, bytes]:
    files = {path: content for path, content in (task.files or {}).items() if path not in run.changed}
    return files | {change.path: change.after.content for change in run.changes if change.after}
