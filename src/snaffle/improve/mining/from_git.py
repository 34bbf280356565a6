"""Past commits as tasks: the parent is the workspace, and the commit's tests are the hidden grade."""

import asyncio
import logging
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from snaffle.errors import InputError, SandboxError
from snaffle.harness import Harness
from snaffle.improve.mining.behaviours import MOST_BEHAVIOURS, behaviours
from snaffle.improve.mining.commits import Commit, history, is_test
from snaffle.improve.mining.copies import InstalledCopies
from snaffle.improve.mining.failures import TestId, failed_tests, leaving_out
from snaffle.improve.mining.instruction import description, instruction
from snaffle.improve.mining.needs import PRIVATE, Needs
from snaffle.improve.mining.results import MinedTasks, Skipped
from snaffle.improve.mining.rewriting import IssueWriter
from snaffle.improve.mining.source import sides
from snaffle.improve.mining.suites import hidden_tests
from snaffle.jobs.workers import together
from snaffle.run.grading import run_grader
from snaffle.run.workspaces import open_workspace
from snaffle.sandbox import Backend, Result
from snaffle.secrets import redact
from snaffle.sensors.weakened_tests import TEST_FILE
from snaffle.task import Task
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Entry

log = logging.getLogger(__name__)

MAX_FILES = 200
MOST_TRIES = 4
MAX_TEST_BYTES = 16 * 2**20
NO_TESTS = "it changes no test that snaffle knows how to run"
TERSE = "its message says too little"
NO_TESTS_RAN = 5
"""pytest's exit status."""
TOO_SLOW = "its tests take longer than [sandbox] seconds in snaffle.toml allows"


@dataclass
class GitMiner:
    harness: Harness
    backend: Backend
    state: Path
    test_command: str | None = None
    max_lines: int = 400
    workers: int = 2
    writer: IssueWriter | None = None
    found: MinedTasks = field(default_factory=MinedTasks)
    """The tasks so far, the newest first. It grows as the work goes, so that an interruption loses nothing."""
    _copies: InstalledCopies | None = field(default=None, init=False)

    async def mine(self, revisions: str, *, limit: int, most_commits: int) -> None:
        commits = history(self.harness.root, revisions, most_commits)
        order: dict[str, int] = {}
        running: set[str] = set()

        async def work() -> None:
            while len(self.found.tasks) + len(running) < limit and (commit := next(commits, None)):
                order[commit.hash[:12]] = len(order)
                running.add(commit.hash)
                try:
                    outcome = await self._examine(commit)
                except (InputError, SandboxError) as error:  # Such as a partial clone that lacks this commit's files.
                    if self.writer and error is self.writer.questioner.job.workers.stopped:
                        raise  # A wrong key is no fault of this commit.
                    outcome = Skipped(commit.hash[:12], "its tests could not be started", str(error))
                finally:
                    running.remove(commit.hash)
                if isinstance(outcome, Task):
                    self.found.tasks.append(outcome)
                    self.found.tasks.sort(key=lambda task: order[task.id])
                    log.info("Task %d, %s: %s", len(self.found.tasks), outcome.id, commit.message.partition("\n")[0])
                else:
                    self.found.skipped.append(outcome)

        await together(work() for _ in range(self.workers))

    def mined(self) -> MinedTasks:
        """The tasks, the oldest first and the newer half sealed: a later workspace holds all earlier solutions."""
        tasks = self.found.tasks[::-1]
        learn = (len(tasks) + 1) // 2
        placed = [replace(task, split="learn" if place < learn else "sealed") for place, task in enumerate(tasks)]
        return MinedTasks(placed, self.found.skipped)

    async def _examine(self, commit: Commit) -> Task | Skipped:
        name, needs = commit.hash[:12], Needs(commit)
        if reason := self._objection(commit):
            return Skipped(name, reason, unfair=reason == TERSE)
        if reason := needs.unfair():
            return Skipped(name, reason, unfair=True)
        if not hidden_tests(commit, self.test_command, needs.private_files):
            return Skipped(name, PRIVATE, unfair=True)
        log.info("Testing %s, with and without its change.", name)
        outcome = await self._verified(commit, needs)
        if isinstance(outcome, Skipped):
            return outcome
        task, failed = outcome
        checked = behaviours(needs, failed)
        if len(checked) > MOST_BEHAVIOURS:
            return Skipped(name, f"its tests demand more than {MOST_BEHAVIOURS} new behaviours", unfair=True)
        described = description(commit)
        if self.writer:
            described = await self.writer.write(commit, described)
        if not described:
            return Skipped(name, TERSE, unfair=True)
        return replace(task, instruction=instruction(described, needs, checked))

    def _objection(self, commit: Commit) -> str:
        """Why a commit can't be a task, with the cheapest questions first."""
        if not any(is_test(path) or path.endswith(".rs") for path in commit.lines):
            return NO_TESTS
        if not commit.size:
            return "it changes no code"
        if commit.size > self.max_lines:
            return f"it changes more than {self.max_lines:,} lines of code (--max-lines)"
        if len(commit.lines) > MAX_FILES:
            return f"it changes more than {MAX_FILES} files"
        if not all(path.isprintable() and "\\" not in path for path in commit.lines):
            return "a task can't hold the name of one of its files"
        if not (tests := hidden_tests(commit, self.test_command)):
            return NO_TESTS
        if sum(map(len, tests.files.values())) > MAX_TEST_BYTES:
            return f"its tests are larger than {MAX_TEST_BYTES // 2**20} MiB"
        return "" if self.writer or description(commit) else TERSE

    async def _verified(self, commit: Commit, needs: Needs) -> tuple[Task, list[TestId]] | Skipped:
        """A task whose grade passes twice with the fix and fails twice without it, and the tests that fail."""
        solution = {change.path: change.after for change in commit.solution}
        left_out = list(needs.private_tests)
        make = partial(self._task, needs, await self._installed_copies(commit))
        task, passes = make(left_out), 0
        for _ in range(MOST_TRIES):
            after = await self._grade(task, solution)
            # With the fix in place, a test that fails is flaky, or needs something that is not here.
            left_out += _failed(after)
            task, tried, passes = make(left_out), task, 0 if after.status else passes + 1
            if passes == 2 or (after.status and task == tried):
                break
        if after.timed_out:
            return Skipped(task.id, TOO_SLOW)
        if after.status == NO_TESTS_RAN and needs.private_tests:
            return Skipped(task.id, PRIVATE, unfair=True)
        if after.status:
            return Skipped(task.id, "its tests fail even with the commit", _last_lines(after))
        if passes < 2:
            return Skipped(task.id, "its tests are flaky", unfair=True)
        # Tests that failed by chance, or on a busy machine, would make a task that doing nothing passes.
        for _ in range(2):
            before = await self._grade(task, {})
            if before.timed_out:
                return Skipped(task.id, TOO_SLOW)
            if not before.status and (needs.private_tests or needs.private_files):
                return Skipped(task.id, PRIVATE, unfair=True)
            if not before.status:
                return Skipped(task.id, "its tests pass even without the commit")
            task = make(left_out, _retuned(commit, _failed(before)))
        return task, _failed(before)

    def _task(
        self, needs: Needs, hidden: tuple[str, ...], left_out: Sequence[TestId], unused: Sequence[str] = ()
    ) -> Task:
        commit = needs.commit
        tests = hidden_tests(commit, self.test_command, [*needs.private_files, *unused])
        assert tests
        return Task(
            commit.message,
            commit.hash[:12],
            project_commit=commit.parent,
            grade=leaving_out(tests.command, left_out),
            grade_files=tests.files,
            hidden_paths=hidden,
            extra={"solved_by": commit.hash} | ({"left_out": list(map(str, left_out))} if left_out else {}),
        )

    async def _installed_copies(self, commit: Commit) -> tuple[str, ...]:
        if not self._copies:
            workspace = await self._workspace(Task("", project_commit=commit.parent))
            self._copies = InstalledCopies(self.harness.root, list(workspace.mounted))
            await asyncio.to_thread(workspace.remove)
        return self._copies.of(commit)

    async def _grade(self, task: Task, deliverable: Mapping[str, Entry | None]) -> Result:
        """Run the grade just as a job will on an agent's work."""
        return (await run_grader(self.backend, await self._workspace(task), task, self.harness, deliverable)).result

    async def _workspace(self, task: Task) -> Workspace:
        return await open_workspace(
            self.state / "work" / f"mining-{uuid.uuid4().hex}", task, self.harness, [self.state]
        )


def _failed(result: Result) -> list[TestId]:
    return failed_tests(f"{result.stdout}\n{result.stderr}") if result.status else []


def _retuned(commit: Commit, failed: Sequence[TestId]) -> list[str]:
    """The test files in which the commit only moved numbers to suit its own fix, as in a limit on a bundle's size."""
    if not failed or not all(test.file for test in failed):
        return []
    return [
        change.path
        for change in commit.tests
        if TEST_FILE.search(change.path)
        and not any(f"/{change.path}".endswith(f"/{test.file}") for test in failed)
        and len({re.sub(r"[\d\s_.]", "", code) for code in sides(change)}) == 1
    ]


def _last_lines(result: Result) -> str:
    lines = [line[:200] for line in f"{result.stdout}\n{result.stderr}".splitlines() if line.strip()]
    return redact("\n".join(lines[-8:]))
