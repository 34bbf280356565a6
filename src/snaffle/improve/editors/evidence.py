"""What an editor, a composer, a judge or the reflector is shown, as files."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from snaffle.improve.edits.edit import Candidate, Edit
from snaffle.improve.lessons import Lesson
from snaffle.improve.trial import Trial
from snaffle.run import Run
from snaffle.secrets import redact
from snaffle.text import counted, shortened
from snaffle.trace import describe
from snaffle.workspace.diff import file_diff

MOMENT = re.compile(r"\[([1-9]\d{0,5})\.([1-9]\d{0,5})\]")
MOST_TASKS = 60
STEP_CHARACTERS, PATCH_CHARACTERS = 12_000, 200_000


@dataclass(frozen=True)
class Evidence:
    current: Candidate
    """The harness to edit."""
    runs: Sequence[Trial]
    """The base's runs first, and then those of other harnesses."""
    candidates: Sequence[tuple[Candidate, str]] = ()
    """Every harness that has been probed, with its result in words."""
    lessons: Sequence[Lesson] = ()
    notes: str = ""

    @cached_property
    def trials(self) -> list[Trial]:
        """The runs that are shown, in the order of their numbers. Of very many tasks, those that went worst."""
        worst = dict.fromkeys(trial.task.id for trial in sorted(self.runs, key=lambda trial: trial.score))
        shown = set(list(worst)[:MOST_TASKS])
        return [trial for trial in self.runs if trial.task.id in shown]

    @cached_property
    def tasks(self) -> list[Trial]:
        """One run of each task."""
        return list({trial.task.id: trial for trial in self.trials}.values())

    @property
    def subject(self) -> str:
        return self.tasks[0].task.id if len(self.tasks) == 1 else counted(len(self.tasks), "task")

    def as_files(self, seconds: Callable[[Run], float]) -> dict[str, bytes]:
        base = self.trials[0].candidate.harness
        files, texts = dict(task_files(self.tasks)), {}
        rows = ["| Run | Task | Harness | Status | Score | Calls | Tokens | Seconds |", "|---" * 8 + "|"]
        for number, trial in enumerate(self.trials, 1):
            folder, run = f"runs/{number}-{'edited' if trial.candidate.edits else 'base'}", trial.run
            files |= {f"{folder}/{path}": content for path, content in work_files(trial, "deliverable/")}
            steps = (
                f"[{number}.{step}] {shortened(text, STEP_CHARACTERS)}" for step, text in enumerate(_steps(trial), 1)
            )
            texts[f"{folder}/trace.txt"] = "\n\n".join(steps)
            score = f"{trial.grade.score:.2f}" if trial.grade else "no grade"
            if trial.grade:
                texts[f"{folder}/grade.txt"] = f"Score: {score}\n\n{trial.grade.output}\n"
            cells = [number, trial.task.id, trial.candidate.name, run.status, score, run.usage.calls, run.usage.tokens]
            rows.append(f"| {' | '.join(map(str, cells))} | {seconds(run):.0f} |")
        texts["results.md"] = "\n".join(rows) + "\n"
        for number, (candidate, result) in enumerate(self.candidates, 1):
            texts[f"candidates/{number}.diff"] = base.diff(candidate.harness)
            texts[f"candidates/{number}.md"] = "\n\n".join([result, *(edit.evidence for edit in candidate.edits)])
        for number, lesson in enumerate(self.lessons, 1):
            texts[f"library/{number}.diff"] = lesson.diff(base)
            texts["library/index.md"] = texts.get("library/index.md", "") + f"{number}.diff {lesson}\n"
        if self.notes:
            texts["findings.md"] = redact(self.notes)
        return files | {path: text.encode(errors="replace") for path, text in texts.items()}

    def cited(self, notes: str) -> list[str]:
        """The moments that the notes point to, each with its run. One that is in no trace counts for nothing."""
        moments = []
        for number, step in dict.fromkeys((int(one), int(other)) for one, other in MOMENT.findall(notes)):
            if number <= len(self.trials) and step <= len(steps := _steps(trial := self.trials[number - 1])):
                text = " ".join(steps[step - 1].split())[:200]
                moments.append(f"[{number}.{step}] is step {step} of run {trial.run.id} of {trial.task.id}: {text}")
        return moments

    def tasks_cited(self, edits: Sequence[Edit]) -> set[str]:
        """The tasks whose runs prompted these edits, and which they should therefore mend."""
        return {trial.task.id for trial in self.trials if any(trial.run.id in edit.evidence for edit in edits)}


def task_files(trials: Sequence[Trial]) -> Iterator[tuple[str, bytes]]:
    """The tasks as the agent had them. A file that the rules kept from the agent is kept from its improvers too."""
    texts = []
    for trial in trials:
        task, harness = trial.task, trial.candidate.harness
        text = f"{task.instruction}\n\nIts check:\n\n{task.check}\n" if task.check else task.instruction
        texts.append(f"# Task {task.id}\n\n{text}" if trials[1:] else text)
        folder = f"inputs/task-{quote(task.id, safe='')[:200]}" if trials[1:] else "inputs"
        for path, content in (task.files or {}).items():
            if not harness.policy.unreadable(harness.root / path):
                yield f"{folder}/{path}", content
    yield "task.md", "\n\n".join(texts).encode()


def work_files(trial: Trial, folder: str = "") -> Iterator[tuple[str, bytes]]:
    """What a run delivered: a patch for its work on a repository, and else the files themselves, in `folder`."""
    if trial.task.files is None and trial.run.changes:
        patch = "".join(file_diff(change.path, change.before, change.after) for change in trial.run.changes)
        yield "changes.diff", shortened(redact(patch), PATCH_CHARACTERS).encode(errors="replace")
    else:
        yield from ((folder + path, content) for path, content in trial.deliverable)


def _steps(trial: Trial) -> list[str]:
    return [*map(describe, trial.run.trace), f"status: {trial.run.status} {trial.run.reason}"]
