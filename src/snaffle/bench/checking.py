"""`bench check`: what is wrong with a benchmark's data, this machine's programs and keys, or the tasks' solutions."""

import logging
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from snaffle.bench.case import ScoringError
from snaffle.bench.task_selection import Survey
from snaffle.errors import InputError, SandboxError
from snaffle.harness import Harness
from snaffle.jobs.workers import CEILING, Workers, together
from snaffle.models import Meter, connect
from snaffle.run import Run
from snaffle.run.start import start_sandbox
from snaffle.sandbox import Backend
from snaffle.secrets import redact
from snaffle.store import Store
from snaffle.task import Task

log = logging.getLogger(__name__)


@dataclass
class Checked:
    tasks: int
    domains: dict[str, int]
    problems: list[str]
    warnings: list[str]
    solutions: dict[str, float | None] = field(default_factory=dict)
    """By task, the score of its own solution. None where the verifier gave none."""


async def check_benchmark(
    found: Survey,
    harness: Harness,
    model: str | None = None,
    judges: Sequence[str] = (),
    *,
    solutions: bool = False,
    workers: int | None = None,
) -> Checked:
    backend = start_sandbox(harness)
    lacking = list(found.needs(backend))
    problems = [*found.problems, *lacking, *_unreachable(*filter(None, [model or harness.settings.model, *judges]))]
    usual = () if judges else _unreachable(*found.benchmark.judges)
    warnings = [*found.warnings, *(f"For the usual judge, {each} Or name another with --judge." for each in usual)]
    domains = dict(sorted(Counter(task.domain for task in found.tasks).items()))
    checked = Checked(found.found, domains, problems, warnings)
    if solutions and not lacking:
        await _try_solutions(found, harness, backend, Workers(workers or 2), checked)
    return checked


async def _try_solutions(found: Survey, harness: Harness, backend: Backend, workers: Workers, checked: Checked) -> None:
    store, meter = Store(), Meter(CEILING, "check")

    async def attempt(task: Task) -> tuple[float | None, str] | None:
        blank = Run(f"solution-{uuid.uuid4().hex[:8]}", task.id, harness.id, "done")
        case = replace(found.case(task, blank, harness, backend, store), meter=meter)
        try:
            score = await found.benchmark.score_solution(case)
        except (ScoringError, SandboxError, InputError) as error:
            return None, f"gets no score here. {error}"
        if score is None:
            return None
        log.info("  %s: %.3g", task.id, score.value)
        return score.value, " ".join([f"scores {score.value:.3g} here.", *score.notes])

    outcomes = await together(workers.do(partial(attempt, task)) for task in found.tasks)
    for task, outcome in zip(found.tasks, outcomes, strict=True):
        if outcome:
            checked.solutions[task.id], said = outcome
            if checked.solutions[task.id] != 1:
                checked.problems.append(redact(f"{task.id}: Its own solution {said}"))
    if without := outcomes.count(None):
        checked.warnings.append(f"{without} of the {len(found.tasks)} tasks have no solution to run.")


def _unreachable(*models: str) -> Iterator[str]:
    for model in models:
        try:
            if not model.startswith("local:"):  # It would be downloaded.
                connect(model)
        except InputError as error:
            yield f"{model}: {error}"
