"""OpenCode's settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from snaffle.harness import layout, wiring
from snaffle.harness.components import Command
from snaffle.harness.formats.documents import Document, extras, string, strings
from snaffle.harness.read.permissions import as_rules, permissions
from snaffle.harness.read.prompts import add_opencode_agent
from snaffle.harness.read.reading import Reading
from snaffle.harness.read.servers import read_servers

USED = ("permission", "tools", "instructions", "mcp", "agent", "command")
HARMLESS = ("autoupdate", "compaction", "keybinds", "lsp", "model", "provider", "share", "small_model", "theme", "tui")


def read_opencode(reading: Reading) -> None:
    documents = list(reading.documents(layout.OPENCODE_CONFIGS))
    for document in documents:
        read_servers(reading, document, document.table("mcp"))
        _read_instructions(reading, document)
        for name, fields in _definitions(reading, document, "agent"):
            add_opencode_agent(reading, name, fields, document.path, _text(reading, document, fields.get("prompt")))
        for name, fields in _definitions(reading, document, "command"):
            template = _text(reading, document, fields.get("template"))
            description, others = string(fields.get("description")), extras(fields, "description", "template")
            reading.commands.append(Command(name, description, document.path, template, others))
        reading.report_unused(document, document.data, USED, HARMLESS)
    for path, _ in reading.under(layout.PLUGINS, ".js", ".ts"):
        if not wiring.is_ours(path):
            reading.warn(path, "this plugin runs only under OpenCode.")
    entries = [entry for document in reversed(documents) for entry in permissions(reading, document.data, document.at)]
    for rule in as_rules(reading, entries):
        is_default = rule.action == "ask" and rule.text in ("*", "Bash", "Edit")
        reading.add(rule.replace(default=True) if is_default else rule)


def _read_instructions(reading: Reading, document: Document) -> None:
    for name in strings(document.data.get("instructions")):
        if "://" in name:
            reading.warn(document.at("instructions", name), f"snaffle does not fetch instructions from {name}.")
        else:
            reading.named_instructions.append(layout.beside("", name))


def _definitions(reading: Reading, document: Document, key: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, fields in document.table(key).items():
        if isinstance(fields, dict):
            yield name, fields
        else:
            reading.warn(document.at(key, name), f'the {key} "{name}" is skipped. Write it as an object.')


def _text(reading: Reading, document: Document, value: object) -> str:
    def include(match: re.Match[str]) -> str:
        path = layout.beside(document.path, match[1])
        if reading.want(path):
            return reading.text(path).strip()
        reading.warn(document.at(match[0]), f"{path} was not found.")
        return match[0]

    return re.sub(r"\{file:([^}]+)\}", include, string(value))
