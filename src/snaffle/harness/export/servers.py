"""MCP servers. A secret is never copied: the variable that should hold it is named instead."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from snaffle.harness import layout
from snaffle.harness.components import McpServer
from snaffle.harness.export.draft import Draft
from snaffle.harness.export.target import CODEX_CONFIG
from snaffle.harness.formats.documents import strings
from snaffle.rules.wildcard import matches
from snaffle.secrets import holds_secret, looks_random, names_a_secret
from snaffle.vendors import CLAUDE, CODEX, OPENCODE, Vendor

VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
# A value under a telling name, a token of some length, or an id that may be one.
SECRET_VALUE = re.compile(
    r"(?i)(key|token|secret|password|pwd|\bsig)[\"']?[=:] *[\"']?[^\s\0]|\b(bearer|basic) [^\s\0]"
    r"|\b(sk|pk|gh[a-z]|xox[a-z]|glpat)[-_][\w-]{8}|\b[\da-f]{8}(-[\da-f]{4}){3}-"
)
HARMLESS_VALUE = re.compile(r"(?i)|true|false|\d{1,4}|(bearer |basic |token )?\0")


def write_servers(draft: Draft, target: Vendor) -> None:
    path, key = {
        CLAUDE: (".mcp.json", "mcpServers"),
        CODEX: (CODEX_CONFIG, "mcp_servers"),
        OPENCODE: (draft.opencode_config, "mcp"),
    }[target]
    servers = draft.sources.mcp_servers
    # Claude Code does not start the servers in its settings file.
    names = {each.name for each in servers if target.reads(each.path) and not each.path.startswith(".claude/")}
    for server in sorted(servers, key=lambda server: server.path.startswith(layout.USER)):
        switches = _switches(draft, server.name) if target is CODEX else {}
        if (own := draft.settings(path).get((key, server.name))) is not None:
            _switch_off(draft, server.name, own, switches)
        if server.name in names or own is not None:
            continue
        names.add(server.name)
        if not server.enabled or not (server.command or server.url):
            continue
        if _holds_secret((*server.command[1:], server.url)):
            draft.note(target, "these MCP servers are left out, as an argument or address may be a secret", server.name)
            continue
        if server.extras:
            subject = f"{server.name} ({' '.join(server.extras)})"
            draft.note(target, "these MCP servers go without some settings", subject)
        server = _without_secrets(draft, target, server)
        if entry := {CLAUDE: _for_claude, CODEX: _for_codex, OPENCODE: _for_opencode}[target](draft, server):
            draft.set(path, (key, server.name), {name: value for name, value in entry.items() if value} | switches)


def _switches(draft: Draft, server: str) -> dict[str, Any]:
    """The deny rules for a server's tools, as Codex's lists. A wildcard, which it lacks, switches the server off."""
    off, only = [], None
    for rule in draft.sources.rules:
        name, _, tool = rule.tool.removeprefix("mcp__").partition("__")
        if rule.action != "deny" or not rule.tool.startswith("mcp__") or not matches(name, server):
            continue
        if tool and "*" not in tool:
            off.append(tool)
        else:
            left = [text.rpartition("__")[2] for text in rule.exceptions if re.fullmatch(r"[\w.-]+", text)]
            only = left if only is None else [each for each in only if each in left]
    if only == []:
        draft.note(CODEX, "these MCP servers are switched off, as a deny rule covers tools that it can't list", server)
        return {"enabled": False}
    lists = {"enabled_tools": only, "disabled_tools": off}
    return {name: list(dict.fromkeys(tools)) for name, tools in lists.items() if tools}


def _switch_off(draft: Draft, server: str, own: object, switches: dict[str, Any]) -> None:
    if not isinstance(own, dict):
        return
    for key, value in switches.items():
        was = own.get(key)
        if was != value and not (key == "disabled_tools" and set(value) == set(strings(was))):
            draft.set(CODEX_CONFIG, ("mcp_servers", server, key), value, was=was)


def _for_claude(draft: Draft, server: McpServer) -> dict[str, Any]:
    if server.command:
        return {"command": server.command[0], "args": [*server.command[1:]], "env": dict(server.env)}
    return {"type": "sse" if _is_sse(server) else "http", "url": server.url, "headers": dict(server.headers)}


def _for_opencode(draft: Draft, server: McpServer) -> dict[str, Any]:
    def spelt(text: str) -> str:
        if any(match[2] for match in VARIABLE.finditer(text)):
            draft.note(OPENCODE, "a variable has no default, so set those that these MCP servers use", server.name)
        return VARIABLE.sub(r"{env:\1}", text)

    env, headers = ({key: spelt(value) for key, value in table.items()} for table in (server.env, server.headers))
    if server.command:
        return {"type": "local", "command": [*map(spelt, server.command)], "environment": env}
    return {"type": "remote", "url": spelt(server.url), "headers": headers}


def _for_codex(draft: Draft, server: McpServer) -> dict[str, Any] | None:
    """A server's entry for Codex, which expands no variable. It passes on named ones, and has keys for headers."""
    if not re.fullmatch(r"[A-Za-z0-9_-]+", server.name):
        draft.note(CODEX, "these MCP servers are left out, as it refuses their names", server.name)
        return None
    if server.command:
        return _codex_command(server)
    entry: dict[str, Any] = {"url": server.url, "http_headers": {}, "env_http_headers": {}}
    for name, value in server.headers.items():
        if name.lower() == "authorization" and (match := re.fullmatch(f"Bearer {VARIABLE.pattern}", value)):
            entry["bearer_token_env_var"] = match[1]
        elif match := VARIABLE.fullmatch(value):
            entry["env_http_headers"][name] = match[1]
        else:
            entry["http_headers"][name] = value
    if _is_sse(server) or VARIABLE.search(" ".join((server.url, *entry["http_headers"].values()))):
        draft.note(CODEX, "these MCP servers are left out, for SSE or a variable inside a value", server.name)
        return None
    return entry


def _codex_command(server: McpServer) -> dict[str, Any]:
    def quoted(word: str) -> str:
        pieces = re.split(r"(\$\{\w+(?::-[^}\"`$\\]*)?\})", word)
        return "".join(f'"{p}"' if at % 2 else shlex.quote(p) for at, p in enumerate(pieces) if p) or "''"

    fixed = {name: value for name, value in server.env.items() if not VARIABLE.search(value)}
    built = [f"{name}={value}" for name, value in server.env.items() if name not in fixed and value != f"${{{name}}}"]
    passed = [match[1] for text in (*server.command, *server.env.values()) for match in VARIABLE.finditer(text)]
    words = [*server.command]
    if built or any(map(VARIABLE.search, words)):
        words = ["sh", "-c", " ".join(["exec", *map(quoted, ["env", *built, *words] if built else words)])]
    return {"command": words[0], "args": words[1:], "env_vars": [*dict.fromkeys(passed)], "env": fixed}


def _is_sse(server: McpServer) -> bool:
    return server.transport == "sse" or (server.transport == "remote" and server.url.endswith("/sse"))


def _without_secrets(draft: Draft, target: Vendor, server: McpServer) -> McpServer:
    def cleaned(table: Mapping[str, str], prefix: str) -> dict[str, str]:
        found = dict(table)
        for name, value in table.items():
            if _is_secret(name, value):
                variable = re.sub(r"\W", "_", f"{prefix}_{name}".upper() if prefix else name)
                found[name] = ("Bearer " if prefix and value.startswith("Bearer ") else "") + f"${{{variable}}}"
                message = "values that may be secrets are not copied. Set these variables before you start it"
                draft.note(target, message, f"{variable} (for {server.name})")
        return found

    return replace(server, env=cleaned(server.env, ""), headers=cleaned(server.headers, f"mcp_{server.name}"))


def _literal(text: str) -> str:
    """The literal part of a value: each variable is replaced by its default, or else by a NUL."""
    return VARIABLE.sub(lambda match: match[2] or "\0", text)


def _is_secret(name: str, value: str) -> bool:
    value = _literal(value)
    if HARMLESS_VALUE.fullmatch(value):
        return False
    spelt_out = holds_secret(value.replace("\0", "$")) or looks_random(value) or SECRET_VALUE.search(value)
    return bool(spelt_out or names_a_secret(name, "likely"))


def _holds_secret(words: tuple[str, ...]) -> bool:
    flags = (word if word.startswith("-") and "=" not in word else "" for word in ("", *words))
    return any(_is_secret("" if word.startswith("-") else flag, word) for flag, word in zip(flags, words, strict=False))
