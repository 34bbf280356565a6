"""A plan: tasks, what each comes after, and the criteria that it is accepted by."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from pathlib import Path
from typing import Any

from snaffle.builder.checklist import read_checklist
from snaffle.errors import InputError
from snaffle.harness.formats.documents import decode, nearest, read_json
from snaffle.task import Task, read_task

NAME = "task_list.json"
VERSION = 1
MAX_TASKS = 1000
MAX_CRITERIA = 50
MAX_BYTES = 16 * 2**20
OWN_KEYS = ("after", "criteria")


@dataclass(frozen=True)
class PlanItem:
    task: Task
    after: tuple[str, ...]
    criteria: tuple[str, ...]

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def key(self) -> str:
        """The task's identity on the branch. A changed instruction makes a new task, even under the same id."""
        return f"{slug(self.id)}-{sha256(repr((self.id, self.task.instruction)).encode()).hexdigest()[:8]}"

    @property
    def terms(self) -> str:
        """A hash of the criteria and the check."""
        return sha256(repr((self.criteria, self.task.check)).encode()).hexdigest()[:16]

    @property
    def title(self) -> str:
        line = self.task.instruction.splitlines()[0]
        return line if len(line) <= 72 else f"{line[:71]}…"

    def fields(self) -> dict[str, Any]:
        """The fields that a model may see."""
        about = {"id": self.id, "instruction": self.task.instruction, "after": self.after, "criteria": self.criteria}
        return about | ({"check": self.task.check} if self.task.check else {})


@dataclass(frozen=True)
class BuildPlan:
    items: tuple[PlanItem, ...]
    """The tasks, each after those that it waits for."""
    spec: str = ""
    """The text that it was made from."""


def is_plan(path: Path) -> bool:
    return path.suffix.lower() == ".json" or bool(re.fullmatch(r"(.*[._-])?plan\.md", path.name.lower()))


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Name a spec, a {NAME} or a PLAN.md.") from None


def load_plan(path: Path) -> BuildPlan:
    content = read_bytes(path)
    if path.suffix.lower() == ".json":
        return read_plan(read_json(str(path), content).data, str(path))
    spec = decode(str(path), content).replace("\r\n", "\n")
    if not (tasks := read_checklist(content)):
        raise InputError(
            f'{path} has no step that is still to do. Write one as "- [ ] Add the form. Check: make test".'
        )
    plan = read_plan({"tasks": tasks, "spec": spec}, str(path))
    # Its steps refer to each other by number, but a number moves when a step is put in.
    names = {item.id: slug(item.task.instruction) for item in plan.items}
    names = {
        number: name if [*names.values()].count(name) == 1 else f"{name}-{number}" for number, name in names.items()
    }
    items = (
        PlanItem(replace(i.task, id=names[i.id]), tuple(names[n] for n in i.after), i.criteria) for i in plan.items
    )
    return BuildPlan(tuple(items), spec)


def read_plan(written: Mapping[str, Any], place: str) -> BuildPlan:
    fields = {key.strip().lower(): value for key, value in written.items()}
    if fields.get("version", VERSION) != VERSION:
        raise InputError(
            f"{place} has version {fields['version']!r:.20}, and this snaffle reads {VERSION}. Upgrade it."
        )
    tasks = fields.get("tasks")
    if not isinstance(tasks, list) or not tasks:
        raise InputError(f'{place} holds no task. Write it as {{"tasks": [{{"instruction": "…"}}]}}.')
    if len(tasks) > MAX_TASKS:
        raise InputError(f"{place} holds {len(tasks):,} tasks, past the limit of {MAX_TASKS:,}. Split the plan.")
    items = [_item(each, f"{place}: task {number}") for number, each in enumerate(tasks, 1)]
    return BuildPlan(_in_order(items, place), str(fields.get("spec") or ""))


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:40].strip("-") or "task"


def _item(written: object, place: str) -> PlanItem:
    if not isinstance(written, dict):
        raise InputError(f'{place} is not an object. Write it as {{"instruction": "…", "criteria": ["…"]}}.')
    task = read_task(written, place, "")
    extra = {key.strip().lower(): value for key, value in task.extra.items()}
    for key in extra.keys() - OWN_KEYS:
        if meant := _probably_meant(key):
            raise InputError(f'{place}: "{key}" would be ignored. Rename it to "{meant}".')
    if task.project_commit:
        raise InputError(f'{place}: a build starts from your HEAD. Remove "project_commit".')
    after, criteria = (_texts(extra.get(key), f'{place}: "{key}"') for key in OWN_KEYS)
    if len(criteria) > MAX_CRITERIA:
        raise InputError(f"{place} has {len(criteria)} criteria, past the limit of {MAX_CRITERIA}. Split the task.")
    task = replace(task.blind(), id=task.id or slug(task.instruction))
    return PlanItem(task, after, criteria or (() if task.check else (task.instruction,)))


def _probably_meant(key: str) -> str | None:
    if "criteri" in key:
        return "criteria"
    if key.startswith(("depend", "needs")):
        return "after"
    return nearest(key, OWN_KEYS, cutoff=0.75)


def _texts(value: object, place: str) -> tuple[str, ...]:
    if value is None:
        return ()
    values = value if isinstance(value, list) else [value]
    if not all(type(each) in (str, int) for each in values):
        raise InputError(f'{place} must be a list of strings, such as ["…"].')
    texts = (str(each).encode(errors="replace").decode().replace("\0", "").strip() for each in values)
    return tuple(dict.fromkeys(filter(None, texts)))


def _in_order(items: Sequence[PlanItem], place: str) -> tuple[PlanItem, ...]:
    for name, count in Counter(item.id for item in items).items():
        if count > 1:
            raise InputError(f'{place}: {count} tasks have the id "{name}". Give each its own.')
    known = {item.id: item for item in items}
    for item in items:
        for name in set(item.after) - known.keys():
            hint = f'Did you mean "{nearest(name, known)}"?'
            raise InputError(f'{place}: "{item.id}" comes after "{name}", and there is no such task. {hint}')
    try:
        return tuple(known[name] for name in TopologicalSorter({i.id: i.after for i in items}).static_order())
    except CycleError as error:
        cycle = " → ".join(error.args[1])
        raise InputError(f'{place}: the tasks wait for each other in a cycle: {cycle}. Remove one "after".') from None
