"""Files that a user keeps in step by hand, one for each agent, such as a CLAUDE.md beside an AGENTS.md."""

import re
from collections.abc import Iterable, Iterator

AGENT_NAMES = re.compile(r"(?i)\b(?:claude(?:[ -]code)?|codex|opencode|agents?)\b")
ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s|\||#")
TWIN_SHARE = 0.4
"""A text is a twin of what an agent reads when this much of it is there. Below that, a shared line is chance."""


def without_agents(text: str) -> str:
    return AGENT_NAMES.sub("agent", text)


def beyond(text: str, told: Iterable[str]) -> str:
    """The passages that a text adds to those `told`, under their headings. All of it, unless it is their twin."""
    known = {_gist(passage) for other in told for passage in _passages(other)}
    passages = list(_passages(text)) if known else []
    body = [passage for passage in passages if not passage.startswith("#")]
    if sum(len(passage) for passage in body if _gist(passage) in known) <= TWIN_SHARE * sum(map(len, body)):
        return text
    added, heading = list[str](), list[str]()
    for passage in passages:
        if passage.startswith("#"):
            heading = [passage]
        elif _gist(passage) not in known:
            added, heading = [*added, *heading, passage], []
    return "\n\n".join(added)


def _passages(text: str) -> Iterator[str]:
    """Paragraphs, headings, list items, table rows and whole code blocks."""
    lines: list[str] = []
    fenced = False
    for line in (*text.split("\n"), ""):
        if lines and not fenced and (not line.strip() or ITEM.match(line) or lines[0].startswith("#")):
            yield "\n".join(lines)
            lines = []
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if line.strip() or fenced:
            lines.append(line)
    if lines:
        yield "\n".join(lines)


def _gist(passage: str) -> str:
    return " ".join(without_agents(re.sub(r"^\s*(?:[-*+]|\d+[.)])\s|\*\*", "", passage)).split()).rstrip(".")
