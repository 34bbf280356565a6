"""The evaluator writes a check for each criterion. snaffle runs the checks, so the model's word passes nothing."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from snaffle.builder.generation import plan_files
from snaffle.builder.plan import BuildPlan, PlanItem
from snaffle.builder.progress import CheckEvidence, TaskState
from snaffle.builder.roles import NOTES, BuildRoles
from snaffle.errors import InputError
from snaffle.harness.settings import SensorSettings, Walk
from snaffle.jobs.roles import NoAnswerError
from snaffle.sensors.browser import command
from snaffle.task import Task
from snaffle.versioned import explain_error

FILE = "checks.json"


class CriterionCheck(Walk):
    criterion: int
    objection: str = ""


class WrittenChecks(BaseModel):
    checks: list[CriterionCheck]


class Evaluation(NamedTuple):
    checks: list[SensorSettings]
    objections: list[CheckEvidence]


async def evaluate(roles: BuildRoles, item: PlanItem, state: TaskState, plan: BuildPlan) -> Evaluation:
    """Ask the evaluator for checks. It sees the task and the commit, and nothing that the generator said."""
    criteria = "\n".join(f"{number}. {each}" for number, each in enumerate(item.criteria, 1))
    prompt = f"The task:\n{item.task.instruction}\n\nThe criteria:\n{criteria}"
    files = plan_files(plan) | {f"{NOTES}/try.sh": f"exec {command()} {NOTES}/{FILE}\n".encode()}
    if state.checks:
        earlier = [each.model_dump(exclude_defaults=True) for each in state.checks]
        files[f"{NOTES}/earlier-{FILE}"] = json.dumps(earlier, indent=1).encode()
        prompt += f"\n\nAn earlier attempt was judged with {NOTES}/earlier-{FILE}. Ask no less than that did."
    task = Task(prompt, item.id, project_commit=state.candidate, uncommitted=files)
    try:
        return await roles.consult("evaluator", task, state.rounds, FILE, partial(_read, item))
    except NoAnswerError as error:
        seen = f"There is no evidence, because the evaluator gave no valid check: {error}"
        return Evaluation(
            [], [CheckEvidence(task=item.id, about=each, passed=False, seen=seen) for each in item.criteria]
        )


def _read(item: PlanItem, written: Mapping[str, Any]) -> Evaluation:
    try:
        checks = [check for check in WrittenChecks.model_validate(written).checks if check.steps or check.objection]
    except ValidationError as failure:
        raise InputError(f"{FILE}: {explain_error(failure, 5)}.") from None
    criteria = dict(enumerate(item.criteria, 1))
    if {check.criterion for check in checks} != criteria.keys():
        raise InputError(f"{FILE} needs a check with steps for each criterion from 1 to {len(criteria)}, and no other.")
    named = [(criteria[check.criterion], check) for check in checks]
    return Evaluation(
        [SensorSettings(name=name, serve=it.serve, port=it.port, steps=it.steps) for name, it in named if it.steps],
        [
            CheckEvidence(task=item.id, about=name, passed=False, seen=it.objection)
            for name, it in named
            if it.objection
        ],
    )
