"""Markdown: reading its prose and code line by line, and writing front matter."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

SPAN = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w-]*)[^`]*")


class Line(NamedTuple):
    number: int
    text: str
    language: str | None
    """The language of the code block that holds the line. None for prose."""


def lines(content: bytes) -> Iterator[Line]:
    """The lines of a Markdown file, without comments and without the fences of its code blocks."""
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", lambda comment: "\n" * comment[0].count("\n"), text)
    fence, language = "", None
    for number, line in enumerate(text.split("\n"), 1):
        mark = FENCE.fullmatch(line)
        if mark and not fence:
            fence, language = mark[1], mark[2].lower()
        elif mark and mark[1].startswith(fence) and not mark[2]:
            fence, language = "", None
        else:
            yield Line(number, line, language)


def with_front_matter(fields: Mapping[str, Any], body: str) -> str:
    header = yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=2**20)
    return f"---\n{header}---\n\n{body}\n"
