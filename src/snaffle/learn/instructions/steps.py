"""Whether a call takes a required step, by any of the ways that the project has to run it."""

import re
from dataclasses import dataclass

from snaffle.learn.commands import CHECK, ShellCommand, commands
from snaffle.learn.conversation import Action
from snaffle.learn.instructions.statements import Duty
from snaffle.setup.ecosystems import COMMON_PROGRAMS
from snaffle.setup.own_commands import scripts
from snaffle.setup.project import Project

HOOK_FILES = ".husky/pre-{0} .githooks/pre-{0} .git/hooks/pre-{0} lefthook.yml .lefthook.yml"
UMBRELLAS = ("check", "validate", "verify", "ci", "all", "pre-commit", "precommit", "preflight")
"""Names of tasks that usually run the others."""


@dataclass(frozen=True)
class RequiredStep:
    duty: Duty
    names: frozenset[str]
    """A command with one of these words takes the step."""
    parts: tuple[frozenset[str], ...] = ()
    """So do commands that, between them, have a word of each of these."""
    umbrellas: frozenset[str] = frozenset()

    @classmethod
    def of(cls, duty: Duty, project: Project) -> "RequiredStep":
        if duty.verb != "run" or not (found := commands(duty.target)):
            return cls(duty, frozenset({duty.target.rpartition("/")[2]}))
        tasks, first = _tasks(project), found[0]
        tools = {word for each in found for word in each.name.split()[:1] if CHECK.fullmatch(word)}
        inner = [each for each in commands(tasks.get(first.key, "")) if not each.looks]
        names = {way for key in (_stem(first.key), *tools) for way in _ways(key, tasks)}
        parts = tuple(frozenset(_ways(_stem(each.key), tasks) | {each.words[0]} - COMMON_PROGRAMS) for each in inner)
        return cls(duty, frozenset(names), parts, frozenset(UMBRELLAS) - tasks.keys())

    def may_take(self, command: ShellCommand) -> bool:
        """Whether a command might take the step: a like name (`gofmt` for `fmt`), a script, or an unknown task."""
        if self.duty.verb != "run" or command.looks:
            return False
        alike = any(name in command.name for name in self.names if len(name) > 2) and not command.name.startswith(
            ("git ", "gh ")
        )
        umbrella = _stem(command.key) in self.umbrellas and self.duty.target.startswith(f"{command.words[0]} ")
        return alike or umbrella or command.name.endswith((".sh", ".bash"))

    def words_in(self, action: Action, command: ShellCommand | None) -> set[str]:
        """The words by which an action, or one command of it, may take the step."""
        if self.duty.verb != "run":
            wanted = self.duty.target.rpartition("/")[2]
            touches = action.kind == "call" and any(wanted in text for text in (action.text, *action.also))
            return {wanted} if touches and (self.duty.verb == "read" or action.tool != "Read") else set()
        if command:
            return set() if command.looks else {_stem(word) for word in command.name.split()}
        called = action.kind == "command" or action.tool == "Skill"
        return {action.text.lstrip("/").partition(" ")[0]} if called and self.duty.target.startswith("/") else set()

    def is_taken(self, words: set[str]) -> bool:
        return bool(words & self.names) or (bool(self.parts) and all(words & part for part in self.parts))

    def is_run_by(self, text: str) -> bool:
        return self.duty.verb == "run" and self.is_taken(set(re.findall(r"[\w-]+", text)))


def hook_text(project: Project, moment: str) -> str:
    """What git's own hooks run before a commit or a push, without comments."""
    paths = [*HOOK_FILES.format(moment).split(), *([".pre-commit-config.yaml"] if moment == "commit" else [])]
    return re.sub(r"(?m)(^|\s)#.*|pre-commit", "", "\n".join(map(project.text, paths)))


def _stem(word: str) -> str:
    """A task's name up to its colon. `test:unit` may be all that a change needed, so it counts as `test`."""
    return word.partition(":")[0]


def _tasks(project: Project) -> dict[str, str]:
    """The scripts of package.json and the recipes of make and just, each with its text."""
    tasks = dict(scripts(project, "package.json")) if project.has("package.json") else {}
    for text in map(project.text, ("Makefile", "justfile", "Justfile")):
        for name, needs, body in re.findall(r"(?m)^([\w-]+):(?!=)(.*)((?:\n[ \t]+.*)*)", text):
            tasks[name] = "\n".join([*(f"make {each}" for each in needs.split()), body.replace("@", "")])
    return tasks


def _ways(key: str, tasks: dict[str, str]) -> set[str]:
    """The task itself, and each that runs it."""
    ways = {key}
    while more := {_stem(name) for name, text in tasks.items() if ways & set(re.findall(r"[\w-]+", text))} - ways:
        ways |= more
    return ways
