"""Instructions that name what is gone, or that an agent cuts short."""

import posixpath
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath

from snaffle.harness import Harness
from snaffle.harness.formats import markdown
from snaffle.harness.formats.documents import read_toml
from snaffle.harness.layout import CODEX_CONFIGS
from snaffle.harness.read.codex import DOC_BYTES
from snaffle.setup.lint.finding import LintFinding
from snaffle.setup.lint.references import STAND_IN, References, links
from snaffle.setup.project import Project

SHELLS = ("sh", "bash", "shell", "zsh", "console")
# Such a line names things that need not exist.
HYPOTHETICAL = re.compile(
    r"(?i)\b(never|not|no|don.t|avoid|creates?|generate[sd]?|writes?|outputs?|if"
    r"|e\.g|for example|such as|like|named?|instead|rather|was|were|formerly|previously|can be|optional(ly)?)\b"
)
GONE = re.compile(r"(?i)\b(removed|deleted|renamed|replaced|no longer|legacy|deprecated|planned|todo|future|not yet)\b")
POINTER = re.compile(r"(?i)\b(read|see|follow|consult|refer to|check)( the)?:? $")
SAMPLE = re.compile(r"(?i)(^|/)[\w-]*(fixtures?|examples?|templates?|samples?|testdata|vendor|third_party)_*/")
"""Instructions in such a folder are about another project."""


def check_instructions(harness: Harness, project: Project) -> Iterator[LintFinding]:
    references = References(project)
    # The user's own instructions are about every project, not this one.
    for path in (part.path for part in harness.instructions if not part.path.startswith(("~", ".."))):
        if path.endswith((".md", ".mdc")) and not SAMPLE.search(path):
            first: dict[str, LintFinding] = {}
            for number, check, message in _faults(harness.files[path], posixpath.dirname(path), references):
                first.setdefault(message, LintFinding(path, number, check, message))
            yield from first.values()
    yield from _past_the_cap(harness)


def _faults(content: bytes, folder: str, references: References) -> Iterator[tuple[int, str, str]]:
    for language, group in groupby(markdown.lines(content), lambda line: line.language):
        lines = list(group)
        if language is None:
            yield from ((line.number, *fault) for line in lines for fault in _prose(line.text, folder, references))
        elif language in (*SHELLS, ""):
            for number, command in _commands(lines):
                yield from ((number, *fault) for fault in references.command_faults(command, folder, bool(language)))


def _commands(block: list[markdown.Line]) -> Iterator[tuple[int, str]]:
    """The lines that start a command. In a block with prompts, the others are output."""
    prompts = any(line.text.lstrip().startswith("$ ") for line in block)
    continued = False
    for number, text, _ in block:
        if not continued and (not prompts or text.lstrip().startswith("$ ")):
            yield number, text.lstrip().removeprefix("$ ").removesuffix("\\")
        continued, code = text.endswith("\\"), text.partition("#")[0]
        if "<<" in code or "()" in code or code.count('"') % 2 or code.count("'") % 2:
            return  # Text or a function follows.


def _prose(text: str, folder: str, references: References) -> Iterator[tuple[str, str]]:
    for target in links(text):
        if not references.exists(target, folder) and not STAND_IN.search(target):
            yield "dead-path", f"{target} does not exist. Correct it, or remove it."
    for span in () if GONE.search(markdown.SPAN.sub("", text)) else markdown.SPAN.finditer(text):
        sentence = re.split(r"(?<!e\.g)[.!?;] ", markdown.SPAN.sub("", text[: span.start()]))[-1]
        if HYPOTHETICAL.search(sentence):
            continue
        if " " in span[1]:
            yield from references.command_faults(span[1], folder, surely=bool(re.search(r"(?i)\brun:? $", sentence)))
        elif fix := references.dead_path(span[1], folder, pointed_to=bool(POINTER.search(sentence))):
            yield "dead-path", f"{span[1]} does not exist. {fix}"


def _past_the_cap(harness: Harness) -> Iterator[LintFinding]:
    """The nested files that pass Codex's size limit together with those above. The loader checks the root's."""
    configs = (read_toml(path, harness.files[path]).data for path in CODEX_CONFIGS if path in harness.files)
    cap = next((size for data in configs if isinstance(size := data.get("project_doc_max_bytes"), int)), DOC_BYTES)
    read = {
        PurePosixPath(path).parent: path
        for name in ("AGENTS.md", "AGENTS.override.md")
        for path in harness.files
        if path.endswith(f"/{name}") or path == name
    }
    for folder, path in read.items():
        above = sum(len(harness.files[read[parent]]) for parent in folder.parents if parent in read)
        total = above + len(harness.files[path])
        if folder.parts and above <= cap < total:
            cause = f"with the files above it this makes {total:,} bytes, and Codex reads only the first {cap:,}."
            yield LintFinding(path, 0, "size", f"{cause} Shorten them, or raise project_doc_max_bytes.")
