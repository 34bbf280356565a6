"""Telling the failures that a piece of work caused from those that were there before it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from snaffle.harness.settings import SensorSettings
from snaffle.sensors.output import diagnostics, findings, new_findings
from snaffle.sensors.sensor import CommandRun
from snaffle.sensors.test_results import read_results

REACHED = "snaffle: on to the last command"
LAST_LINK = re.compile(r"""((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\])*)&&""", re.DOTALL)
# Package managers print the script that they run, and make says when it gives up.
INNER_CHAIN = re.compile(r"^[>$] .*&&.*(?:test|spec)|^g?make(?:\[\d+\])?: \*\*\*", re.MULTILINE)
SUITE = re.compile(r"(?i)test|spec")
NOT_ONE_TARGET = r"(?!and\b|then\b|with\b|without\b|so\b|but\b|add\b)"


@dataclass(frozen=True)
class FailureComparison:
    new: list[str]
    old: list[str]
    mended: int = 0
    """How many failed before, and no longer do."""
    hiding: bool = False
    """An old failure stopped the command, so there may be new ones behind it."""


def marked(command: str) -> str:
    """A chain of commands, made to say when it reaches the last of them."""
    found = LAST_LINK.match(command)
    if not found or re.search(r"\[\[|\(\(|<<|#", command):
        return command
    return f"{found[1]}&& echo '{REACHED}' >&2 &&{command[found.end() :]}"


def failures_of(run: CommandRun, command: str, files: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """The failed tests by name, and the other lines that report a fault."""
    tests = read_results(command, run.output, run.report).failed
    return tests, diagnostics(run.output, files) if tests else findings(run.output, files)


def compare(
    settings: SensorSettings, command: str, now: CommandRun, before: CommandRun, files: Collection[str]
) -> FailureComparison:
    """Sort failures into new and old. Tests go by their names, and other faults by their text, without its position."""
    (tests, lines), (old_tests, old_lines) = (failures_of(run, command, files) for run in (now, before))
    new, old = new_findings(lines, old_lines)
    new = [line for name, line in tests.items() if name not in old_tests] + new
    old = [line for name, line in tests.items() if name in old_tests] + old
    unreached = REACHED in command and REACHED not in now.result.stderr
    no_suite = not tests and bool(SUITE.search(settings.name) or INNER_CHAIN.search(now.output))
    stopped = read_results(command, now.output, now.report).stopped
    return FailureComparison(new, old, len(old_tests) + len(old_lines) - len(old), unreached or no_suite or stopped)


def asks_for_a_fix(instruction: str, settings: SensorSettings) -> re.Match[str] | None:
    """Whether an English instruction asks to make this sensor pass, as in "Fix the failing test"."""
    nouns = [re.escape(settings.name.removesuffix("s")), "ci", "build", "check"]
    if SUITE.search(f"{settings.name} {settings.run}"):
        nouns += ["test", "spec", "suite"]
    noun = rf"(?P<noun>(?:{'|'.join(nouns)})s?)\b(?! (?:helper|file|data|name|doc|script|step|box)s?\b)"
    few = rf"(?:{NOT_ONE_TARGET}[\w'-]+ ){{0,4}}"
    forms = (
        rf"\b(?:fix|repair|mend) {few}{noun}",
        rf"\b(?:make|get) {few}{noun} (?:\w+ ){{0,2}}(?:pass|green|work|succeed)",
        rf"\b{noun} (?:is |are |keeps? |still )*(?:fail|red\b|broken)",
    )
    return next(filter(None, (re.search(form, instruction, re.IGNORECASE) for form in forms)), None)


def still_owed(instruction: str, settings: SensorSettings, failures: FailureComparison) -> list[str]:
    """The old failures that the work was meant to fix."""
    named = set(re.findall(r"\b(?:test_\w+|Test[A-Z]\w*|[\w-]+[._](?:test|spec)\b)", instruction))
    if named and re.search(r"(?i)\b(?:fix|repair|mend|pass|fail)", instruction):
        return [line for line in failures.old if any(re.search(rf"\b{re.escape(name)}\b", line) for name in named)]
    asked = asks_for_a_fix(instruction, settings)
    just_one = asked and asked["noun"].lower() in ("test", "spec") and "suite" not in instruction
    return failures.old if asked and not (just_one and failures.mended) else []
