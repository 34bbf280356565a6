"""Hooks that never fire, or that count on a variable or a script that is not there."""

import json
import posixpath
import re
from collections.abc import Iterator

from snaffle.harness import Harness, Hook
from snaffle.harness.formats.documents import nearest
from snaffle.harness.guards import scripts_run_by
from snaffle.harness.layout import SETTINGS
from snaffle.harness.read.hooks import is_matcher, matcher_fits
from snaffle.setup.lint import agents
from snaffle.setup.lint.finding import LintFinding
from snaffle.setup.project import Project

NAME = rf"({agents.AGENT_VARIABLE})\b"
# With a default, as in ${NAME:-.}, the author has thought of it.
IN_SHELL = re.compile(rf"\$\{{?{NAME}(?!:?[-=])")
IN_CODE = re.compile(
    rf"""(?:environ\[|environ\.get\(|getenv\(|process\.env[.\[])["']?{NAME}(?!["'],| *(?:\|\||\?\?))"""
)


def check_hooks(harness: Harness, project: Project) -> Iterator[LintFinding]:
    for hook in (*harness.hooks, *harness.idle_hooks):
        line = _line(harness, hook.path, hook.command)
        for fault in (*_never_fires(hook), *_missing_scripts(hook.command, project, hook.path)):
            yield LintFinding(hook.path, line, "hook", f"this {hook.event} hook {fault}")
        yield from _variables(hook, line, harness)
    for sensor in harness.sensors:
        for fault in _missing_scripts(sensor.run, project, SETTINGS):
            yield LintFinding(SETTINGS, _line(harness, SETTINGS, sensor.run), "sensor", f'"{sensor.name}" {fault}')


def _never_fires(hook: Hook) -> Iterator[str]:
    if hook.event not in agents.EVENTS and (meant := nearest(hook.event, agents.EVENTS, cutoff=0.8)):
        yield f'never fires: there is no such event. Did you mean "{meant}"?'
    matcher = hook.matcher
    if "ToolUse" in hook.event and matcher not in ("", "*") and "mcp" not in matcher and is_matcher(matcher):
        meant = nearest(re.split(r"\W", matcher)[0], agents.TOOLS, cutoff=0.75)
        if meant and not any(matcher_fits(matcher, tool) for tool in agents.TOOLS):
            yield f'never fires: a matcher is for the tool\'s name alone, and none fits "{matcher}". Try "{meant}".'


def _missing_scripts(command: str, project: Project, path: str) -> Iterator[str]:
    if path.startswith("~"):
        return
    for script in scripts_run_by(command, project.root):
        # `python -m pytest` names a module, which need not lie in the project.
        named = posixpath.basename(script) in command and "~" not in script
        if named and not project.has(script) and not project.ignores(script):
            yield f"runs {script}, which does not exist. Correct the path."


def _variables(hook: Hook, line: int, harness: Harness) -> Iterator[LintFinding]:
    agent, given = agents.HOOK_VARIABLES[hook.path.removeprefix("~/").split("/")[0]]
    scripts = {path: _text(harness, path) for path in scripts_run_by(hook.command, harness.root)}
    own = "\n".join([hook.command, *scripts.values()])
    settings = _text(harness, hook.path)
    places = [(hook.path, line, hook.command)]
    places += [(path, *row) for path, text in scripts.items() for row in enumerate(text.split("\n"), 1)]
    for path, number, text in places:
        for name in () if text.lstrip().startswith("#") else (*IN_SHELL.findall(text), *IN_CODE.findall(text)):
            assigned = re.search(rf"(?<![${{])\b{name} *=|\b(read|for) [-\w ]*\b{name}\b", own)
            if not re.fullmatch(given, name) and not assigned and f'"{name}"' not in settings:
                source = "git rev-parse --show-toplevel" if name.endswith("_DIR") else "the JSON on stdin"
                message = f"{agent} does not set ${name} for a hook, so it is empty. Take the value from {source}."
                yield LintFinding(path, number, "hook", message)


def _text(harness: Harness, path: str) -> str:
    return harness.files.get(path, b"").decode(errors="replace")


def _line(harness: Harness, path: str, command: str) -> int:
    text = _text(harness, path)
    at = max(text.find(json.dumps(command, ensure_ascii=False)[1:-1]), text.find(command)) if command else -1
    return text.count("\n", 0, at) + 1 if at >= 0 else 0
