"""What a change to a harness would have executed outside the sandbox.

A job runs everything confined. In the user's own agent, hooks, sensors and servers run unasked, as the user.
"""

import posixpath
import shlex
from collections.abc import Iterator

from snaffle.harness import Harness
from snaffle.harness.formats.documents import front_matter
from snaffle.harness.guards import scripts_run_by
from snaffle.improve.edits.edit import SETTINGS
from snaffle.improve.edits.safety_checks import HARMLESS_KEYS, INLINE_COMMAND
from snaffle.improve.edits.validation import editable


def exposures(before: Harness, after: Harness) -> list[str]:
    """What would run unsandboxed after the change and did not before, in one sentence each."""
    known, started = _started(before), _started(after)
    found = [what for what in started if what not in known]
    for path in sorted({*before.files, *after.files}):
        if before.files.get(path) != after.files.get(path):
            found += _in_file(path, before, after, [started[what] for what in started if what in known])
    return found


def scripts(harness: Harness) -> list[str]:
    """The scripts that the harness starts by itself."""
    return sorted({path for command in _started(harness).values() for path in scripts_run_by(command, harness.root)})


def _started(harness: Harness) -> dict[str, str]:
    """The commands that the harness starts, by their descriptions."""
    hooks = (*harness.hooks, *harness.idle_hooks)
    started = {
        f"a hook on {' of '.join(filter(None, (h.event, h.matcher)))} runs: {h.command}": h.command for h in hooks
    }
    started |= {f"the sensor {each.name} runs: {line}": line for each in harness.sensors for line in each.commands}
    servers = {each.name: shlex.join(each.command) or each.url for each in harness.mcp_servers if each.enabled}
    return started | {f"the MCP server {name} starts: {command}": command for name, command in servers.items()}


def _in_file(path: str, before: Harness, after: Harness, commands: list[str]) -> Iterator[str]:
    old, new = (each.files.get(path, b"").decode("utf-8-sig", errors="replace") for each in (before, after))
    names = (name for name in {*before.files, *after.files} if before.origin.real(name) == before.origin.real(path))
    if any(_may_use(command, path, after) for command in commands):
        yield f"{path} is run by a hook, a sensor or an MCP server, or may be used by one"
    elif not any(editable(name, before) for name in names):
        yield f"{path} may be read by other programs: it holds guards, or is no part of the harness"
    if path.endswith(".md"):
        (was, _), (now, _) = front_matter(old), front_matter(new)
        for key in sorted(now.keys() - HARMLESS_KEYS):
            if now[key] != was.get(key):
                yield f'{path} sets "{key}" in its front matter, which may start or permit commands'
        for command in sorted(set(INLINE_COMMAND.findall(new)) - set(INLINE_COMMAND.findall(old))):
            yield f"{path} runs a command whenever it is loaded: {command}"


def _may_use(command: str, path: str, harness: Harness) -> bool:
    """Whether a script can use a file: it can import whatever lies beside it, and run whatever it names."""
    run = list(scripts_run_by(command, harness.root))
    if path in run or path.endswith((".md", ".mdc", SETTINGS)):
        return path in run
    folders = tuple(f"{folder}/" for folder in map(posixpath.dirname, run) if folder)
    texts = (command, *(harness.files.get(script, b"").decode(errors="replace") for script in run))
    return path.startswith(folders) or any(posixpath.basename(path) in text for text in texts)
