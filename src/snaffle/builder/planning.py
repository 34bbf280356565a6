"""The planner turns a spec into a task_list.json beside it."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snaffle.builder.plan import NAME, VERSION, BuildPlan, load_plan, read_bytes, read_plan
from snaffle.builder.roles import NOTES, BuildRoles
from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.harness.formats import markdown
from snaffle.harness.formats.documents import decode
from snaffle.jobs.roles import NoAnswerError
from snaffle.task import Task

LONGEST_SPEC = 100_000


def read_spec(path: Path) -> str:
    content = read_bytes(path)
    spec = decode(str(path), content).replace("\r\n", "\n").replace("\0", "").strip()
    if len(spec) > LONGEST_SPEC:
        raise InputError(f"{path} has more than {LONGEST_SPEC:,} characters. Move the detail into files that it names.")
    if not any(line.text.strip() for line in markdown.lines(content)):
        raise InputError(f"{path} is empty. Say in a few sentences what is to be built.")
    if (planned := path.with_name(NAME)).exists() and load_plan(planned).spec != spec:
        raise InputError(
            f"{planned} was not made from {path.name} as it is now. Delete it to plan anew, "
            f"or keep to it with: snaffle build {shlex.quote(str(planned))}"
        )
    return spec


async def make_plan(roles: BuildRoles, spec: str, start: str, file: Path, sample: int) -> str:
    """Write the plan, or say why there is none."""
    task = Task(spec, "plan", project_commit=start, uncommitted={f"{NOTES}/spec.md": spec.encode()})
    try:
        made = await roles.consult("planner", task, sample, NAME, _checkable)
    except NoAnswerError as error:
        return str(error)
    fields = {"version": VERSION, "tasks": [item.fields() for item in made.items], "spec": spec}
    try:
        atomic_write(file, json.dumps(fields, indent=2, ensure_ascii=False).encode() + b"\n")
    except OSError as error:
        raise InputError(f"{file} can't be written: {error.strerror}. Fix that, and run the command again.") from None
    return ""


def _checkable(written: Mapping[str, Any]) -> BuildPlan:
    made = read_plan(written, NAME)
    for item in made.items:
        if item.criteria == (item.task.instruction,):
            raise InputError(f'The task "{item.id}" has no "criteria" and no "check". Say what must then be true.')
    return made
