"""What is wrong with a harness. Nothing is run, and no finding quotes a secret."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.harness.borrowed import is_borrowed
from snaffle.secrets import PLACEHOLDER, holds_secret, redact
from snaffle.setup.lint.finding import LintFinding
from snaffle.setup.lint.hooks import check_hooks
from snaffle.setup.lint.instructions import SAMPLE, check_instructions
from snaffle.setup.lint.misnamed import check_names
from snaffle.setup.lint.rules import check_rules
from snaffle.setup.lint.skills import check_skills
from snaffle.setup.project import Project

__all__ = ["CHECKS", "LintFinding", "lint"]

CHECKS = (
    *("dead-rule", "shadowed-rule", "allows-anything", "dead-path", "dead-command"),
    *("size", "skill", "hook", "sensor", "secret", "load"),
)

# The loader's warnings about what snaffle leaves to an agent. They are no fault of the file.
NO_FAULT = re.compile(
    r"not used by snaffle|only (under|by) (Claude Code|OpenCode)|own agent has no|snaffle does not fetch"
    r"|has the type|snaffle reads only|without widening|is not a sub-agent, so|may hold secrets|its last rules hold"
)
MADE_UP = rf"{PLACEHOLDER}|(?<!_)\b(test|local|dev|sample|here)\b|123456|abcdef"
KINDS = {"Codex reads only": "size", "never applies": "shadowed-rule", "skill": "skill", "never match": "dead-rule"}


def lint(path: Path, user: bool = False) -> list[LintFinding]:
    """A project's findings. Files in the home folder count only with `user`, so that everyone gets the same."""
    try:
        harness = Harness.load(path)
    except InputError as error:
        raise InputError(redact(str(error), "likely")) from None
    project = Project(harness.root)
    own = (rule for rule in harness.rules if not is_borrowed(rule.source))
    rules = [rule for rule in own if user or not rule.source.startswith("~")]
    found = {
        *_warnings(harness),
        *check_rules(rules, harness),
        *check_instructions(harness, project),
        *check_skills(harness, project),
        *check_names(harness, project),
        *check_hooks(harness, project),
        *_secrets(harness, user),
    }
    return sorted(
        replace(each, message=redact(each.message, "likely")) for each in found if user or each.path[:1] != "~"
    )


def _warnings(harness: Harness) -> Iterator[LintFinding]:
    for warning in harness.warnings:
        where, _, message = warning.partition(": ")
        if not NO_FAULT.search(message) and not SAMPLE.search(where) and not _is_harmless(where, message, harness):
            yield LintFinding.at(where, next((KINDS[words] for words in KINDS if words in message), "load"), message)


def _is_harmless(where: str, message: str, harness: Harness) -> bool:
    if twin := re.search(r"also defined, differently, in (\S+),", message):
        # Each agent reads its own, so the two meet only in snaffle's view.
        return twin[1].split("/")[0] != where.split("/")[0]
    if meant := re.search(r"is read as (.*); Claude Code ignores it", message):
        return any(rule.text == meant[1] for rule in harness.rules)
    if "is not a skill" in message or "is not a sub-agent" in message:  # such as a README, or notes that others name
        name = where.rpartition("/")[2]
        named = any(name.encode() in content for path, content in harness.files.items() if path != where)
        return name.lower() != "skill.md" and (named or name.removesuffix(".md").isupper())
    return False


def _secrets(harness: Harness, user: bool) -> Iterator[LintFinding]:
    for path, content in harness.files.items():
        if path in harness.sources and b"\0" not in content and (user or not path.startswith("~")):
            for number, line in enumerate(content.decode(errors="replace").split("\n"), 1):
                words = re.sub(r"[\w-]+", lambda word: "" if re.search(MADE_UP, word[0]) else word[0], line)
                if holds_secret(words, "likely"):
                    message = "this line seems to hold a secret. Revoke it, and pass the new one in a variable."
                    yield LintFinding(path, number, "secret", message)
