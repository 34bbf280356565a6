"""MCP servers, whose entries have nearly the same shape under every agent."""

import re
from collections.abc import Mapping
from typing import Any

from snaffle.harness.components import McpServer
from snaffle.harness.formats.documents import Document, extras, string, strings
from snaffle.harness.read.reading import Reading

SERVER_KEYS = (
    "type", "command", "args", "url", "enabled", "disabled", "env", "environment", "env_vars", "headers",
    "http_headers", "env_http_headers", "bearer_token_env_var", "description", "enabled_tools", "disabled_tools",
)  # fmt: skip


def read_servers(reading: Reading, document: Document, servers: Mapping[str, Any]) -> None:
    for name, entry in servers.items():
        if not isinstance(entry, dict):
            reading.warn(document.at(name), f'the MCP server "{name}" is skipped. Give it a "command" or a "url".')
            continue
        command = tuple(map(_spelt, (*strings(entry.get("command")), *strings(entry.get("args")))))
        url = _spelt(string(entry.get("url")))
        enabled = entry.get("enabled") is not False and entry.get("disabled") is not True
        if enabled and not command and not url:
            reading.warn(document.at(name), f'the MCP server "{name}" has neither a "command" nor a "url".')
        env = {variable: f"${{{variable}}}" for variable in strings(entry.get("env_vars"))}
        env |= _values(entry.get("env") or entry.get("environment"))
        headers = _values(entry.get("headers") or entry.get("http_headers"))
        headers |= {key: f"${{{variable}}}" for key, variable in _values(entry.get("env_http_headers")).items()}
        if token := string(entry.get("bearer_token_env_var")):
            headers["Authorization"] = f"Bearer ${{{token}}}"
        transport, others = string(entry.get("type")), extras(entry, *SERVER_KEYS)
        server = McpServer(name, document.path, command, url, env, enabled, headers, transport, others)
        reading.mcp_servers.append(server)
        _read_switches(reading, document, name, entry)


def _read_switches(reading: Reading, document: Document, name: str, entry: Mapping[str, Any]) -> None:
    """Add a deny rule for each tool that is switched off, so that it is off under every agent."""
    server = "mcp__" + re.sub(r"[^\w-]", "_", name)

    def tools(key: str) -> list[str]:
        return [f"{server}__{re.sub(r'[^A-Za-z0-9_.:-]', '*', tool)}" for tool in strings(entry.get(key))]

    for tool in tools("disabled_tools"):
        reading.add_rule("deny", tool, document.at(name, "disabled_tools"))
    if entry.get("enabled_tools") is not None:
        reading.add_rule("deny", server, document.at(name, "enabled_tools"), tools("enabled_tools"))


def _values(table: object) -> dict[str, str]:
    return {key: _spelt(str(value)) for key, value in table.items()} if isinstance(table, dict) else {}


def _spelt(text: str) -> str:
    return re.sub(r"\$?\{env:(\w+)\}", r"${\1}", text)
