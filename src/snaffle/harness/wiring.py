"""The settings that connect an agent to a hook command, failing closed. `rules.protocol` reads what it sends.

The command is a shell line. It answers on stdout with status 0; any other status is a failure.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

NAME = "snaffle-hook"
PLUGIN = f"plugins/{NAME}.js"
"""The plugin's path in one of OpenCode's folders."""

SECONDS = {"prompt": 600, "before": 3600, "after": 3600, "stop": 3600}
"""The kinds of event to wire, and how long the agent waits at each. Sensors have their own, shorter limits."""

_EVENTS = {"UserPromptSubmit": "prompt", "PreToolUse": "before", "PostToolUse": "after", "Stop": "stop"}


def entries(agent: str, command: str, seconds: Mapping[str, int] = SECONDS) -> dict[str, list[dict[str, Any]]]:
    """The value of "hooks" in Claude Code's settings or Codex's hooks.json."""
    events = _EVENTS | ({"PostToolUseFailure": "after"} if agent == "claude" else {})
    return {
        event: [{"hooks": [_handler(command, kind, seconds[kind])]}]
        for event, kind in events.items()
        if kind in seconds
    }


def plugin(command: str, seconds: Mapping[str, int] = SECONDS, worktrees: Mapping[str, str] | None = None) -> str:
    """The source of OpenCode's plugin. With `worktrees`, it acts only in those of one repository."""
    settings = {"command": command, "seconds": dict(seconds), "worktrees": worktrees}
    return files(__package__).joinpath("wiring.js").read_text().replace("SETTINGS", json.dumps(settings), 1)


def is_ours(command_or_path: str) -> bool:
    """Whether a hook or a plugin is this wiring, and so no part of the user's harness."""
    return NAME in command_or_path


def _handler(command: str, kind: str, seconds: int) -> dict[str, Any]:
    # Status 2 blocks even in a version that doesn't know onFailure. At a stop, blocking on a failure would never end.
    if kind == "before":
        return {"type": "command", "command": f"{command} || exit 2", "timeout": seconds, "onFailure": "block"}
    return {"type": "command", "command": f"{command} || exit 1", "timeout": seconds}
