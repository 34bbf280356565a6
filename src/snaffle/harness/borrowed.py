"""Rules and sensors from outside the project: inherited in a monorepo, or kept after git took their files away.

Such a file is among `Harness.files` under a name that starts with `~`, so it is never laid into a workspace.
"""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from snaffle.harness import layout
from snaffle.harness.read.reading import Reading

ABOVE = "~above/"
"""The prefix of an inherited file's name. Its path from the project follows, such as `../../snaffle.toml`."""
KEPT = "~kept/"
KEPT_SOURCE = "kept from "

Reader = Callable[[Mapping[str, bytes]], Reading]


def is_borrowed(source: str) -> bool:
    """Whether a rule comes from a file that the project does not hold."""
    return source.startswith(("../", KEPT_SOURCE))


def folders_above(root: Path, home: Path) -> list[str]:
    """The folders from a package up to the top of its repository, as `../`, `../../` and so on."""
    folders = (root, *root.parents)
    depth = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return [] if folders[depth] == home else ["../" * level for level in range(1, depth + 1)]


def rule_files(folder: Path) -> Iterator[str]:
    """The files of a folder that hold rules."""
    yield from (name for name in layout.RULE_FILES if (folder / name).is_file())
    for path in sorted((folder / layout.CODEX_RULES[0]).glob("**/*.rules")):
        yield path.relative_to(folder).as_posix()


def add_borrowed(reading: Reading, root: Path, read: Reader) -> None:
    files = reading.files
    ups = {name[: name.rindex("../") + 3] for name in files if name.startswith(ABOVE)}
    for prefix in sorted(ups):
        _inherit(reading, read(_under(files, prefix)), prefix, root)
    if kept := _under(files, KEPT):
        _keep(reading, read(kept))


def _under(files: Mapping[str, bytes], prefix: str) -> dict[str, bytes]:
    named = {name.removeprefix(prefix): content for name, content in files.items() if name.startswith(prefix)}
    return {name: content for name, content in named.items() if not name.startswith("../")}


def _inherit(reading: Reading, above: Reading, prefix: str, root: Path) -> None:
    """Add the rules, write scope and instructions of a folder above. Its sensors and hooks run only there."""
    up = prefix.removeprefix(ABOVE)
    reading.rules += [rule.replace(source=up + rule.source, base=up) for rule in above.rules]
    inherited = {prefix + path: replace(part, path=prefix + path) for path, part in above.instructions.items()}
    reading.instructions = inherited | reading.instructions
    if reading.settings.scope.write is None and (write := above.settings.scope.write) is not None:
        below = root.parts[-up.count("/") :]
        entries = (_from_below(entry, below) for entry in write)
        _set_scope(reading, tuple(entry for entry in entries if entry is not None))


def _from_below(entry: str, below: tuple[str, ...]) -> str | None:
    """An entry of the write scope, as seen from a package. None if it is about another part of the repository."""
    if entry.startswith(("/", "~")):
        return entry
    steps = [step for step in posixpath.normpath(entry).split("/") if step != "."]
    for name in below:
        if not steps or steps[0] == "**":
            break
        if not fnmatchcase(name, steps.pop(0)):
            return None
    return "/".join(steps) or "."


def _keep(reading: Reading, kept: Reading) -> None:
    """Add the rules and sensors that the files no longer hold, so that nothing that git did can loosen a guard."""
    now = {(rule.action, rule.text) for rule in reading.rules}
    gone = {rule.source.partition(":")[0] for rule in kept.rules} - reading.files.keys()
    for rule in kept.rules:
        whole_file_gone = rule.source.partition(":")[0] in gone
        is_exception = rule.pattern.startswith("!")
        if whole_file_gone or is_exception or (rule.action != "allow" and (rule.action, rule.text) not in now):
            reading.rules.append(rule.replace(source=KEPT_SOURCE + rule.source))
    if layout.SETTINGS not in kept.files:
        return
    if layout.SETTINGS not in reading.files:
        reading.settings = kept.settings
        return
    names = {sensor.name for sensor in reading.settings.sensors}
    if lacking := tuple(sensor for sensor in kept.settings.sensors if sensor.name not in names):
        reading.settings = reading.settings.model_copy(update={"sensors": reading.settings.sensors + lacking})
    if reading.settings.scope.write is None and kept.settings.scope.write is not None:
        _set_scope(reading, kept.settings.scope.write)


def _set_scope(reading: Reading, write: tuple[str, ...]) -> None:
    scope = reading.settings.scope.model_copy(update={"write": write})
    reading.settings = reading.settings.model_copy(update={"scope": scope})
