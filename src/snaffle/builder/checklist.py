"""The tasks of a PLAN.md: its checklist or, where it has none, its numbered list."""

import re
from dataclasses import dataclass
from typing import Any

from snaffle.harness.formats import markdown

BULLET = r"(?:[-*+]|\d+[.)])\s+"
BOXED = re.compile(rf"(\s*){BULLET}\[([ xX]?)\]\s*(.*)")
NUMBERED = re.compile(r"(\s*)\d+[.)]\s+()(.*)")
# Code comes first, so that a label inside it is only text.
LABEL = re.compile(r"`[^`]*`|(?<!\S)\*{0,2}(Step|Check|After|Criterion|Criteria)\*{0,2}:\*{0,2}", re.IGNORECASE)


@dataclass
class ChecklistItem:
    indent: int
    done: bool
    parts: list[str]
    """Its own text, and then each bullet under it."""


def read_checklist(content: bytes) -> list[dict[str, Any]]:
    """The open steps as tasks. Each follows the one before, unless its "After:" gives other numbers, or "none"."""
    entries = dict(enumerate(_entries(content), 1))
    labelled = {number: _labelled(entry) for number, entry in entries.items() if not entry.done}
    steps = {number: fields for number, fields in labelled.items() if fields["step"]}
    tasks: list[dict[str, Any]] = []
    for number, fields in steps.items():
        named = [int(each) for each in re.findall(r"\d{1,9}", " ".join(fields["after"]))]
        after = [each for each in named if each in steps or each not in entries]
        checks = [check.removesuffix("`.").strip("`") for check in fields["check"]]
        tasks.append(
            {
                "id": number,
                "instruction": " ".join(fields["step"]),
                "after": after if fields["after"] else [task["id"] for task in tasks[-1:]],
                "criteria": fields["criteria"],
                "check": " && ".join(f"({each})" for each in checks) if checks[1:] else "".join(checks),
            }
        )
    return tasks


def _entries(content: bytes) -> list[ChecklistItem]:
    lines = [line.text.expandtabs(4) for line in markdown.lines(content) if line.language is None]
    start = BOXED if any(map(BOXED.fullmatch, lines)) else NUMBERED
    entries: list[ChecklistItem] = []
    current = None
    for line in filter(str.strip, lines):
        if current and len(line) - len(line.lstrip()) > current.indent:
            if bullet := re.match(rf"\s*{BULLET}(\[[ xX]?\])?", line):
                current.parts.append(line[bullet.end() :])
            else:
                current.parts[-1] += f" {line.strip()}"
        elif found := start.fullmatch(line):
            current = ChecklistItem(len(found[1]), found[2].lower() == "x", [found[3]])
            entries.append(current)
        else:
            current = None
    return entries


def _labelled(entry: ChecklistItem) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {"step": [], "check": [], "after": [], "criteria": []}
    for number, part in enumerate(entry.parts):
        marked = LABEL.sub(lambda found: f"\n{found[1]}\n" if found[1] else found[0], part)
        pieces = ["criteria" if number else "step", *marked.split("\n")]
        for label, text in zip(pieces[::2], pieces[1::2], strict=True):
            fields[label.lower().replace("criterion", "criteria")] += filter(None, [text.strip()])
    return fields
