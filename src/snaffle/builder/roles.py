"""The three roles. Each is an ordinary run, whose prompt is a command of the harness."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import RootModel

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.harness.formats.documents import front_matter, read_json
from snaffle.harness.settings import Watch
from snaffle.jobs.roles import consult
from snaffle.jobs.workers import Workers
from snaffle.models import Model, last_json
from snaffle.run import Run, Runner
from snaffle.run.start import start_model, start_sandbox
from snaffle.sensors.browser import needs
from snaffle.store import Store, state_folder
from snaffle.task import Task
from snaffle.trace import Usage
from snaffle.workspace.history import History

log = logging.getLogger(__name__)

T = TypeVar("T")
Role = Literal["planner", "generator", "evaluator"]
ROLES: tuple[Role, ...] = get_args(Role)
NOTES = ".snaffle/build"
"""Where a role finds the build's files, and leaves its answer. Nothing in it is ever committed."""


@dataclass(frozen=True)
class BuildRoles:
    harness: Harness
    runners: Mapping[Role, Runner]
    workers: Workers
    spent: dict[str, Usage] = field(default_factory=dict)
    """What each run cost, by its id. A task has its own, to count its runs apart."""

    async def play(self, role: Role, task: Task, sample: int) -> Run:
        task = replace(task, instruction=self._prompt(role, task.instruction))
        runner, harness = self.runners[role], self._harness_for(role)
        run = await self.workers.do(lambda: runner.run(task, harness, role=role, sample=sample))
        self.spent[run.id] = run.usage
        return run

    async def consult(
        self, role: Role, task: Task, sample: int, name: str, read: Callable[[Mapping[str, Any]], T]
    ) -> T:
        """What `read` makes of the JSON file that the role writes. If it objects, the role is told why."""
        path = f"{NOTES}/{name}"

        def answer(run: Run) -> bytes:
            written = next((each.after.content for each in run.changes if each.path == path and each.after), None)
            said = last_json(run.output, RootModel[dict[str, Any]])
            return written or (said.model_dump_json().encode() if said else b"")

        def check(_: Task, run: Run) -> T:
            if not (content := answer(run)):
                raise InputError(f"{path} was not written. {run.reason}".strip())
            return read(read_json(path, content).data)

        def correction(_: Task, run: Run, fault: str) -> Task:
            log.info("  %s · the %s's answer is not valid: %s", task.id, role, fault)
            instruction = f"{task.instruction}\n\nYour last answer was rejected: {fault}"
            return replace(
                task, instruction=instruction, uncommitted={**task.uncommitted, f"{path}.rejected": answer(run)}
            )

        return await consult(lambda asked: self.play(role, asked, sample), task, check, correction)

    def _prompt(self, role: Role, assignment: str) -> str:
        if any(command.name == f"build-{role}" for command in self.harness.commands):
            return f"/build-{role} {assignment}"
        return front_matter(_default_prompt(role))[1].strip().replace("$ARGUMENTS", assignment)

    def _harness_for(self, role: Role) -> Harness:
        harness = self.harness.with_agent(getattr(self.harness.settings.build, role).agent)
        if role == "generator":
            return harness
        settings = harness.settings
        scope = {"write": (f"{NOTES}/",), "read": (*settings.scope.read, *needs())}
        onlooker = {
            "scope": settings.scope.model_copy(update=scope),
            "tools": settings.tools.model_copy(update={"action": "calls"}),
            "sensors": (),
            "watch": Watch(deliverable=False, tests=False),
        }
        return replace(harness, settings=settings.model_copy(update=onlooker))


def start_runners(harness: Harness, model: str | None = None, no_sandbox: bool = False) -> dict[Role, Runner]:
    """A runner for each role, with the model and agent that `[build]` gives it."""

    @cache
    def start(name: str | None, agent: str | None) -> Model:
        return start_model(harness.with_agent(agent), name)

    backend, store = start_sandbox(harness, no_sandbox), Store()
    chosen = {role: getattr(harness.settings.build, role) for role in ROLES}
    return {role: Runner(start(own.model or model, own.agent), backend, store) for role, own in chosen.items()}


def write_prompts(project: Path) -> list[Path]:
    """Put the built-in prompts where people and `improve` can edit them. One that is there already stays."""
    files = {role: project / ".claude/commands" / f"build-{role}.md" for role in ROLES}
    missing = {role: file for role, file in files.items() if not file.exists()}
    prompts = {file.resolve(): _default_prompt(role).encode() for role, file in missing.items()}
    History(state_folder(), project.resolve()).write("prompts", prompts, summary="The prompts of snaffle build")
    return list(missing.values())


def _default_prompt(role: Role) -> str:
    return (resources.files("snaffle.builder") / "prompts" / f"{role}.md").read_text(encoding="utf-8")
