"""Hooks. Claude Code and Codex share a format. For OpenCode a plugin runs them by Claude Code's protocol."""

import json
import math
import re
import shlex
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from snaffle.harness import layout, wiring
from snaffle.harness.components import Hook
from snaffle.harness.export.draft import Draft, Export
from snaffle.harness.export.settings import open_settings
from snaffle.harness.export.target import CLAUDE_SETTINGS
from snaffle.harness.export.twins import without_agents
from snaffle.harness.guards import PROJECT
from snaffle.harness.read.hooks import EVENTS
from snaffle.rules.wildcard import modern
from snaffle.vendors import CLAUDE, CODEX, OPENCODE, Vendor

CODEX_HOOKS = ".codex/hooks.json"
PLUGIN = ".opencode/plugins/synced-hooks.js"
MAX_SECONDS = 2_000_000
"""The longest timeout that is written. TOML allows `inf`, and a JavaScript timer holds under 25 days."""
SHARED = (*EVENTS, "PermissionRequest", "SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "SessionEnd")
PROJECT_DIR = 'export CLAUDE_PROJECT_DIR="$(git rev-parse --show-toplevel 2>/dev/null || pwd)"; '
SAME_TOOLS = {**dict.fromkeys(("apply_patch", "Write", "MultiEdit"), "Edit"), "shell": "Bash", "exec_command": "Bash"}
CAVEATS = {
    CODEX: "it skips a hook until you approve it in /hooks, and sends an edit as a patch, with no file_path.",
    OPENCODE: "hooks run through a plugin, where an ask denies, and a Stop hook has no effect under `opencode run`.",
}


def write_hooks(draft: Draft, target: Vendor) -> None:
    hooks = _lacking(draft, target)
    if hooks and target in CAVEATS:
        draft.note(target, CAVEATS[target])
    if target is OPENCODE:
        if hooks:
            draft.write(PLUGIN, _plugin(hooks))
        return
    for hook in hooks:
        handler = {"type": "command", "command": hook.command} | _options(hook)
        if target is CODEX:
            handler["command"] = (PROJECT_DIR if "CLAUDE_PROJECT_DIR" in hook.command else "") + _conditional(hook)
        elif hook.condition:
            handler["if"] = hook.condition.text
        group = ({"matcher": hook.matcher} if hook.matcher else {}) | {"hooks": [handler]}
        draft.append(CLAUDE_SETTINGS if target is CLAUDE else CODEX_HOOKS, ("hooks", hook.event), group)
    for path, _ in draft.sources.under(layout.PLUGINS, ".js", ".ts"):
        if not wiring.is_ours(path):
            draft.note(target, "it can't run OpenCode's plugins", path)


def _plugin(hooks: list[Hook]) -> str:
    listed = [{"event": h.event, "matcher": h.matcher, "command": _conditional(h)} | _options(h) for h in hooks]
    source = files(__package__).joinpath("hooks.js").read_text("utf-8")
    return source.replace("HOOKS", json.dumps(listed, indent=2), 1)


def _conditional(hook: Hook) -> str:
    """The command, for an agent that has no `if`. It runs when the event holds the words of the condition."""
    if not (rule := hook.condition):
        return hook.command
    pattern = modern(rule.pattern).removesuffix(" *") if rule.tool == "Bash" else rule.pattern.lstrip("./~")
    pieces = [piece.strip("/") for piece in re.split(r"[*?]+|\[[^]]*\]|^domain:", pattern)]
    words = "*".join(shlex.quote(json.dumps(piece, ensure_ascii=False)[1:-1]) for piece in pieces if piece)
    tool = "*'\"Bash\"'" if rule.tool == "Bash" else ""
    return f'event=$(cat); case "$event" in {tool}*{words}*) printf %s "$event" | {{\n{hook.command}\n}};; esac'


def _covers(own: Hook, other: Hook) -> bool:
    """Whether one hook is the other as the user has written it for another agent, or does more."""

    def tools(hook: Hook) -> set[str]:
        return {SAME_TOOLS.get(name, name) for name in re.split(r"\s*[|,]\s*", hook.matcher.strip("^$()"))}

    def action(hook: Hook) -> list[str]:
        text = re.sub(r"[\"']", "", PROJECT.sub(".", hook.command.removeprefix(PROJECT_DIR)))
        return [word.removeprefix("./") for word in without_agents(text).split()]

    everywhere = own.matcher in ("", "*", ".*")
    same = (own.event, action(own)) == (other.event, action(other)) and own.condition in (None, other.condition)
    return same and (everywhere or tools(own) >= tools(other))


def _lacking(draft: Draft, target: Vendor) -> list[Hook]:
    sources, lacking = draft.sources, []
    seen = [hook for hook in (*sources.hooks, *sources.idle_hooks) if target.reads(hook.path)]
    for hook in (*sources.hooks, *sources.idle_hooks):
        if hook.path.startswith(layout.USER) or any(_covers(own, hook) for own in seen):
            continue
        seen.append(hook)
        subject = f"{hook.event} in {hook.path}"
        if hook in sources.idle_hooks:
            draft.note(target, "these hooks are left out, as they are off or are not commands", subject)
        elif hook.event not in (EVENTS if target is OPENCODE else SHARED):
            draft.note(target, "these hooks are left out, as it has no such event", subject)
        elif hook.condition and "ToolUse" not in hook.event and hook.event != "PermissionRequest":
            draft.note(target, "these hooks are left out, as their condition never holds without a tool", subject)
        else:
            lacking.append(hook)
            if hook.condition and target is not CLAUDE:
                draft.note(target, "these hooks run whenever a call holds the words of their condition", subject)
            if hook.extras:
                draft.note(target, "these hooks go without some settings", f"{subject} ({' '.join(hook.extras)})")
    return lacking


def _options(hook: Hook) -> dict[str, Any]:
    seconds = math.ceil(min(hook.timeout, MAX_SECONDS))
    return {"timeout": seconds} | ({"onFailure": "block"} if hook.fails_closed else {})


def remove_guards(before: Mapping[str, bytes], export: Export) -> dict[str, bytes]:
    """The export's files, and the user's own with their rules and the hooks that snaffle fires taken out."""
    changed = dict(export.files)
    for path, content in {**before, **changed}.items():
        if path in export.removed or not layout.in_project(path):
            continue
        if path.startswith(".codex/rules/"):
            changed[path] = b""
        elif path in layout.CONFIGS and path not in (layout.SETTINGS, layout.SYNCED):
            file = open_settings(path, content)
            trails = [("permissions",), ("permission",), *(("hooks", event) for event in EVENTS)]
            for trail in [trail for trail in trails if file.get(trail) is not None]:
                file.remove(trail)
                changed[path] = file.content
    return changed
