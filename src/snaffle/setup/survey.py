"""Which tools a project really uses, as commands for people and as sensors."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from snaffle.harness.settings import SensorSettings
from snaffle.setup import ecosystems as known
from snaffle.setup.ecosystems import Ecosystem, Role, Tool
from snaffle.setup.project import Project

TEST_SECONDS = 600
MAX_PACKAGES = 8


@dataclass(frozen=True)
class Use:
    ecosystem: Ecosystem
    folder: str
    role: Role
    command: str
    """As a person types it in that folder."""
    sensor: SensorSettings
    hosts: tuple[str, ...]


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


def survey(project: Project) -> list[Use]:
    found = packages(project)
    return [use for ecosystem, folder in found for use in _uses(project, ecosystem, folder, alone=len(found) == 1)]


def scripts(project: Project, manifest: str) -> dict[str, str]:
    try:
        return {name: str(command) for name, command in json.loads(project.text(manifest))["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _uses(project: Project, ecosystem: Ecosystem, folder: str, alone: bool) -> Iterator[Use]:
    text = project.evidence(f"{ecosystem.manifests} {ecosystem.settings}", folder)
    for name, script in scripts(project, f"{folder}package.json").items():
        text += "" if re.search(known.ENDLESS_SCRIPT, script) else f"\nscript {name}\n"
    default = ecosystem.managers[-1]
    manager = next((m for m in ecosystem.managers if project.find(m.files, folder) or project.find(m.files)), default)
    offline = manager.offline or default.offline or ("", "")
    prefix = "" if alone else "-".join([*folder.split("/")[:-1], ecosystem.name, ""])
    taken = set()
    for tool in ecosystem.tools:
        present = any(re.search(tool.holding, project.text(path)) for path in project.find(tool.files, folder))
        signs = present or (tool.named and re.search(tool.named, text))
        if tool.role not in taken and (signs or not (tool.named or tool.files)) and re.search(tool.coverage, text):
            taken.add(tool.role)
            fields = _sensor(project, ecosystem, tool, folder, offline) | (_floor(text) if tool.coverage else {})
            command = _fill(tool.command, manager.run, manager.exec)
            yield Use(
                ecosystem, folder, tool.role, command, SensorSettings(name=prefix + tool.role, **fields), tool.hosts
            )


def _sensor(
    project: Project, ecosystem: Ecosystem, tool: Tool, folder: str, offline: tuple[str, str]
) -> dict[str, Any]:
    # A changed file is named from the root, so in a subfolder the whole package is checked.
    run = _fill(tool.each if tool.each and not folder else tool.command, *offline)
    for plain, fit in known.IN_SANDBOX.items():
        run = run.replace(plain, fit)
    if folder:
        venv = 'PATH="$PWD/.venv/bin:$PATH"; ' * project.has(f"{folder}.venv/bin")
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
