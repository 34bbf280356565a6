"""The checks that a project itself names: in its instructions, Makefile, justfile, mise, Task or package scripts."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from snaffle.harness.formats import markdown
from snaffle.harness.formats.documents import strings
from snaffle.rules.shell.syntax import words_of
from snaffle.setup.ecosystems import ENDLESS_SCRIPT, Role
from snaffle.setup.project import Project

SCRIPTS = "scripts"
"""The runner of package.json's scripts, which the package manager stands in for."""
NAMES: dict[Role, tuple[str, ...]] = {
    "format": ("format-check", "fmt-check", "check-format", "check-fmt", "format", "fmt"),
    "lint": ("lint-check", "lint", "lint-ci"),
    "types": ("typecheck", "type-check", "check-types", "types", "test-types", "mypy"),
    "tests": ("test", "tests", "test-unit", "unit-tests", "test-run", "test-ci", "test-all"),
}
"""The usual names of the tasks for each role, the best first, with `-` for `:` and `_`."""
CHANGES_FILES = (
    r"--fix\b|--write\b|--apply\b|(?:fmt|prettier|imports)\b[^\n&;]* -w\b|\bgo fmt\b|\bgo mod tidy|pre-commit run"
    r"|(?:ruff format|\bblack\b|cargo(?: \+\w+)? fmt|\bisort\b|\boxfmt\b|terraform fmt|deno fmt)"
    r"(?![^\n&;]*-(?:check|diff))"
)
NEEDS_MORE = (
    r"\bdocker\b|\bcurl\b|\bsudo\b|\b(?:pip|npm|pnpm|yarn|go|bun) install\b|\bnpm ci\b|\bplaywright\b|\bcypress\b"
)
"""The signs that a command needs a network or a service, which a sensor does not have."""
TEST_COMMAND = (
    r"(?:(?:uv|poetry|pdm) run )?(?:python3? -m )?pytest(?: (?:-[qxv]+|tests?/?[\w/]*))*|go test(?: -[\w=]+)* \./\.\.\."
    r"|cargo (?:test|nextest run)(?: --[\w-]+)*"
    r"|(?:bun|deno|swift|mix|dotnet|mvn|\./gradlew|\./mvnw) test|bundle exec rspec"
)
"""A command in the instructions that runs the whole suite."""


@dataclass(frozen=True)
class OwnCommand:
    runner: str
    """`make`, `just`, `mise run`, `task` or SCRIPTS. Empty for a command that the instructions spell out."""
    name: str
    body: str
    """All that it runs, with the tasks that it starts."""


def own_commands(project: Project, instructions: Sequence[bytes]) -> dict[Role, list[OwnCommand]]:
    """For each role, the commands that only check and that end by themselves. Those in the instructions come first."""
    told = [" ".join(words) for content in instructions for line in _code(content) for words in words_of(line)]
    runners = {
        "make": _recipes(project, "GNUmakefile Makefile makefile"),
        "just": _recipes(project, "justfile Justfile .justfile"),
        "mise run": _mise_tasks(project),
        "task": _task_file(project),
        SCRIPTS: scripts(project, "package.json"),
    }
    found: dict[Role, list[OwnCommand]] = {}
    for role, usual in NAMES.items():
        tasks = [
            OwnCommand(runner, name, _expanded(name, runners[runner]))
            for wanted in usual
            for runner in runners
            for name in runners[runner]
            if re.sub(r"[:_]", "-", name) == wanted
        ]
        spelt = [OwnCommand("", line, line) for line in told if role == "tests" and re.fullmatch(TEST_COMMAND, line)]
        ranked = sorted([*tasks, *spelt[:1]], key=lambda each: not _is_told(each, told))
        found[role] = [each for each in ranked if only_checks(each.body, role)]
    return found


def only_checks(body: str, role: Role) -> bool:
    unfit = re.search(f"(?m){CHANGES_FILES}|{NEEDS_MORE}|{ENDLESS_SCRIPT}", body)
    return bool(body.strip()) and not unfit and (role != "format" or bool(re.search(r"check|diff| -l\b", body)))


def scripts(project: Project, manifest: str) -> dict[str, str]:
    try:
        return {name: str(command) for name, command in json.loads(project.text(manifest))["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _code(content: bytes) -> Iterator[str]:
    for line in markdown.lines(content):
        yield from markdown.SPAN.findall(line.text) if line.language is None else [line.text.strip().removeprefix("$ ")]


def _is_told(command: OwnCommand, told: Sequence[str]) -> bool:
    runner = "npm|pnpm|yarn|bun(?= run)" if command.runner == SCRIPTS else command.runner.removesuffix(" run")
    return not command.runner or any(re.fullmatch(f"(?:{runner})(?: run)? {re.escape(command.name)}", x) for x in told)


def _expanded(name: str, tasks: dict[str, str]) -> str:
    """A task's lines, with those of the tasks that it starts. A line that starts with `needs` lists such tasks."""
    names, lines = [name], []
    for each in names:  # grows as it goes
        for line in tasks[each].split("\n"):
            runs = r"(?:\$\(MAKE\)|\b(?:make|just|task|mise|npm|pnpm|yarn|bun(?= run)))(?: run)? ([\w:-]+)"
            started = line.split()[1:] if line.startswith("needs ") else re.findall(runs, line)
            names += [other for other in dict.fromkeys(started) if other in tasks and other not in names]
            if not line.startswith("needs "):
                lines.append(line)
    return "\n".join(lines)


def _recipes(project: Project, files: str) -> dict[str, str]:
    """The targets of a Makefile or a justfile. A variable's name in a recipe is replaced by its value."""
    text = "\n".join(map(project.text, project.find(files)[:1])).replace("\\\n", " ")
    values = dict(re.findall(r"(?m)^(\w+) *[:?]?= *\"?([^\n#\"]*)", text))
    found = re.findall(
        r"(?m)^@?([\w-]+)(?: +[*]?\w+(?:=\S+)| +\*\w+)* *:(?!=)([^\n#]*).*\n?((?:[ \t]+.*\n?|\n)*)", text
    )
    recipes = {}
    for name, needs, body in found:
        body = re.sub(r"\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}", lambda m: values.get(m[1] or m[2], m[0]).strip(), body)
        recipes[name] = f"needs {needs}\n" + re.sub(r"(?m)^[ \t]*(?:#.*|[@+-]*)", "", body)
    return recipes


def _mise_tasks(project: Project) -> dict[str, str]:
    tasks = {}
    for folder in ("mise-tasks/", ".mise-tasks/", "mise/tasks/", ".mise/tasks/", ".config/mise/tasks/"):
        for path in (*project.find("*", folder), *(f"{at}_default" for at in project.folders if at.startswith(folder))):
            if text := project.text(path):
                needs = " ".join(re.findall(r"[\w:-]+", "".join(re.findall(r"(?m)^# ?MISE depends=(.*)", text))))
                name = path.removeprefix(folder).removesuffix("/_default").removesuffix(".sh")
                tasks[name] = f"needs {needs}\n{text}"
    for path in project.find("mise.toml .mise.toml .config/mise.toml .mise/config.toml"):
        with suppress(ValueError, AttributeError, RecursionError):
            tasks |= _defined(tomllib.loads(project.text(path)), "run", "depends")
    return tasks


def _task_file(project: Project) -> dict[str, str]:
    with suppress(yaml.YAMLError, AttributeError, ValueError, RecursionError):
        for path in project.find("Taskfile.yml Taskfile.yaml"):
            return _defined(yaml.load(project.text(path), yaml.BaseLoader), "cmds", "deps")
    return {}


def _defined(settings: Any, runs: str, needs: str) -> dict[str, str]:
    tables = {
        name: task if isinstance(task, dict) else {runs: task} for name, task in settings.get("tasks", {}).items()
    }
    return {
        name: "\n".join([f"needs {' '.join(strings(task.get(needs)))}", *strings(task.get(runs))])
        for name, task in tables.items()
    }
