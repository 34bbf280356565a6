"""What Claude Code, Codex and OpenCode send to a hook, in snaffle's terms, and the exact reply that each accepts.

Both sides are JSON that the caller has parsed or will print. A reply of None means: print nothing. For OpenCode,
the other end is the plugin in `harness.wiring`.
"""

from snaffle.errors import SnaffleError
from snaffle.rules.patches import calls_in_command, calls_in_patch
from snaffle.vendors import VENDORS

Fields = dict[str, object]


WRITING = ("Bash", "Write", "Edit", "MultiEdit", "NotebookEdit")
"""The tools that may change a file."""
_KINDS = {
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before",
    "PostToolUse": "after",
    "PostToolUseFailure": "after",
    "Stop": "stop",
    "chat.message": "prompt",
    "tool.execute.before": "before",
    "tool.execute.after": "after",
    "session.idle": "stop",
}
_TOOLS = {
    "Monitor": "Bash",
    "Task": "Agent",
    "spawn_agent": "Agent",
    "view_image": "Read",
    "bash": "Bash",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "multiedit": "MultiEdit",
    "grep": "Grep",
    "glob": "Glob",
    "list": "LS",
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
    "skill": "Skill",
    "task": "Agent",
    "todowrite": "TodoWrite",
}
_CAMEL = {"filePath": "file_path", "oldString": "old_string", "newString": "new_string", "replaceAll": "replace_all"}
_RENAMED = {
    **dict.fromkeys(("read", "write", "edit", "multiedit"), _CAMEL),
    "grep": {"include": "glob"},
    "skill": {"name": "skill"},
    "spawn_agent": {"agent_type": "subagent_type"},
    "view_image": {"path": "file_path"},
}


class ProtocolError(SnaffleError):
    """The input is not what this agent sends. The message completes "The hook's input…"."""


class HookEvent:
    """One event from an agent. It is no dataclass, since that import takes longer than the whole hook may."""

    name = ""
    """The agent's own name for the event."""
    kind = "other"
    """prompt, before, after, stop, or other."""
    session = ""
    cwd = ""
    """Where the calls' relative paths start. It includes a `workdir`."""
    model = ""
    id = ""
    """The id of the tool use, the same before and after it."""
    calls: tuple[tuple[str, Fields], ...] = ()
    """Each a tool and its input, as rules name them. A patch gives one for each file."""
    text = ""
    """The user's prompt, the tool's output, or the agent's last words."""
    error = ""
    failed = False
    continued = False
    """This stop follows one that a hook refused."""

    def __init__(self, agent: str) -> None:
        self.agent = agent


def read_event(agent: str, data: object) -> HookEvent:
    if not isinstance(data, dict):
        raise ProtocolError("is not a JSON object")
    event = HookEvent(agent)
    event.cwd, event.model = _text(data, "cwd"), _text(data, "model")
    event.continued = data.get("stop_hook_active") is True
    if agent == "opencode":
        _read_opencode(event, data)
    else:
        _read_claude_or_codex(event, data)
    return event


def canonical_calls(tool: str, input: Fields, servers: tuple[str, ...] = ()) -> tuple[tuple[str, Fields], ...]:
    """An agent's call under the names that rules use. OpenCode calls the tools of its MCP `servers` `server_tool`."""
    if tool in ("apply_patch", "patch"):
        calls = calls_in_patch(_text(input, "command") or _text(input, "patchText"))
        if not calls:
            raise ProtocolError("holds a patch that names no file")
        return tuple(calls)
    if tool in _RENAMED:
        # An agent ignores a key that it doesn't know, so such a key must not stand in for the real one.
        names = _RENAMED[tool]
        input = {names.get(key, key): value for key, value in input.items() if key not in names.values()}
    if tool == "Monitor" and "command" not in input:
        return ((tool, input),)
    name = _TOOLS.get(tool) or _mcp_name(tool, servers)
    return ((name, input), *(calls_in_command(_text(input, "command")) if name == "Bash" else ()))


def permission(agent: str, action: str, reason: str) -> Fields | None:
    """The reply that decides a call. Only Claude Code can be told to ask or to allow: elsewhere an `ask` denies.

    `allow` skips the agent's own prompt. To leave the call to the agent, print nothing.
    """
    can_ask = VENDORS[agent].can_ask
    if not can_ask and action == "allow":
        return None
    decision = action if can_ask and action in ("allow", "ask") else "deny"
    reason = reason.strip() or "snaffle gave no reason."  # Codex counts a denial without one as a failure
    if agent == "opencode":
        return {"decision": "block", "reason": reason}
    said = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": said}


def feedback(event: HookEvent, text: str) -> Fields | None:
    """The reply that gives the model text. It is added to a result or a prompt; at a stop it sends the agent back."""
    if not text.strip():
        return None
    if event.kind == "stop" or event.agent == "opencode":
        return {"decision": "block", "reason": text}
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": text}}


def with_warning(reply: Fields | None, warning: str) -> Fields | None:
    """The reply, with a message for the user that changes no decision."""
    return {**(reply or {}), "systemMessage": warning} if warning else reply


def _read_claude_or_codex(event: HookEvent, data: Fields) -> None:
    _name(event, _text(data, "hook_event_name"))
    event.session, event.id = _text(data, "session_id"), _text(data, "tool_use_id")
    event.text = _text(data, "prompt") or _text(data, "last_assistant_message")
    if event.kind in ("before", "after"):
        event.calls = _calls(data.get("tool_name"), data.get("tool_input"), ())
    if event.kind == "after":
        response = data.get("tool_response")
        event.text = _output(response)
        event.error = _text(data, "error") or _text(response, "stderr")
        event.failed = event.name == "PostToolUseFailure"


def _read_opencode(event: HookEvent, data: Fields) -> None:
    input, output = _table(data, "input"), _table(data, "output")
    news = _table(input, "event")
    _name(event, _text(news, "type") or _text(data, "hook"))
    event.session = _text(input, "sessionID") or _text(_table(news, "properties"), "sessionID")
    event.id, event.text = _text(input, "callID"), _text(data, "text") or _text(output, "output")
    if event.kind in ("before", "after"):
        arguments, servers = (output if event.kind == "before" else input).get("args"), data.get("servers")
        event.calls = _calls(input.get("tool"), arguments, tuple(servers) if isinstance(servers, list) else ())
        if input["tool"] == "bash" and (folder := _text(arguments, "workdir")):
            event.cwd = folder if folder.startswith("/") else f"{event.cwd or '.'}/{folder}"
    if event.kind == "after":
        event.error = _text(output, "error")
        event.failed = bool(event.error or _table(output, "metadata").get("exit"))


def _name(event: HookEvent, name: str) -> None:
    if not name:
        raise ProtocolError(f"names no event, so it is not from {event.agent}")
    event.name, event.kind = name, _KINDS.get(name, "other")


def _calls(tool: object, input: object, servers: tuple[str, ...]) -> tuple[tuple[str, Fields], ...]:
    if not tool or not isinstance(tool, str):
        raise ProtocolError("names no tool")
    if not isinstance(input, dict):
        raise ProtocolError(f"has no arguments for {tool:.100}")
    return canonical_calls(tool, input, servers)


def _mcp_name(tool: str, servers: tuple[str, ...]) -> str:
    for server in sorted(servers, key=len, reverse=True):
        name = "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in server)
        if tool.startswith(name + "_"):
            return f"mcp__{name}__{tool[len(name) + 1 :]}"
    return tool


def _output(response: object) -> str:
    """The text in a tool's response, which each of Claude Code's tools shapes differently."""
    if isinstance(response, list):
        return "\n".join(map(_output, response))
    if not isinstance(response, dict):
        return response if isinstance(response, str) else ""
    if "filePath" in response:
        return f"Changed {response['filePath']}."
    keys = ("stdout", "text", "content", "file", "result", "filenames")
    return next((_output(response[key]) for key in keys if key in response), "")


def _text(table: object, key: str) -> str:
    value = table.get(key) if isinstance(table, dict) else None
    return value if isinstance(value, str) else ""


def _table(table: Fields, key: str) -> Fields:
    value = table.get(key)
    return value if isinstance(value, dict) else {}
