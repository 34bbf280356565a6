"""What an edited harness must satisfy before it is run."""

import ast
import json
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness, Skill, Subagent
from snaffle.harness.formats.documents import front_matter, string
from snaffle.improve.edits.edit import PROMPTS, SETTINGS, Candidate, Edit, changed_components
from snaffle.improve.edits.safety_checks import loosenings

ALWAYS_ON_CAP = 24_000
SHORTEST_TRIGGER, LONGEST_TRIGGER = 15, 1024
FOLDERS = (
    ".snaffle/memory/",
    ".snaffle/examples/",
    ".snaffle/scripts/",
    PROMPTS,
    ".agents/skills/",
    ".claude/skills/",
    ".claude/agents/",
    ".claude/commands/",
)
MENTIONED_SCRIPT = re.compile(r"\.snaffle/scripts/[\w./-]*\w")


def editable(path: str, base: Harness) -> bool:
    """Whether an editor may change a file. What governs a run is out of reach, but for snaffle.toml's safe keys."""
    if path == SETTINGS:
        return True
    guarded = any(f"{path}/".startswith(f"{guard}/") for guard in base.protected)
    prose = {"AGENTS.md", *(each.path for each in base.instructions if each.path.endswith((".md", ".mdc")))}
    return not guarded and not path.startswith("~") and (path in prose or path.startswith(FOLDERS))


def faults(base: Harness, edited: Harness, locked: Collection[str] = ()) -> list[str]:
    paths = [path for path in {*base.files, *edited.files} if base.files.get(path) != edited.files.get(path)]
    found = [*_in_files(base, edited, paths), *_in_components(base, edited), *loosenings(base, edited, paths)]
    changed = changed_components(base, edited) if locked else ()
    return sorted([*found, *(f"The {name} may not be changed in this job." for name in changed if name in locked)])


def is_valid(base: Candidate, candidate: Candidate, edits: Iterable[Edit]) -> bool:
    try:
        return not faults(base.harness, candidate.plus(edits).harness, base.locked)
    except InputError:
        return False


def merged(base: Candidate, candidate: Candidate, proposals: Iterable[Iterable[Edit]]) -> Candidate:
    """The candidate with each proposal that is valid on top of it, and clashes with none that came before."""
    start = len(candidate.edits)
    for proposal in proposals:
        new = [edit for edit in proposal if edit not in candidate.edits]
        if not any(edit.clashes(old) for edit in new for old in candidate.edits[start:]) and is_valid(
            base, candidate, new
        ):
            candidate = candidate.plus(new)
    return candidate


def _in_files(base: Harness, edited: Harness, paths: list[str]) -> Iterator[str]:
    for path in paths:
        content = edited.files.get(path, b"")
        if not editable(path, base):
            yield f"{path} may not be changed. Keep to AGENTS.md, {SETTINGS} and {', '.join(FOLDERS)}."
        elif error := _syntax_error(path, content):
            yield f"{path} does not compile: {error}"
        for script in MENTIONED_SCRIPT.findall(content.decode(errors="replace")):
            if script not in edited.files:
                yield f"{path} mentions {script}, which does not exist."


def _in_components(base: Harness, edited: Harness) -> Iterator[str]:
    if (size := _always_on(edited)) > max(ALWAYS_ON_CAP, _always_on(base)):
        yield f"The always-on text has {size} characters, past the cap of {ALWAYS_ON_CAP}. Move detail into a skill."
    parts: set[Skill | Subagent] = {*edited.skills, *edited.subagents}
    for part in parts - {*base.skills, *base.subagents}:
        fields, _ = front_matter(edited.files.get(part.path, b"").decode("utf-8-sig", errors="replace"))
        if not SHORTEST_TRIGGER <= len(string(fields.get("description"))) <= LONGEST_TRIGGER:
            yield f"{part.path} needs a description in its front matter: a sentence that says when to use it."
    for hook in set(edited.hooks) - set(base.hooks):
        if error := _syntax_error(".sh", hook.command.encode()):
            yield f"{SETTINGS}: the hook `{hook.command}` does not parse: {error}"
    for sensor in set(edited.sensors) - set(base.sensors):
        if error := _syntax_error(".sh", "\n".join(sensor.commands).encode()):
            yield f"{SETTINGS}: the sensor {sensor.name} does not parse: {error}"


def _always_on(harness: Harness) -> int:
    texts = [
        *(each.text for each in harness.instructions if not each.globs),
        *(each.text for each in harness.memory),
        *(each.task + each.reply for each in harness.examples),
        *(each.description for each in harness.skills),
        *(each.description for each in harness.subagents),
        *(each.description for each in harness.scripts),
        *harness.settings.tools.descriptions.values(),
    ]
    return sum(map(len, texts))


def _syntax_error(path: str, content: bytes) -> str:
    if path.endswith(".sh"):
        # -n only parses, so this is safe outside the sandbox.
        return (
            subprocess.run(["bash", "-n"], input=content, capture_output=True).stderr.decode(errors="replace").strip()
        )
    try:
        if path.endswith(".py"):
            ast.parse(content)
        elif path.endswith(".json") and content:
            json.loads(content)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return ""


def check_folders(before: Path, after: Path) -> list[str]:
    """The faults of an editor's copy of the harness, which it can ask for before it hands the copy in."""

    def harness(top: Path) -> Harness:
        files = {str(file.relative_to(top)): file.read_bytes() for file in top.rglob("*") if file.is_file()}
        return Harness.from_files(files, after.resolve())

    try:
        return faults(harness(before), harness(after))
    except InputError as error:
        return [str(error)]


if __name__ == "__main__":
    sys.exit("\n".join(check_folders(*map(Path, sys.argv[1:]))) or print("The edit is valid."))
