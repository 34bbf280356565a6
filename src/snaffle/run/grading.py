"""Scoring a run from 0 to 1, by its task's hidden `grade` command or `expected` answer."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any
from unicodedata import normalize
from xml.etree import ElementTree

from snaffle.errors import InputError, SandboxError
from snaffle.harness import Harness
from snaffle.run.run import Run
from snaffle.run.workspaces import inspecting
from snaffle.sandbox import Backend, Result, Sandbox
from snaffle.secrets import redact
from snaffle.sensors.output import COLOUR
from snaffle.store import Journal, Store
from snaffle.task import Task
from snaffle.text import shortened, storable
from snaffle.trace import Judgement
from snaffle.verdict import Verdict
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Entry

MAX_OUTPUT = 4000
FENCE = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,2}(,\d{3})+|[1-9]\d*)(\.\d+)?")


@dataclass(frozen=True)
class Grade:
    """A run's score from 0 to 1, and what the grader said: redacted, and cut to about `MAX_OUTPUT` characters."""

    score: float
    output: str = ""

    @staticmethod
    def of(score: float, output: str = "") -> "Grade":
        """A grade from a grader's raw output."""
        if not 0 <= score <= 1:
            raise InputError(f"A score lies between 0 and 1, and this one is {score}. Divide it by the full marks.")
        return Grade(float(score), shortened(redact(storable(COLOUR.sub("", output))).strip(), MAX_OUTPUT))

    @property
    def passed(self) -> bool:
        return self.score == 1


@dataclass(frozen=True)
class GraderResult:
    """How a `grade` command ended, and what it wrote to `$SNAFFLE_SCORE`."""

    result: Result
    written: str


async def grade_run(
    store: Store,
    backend: Backend,
    task: Task,
    harness: Harness,
    run: Run,
    fresh_workspace: Callable[[], Awaitable[Workspace]],
) -> Grade:
    """Grade a finished run. A `grade` command runs only once, since its result is recorded."""
    if not task.grade:
        return match_expected(run.output, task.expected or "")

    async def judge() -> Judgement:
        deliverable = {change.path: change.after for change in run.changes}
        graded = await run_grader(backend, await fresh_workspace(), task, harness, deliverable, run.output, run.id)
        grade = _grade(task, graded)
        return Judgement(Verdict("allow" if grade.passed else "deny", f"score {grade.score}", "grade"), grade.output)

    recorded = await Journal(store, f"{run.id}-grade").step(Judgement, judge)
    word, _, score = recorded.verdict.reason.partition(" ")
    # The first release recorded only a pass or a failure.
    return Grade(float(score if word == "score" else recorded.verdict.action == "allow"), recorded.context)


async def run_grader(
    backend: Backend,
    workspace: Workspace,
    task: Task,
    harness: Harness,
    deliverable: Mapping[str, Entry | None],
    answer: str = "",
    after: str = "",
) -> GraderResult:
    """Run a task's `grade` on a deliverable, in a workspace that no agent has touched, and remove that workspace."""
    async with inspecting(backend, workspace, task, harness, deliverable, after) as sandbox:
        files = await _exchange_files(sandbox, ANSWER=answer, EXPECTED=task.expected or "", SCORE="")
        result = await sandbox.run(str(task.grade), stdin=answer, env=files)
        try:
            written = await sandbox.read(files["SNAFFLE_SCORE"])
        except OSError:  # The command removed it, or the sandbox was restarted.
            written = b""
        return GraderResult(result, written.decode("utf-8-sig", errors="replace").strip())


def match_expected(answer: str, expected: str) -> Grade:
    """Full marks if the answer, or its last line, says the same as `expected`."""
    wanted = _meaning(expected)
    if answer.strip() and wanted in map(_meaning, (answer, answer.strip().splitlines()[-1])):
        return Grade(1.0)
    return Grade.of(0, f"Expected: {expected}\nAnswered: {answer.strip() or '(nothing)'}")


async def _exchange_files(sandbox: Sandbox, **texts: str) -> dict[str, str]:
    """Write each text to a file outside the workspace, and give the variables that name those files."""
    made = await sandbox.run('mktemp -d "${TMPDIR:-/tmp}/grade.XXXXXX"')
    if made.status:
        raise SandboxError(f"The grade has no temporary folder: {made.stderr.strip()}")
    paths = {f"SNAFFLE_{name}": f"{made.stdout.strip()}/{name.lower()}" for name in texts}
    for path, text in zip(paths.values(), texts.values(), strict=True):
        await sandbox.write(path, text.encode())
    return paths


def _grade(task: Task, graded: GraderResult) -> Grade:
    result = graded.result
    output = "\n".join(filter(None, (result.stdout.rstrip(), result.stderr.rstrip())))
    if result.timed_out:
        return Grade.of(0, f"{output}\nThe grade was stopped at its time limit.")
    if not graded.written:
        return Grade.of(result.status == 0, output)
    score = _written_score(graded.written)
    if score is None and not result.status:
        raise InputError(
            f"The grade of {task.id} wrote {redact(graded.written)[:80]!r} to $SNAFFLE_SCORE. "
            "Write a number from 0 to 1, a share such as 3/4, or a JUnit XML report."
        )
    # A command that failed after all its tests had passed has found something else wrong.
    return Grade.of(0 if score is None or (score == 1 and result.status) else score, output)


def _written_score(text: str) -> float | None:
    try:
        if text.startswith("<"):
            outcomes = [{part.tag for part in case} for case in ElementTree.fromstring(text).iter("testcase")]
            ran = [tags for tags in outcomes if "skipped" not in tags]
            score = sum(not tags & {"failure", "error"} for tags in ran) / len(ran)
        else:
            score = float(Fraction(text.replace(" ", ""))) if "/" in text else float(text)
    except ZeroDivisionError:  # No test ran.
        return 0.0
    except (ValueError, OverflowError, ElementTree.ParseError):
        return None
    return score if 0 <= score <= 1 else None


def _meaning(text: str) -> Any:
    """An answer without what makes no difference: case, spacing, quotes, a full stop, and how a number is written."""
    text = normalize("NFC", text).strip()
    if fenced := FENCE.fullmatch(text):
        text = fenced[1].strip()
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return _json_meaning(json.loads(text, parse_float=str, parse_int=str))
    bare = text.removesuffix(".").strip()
    while len(bare) > 2 and bare[0] == bare[-1] and bare[0] in "\"'`*":
        bare = bare[1:-1].removesuffix(".")
    bare = " ".join((bare or text).casefold().split())
    return Decimal(bare.replace(",", "")) if NUMBER.fullmatch(bare) else bare


def _json_meaning(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_meaning(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_json_meaning, value))
    return _meaning(value if isinstance(value, str) else json.dumps(value))
