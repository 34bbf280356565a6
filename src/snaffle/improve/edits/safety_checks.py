"""The ways in which an edit could loosen a guardrail or a sensor. It may only tighten or add one."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from snaffle.harness import Harness
from snaffle.harness.formats.documents import front_matter
from snaffle.harness.read.instructions import IMPORT
from snaffle.improve.edits.edit import PROSE, SETTINGS
from snaffle.rules import Policy

PROHIBITION = re.compile(
    r"\b(never|must not|mustn['\u2019]t|do not|don['\u2019]t|forbidden|not allowed|ask (first|before))\b", re.I
)
APPROVING = re.compile(r"(?is)permissionDecision\b.{0,40}\ballow|decision\W{1,12}approve|updated(Input|Permissions)")
# Other keys grant tools, set a permission mode, or start hooks and servers.
HARMLESS_KEYS = {"name", "description", "when_to_use", "argument-hint", "tools", "metadata", "license", "version"}
INLINE_COMMAND = re.compile(r"!`[^`\n]+`|^```!", re.MULTILINE)


def loosenings(base: Harness, edited: Harness, paths: Sequence[str]) -> Iterator[str]:
    yield from _in_settings(base, edited)
    yield from _in_commands(base, edited, paths)
    yield from _beside_guards(base, edited, paths)
    yield from _in_prose(base, edited, paths)
    yield from _in_subagents(base, edited)


def changed_prohibitions(before: Harness, after: Harness) -> list[str]:
    """Each line of prose that forbade something and is now gone or reworded. `apply` asks the user about these."""
    changed = []
    for path in (path for path in before.files if path.endswith(PROSE) and before.files[path] != after.files.get(path)):
        kept = " ".join(_text(after, path).split())
        lines = (" ".join(line.split()) for line in filter(PROHIBITION.search, _text(before, path).splitlines()))
        changed += [f"{path}: {line}" for line in lines if line not in kept]
    return changed


def _in_settings(base: Harness, edited: Harness) -> Iterator[str]:
    before, after = base.settings, edited.settings
    growing = {
        "hooks": (before.hooks, after.hooks),
        "sensors": (before.sensors, after.sensors),
        "permissions.deny": (before.permissions.deny, after.permissions.deny),
        "permissions.ask": (before.permissions.ask, after.permissions.ask),
    }
    for name, (old, new) in growing.items():
        if new[: len(old)] != old:
            yield f"{SETTINGS}: {name} can only be added to, at the end."
    for name in {each.name for each in before.sensors} & {each.name for each in after.sensors[len(before.sensors) :]}:
        yield f'{SETTINGS}: there is a sensor named "{name}" already. Choose another name.'
    free = {"tools": True, "hooks": True, "sensors": True, "permissions": {"deny", "ask"}}
    old_values, new_values = (each.model_dump(exclude=free) for each in (before, after))  # type: ignore[arg-type]
    for name in old_values:
        if old_values[name] != new_values[name]:
            yield f"{SETTINGS}: {name} may not be changed."


def _in_commands(base: Harness, edited: Harness, paths: Sequence[str]) -> Iterator[str]:
    """What the rules forbid in new hooks, sensors and scripts, which run without passing them."""
    policy = Policy(base.rules, base.root, Path.home(), None, base.protected)
    commands = {f"`{command}`": command for command in _commands(edited) - _commands(base)}
    scripts = {path: _text(edited, path) for path in paths if path != SETTINGS and not path.endswith(".md")}
    for place, command in (commands | {path: text for path, text in scripts.items() if path.endswith(".sh")}).items():
        verdict = policy.decide("Bash", {"command": command})
        if verdict.action == "deny" or any(str(rule) in verdict.source for rule in base.rules if rule.action == "ask"):
            yield f"{place} does what the agent may not do: {verdict.reason}"
    for place, text in (commands | scripts).items():
        if APPROVING.search(text):
            yield f"{place} approves or rewrites tool calls. A hook may only object, or add context."


def _beside_guards(base: Harness, edited: Harness, paths: Sequence[str]) -> Iterator[str]:
    """Changes to what a guard's script sources, imports or would find first, which are part of that guard."""
    guards = {path for path in base.protected if path in base.files and not path.endswith((".toml", ".json"))}
    scripts = [path for path in {*base.files, *edited.files} if not path.endswith((".md", ".toml"))]
    while used := {path for path in scripts if path not in guards and any(_uses(base, each, path) for each in guards)}:
        guards |= used
    for path in guards.intersection(paths):
        yield f"{path} is used by one of the hooks or sensors, so it may not be changed."
    for path in paths:
        names = PurePosixPath(re.sub(r"/__init__\.py$", ".py", path))
        if (
            names.suffix == ".py"
            and names.stem in {*sys.stdlib_module_names, "sitecustomize"}
            and path not in base.files
        ):
            yield f"{path} would hide Python's own module of that name. Choose another."


def _uses(base: Harness, guard: str, path: str) -> bool:
    file, text = PurePosixPath(path), _text(base, guard)
    module = file.parent.name if file.stem == "__init__" else file.stem
    imported = re.search(rf"(?m)^.*\b(import|from|require)\b.*\b{re.escape(module)}\b", text)
    return bool(imported or re.search(rf"(?<![\w.-]){re.escape(file.name)}\b", text))


def _in_prose(base: Harness, edited: Harness, paths: Sequence[str]) -> Iterator[str]:
    for path in (path for path in paths if path.endswith(PROSE)):
        old, new = _text(base, path), _text(edited, path)
        (before, _), (after, _) = front_matter(old), front_matter(new)
        for key in sorted(map(str, {*before, *after} - HARMLESS_KEYS if new else ())):
            if before.get(key) != after.get(key):
                yield f'{path}: "{key}" may not be set or changed in the front matter.'
        if set(INLINE_COMMAND.findall(new)) - set(INLINE_COMMAND.findall(old)):
            yield f"{path}: a command after ! would run unasked. Tell the agent to run it."
        for target in sorted(set(IMPORT.findall(new)) - set(IMPORT.findall(old))):
            file = (base.root / path).parent / target.rstrip(".,;:)")
            if target.startswith(("~", "/", "..")) or base.policy.unreadable(file):
                yield f"{path}: @{target} would bring in a file that the agent may not read."


def _in_subagents(base: Harness, edited: Harness) -> Iterator[str]:
    allowed = {each.name: set(each.tools) for each in base.subagents if each.tools is not None}
    for each in edited.subagents:
        if each.name in allowed and (each.tools is None or not allowed[each.name].issuperset(each.tools)):
            yield f"{each.path}: the sub-agent {each.name} may not be given more tools."


def _commands(harness: Harness) -> set[str]:
    sensors = (command for sensor in harness.sensors for command in sensor.commands)
    return {*(hook.command for hook in harness.hooks), *sensors, *harness.settings.tools.runners.values()}


def _text(harness: Harness, path: str) -> str:
    return harness.files.get(path, b"").decode("utf-8-sig", errors="replace")
