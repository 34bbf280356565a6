"""Choosing the best of one task's runs, with a model as judge where no grade decides."""

import random
from collections.abc import Sequence
from functools import partial

from pydantic import BaseModel, ValidationError

from snaffle.errors import InputError
from snaffle.improve.editors.evidence import task_files, work_files
from snaffle.improve.roles import Files, Roles
from snaffle.improve.trial import Trial
from snaffle.jobs.roles import NoAnswerError
from snaffle.jobs.workers import together
from snaffle.versioned import explain_error


class Choice(BaseModel):
    best: str | None
    reason: str = ""
    runner_up: str | None = None


async def select(roles: Roles, trials: Sequence[Trial], seed: int) -> Trial:
    """The best of one task's runs: by grade and checks, then blind judgement, agreement and corrections.

    Among equals the fewest edits win, so the unchanged harness stays unless something beats it.
    """
    top = max(trial.rank for trial in trials)
    tied = [trial for trial in trials if trial.rank == top]
    distinct = list({trial.deliverable: trial for trial in tied if trial.deliverable}.values())
    if (
        len(distinct) > 1
        and not tied[0].grade
        and (chosen := await _judged(roles, _shuffled(distinct, seed), "selector"))
    ):
        tied = [trial for trial in tied if trial.deliverable == chosen.deliverable]

    def support(trial: Trial) -> tuple[int, int, int]:
        agreeing = 0 if trial.grade else sum(other.deliverable == trial.deliverable for other in tied)
        return agreeing, -trial.corrections if trial.passed else 0, -len(trial.candidate.edits)

    return max(tied, key=support)


async def preferred(roles: Roles, pair: Sequence[Trial]) -> Trial | None:
    """The one of two that the judge prefers in both orders. A judge that goes by position prefers neither."""
    if pair[0].deliverable == pair[1].deliverable:
        return None
    first, second = await together(_judged(roles, order, "judge") for order in (pair, pair[::-1]))
    return first if first is second else None


def _shuffled(trials: Sequence[Trial], seed: int) -> list[Trial]:
    """The trials in an order that says nothing of where they came from."""
    order = sorted(trials, key=lambda trial: trial.deliverable)
    random.Random(f"{seed} {trials[0].task.id}").shuffle(order)
    return order


async def _judged(roles: Roles, order: Sequence[Trial], role: str) -> Trial | None:
    """The trial that the model picks, from the deliverables alone."""
    entries = {f"entry-{number}": trial for number, trial in enumerate(order, 1)}
    files = {f"{name}/{path}": content for name, trial in entries.items() for path, content in work_files(trial)}
    task = order[0].task
    project = task if task.files is None else None
    return await roles.consult(
        role, task.id, files | dict(task_files(order[:1])), partial(_read, entries), project=project
    )


def _read(entries: dict[str, Trial], files: Files) -> Trial | None:
    if "choice.json" not in files:
        raise NoAnswerError
    try:
        best = Choice.model_validate_json(files["choice.json"]).best
    except ValidationError as error:
        raise InputError(f"choice.json: {explain_error(error)}.") from None
    if best is not None and best not in entries:
        raise InputError(f"choice.json: best must be null or one of {', '.join(entries)}.")
    return entries[best] if best else None
