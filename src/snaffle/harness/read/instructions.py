"""Instruction files: the fixed ones, nested ones, those that a settings file names, and what they import."""

import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from snaffle.harness import layout
from snaffle.harness.components import Instruction
from snaffle.harness.formats.documents import flag, front_matter, strings
from snaffle.harness.formats.gitignore import is_glob
from snaffle.harness.read.reading import Reading

MAX_IMPORT_DEPTH = 5
CODE = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,})[^`\n]*$.*?(?:^[ \t]*\1[`~]*[ \t]*$|\Z)|<!--.*?(?:-->|\Z)|(`+)[^\n]*?\2")
IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s#])+)")


def read_instructions(reading: Reading) -> None:
    for path in (*layout.INSTRUCTIONS, *_named(reading)):
        if path in reading.files:
            _add(reading, Instruction(path, reading.text(path).strip()))
    for path, _ in reading.under(layout.TOPICS, ".md", ".mdc"):
        _add(reading, _topic(reading, path))
    for path in reading.files:
        *folders, name = path.split("/")
        nested = folders and layout.in_project(path) and layout.AGENT_FOLDERS.isdisjoint(folders)
        if nested and name in layout.INSTRUCTION_NAMES:
            folder = re.sub(r"([][*?!#\\])", r"\\\1", posixpath.dirname(path))
            _add(reading, Instruction(path, reading.text(path).strip(), (f"{folder}/**",)))


def without_copies(instructions: Iterable[Instruction]) -> tuple[Instruction, ...]:
    """The instructions with each text once, however many agents' files hold it."""
    groups: dict[tuple[str, tuple[str, ...]], list[Instruction]] = {}
    for instruction in instructions:
        groups.setdefault((instruction.text, instruction.globs), []).append(instruction)
    return tuple(replace(first, copies=tuple(copy.path for copy in rest)) for first, *rest in groups.values())


def _named(reading: Reading) -> Iterator[str]:
    for pattern in reading.named_instructions:
        reading.wanted.update(_braces(pattern))
        if not (found := matching([pattern], reading.files)):
            reading.warn(pattern, "a settings file lists this under its instructions, but no file matches.")
        yield from found


def matching(patterns: Iterable[str], paths: Collection[str]) -> list[str]:
    globs = (glob_regex(glob) for pattern in patterns for glob in _braces(pattern))
    return [path for glob in globs for path in paths if glob.fullmatch(path)]


def imported_by(instructions: Mapping[str, Instruction], paths: Iterable[str]) -> list[str]:
    """These files, and all that they import."""
    found = list(paths)
    for path in found:  # grows as it goes
        targets = (layout.beside(path, target) for target in _imports(instructions[path].text))
        found += [target for target in dict.fromkeys(targets) if target in instructions and target not in found]
    return found


def glob_regex(glob: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = (wildcards.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/|\*\*|\*|\?)", glob))
    return re.compile(("" if glob.startswith(layout.USER) else "(?!~/)") + "".join(pieces))


def _topic(reading: Reading, path: str) -> Instruction:
    fields, body = front_matter(reading.text(path))
    given = fields.get("paths") or fields.get("globs")
    if isinstance(given, str) and given.startswith("[") and given.endswith("]"):
        given = given[1:-1]  # a list that YAML refused for its bare stars
    listed = ",".join(strings(given))
    patterns = (pattern.strip(" \"'") for pattern in re.split(r",(?![^{]*\})", listed))
    globs = tuple(glob.removeprefix("./") for pattern in patterns if pattern for glob in _braces(pattern))
    always = flag(fields.get("alwaysApply"))
    if malformed := next((glob for glob in globs if not is_glob(glob)), None):
        reading.warn(path, f'"{malformed}" is not a valid glob, so these instructions always apply. Correct it.')
        always = True
    if always is False and not globs and path.startswith(".cursor/"):
        globs = (path,)  # Cursor brings such a rule in only on request.
    return Instruction(path, body, () if always else globs)


def _braces(pattern: str) -> list[str]:
    """`*.{ts,tsx}` as two patterns, since gitignore's syntax has no braces."""
    match = re.search(r"\{([^{}]*)\}", pattern)
    if not match or pattern.count("{") > 4:
        return [pattern]
    start, end = pattern[: match.start()], pattern[match.end() :]
    return [glob for choice in match[1].split(",") for glob in _braces(start + choice.strip() + end)]


def _add(reading: Reading, first: Instruction) -> None:
    """Add a file and all that it imports, which applies wherever the file itself does."""
    queue, seen = deque([(first, 0)]), {first.path}
    while queue:
        instruction, depth = queue.popleft()
        if known := reading.instructions.get(instruction.path):
            globs = tuple(dict.fromkeys(known.globs + first.globs)) if known.globs and first.globs else ()
            instruction = replace(known, globs=globs)
        reading.instructions[instruction.path] = instruction
        for target in _imports(instruction.text):
            path = layout.beside(instruction.path, target)
            if path in seen:
                continue
            seen.add(path)
            if depth < MAX_IMPORT_DEPTH and reading.want(path):
                queue.append((Instruction(path, reading.text(path).strip(), first.globs), depth + 1))
            elif re.search(r"^[.~]*/|\.(md|mdc|txt|json|toml|ya?ml)$", target):  # not @someone or @scope/package
                cause = "was not found" if depth < MAX_IMPORT_DEPTH else f"is over {MAX_IMPORT_DEPTH} imports deep"
                reading.warn(instruction.path, f"the import @{target} {cause}, so it is left out.")


@lru_cache(maxsize=4096)
def _imports(text: str) -> tuple[str, ...]:
    targets = (target.rstrip(".,;:!?)*\"'").replace("\\ ", " ") for target in IMPORT.findall(CODE.sub(" ", text)))
    return tuple(target for target in targets if target and not re.search(r"[*?\0]", target))
