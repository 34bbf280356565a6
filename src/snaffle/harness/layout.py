"""Where each kind of file lies. Within a list, the project comes before the user, and the first of a name wins."""

import posixpath

USER = "~/"
SETTINGS = "snaffle.toml"
OWN = ".snaffle"
SYNCED = f"{OWN}/sync.json"
PROMPTS = f"{OWN}/prompts"

INSTRUCTION_NAMES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md")
USER_INSTRUCTIONS = (
    "~/.claude/CLAUDE.md",
    "~/.codex/AGENTS.md",
    "~/.codex/AGENTS.override.md",
    "~/.config/opencode/AGENTS.md",
)
INSTRUCTIONS = (*USER_INSTRUCTIONS, *INSTRUCTION_NAMES, ".claude/CLAUDE.md")
TOPICS = ("~/.claude/rules", ".claude/rules", ".cursor/rules")

CLAUDE_SETTINGS = (".claude/settings.local.json", ".claude/settings.json", "~/.claude/settings.json")
CLAUDE_STATE = "~/.claude.json"
CLAUDE_MCP = (".mcp.json", CLAUDE_STATE)
CODEX_CONFIGS = (".codex/config.toml", "~/.codex/config.toml")
CODEX_HOOKS = (".codex/hooks.json", "~/.codex/hooks.json")
CODEX_RULES = (".codex/rules", "~/.codex/rules")
CODEX_AGENTS = (".codex/agents", "~/.codex/agents")
OPENCODE_CONFIGS = tuple(
    f"{folder}opencode.{suffix}" for folder in (".opencode/", "", "~/.config/opencode/") for suffix in ("jsonc", "json")
)


def _opencode(level: str, name: str) -> tuple[str, str]:
    """OpenCode's folders for one kind of file. It takes the name in the plural or the singular."""
    folder = "~/.config/opencode" if level else ".opencode"
    return f"{folder}/{name}s", f"{folder}/{name}"


def _folders(name: str, *agents: str) -> tuple[str, ...]:
    return tuple(
        folder
        for level in ("", USER)
        for folder in (*(f"{level}{agent}/{name}s" for agent in agents), *_opencode(level, name))
    )


SKILLS = _folders("skill", ".agents", ".claude", ".codex")
SUBAGENTS = _folders("agent", ".claude")
COMMANDS = _folders("command", ".claude")
PLUGINS = _folders("plugin")
HOOK_SCRIPTS = (".claude/hooks", ".codex/hooks")

CONFIGS = (SETTINGS, SYNCED, *CLAUDE_SETTINGS, *CODEX_CONFIGS, *CODEX_HOOKS, *OPENCODE_CONFIGS)
RULE_FILES = tuple(name for name in (SETTINGS, *CLAUDE_SETTINGS, *CODEX_CONFIGS, *OPENCODE_CONFIGS) if name[0] != "~")
GUARDS = (*CONFIGS, *CODEX_RULES, *PLUGINS)
"""The files and folders that hold rules, sensors and hooks."""

AGENT_FOLDERS = frozenset({".agents", ".claude", ".codex", ".cursor", ".opencode", OWN})


def is_opencode(path: str) -> bool:
    return path.startswith((".opencode/", "opencode.", "~/.config/opencode/"))


def in_project(path: str) -> bool:
    """Whether this is a plain relative path that stays inside the project."""
    parts = path.split("/")
    return not path.startswith("~") and "\0" not in path and not {"", ".", ".."} & set(parts)


def is_personal(path: str) -> bool:
    return path.startswith("~") or path.endswith(("CLAUDE.local.md", "settings.local.json"))


def is_synced(path: str) -> bool:
    """Whether this is among the places where `snaffle sync` writes."""
    in_folder = path.startswith((".agents/", ".claude/", ".codex/", ".opencode/")) and path != CLAUDE_SETTINGS[0]
    return in_project(path) and (in_folder or path in (*INSTRUCTION_NAMES[:3], ".mcp.json", *OPENCODE_CONFIGS))


def beside(path: str, target: str) -> str:
    """What `target` names when it is written in the file at `path`."""
    return posixpath.normpath(target if target.startswith(USER) else posixpath.join(posixpath.dirname(path), target))
