"""Turning a harness's settings and a task's environment into a sandbox's policy, limits and back end."""

import os
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from snaffle.harness import Harness
from snaffle.rules import Policy, Rule
from snaffle.sandbox import Backend, Confinement, Container, toolchains
from snaffle.sandbox.backends.bubblewrap import Bubblewrap
from snaffle.sandbox.backends.protocol import WithVariables
from snaffle.sensors import readable_paths
from snaffle.task import Environment

PLAIN = Environment()
PLACEHOLDER = re.compile(r"\$\{(\w+)(?::-(.*))?\}")


def policy_of(harness: Harness, environment: Environment = PLAIN, workdir: Path | None = None) -> Policy:
    """The rules of a run, which also keep it from the files that govern it."""
    write, root = harness.settings.scope.write, harness.root
    if environment.contained or environment.workdir:
        root = workdir or root
    if environment.contained and write is None:
        write = ("/**",)  # All of a container is the task's.
    return harness.policy_for(root, write, own_tree=False)


def confinement(harness: Harness, policy: Policy | None = None, environment: Environment = PLAIN) -> Confinement:
    """A sandbox's reach and limits. With no policy it is for the user's own commands, which no rule or scope binds."""
    scope, limits = harness.settings.scope, harness.settings.sandbox
    own_skills = (str(Path(skill.path).parent.expanduser()) for skill in harness.skills if skill.path.startswith("~"))
    return Confinement(
        read=(*scope.read, *own_skills, *readable_paths(harness.sensors)),
        env=scope.env,
        network=scope.network if environment.network is None else environment.network,
        write=scope.write if policy else None,
        policy=policy,
        seconds=limits.seconds,
        memory_mb=environment.memory_mb or limits.memory_mb,
        output_kb=limits.output_kb,
        disk_mb=limits.disk_mb,
    )


def opted_in(harness: Harness) -> list[Rule]:
    """The allow rules and exceptions that name files, and so let them in if they are secret. `src/**` names none."""
    reads = (rule for rule in harness.rules if rule.tool == "Read")
    opening = (rule for rule in reads if (rule.action == "allow") != rule.pattern.startswith("!"))
    named = (rule for rule in opening if rule.pattern.rpartition("/")[2].strip("!*."))
    return [rule.replace(pattern=rule.pattern.removeprefix("!")) for rule in named]


def backend_for(
    backend: Backend, harness: Harness, environment: Environment, after: str = "", scratch: tuple[str, ...] = ()
) -> Backend:
    """The back end for a task: its container if it has one, and with its variables.

    `after` names a run whose container to start from. `scratch` are folders to make outside the workspace.
    """
    if environment.contained:
        backend = Container(environment, after, scratch)
    elif scratch and isinstance(backend, Bubblewrap):
        backend = replace(backend, scratch=scratch)
    if not (environment.variables or environment.python):
        return backend
    programs = Path(sys.prefix, "bin").resolve() if environment.python else None
    return WithVariables(backend, filled_in(environment.variables, harness.settings.scope.env), programs)


def filled_in(variables: Mapping[str, str], passed: Collection[str]) -> dict[str, str]:
    """A task's variables with `${NAME}` expanded.

    A task may come from anywhere, so it sees only what is `passed` on.
    """

    def value(found: re.Match[str]) -> str:
        return (found[1] in passed and os.environ.get(found[1])) or found[2] or ""

    return {name: PLACEHOLDER.sub(value, text) for name, text in variables.items()}


def own_python() -> list[Path]:
    return [Path(sys.prefix).resolve() / part for part in toolchains.PREFIX]


def harness_files(harness: Harness, in_project: bool) -> dict[str, bytes]:
    """The harness's files that a workspace lacks: its edits in a view of the project, else all but instructions."""

    def is_on_disk(path: str) -> bool:
        return (harness.root / path).is_file() and (harness.root / path).read_bytes() == harness.files[path]

    prose = {instruction.path for instruction in harness.instructions}
    own = (path for path in harness.files if not path.startswith("~"))
    return {path: harness.files[path] for path in own if not (is_on_disk(path) if in_project else path in prose)}
