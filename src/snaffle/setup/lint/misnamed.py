"""Files that were meant for an agent, under a name at which none looks."""

from collections.abc import Iterator

from snaffle.harness import Harness
from snaffle.setup.lint.finding import LintFinding
from snaffle.setup.project import Project

MEANT = {
    "AGENTS.md": "AGENT.md AGENTS.md.txt AGENTS.txt AGENTS.markdown .codex/AGENTS.md",
    "CLAUDE.md": "CLAUDE.md.txt CLAUDE.txt CLAUDE.markdown CLUADE.md CALUDE.md .claude.md",
    ".claude/settings.json": ".claude/setting.json .claude/settings.jsonc .claude/hooks.json .claude/permissions.json",
    ".claude/settings.local.json": ".claude/setting.local.json .claude/settings-local.json .claude/local.settings.json",
    ".mcp.json": ".claude/mcp.json .claude/.mcp.json",
    ".codex/config.toml": ".codex/config.json .codex/config.yaml .codex/settings.json",
    "opencode.json": ".opencode/config.json",
    "snaffle.toml": ".snaffle.toml .snaffle/snaffle.toml snaffle.yaml snaffle.yml",
    **{f".claude/{name}s/": f".claude/{name}/" for name in ("agent", "command", "skill", "rule")},
}


def check_names(harness: Harness, project: Project) -> Iterator[LintFinding]:
    """The misnamed files. One that is linked to, or that another file names, is read all the same."""
    texts = b"\n".join(harness.files.values())
    for meant, names in MEANT.items():
        for name in names.split():
            in_use = name.encode() in texts or project.mentions(name) or (project.root / name).is_symlink()
            if project.has(name) and not in_use and name.rstrip("/") not in harness.origin.links.values():
                fix = f"Move what it holds to {meant}." if project.has(meant) else f"Rename it to {meant}."
                yield LintFinding(name, 0, "load", f"no agent looks for this name. {fix}")
