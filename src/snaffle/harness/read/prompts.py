"""Skills, sub-agents and commands: Markdown with front matter. And calling one by `/name`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from snaffle.errors import InputError
from snaffle.harness import layout
from snaffle.harness.components import Command, Skill, Subagent
from snaffle.harness.formats.documents import extras, flag, front_matter, nearest, string, strings
from snaffle.harness.read.permissions import as_rules, permissions
from snaffle.harness.read.reading import Reading
from snaffle.rules.rule import ALIASES, Rule, names_tool

TOOLS = ("Bash", "Read", "Write", "Edit", "Grep", "Glob", "Skill", "Agent")
OPENCODE_OWN_AGENTS = ("build", "plan", "general", "explore", "title", "summary", "compaction")
NUMBERED = re.compile(r"\$ARGUMENTS\[(\d{1,2})\]|\$(\d{1,2})(?!\w|\.\d)")
COSMETIC = ("name", "description", "color", "argument-hint")
SYSTEM_FOLDERS = ("bin", "dev", "etc", "home", "mnt", "opt", "proc", "root", "srv", "tmp", "usr", "var")


def read_prompts(reading: Reading) -> None:
    _read_skills(reading)
    for path, relative in reading.under(layout.SUBAGENTS, ".md"):
        fields, body = _open(reading, path)
        if layout.is_opencode(path):
            add_opencode_agent(reading, string(fields.get("name")) or relative.removesuffix(".md"), fields, path, body)
        elif "name" in fields or "description" in fields:
            name = string(fields.get("name")) or PurePosixPath(path).stem
            others = extras(fields, *COSMETIC, "disallowedTools", "tools")
            tools, rules = _claude_limits(fields, path)
            reading.subagents.append(Subagent(name, _description(fields, body), path, body, tools, others, rules))
        else:
            reading.warn(path, "this is not a sub-agent, as it has no front matter with a name and a description.")
    for path, relative in reading.under(layout.COMMANDS, ".md"):
        fields, body = _open(reading, path)
        name = relative.removesuffix(".md").replace("/", "/" if layout.is_opencode(path) else ":")
        reading.commands.append(Command(name, _description(fields, body), path, body, extras(fields, *COSMETIC)))


def _read_skills(reading: Reading) -> None:
    for path, relative in reading.under(layout.SKILLS, "/SKILL.md"):
        # A SKILL.md inside another skill is one of that skill's own files.
        outer = PurePosixPath(path).parents[1 : relative.count("/")]
        if "/" not in relative:
            reading.warn(path, "a skill is named by its folder. Move this file into one.")
        elif not any(f"{folder}/SKILL.md" in reading.files for folder in outer):
            fields, body = _open(reading, path)
            if not string(fields.get("description")):
                reading.warn(path, 'the skill has no "description" in its front matter, so its first line stands in.')
            listed = not flag(fields.get("disable-model-invocation"))
            name = PurePosixPath(path).parent.name
            reading.skills.append(Skill(name, _description(fields, body), path, body, listed))


def _open(reading: Reading, path: str) -> tuple[Mapping[str, Any], str]:
    fields, body = front_matter(reading.text(path))
    if fields.get("hooks"):
        reading.warn(path, "the hooks in its front matter run only under Claude Code.")
    return fields, body


def _description(fields: Mapping[str, Any], body: str) -> str:
    lines = (line.strip("#- \t") for line in body.split("\n", 20))
    return string(fields.get("description")) or next(filter(None, lines), "")[:200]


def _claude_limits(fields: Mapping[str, Any], path: str) -> tuple[tuple[str, ...] | None, tuple[Rule, ...]]:
    """A sub-agent's tools, and the rules for those that it gets only in part, as in `Bash(git diff:*)`."""

    def entries(key: str) -> list[tuple[str, str]]:
        found = re.findall(r"([\w*-]+)(?:\(([^)]*)\))?", ", ".join(strings(fields.get(key))))
        return [(ALIASES.get(name, name), pattern.strip()) for name, pattern in found]

    allowed, refused = entries("tools"), entries("disallowedTools")
    names, closed = dict.fromkeys(name for name, _ in allowed), {name for name, pattern in refused if not pattern}
    narrow = {name: [pattern for other, pattern in allowed if other == name] for name in names}
    rules = []
    for name, text, exceptions in (
        *((name, name, patterns) for name, patterns in narrow.items() if all(patterns)),
        *((name, f"{name}({pattern})", []) for name, pattern in refused if pattern),
    ):
        # `Agent(a, b)` names two sub-agents.
        parts = [each for pattern in exceptions for each in (pattern.split(",") if name == "Agent" else [pattern])]
        try:
            rules.append(Rule.parse("deny", text, path, (f"{name}({each.strip()})" for each in parts)))
        except InputError:  # A limit that can't be read closes the tool.
            closed.add(name)
    everything = "*" in names or (not names and fields.get("tools") != [])
    if everything and not closed:
        return None, tuple(rules)
    return tuple(name for name in (TOOLS if everything else names) if name not in closed), tuple(rules)


def add_opencode_agent(reading: Reading, name: str, fields: Mapping[str, Any], path: str, prompt: str) -> None:
    if flag(fields.get("disable")):
        return
    if fields.get("mode", "primary" if name in OPENCODE_OWN_AGENTS else "all") == "primary":
        reading.warn(path, f'"{name}" is not a sub-agent, so its settings apply only under OpenCode.')
        return
    try:
        found = as_rules(reading, list(permissions(reading, fields, lambda *_: path)))
        limits = [rule for rule in found if rule.action != "allow"]
    except InputError as error:
        reading.warnings.append(f"{error} The sub-agent is skipped.")
        return
    whole = [rule for rule in limits if rule.action == "deny" and not rule.pattern]

    def is_closed(tool: str) -> bool:
        family = "Edit" if tool == "Write" else tool
        return any(names_tool(rule.tool, family) and not rule.exempts(family) for rule in whole)

    kept = tuple(tool for tool in TOOLS if not is_closed(tool))
    rules = tuple(rule for rule in limits if rule not in whole or rule.exceptions or rule.tool not in TOOLS)
    others = extras(fields, *COSMETIC, "mode", "prompt", "tools", "permission")
    description = _description(fields, prompt)
    reading.subagents.append(Subagent(name, description, path, prompt, None if kept == TOOLS else kept, others, rules))


def expand(prompt: str, commands: Sequence[Command], skills: Sequence[Skill]) -> str:
    match = re.fullmatch(r"\s*/([\w][\w:./-]*)(?:\s+(.*))?", prompt, re.DOTALL)
    if not match:
        return prompt
    name, arguments = match[1], (match[2] or "").strip()
    templates = {command.name.rpartition(":")[2]: command.template for command in reversed(commands)}
    templates |= {command.name: command.template for command in commands}
    for skill in skills:
        templates[skill.name] = skill.body.replace("${CLAUDE_SKILL_DIR}", str(PurePosixPath(skill.path).parent))
    if name in templates:
        return _fill(templates[name], arguments)
    if "/" in name or "." in name or name in SYSTEM_FOLDERS:
        return prompt
    meant = nearest(name, templates)
    hint = f"Did you mean /{meant}?" if meant else "This harness has none; see `snaffle show`."
    raise InputError(f"There is no command or skill named /{name}. {hint}")


def first_argument(template: str) -> int:
    """The number of a template's first argument: 0 if it uses $0, as Claude Code does, else 1, as OpenCode does."""
    return 0 if re.search(r"\$0(?!\w|\.\d)", template) else 1


def _fill(template: str, arguments: str) -> str:
    try:
        words = shlex.split(arguments)
    except ValueError:  # an apostrophe in plain prose
        words = arguments.split()
    first = first_argument(template)

    def value(match: re.Match[str]) -> str:
        if match[0] == "$ARGUMENTS":
            return arguments
        index = int(match[1]) if match[1] else int(match[2]) - first
        return words[index] if index < len(words) else match[0]

    text, count = re.subn(NUMBERED.pattern + r"|\$ARGUMENTS", value, template)
    used = count and text != template
    return text if used or not arguments else f"{text}\n\nARGUMENTS: {arguments}"
