"""The facts about each vendor's agent, one row an agent. The hook imports this, so it must stay quick to import."""

from snaffle.fast_imports import Record


class Vendor(Record):
    name: str
    """Its name in snaffle, and its command."""
    title: str
    package: str
    """The npm package that installs it."""
    oldest: str
    """The first version that is known to honour all that a run asks of it."""
    variable: str
    """The variable that it sets for the commands that it runs."""
    own_paths: tuple[str, ...]
    """How the paths of its own files in a project start."""
    skill_folders: tuple[str, ...]
    """Where it looks for skills. `sync` writes to the first."""
    hook_file: str
    """The file in a project that `install` wires the hook into."""
    note_folders: tuple[str, ...] = ()
    """Where it keeps its plans and notes, which it may write whatever the write scope."""
    can_ask: bool = False
    """Whether its hook can put a question to the user."""
    known_model: str = "canary"
    """A model name for which it offers its usual tools."""

    def reads(self, path: str) -> bool:
        """Whether a path in a project is one of this agent's own files."""
        return path.startswith(self.own_paths)


CLAUDE = Vendor(
    name="claude",
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    oldest="2.1.358",
    variable="CLAUDECODE",
    own_paths=(".claude/", ".mcp.json"),
    skill_folders=(".claude/skills/",),
    hook_file=".claude/settings.local.json",
    note_folders=("~/.claude/plans", "~/.claude/projects/*/memory", "/tmp/claude-*"),
    can_ask=True,
    known_model="claude-sonnet-4-6",
)
CODEX = Vendor(
    name="codex",
    title="Codex",
    package="@openai/codex",
    oldest="0.177.3",
    variable="CODEX_THREAD_ID",
    own_paths=(".codex/",),
    skill_folders=(".agents/skills/", ".codex/skills/"),
    hook_file=".codex/hooks.json",
    known_model="gpt-5.5",
)
OPENCODE = Vendor(
    name="opencode",
    title="OpenCode",
    package="opencode-ai",
    oldest="1.19.5",
    variable="OPENCODE",
    own_paths=(".opencode/", "opencode.json"),
    skill_folders=(".opencode/skills/", ".opencode/skill/", ".agents/skills/", ".claude/skills/"),
    hook_file=".opencode/plugins/snaffle-hook.js",
    note_folders=("~/.local/share/opencode/plans",),
)
VENDORS = {vendor.name: vendor for vendor in (CLAUDE, CODEX, OPENCODE)}
