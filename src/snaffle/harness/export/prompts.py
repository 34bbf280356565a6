"""Sub-agents and commands. An agent that has one of a name keeps its own."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import tomlkit

from snaffle.harness import layout
from snaffle.harness.components import Command, Subagent
from snaffle.harness.export.draft import Draft
from snaffle.harness.export.skills import BY_NAME_ONLY
from snaffle.harness.formats.markdown import with_front_matter
from snaffle.harness.read.permissions import TOOL_KEYS
from snaffle.harness.read.prompts import NUMBERED, first_argument
from snaffle.rules.rule import READERS, WRITERS, Rule, names_tool
from snaffle.rules.wildcard import modern
from snaffle.vendors import CLAUDE, CODEX, OPENCODE, Vendor

Part = TypeVar("Part", Subagent, Command)


def write_subagents(draft: Draft, target: Vendor) -> None:
    for agent in _lacking(draft.sources.subagents, target.own_paths):
        name, description = _file_name(agent.name), agent.description or agent.name
        fields: dict[str, Any] = {"name": agent.name, "description": description}
        if agent.extras:
            draft.note(target, "these sub-agents go without some settings", f"{agent.name} ({' '.join(agent.extras)})")
        if target is CODEX:
            _for_codex(draft, agent, fields)
        elif target is CLAUDE:
            fields |= _for_claude(draft, agent)
            draft.write(f".claude/agents/{name}.md", with_front_matter(fields, agent.prompt))
        else:
            permission = ({} if agent.tools is None else _closed(draft, agent)) | _narrowed(draft, agent)
            fields |= {"mode": "subagent"} | ({"permission": permission} if permission else {})
            draft.write(f".opencode/agents/{name}.md", with_front_matter(fields, agent.prompt))


def _for_claude(draft: Draft, agent: Subagent) -> dict[str, Any]:
    """A sub-agent's limits as Claude Code's fields. There a sub-agent has a tool whole or not at all."""
    limited = [rule.tool for rule in agent.rules] + ["Write" for rule in agent.rules if rule.tool == "Edit"]
    if agent.rules:
        draft.note(CLAUDE, "these sub-agents lose the tools that they may use only in part", agent.name)
    if agent.tools is None and "*" not in limited:
        return {"disallowedTools": ", ".join(dict.fromkeys(limited))} if limited else {}
    kept = [tool for tool in agent.tools or () if not any(_binds(rule, tool) for rule in agent.rules)]
    return {"tools": ", ".join(kept) or []}


def _binds(rule: Rule, tool: str) -> bool:
    family = tool
    if tool in WRITERS:
        family = "Edit"
    elif tool in READERS and rule.pattern:
        family = "Read"
    return any(names_tool(rule.tool, name) and "" not in rule.exempts(name) for name in (tool, family))


def _for_codex(draft: Draft, agent: Subagent, fields: dict[str, Any]) -> None:
    """Write a sub-agent for Codex, where each has the shell, and the only limit is a read-only sandbox."""
    edits = agent.tools is None or not WRITERS.isdisjoint(agent.tools)
    if agent.rules or (edits and agent.tools is not None and "Bash" not in agent.tools):
        draft.note(CODEX, "these sub-agents are left out, as it would give them more than they may use", agent.name)
        return
    if not edits:
        fields["sandbox_mode"] = "read-only"
    if agent.tools is not None:
        draft.note(CODEX, "a sub-agent has every tool, though one that may not edit is made read-only", agent.name)
    prompt = tomlkit.string((agent.prompt or fields["description"]) + "\n", multiline=True)
    fields["developer_instructions"] = prompt
    draft.write(f".codex/agents/{_file_name(agent.name)}.toml", tomlkit.dumps(fields))


def _narrowed(draft: Draft, agent: Subagent) -> dict[str, Any]:
    """OpenCode's permissions for the tools that a sub-agent may use in part. Only commands keep their patterns."""
    table: dict[str, Any] = {}
    for rule in agent.rules:
        if rule.tool != "Bash":
            table[TOOL_KEYS.get("Edit" if rule.tool in WRITERS else rule.tool, rule.tool)] = "deny"
            draft.note(OPENCODE, "these sub-agents lose the tools that they may use only in part", agent.name)
            continue
        commands = table.setdefault("bash", {})
        commands[modern(rule.pattern) or "*"] = rule.action
        commands |= {modern(pattern): "allow" for pattern in rule.exempts("Bash") if "?" not in pattern}
    if "allow" in table.get("bash", {}).values():
        # The project's rules come last, since the sub-agent's "allow" would beat them.
        stops = [r for r in draft.sources.rules if r.tool == "Bash" and r.action != "allow" and r.pattern]
        for rule in sorted(stops, key=lambda rule: rule.action == "deny"):
            # An "ask" must not open what the sub-agent's own list leaves out.
            table["bash"].pop(modern(rule.pattern), None)
            table["bash"][modern(rule.pattern)] = "deny"
    return table


def _closed(draft: Draft, agent: Subagent) -> dict[str, str]:
    """OpenCode's denials for the tools that a sub-agent lacks. An "allow" would beat the project's own rules."""
    tools = {"Edit" if tool in ("Write", "MultiEdit") else tool for tool in agent.tools or ()}
    closed = [key for tool, key in TOOL_KEYS.items() if tool not in tools and tool not in ("*", "LS")]
    servers = dict.fromkeys(server.name for server in draft.sources.mcp_servers)
    closed += (f"{name}_*" for name in servers if tools.isdisjoint((f"mcp__{name}", f"mcp__{name}__*")))
    if any(tool.count("__") > 1 and not tool.endswith("__*") for tool in tools):
        draft.note(OPENCODE, "these sub-agents lose an MCP server of which they name only some tools", agent.name)
    return dict.fromkeys(closed, "deny")


def write_commands(draft: Draft, target: Vendor) -> None:
    skills = {skill.name for skill in draft.sources.skills}
    for command in _lacking(draft.sources.commands, target.own_paths):
        steps = [_file_name(step) for step in re.split(r"[:/]", command.name)]
        fields = {"description": command.description or command.name}
        if command.extras:
            subject = f"{command.name} ({' '.join(command.extras)})"
            draft.note(target, "these commands go without some settings", subject)
        if target is not CODEX:
            text = with_front_matter(fields, _renumbered(command.template, first=int(target is OPENCODE)))
            draft.write(f"{target.own_paths[0]}commands/{'/'.join(steps)}.md", text)
        elif (name := "-".join(steps)) in skills:
            draft.note(target, "these commands are left out, since a skill has the name", command.name)
        else:
            skills.add(name)
            draft.write(f".codex/skills/{name}/SKILL.md", with_front_matter({"name": name} | fields, command.template))
            draft.write(f".codex/skills/{name}/agents/openai.yaml", BY_NAME_ONLY)
            draft.note(target, "it has no commands, so each is a skill, called as $name, with no arguments filled in.")


def _renumbered(template: str, first: int) -> str:
    """The template with its arguments counted from `first`: $0 for Claude Code, and $1 for OpenCode."""
    shift = first - first_argument(template)
    return NUMBERED.sub(lambda match: f"${int(match[1]) + first if match[1] else int(match[2]) + shift}", template)


def _lacking(parts: Sequence[Part], seen_in: tuple[str, ...]) -> Iterator[Part]:
    def key(part: Part) -> str:
        return part.name.replace("/", ":")

    names = {key(part) for part in parts if part.path.startswith(seen_in)}
    for part in sorted(parts, key=lambda part: part.path.startswith(layout.USER)):
        if key(part) not in names:
            names.add(key(part))
            yield part


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "unnamed"
