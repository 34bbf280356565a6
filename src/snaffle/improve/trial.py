"""Trials: runs of candidate harnesses, each with its grade and what can be told about it without one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from snaffle.errors import OverBudgetError
from snaffle.improve.edits.edit import Candidate
from snaffle.jobs.run_cache import RunCache
from snaffle.jobs.workers import together
from snaffle.run import Run
from snaffle.run.grading import Grade
from snaffle.run.retry_loop import FRESH_START
from snaffle.sensors.deliverable import deliverable, language_of, named_files
from snaffle.task import Task
from snaffle.trace import ToolResult

SHORT_ANSWER = 200
TRIES = 3
"""How often a run that the provider fails is made."""
SAMPLES_APART = 1000
NUMBER = re.compile(rb"-?[\d.,]+")
# The harness may have written such a line itself, so it counts only if its variable is used.
LOADING = re.compile(r"^(\w+) = .*open\(.*\n", re.MULTILINE)
# An SQL query, or a search of the folder.
UNNAMED_READING = re.compile(r"(?i:\bfrom\s+[\w\".]++(?!\s+import))|\*\.\w|glob|listdir|walk")


@dataclass(frozen=True)
class Trial:
    task: Task
    candidate: Candidate
    run: Run
    grade: Grade | None = None
    """None for a task without one, and in a blind search."""
    unanswered: bool = False
    """The provider failed the run, so it has no score."""

    @cached_property
    def deliverable(self) -> tuple[tuple[str, bytes], ...]:
        """The files that it changed or, for a task that asks for none, its answer. Empty if it has nothing."""
        files = {each.path: each.after.content if each.after else b"(deleted)" for each in self.run.changes}
        # In a container the work may lie outside the workspace.
        answers = self.task.environment.contained or self.candidate.harness.settings.agent.startswith("command:")
        if not files and (answers or not (self.wanted or self.task.project_commit)):
            files = {"answer": self.run.output.encode()}
        return tuple((path, content.strip()) for path, content in files.items() if content.strip())

    @cached_property
    def inputs(self) -> list[str]:
        """The task's own files, or those of the project that it names."""
        if self.task.files is not None:
            return [*self.task.files, *self.task.environment.mounts]
        return [name for name in named_files(self.task.instruction) if (self.candidate.harness.root / name).exists()]

    @cached_property
    def wanted(self) -> str:
        return deliverable(self.task.instruction, self.inputs)

    @property
    def passed(self) -> bool:
        return self.run.succeeded and bool(self.deliverable or self.task.check)

    @cached_property
    def grounded(self) -> bool:
        """Whether the answer is no guess: one about data came from the data, and a number from a program."""
        is_data = not any(map(language_of, [self.wanted, *self.run.changed]))
        is_short = sum(len(content) for _, content in self.deliverable) <= SHORT_ANSWER
        if not (is_data and is_short) or self.candidate.harness.settings.agent.startswith("command:"):
            return True
        starts = [number for number, event in enumerate(self.run.trace) if event == FRESH_START]
        last_attempt = self.run.trace[max(starts, default=0) :]
        results = [event for event in last_attempt if isinstance(event, ToolResult) and not event.failed]
        if self.inputs:
            return any(map(self._uses_inputs, results))
        is_number = any(NUMBER.fullmatch(content) for _, content in self.deliverable)
        return not is_number or any(result.call.tool == "Bash" for result in results)

    @property
    def sound(self) -> bool:
        return self.passed and self.grounded

    @property
    def standing(self) -> tuple[bool, bool, bool]:
        return self.sound, self.passed, bool(self.deliverable)

    @property
    def score(self) -> float:
        return self.grade.score if self.grade else float(self.sound)

    @property
    def solved(self) -> bool:
        return self.score == 1

    @property
    def is_perfect(self) -> bool:
        """Whether no other run could beat it. Without a grade, a judge may always prefer another."""
        return bool(self.grade and self.grade.passed)

    @property
    def rank(self) -> tuple[float, tuple[bool, bool, bool]]:
        return self.score, self.standing

    @property
    def corrections(self) -> int:
        checks = sum(verdict.kind == "check" for verdict in self.run.verdicts)
        return max(checks - 1, self.run.trace.count(FRESH_START))

    def _uses_inputs(self, result: ToolResult) -> bool:
        if result.call.tool != "Bash":
            # Part of a file is no ground for an answer about all of it.
            return result.call.tool not in ("Write", "Glob", "Skill") and not result.cut
        command = result.call.input["command"]
        if loaded := LOADING.search(command):
            return bool(re.search(rf"\b{loaded[1]}\b|open\(", command[loaded.end() :]))
        return bool(UNNAMED_READING.search(command)) or any(PurePosixPath(n).name in command for n in self.inputs)


@dataclass(frozen=True)
class Trials:
    """Makes the trials of one job. A harness is known by its content, so equal candidates share a run."""

    runs: RunCache
    base: Candidate
    blind: bool = False
    most: int | None = None
    """The number of runs after which no more are made."""
    _asked: set[tuple[str, str, int]] = field(default_factory=set)

    @property
    def small(self) -> bool:
        return not self.runs.runner.model.profile.takes_advice

    async def on(self, tasks: Sequence[Task], candidate: Candidate) -> list[Trial]:
        return await together(self.of(task, candidate) for task in tasks)

    async def of(self, task: Task, candidate: Candidate, sample: int = 0) -> Trial:
        key = task.id, candidate.harness.id, sample
        if self.most is not None and key not in self._asked and len(self._asked) >= self.most:
            raise OverBudgetError("search", f"{self.most} runs")
        self._asked.add(key)
        role = "base" if candidate.harness == self.base.harness else "candidate"
        for again in range(TRIES):
            run = await self.runs.run(
                task.blind(), candidate.harness, role, sample + again * SAMPLES_APART, candidate.name
            )
            if not self.runs.is_unanswered(run):
                return await self.assess(task, candidate, run)
        return Trial(task.blind(), candidate, run, unanswered=True)

    async def assess(self, task: Task, candidate: Candidate, run: Run) -> Trial:
        """The trial of a run. It is graded under the base harness, without the scripts that helped to make it."""
        trial = Trial(task.blind(), candidate, run)
        if self.blind or not task.graded:
            return trial
        answered = run.output.strip() and (task.expected or self.runs.scorer)
        if run.status == "failed" or not (run.changes or trial.deliverable or answered):
            return replace(trial, grade=Grade(0.0))
        return replace(trial, grade=await self.runs.grade(task, self.base.harness, run))


@dataclass(frozen=True)
class TaskRuns:
    """What a report shows of one task."""

    before: Trial
    after: Trial
    """On a sealed task the frozen harness's run, and on a learn task the latest of the best harness."""
    best: Trial
    """The run whose deliverable is kept."""
