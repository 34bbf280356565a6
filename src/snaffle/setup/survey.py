"""Which checks a project really has, as commands for people and as sensors."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snaffle.harness.settings import SensorSettings
from snaffle.setup import ecosystems as known
from snaffle.setup.ecosystems import Ecosystem, Manager, Role, Tool
from snaffle.setup.own_commands import SCRIPTS, OwnCommand, only_checks, own_commands, scripts
from snaffle.setup.programs import lacking
from snaffle.setup.project import Project

TEST_SECONDS = 600
MAX_PACKAGES = 8


@dataclass(frozen=True)
class ProjectCheck:
    """One check that the project has, such as its tests."""

    folder: str
    role: Role
    command: str
    """The command as a person types it in that folder."""
    sensor: SensorSettings
    lacks: list[str]
    """The programs without which the sensor can't run here."""
    hosts: tuple[str, ...] = ()


def survey(project: Project, instructions: Sequence[bytes]) -> list[ProjectCheck]:
    """The project's checks. Its own command for a role beats what its tools suggest, unless only that can run."""
    found = packages(project)
    uses = [use for ecosystem, folder in found for use in _uses(project, ecosystem, folder, alone=len(found) == 1)]
    for role, commands in own_commands(project, instructions).items():
        options = [(each, _own_use(project, role, each)) for each in commands]
        for command, own in sorted(options, key=lambda option: bool(option[1].lacks))[:1]:
            # A task runner's check is for the whole repository, and a script or a tool's for one language.
            whole = command.runner not in (SCRIPTS, "") or len(found) == 1
            rivals = [
                use for use in uses if use.role == role and (whole or use.command.split()[0] == own.command.split()[0])
            ]
            better = [use for use in rivals if use.command == own.command or (own.lacks and not use.lacks)]
            if not better:
                uses = [*(use for use in uses if use not in rivals), own]
    return sorted(uses, key=lambda use: (use.folder, known.ROLES.index(use.role)))


def packages(project: Project) -> list[tuple[Ecosystem, str]]:
    """Each language with its outermost folders: the root, or those such as `backend/` and `apps/web/`."""
    found: list[tuple[Ecosystem, str]] = []
    for ecosystem in known.ECOSYSTEMS:
        tops: list[str] = []
        for folder in project.folders:
            own = re.fullmatch(r"(\w[\w.-]*/){0,2}", folder) and known.NOT_A_PACKAGE.isdisjoint(folder.split("/"))
            if own and not folder.startswith(tuple(tops)) and project.find(ecosystem.manifests, folder):
                tops.append(folder)
        found += [(ecosystem, folder) for folder in tops[:MAX_PACKAGES]]
    return found


def _own_use(project: Project, role: Role, own: OwnCommand) -> ProjectCheck:
    command = run = f"{own.runner} {own.name}".strip()
    if own.runner == SCRIPTS:
        manager = _manager(project, known.NODE, "")
        command, run = manager.run + own.name, _offline(known.NODE, manager)[0] + own.name
    # mise installs the tools of its tasks.
    lacks = lacking(run if own.runner == "mise run" else f"{run}\n{own.body}", project)
    limit = {"seconds": TEST_SECONDS} if role == "tests" else {}
    return ProjectCheck("", role, command, SensorSettings.model_validate({"name": role, "run": run} | limit), lacks)


def _uses(project: Project, ecosystem: Ecosystem, folder: str, alone: bool) -> Iterator[ProjectCheck]:
    text = project.evidence(f"{ecosystem.manifests} {ecosystem.settings}", folder)
    bodies = scripts(project, f"{folder}package.json")
    text += "".join(f"\nscript {name}\n" for name, body in bodies.items() if only_checks(body, "lint"))
    manager = _manager(project, ecosystem, folder)
    offline = _offline(ecosystem, manager)
    prefix = "" if alone else "-".join([*folder.split("/")[:-1], ecosystem.name, ""])
    taken = set()
    for tool in ecosystem.tools:
        present = any(re.search(tool.holding, project.text(path)) for path in project.find(tool.files, folder))
        signs = present or (tool.named and re.search(tool.named, text))
        if tool.role not in taken and (signs or not (tool.named or tool.files)) and re.search(tool.coverage, text):
            fields = _sensor(project, ecosystem, tool, folder, offline) | (_floor(text) if tool.coverage else {})
            body = bodies.get(tool.command.removeprefix("{run}"), "")
            lacks = lacking(f"{_fill(tool.command, *offline)}\n{body}", project, folder)
            if tool.coverage and lacks:
                continue  # The tests may still run without it.
            taken.add(tool.role)
            sensor = SensorSettings(name=prefix + tool.role, **fields)
            yield ProjectCheck(
                folder, tool.role, _fill(tool.command, manager.run, manager.exec), sensor, lacks, tool.hosts
            )


def _manager(project: Project, ecosystem: Ecosystem, folder: str) -> Manager:
    """The package manager, by the nearest lock file. For a package of a monorepo that lies at the top."""
    for place in (folder, "", *project.above):
        for manager in ecosystem.managers:
            if any(project.has(place + name) for name in manager.files.split()):
                return manager
    return ecosystem.managers[-1]


def _offline(ecosystem: Ecosystem, manager: Manager) -> tuple[str, str]:
    return manager.offline or ecosystem.managers[-1].offline or ("", "")


def _sensor(
    project: Project, ecosystem: Ecosystem, tool: Tool, folder: str, offline: tuple[str, str]
) -> dict[str, Any]:
    # A changed file is named from the root, so in a subfolder the whole package is checked.
    run = _fill(tool.each if tool.each and not folder else tool.command, *offline)
    for plain, fit in known.IN_SANDBOX.items():
        run = run.replace(plain, fit)
    if folder:
        venv = 'PATH="$PWD/.venv/bin:$PATH"; ' if project.has(f"{folder}.venv/bin") else ""
        run = f"cd {shlex.quote(folder.rstrip('/'))} || exit; {venv}{run}"
    watched = f"{ecosystem.manifests} {ecosystem.locks}" if tool.role == "audit" else ecosystem.sources
    files = tuple(f"{folder}**/{glob}" if folder else glob for glob in watched.split())
    if tool.role == "tests":
        # Any file may break a test.
        return {"run": run, "seconds": TEST_SECONDS} | ({"files": (folder,)} if folder else {})
    fields: dict[str, Any] = {"when": "write"} if "{file}" in run else {}
    # A new advisory is seldom the agent's doing.
    return fields | {"files": files, "run": run} | ({"on_fail": "degrade"} if tool.role == "audit" else {})


def _floor(text: str) -> dict[str, Any]:
    floors = [float(first or second) for first, second in re.findall(known.FLOOR, text)]
    return {"coverage": True} | next(({"floor": floor} for floor in floors if floor <= 100), {})


def _fill(command: str, run: str, execute: str) -> str:
    return command.replace("{run}", run).replace("{exec}", execute)
