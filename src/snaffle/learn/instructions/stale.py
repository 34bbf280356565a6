"""Instructions that name a file which is not there, and the file that they probably mean."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from snaffle.git import ask, names
from snaffle.harness import Harness, layout
from snaffle.setup.lint.instructions import check_instructions
from snaffle.setup.project import Project

POINTS = r"(?i)\b(?:read|see|consult|follow|refer to|check|update)\b[^.`]{{0,30}}`{0}`|\]\({0}[)#]"
MAY_BE_MISSING = re.compile(r"(?i)\bif\b.*\b(?:exists?|present)\b|^There is no `")


@dataclass(frozen=True)
class DeadName:
    """A line that names a file or a script which is not there."""

    path: str
    line: int
    text: str
    fault: str
    name: str = ""
    """The file, as it is written."""
    right: str = ""


def mentions(harness: Harness, project: Project, path: str) -> list[tuple[str, int, str]]:
    """Where the instructions, skills and commands name a missing path: the file, the line, and the name as written."""
    # What git ignores is made by some command, unless it is notes.
    if project.has(path) or not re.search(r"[./]", path) or (project.ignores(path) and not path.endswith(".md")):
        return []
    kinds = harness.instructions, harness.skills, harness.commands, harness.subagents
    files = {
        each.path: None
        for kind in kinds
        for each in kind
        if layout.in_project(each.path) and each.path in harness.files
    }
    name = posixpath.basename(path)
    spellings = [path] if "." not in name or any(name in each for each in project.folders.values()) else [path, name]
    whole = re.compile(rf"(?<![\w./-])(?:\./)?({'|'.join(map(re.escape, spellings))})(?![\w/-]|\.\w)")
    return [
        (file, number, found[1])
        for file in files
        if name.encode() in harness.files[file]
        for number, line in enumerate(harness.files[file].decode(errors="replace").split("\n"), 1)
        if (found := whole.search(line)) and not MAY_BE_MISSING.search(line)
    ]


def dead_names(harness: Harness, project: Project) -> Iterator[DeadName]:
    """The names that `lint` calls dead, where there is further evidence. Most names not on disk are only examples."""
    always_on = {each.path for each in harness.instructions if not each.globs}
    for fault in check_instructions(harness, project):
        text = harness.files[fault.path].decode(errors="replace").split("\n")[fault.line - 1]
        if fault.check == "dead-command" and fault.path in always_on and "is not installed" not in fault.message:
            yield DeadName(fault.path, fault.line, text, fault.message.partition(". ")[0].removesuffix("."))
        elif fault.check == "dead-path":
            name = fault.message.partition(" does not exist")[0]
            path = posixpath.normpath(
                posixpath.join("" if fault.path in always_on else posixpath.dirname(fault.path), name)
            )
            right = replacement_for(path, project) if fault.path in always_on else ""
            pointed = fault.path in always_on and re.search(POINTS.format(re.escape(name)), text)
            if right or pointed or _last_change(project, path):
                yield DeadName(fault.path, fault.line, text, f"`{name}` does not exist", name, right)


def replacement_for(path: str, project: Project, elsewhere: bool = False) -> str:
    """What git renamed it to, or the one file that has nearly this name. Empty if in doubt."""
    if commit := _last_change(project, path):
        moves = names(
            ask(project.root, "show", "-z", "--relative", "--format=", "--name-status", "--diff-filter=R", "-M", commit)
        )
        if (renamed := dict(zip(moves[1::3], moves[2::3], strict=False)).get(path)) and project.has(renamed):
            return renamed
    folder, name = posixpath.split(path)
    folder = f"{folder}/" if folder else ""
    beside = project.folders.get(folder, [])
    same = [folder + each for each in beside if _plain(each) == _plain(name)]
    moved = [
        at + each
        for at, files in project.folders.items()
        for each in files
        if elsewhere and each.lower() == name.lower()
    ]
    near = [
        folder + each
        for each in get_close_matches(name, beside, 2, 0.85)
        if re.findall(r"\d+", each) == re.findall(r"\d+", name)
    ]
    return next((found[0] if len(found) == 1 else "" for found in (same, moved, near) if found), "")


def _last_change(project: Project, path: str) -> str:
    return ask(project.root, "--literal-pathspecs", "log", "-1", "--format=%H", "--", path)


def _plain(name: str) -> str:
    """A file's name without its case, separators or ending."""
    return re.sub(r"[-_ ]", "", posixpath.splitext(name)[0].lower())
