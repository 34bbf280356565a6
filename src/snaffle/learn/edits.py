"""The forms that an edit takes: a line, a mended line, a rule, a sensor, or a section moved into a skill."""

import re
from collections.abc import Sequence
from typing import Literal

from snaffle.harness import Harness, layout
from snaffle.harness.formats.jsonc import JsonFile
from snaffle.harness.formats.markdown import with_front_matter
from snaffle.improve.edits.edit import Edit

AUTHOR = "learn"
CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
LOCAL_SETTINGS = layout.CLAUDE_SETTINGS[0]
LOOSENS = "It lets commands run without asking you."
CUTS = "It takes text out of your always-on instructions."
SENSOR_SECONDS = 600


def instruction_file(harness: Harness, agent: str) -> str:
    """The file that this agent reads at every start."""
    for path in CLAUDE_FILES if agent == "claude" else ():
        if path in harness.files and not re.search(rb"@(?:\./|\.\./)?AGENTS\.md", harness.files[path]):
            return harness.origin.real(path)
    if agent == "opencode" and "CLAUDE.md" in harness.files and "AGENTS.md" not in harness.files:
        return "CLAUDE.md"
    return "AGENTS.md"


def add_line(harness: Harness, agent: str, name: str, line: str, reason: str) -> Edit | None:
    """An edit that appends a line to the agent's instructions. None if they have it already."""
    path = instruction_file(harness, agent)
    content = harness.files.get(path, b"")
    if line.encode() in content:
        return None
    newline = "\r\n" if b"\r\n" in content else "\n"
    text = f"{newline if content else ''}{line}{newline}"
    return Edit(name, "instructions", AUTHOR, reason, appended={path: text.encode()})


def mend(harness: Harness, path: str, old: str, new: str, reason: str) -> Edit | None:
    """Put one name in place of another, wherever the file has it whole."""
    whole = re.compile(rb"(?<![\w./-])(\./)?" + re.escape(old.encode()) + rb"(?![\w/-]|\.\w)")
    lines = [line for line in harness.files[path].splitlines(keepends=True) if whole.search(line)]
    hunks = tuple((line, whole.sub(lambda found: (found[1] or b"") + new.encode(), line)) for line in lines)
    return Edit(f"Mend {old} in {path}", "instructions", AUTHOR, reason, replaced={path: hunks}) if hunks else None


def add_rules(name: str, reason: str, *, deny: Sequence[str] = (), ask: Sequence[str] = ()) -> Edit:
    permissions = {action: list(rules) for action, rules in (("deny", deny), ("ask", ask)) if rules}
    return Edit(name, "guardrails", AUTHOR, reason, settings={"permissions": permissions})


def allow(harness: Harness, agent: str, name: str, rules: Sequence[str], reason: str) -> Edit:
    """An edit that adds allow rules. Claude Code's go into its own settings, since the hook can only tighten."""
    if agent != "claude":
        return Edit(name, "guardrails", AUTHOR, reason, settings={"permissions": {"allow": list(rules)}})
    document = JsonFile(LOCAL_SETTINGS, harness.files.get(LOCAL_SETTINGS, b""))
    for rule in rules:
        document.append(("permissions", "allow"), rule)
    return Edit(name, "guardrails", AUTHOR, reason, files={LOCAL_SETTINGS: document.content})


def add_sensor(
    harness: Harness, command: str, key: str, when: Literal["commit", "finish"], endings: Sequence[str], reason: str
) -> Edit | None:
    """An edit that adds a sensor for files with these endings. None if there is such a sensor already."""
    if any(command in sensor.run and sensor.when == when for sensor in harness.sensors):
        return None
    name = f"{re.sub(r'[^a-z0-9]+', '-', key.lower()).strip('-')}-at-{when}"
    sensor = {"name": name, "run": command, "when": when, "seconds": SENSOR_SECONDS}
    if endings:
        sensor["files"] = [f"*{ending}" for ending in endings]
    moment = "before each commit" if when == "commit" else "before the agent finishes"
    return Edit(f"Run `{command}` {moment}", "plugins", AUTHOR, reason, settings={"sensors": [sensor]})


def move_to_skills(harness: Harness, path: str, sections: Sequence[tuple[str, bytes]], reason: str) -> Edit:
    """Each section, given by its title and text, becomes a skill that the agent loads when it needs it."""
    folder = ".claude/skills" if path in CLAUDE_FILES else ".agents/skills"
    taken, files = {skill.name for skill in harness.skills}, {}
    for title, text in sections:
        name = "-".join(re.findall(r"[a-z0-9]+", title.lower())[:6]) or "notes"
        while name in taken:
            name += "-notes"
        taken.add(name)
        fields = {"name": name, "description": skill_description(title, text)}
        files[f"{folder}/{name}/SKILL.md"] = with_front_matter(fields, text.decode(errors="replace").strip()).encode()
    name = f"Move {len(sections)} seldom-needed sections of {path} into skills"
    if len(sections) == 1:
        name = f'Move "{sections[0][0]}" from {path} into a skill'
    return Edit(
        name, "instructions, skills", AUTHOR, reason, files, replaced={path: tuple((text, b"") for _, text in sections)}
    )


def skill_description(title: str, text: bytes) -> str:
    prose = re.sub(r"(?s)```.*?```", "", text.decode(errors="replace"))
    parts = [part.strip() for part in re.findall(r"(?m)^#+ (.+)", prose)[1:7]]
    return (
        f"This project's notes on {title}{': ' if parts else ''}{'; '.join(parts)}"[:300] + ". Use it for work on that."
    )
