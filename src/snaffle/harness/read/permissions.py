"""OpenCode's permission tables, where the last match wins, as rules with exceptions."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from snaffle.errors import InputError
from snaffle.harness.formats.documents import flag
from snaffle.harness.read.reading import Reading
from snaffle.rules.rule import STRICTNESS, Rule

TOOLS = {
    "*": "*", "bash": "Bash", "read": "Read", "edit": "Edit", "write": "Edit", "patch": "Edit", "multiedit": "Edit",
    "grep": "Grep", "glob": "Glob", "list": "LS", "webfetch": "WebFetch", "websearch": "WebSearch", "task": "Agent",
    "skill": "Skill", "todowrite": "TodoWrite",
}  # fmt: skip
TOOL_KEYS = {tool: key for key, tool in reversed(TOOLS.items())}


@dataclass(frozen=True)
class Permission:
    tool: str
    pattern: str
    action: str
    source: str

    @property
    def rule(self) -> str:
        if self.pattern in ("*", "**"):
            return self.tool
        if self.tool in ("Read", "Edit"):
            return f"{self.tool}({_path_pattern(self.pattern)})"
        # Claude Code's syntax has no `?`, and reads a final `:*` as a word boundary.
        pattern = self.pattern if self.action == "allow" else self.pattern.replace("?", "*")
        return f"{self.tool}({pattern}{'*' if pattern.endswith(':*') else ''})"

    def covers(self, other: "Permission") -> bool:
        pattern = self.pattern.replace("[", "[[]")
        patterns = pattern, pattern.removesuffix(" *")
        return fnmatchcase(other.tool, self.tool) and any(fnmatchcase(other.pattern, each) for each in patterns)


def permissions(reading: Reading, fields: Mapping[str, Any], at: Callable[..., str]) -> Iterator[Permission]:
    """The entries under "tools" and "permission", in order. `at` gives the place of some keys."""
    table, tools = fields.get("permission") or {}, fields.get("tools") or {}
    table = {"*": table} if isinstance(table, str) else table
    for key, value in (("permission", table), ("tools", tools)):
        if not isinstance(value, dict):
            raise InputError(f'{at(key)}: "{key}" must hold names with their values, not {value!r:.60}.')
    switches = {name: "allow" if on and flag(on) is not False else "deny" for name, on in tools.items()}
    for section, entries in (("tools", switches), ("permission", table)):
        for name, value in entries.items():
            for pattern, action in (value if isinstance(value, dict) else {"*": value}).items():
                source = at(section, name, *([pattern] if isinstance(value, dict) else []))
                if action not in STRICTNESS:
                    raise InputError(f'{source}: {action!r:.60} is not a permission. Use "allow", "ask" or "deny".')
                tool = _tool(reading, name)
                # For a search, a pattern is matched against the query, which no rule can express.
                if (name, action) == ("external_directory", "allow") and pattern.startswith(("/", "~/", "$HOME/")):
                    reading.added_folders.append(re.sub(r"^\$HOME", "~", pattern).removesuffix("*").removesuffix("*"))
                elif tool and (pattern == "*" or tool not in ("*", "Grep", "Glob", "LS")):
                    yield Permission(tool, pattern, action, source)
                elif action != "allow":
                    reading.warn(source, f'the permission "{name}" is enforced only by OpenCode.')


def _tool(reading: Reading, name: str) -> str | None:
    for server in sorted((server.name for server in reading.mcp_servers), key=len, reverse=True):
        if name.startswith((f"{server}_", f"{server}*")):
            return f"mcp__{server}__{name.removeprefix(server).removeprefix('_')}"
    return TOOLS.get(name)


def as_rules(reading: Reading, entries: list[Permission]) -> Iterator[Rule]:
    for index, entry in enumerate(entries, 1):
        later = [other for other in entries[index:] if other.action != entry.action]
        if winner := next((other for other in later if other.covers(entry)), None):
            cause = f'"{winner.action}" for {winner.rule} comes later ({winner.source}), and the last match wins'
            reading.warn(entry.source, f'"{entry.action}" for {entry.rule} never applies: {cause}. Swap the two.')
            continue
        # A stricter entry wins anyway, so only the looser ones are exceptions.
        looser = (other for other in later if STRICTNESS.index(other.action) < STRICTNESS.index(entry.action))
        exceptions = (other.rule for other in looser if fnmatchcase(other.tool, entry.tool))
        yield Rule.parse(entry.action, entry.rule, entry.source, exceptions)


def _path_pattern(pattern: str) -> str:
    """OpenCode's path pattern in gitignore's syntax, where a `*` does not cross folders."""
    pattern = re.sub(r"^\$HOME(?=/)", "~", pattern)
    if "/" not in pattern:
        return pattern
    pattern = re.sub(r"(?<![^/])\*(?![^/])", "**", pattern)
    pattern = re.sub(r"(?<!\*\*)/(\*[^/*][^/]*)$", r"/**/\1", pattern)
    pattern = re.sub(r"^(?=\*[^*])", "**/", pattern)
    return "/" + pattern if pattern.startswith("/") else pattern
