"""Claude Code's settings: rules, hooks and MCP servers."""

from dataclasses import replace

from snaffle.errors import InputError
from snaffle.harness import layout
from snaffle.harness.formats.documents import Document, strings
from snaffle.harness.read.hooks import read_hooks
from snaffle.harness.read.reading import Reading
from snaffle.harness.read.servers import read_servers
from snaffle.rules.rule import STRICTNESS

ADDED_FOLDERS = "additionalDirectories"
REFUSED_SERVERS = "disabledMcpjsonServers"
USED = ("permissions", "hooks", "disableAllHooks", "mcpServers", REFUSED_SERVERS)
HARMLESS = frozenset({
    "alwaysThinkingEnabled", "attribution", "autoUpdatesChannel", "cleanupPeriodDays", "companyAnnouncements",
    "effortLevel", "extraKnownMarketplaces", "feedbackSurveyState", "fileSuggestion", "includeCoAuthoredBy", "language",
    "model", "outputStyle", "spinnerTipsEnabled", "spinnerVerbs", "statusLine", "theme",
})  # fmt: skip


def read_claude(reading: Reading) -> None:
    documents = list(reading.documents(layout.CLAUDE_SETTINGS))
    switch = next((document for document in documents if "disableAllHooks" in document.data), None)
    hooks_on = switch is None or switch.data["disableAllHooks"] is not True
    if switch and not hooks_on:
        reading.warn(switch.at("disableAllHooks"), "disableAllHooks turns off every hook in Claude Code's settings.")
    for document in documents:
        if document.commented:
            reading.warn(document.path, "Claude Code does not accept comments or trailing commas here. Remove them.")
        _read_permissions(reading, document)
        read_hooks(reading, document, hooks_on)
        read_servers(reading, document, document.table("mcpServers"))
        reading.report_unused(document, document.data, USED, HARMLESS)
    for document in reading.documents(layout.CLAUDE_MCP):
        read_servers(reading, document, document.table("mcpServers"))
        reading.report_unused(document, document.data, ("mcpServers",))
    off = {name for document in documents for name in strings(document.data.get(REFUSED_SERVERS))}
    reading.mcp_servers = [replace(s, enabled=False) if s.name in off else s for s in reading.mcp_servers]


def _read_permissions(reading: Reading, document: Document) -> None:
    permissions = document.table("permissions")
    for action in STRICTNESS:
        rules = permissions.get(action) or []
        if not isinstance(rules, list):
            where = document.at("permissions", action)
            raise InputError(f'{where}: "{action}" must be a list of rules, such as ["Bash(npm test *)"].')
        for text in rules:
            try:
                reading.add_rule(action, text, document.at("permissions", action, text))
            except InputError as error:
                # Claude Code writes allow rules itself, some malformed, and going without one loosens nothing.
                if action != "allow":
                    raise
                reading.warnings.append(f"{error} It is skipped.")
    reading.added_folders += strings(permissions.get(ADDED_FOLDERS))
    reading.report_unused(document, permissions, (*STRICTNESS, ADDED_FOLDERS))
