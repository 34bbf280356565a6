"""The text of the files that `init` writes."""

from collections.abc import Sequence

from snaffle.harness.formats.tables import TomlFile
from snaffle.harness.layout import SETTINGS
from snaffle.setup.rule_sets import Guards
from snaffle.setup.survey import ProjectCheck

HEADER = """\
# The rules and sensors of this project. `snaffle explain COMMAND` gives a verdict, and `snaffle doctor` tries it all.
# model = "anthropic:claude-sonnet-4-6"
"""
LABELS = {"format": "Formatting", "lint": "Lint", "types": "Types", "tests": "Tests"}


def agents_md(uses: Sequence[ProjectCheck], promises: Sequence[str], beside: Sequence[str], plan: bool) -> str:
    """The text of AGENTS.md. It has only what an agent can't guess, since every call pays for every line."""
    checks = [
        f"- {LABELS[use.role]}{f', in `{use.folder}`' if use.folder else ''}: `{use.command}`"
        for use in uses
        if use.role in LABELS
    ]
    rules = ["Fix the cause of a failing check. Leave the check as strict as it is.", *promises]
    # Once AGENTS.md exists, OpenCode stops reading CLAUDE.md.
    parts = ["# Instructions for agents", *(f"Read `{name}` too." for name in beside)]
    if plan:
        parts.append("For long work, follow `IMPLEMENT.md` and keep `PLAN.md` up to date.")
    if checks:
        parts += ["## Checks", "Run these before you say that the work is done.", "\n".join(checks)]
    parts += ["## Rules", "\n".join(f"- {rule}" for rule in rules)]
    return "\n\n".join(parts) + "\n"


def snaffle_toml(guards: Guards, start: bytes = HEADER.encode()) -> str:
    """The entries, added to a file whose own comments, order and line ends stay."""
    file = TomlFile(SETTINGS, start)
    for action in ("allow", "ask", "deny"):
        file.extend(("permissions", action), getattr(guards, action))
    file.extend(("scope", "network"), guards.hosts)
    for sensor in guards.sensors:
        given = sensor.model_dump(mode="json", exclude_unset=True)
        file.add_table("sensors", {key: given.pop(key) for key in ("name", "when", "files") if key in given} | given)
    return file.content.decode().lstrip("\n")
