"""Hooks, whose entries have the same shape under Claude Code and Codex."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from snaffle.errors import InputError
from snaffle.harness import wiring
from snaffle.harness.components import Hook
from snaffle.harness.formats.documents import Document, extras, string, strings
from snaffle.harness.read.reading import Reading
from snaffle.harness.settings import HookSettings
from snaffle.rules import Rule

EVENTS = get_args(HookSettings.model_fields["event"].annotation)
AGENTS_TIMEOUT = 600


def read_hooks(reading: Reading, document: Document, enabled: bool = True) -> None:
    events = document.data.get("hooks") or {}
    if not isinstance(events, dict):
        reading.warn(document.at("hooks"), '"hooks" must map each event to a list, so none of them runs.')
        return
    for event, groups in events.items():
        if event == "state":  # Codex's record of the hooks that the user trusts
            continue
        where = document.at("hooks", event)
        for group in _listed(groups):
            group = group if isinstance(group, dict) else {"command": group}
            for entry in _listed(group.get("hooks", group)):
                hook = _hook(event, group, entry if isinstance(entry, dict) else {"command": entry}, document.path)
                if wiring.is_ours(hook.command):
                    continue
                if event not in EVENTS:
                    reading.warn(where, f"snaffle's own agent has no {event} event. It fires {', '.join(EVENTS)}.")
                problem = _problem(hook)
                if problem:
                    reading.warn(where, f"a {event} hook {problem}, so snaffle does not run it.")
                elif isinstance(entry, dict) and "if" in entry:
                    hook = replace(hook, condition=_condition(reading, where, entry["if"]))
                (reading.hooks if enabled and not problem else reading.idle_hooks).append(hook)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _hook(event: str, group: Mapping[str, Any], entry: Mapping[str, Any], path: str) -> Hook:
    command = string(entry.get("command"))
    if isinstance(entry.get("args"), list):  # No shell reads these words, so each stays as it is.
        program = _as_word(command) if command.startswith(("/", "$", ".")) else command
        command = " ".join((program, *map(_as_word, strings(entry["args"]))))
    timeout = str(entry.get("timeout"))
    seconds = (re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", timeout) and float(timeout)) or AGENTS_TIMEOUT
    kind, closed = string(entry.get("type")) or "command", entry.get("onFailure") == "block"
    others = extras(entry, "type", "command", "args", "timeout", "onFailure", "matcher", "statusMessage", "if")
    return Hook(event, command, path, string(group.get("matcher")), seconds, kind, closed, others)


def _as_word(text: str) -> str:
    """The text quoted for a shell, so that only the placeholders that Claude Code fills in are expanded."""
    pieces = re.split(r"(\$\{CLAUDE_\w+\}|\$CLAUDE_\w+)", text)
    return "".join(f'"{piece}"' if at % 2 else shlex.quote(piece) for at, piece in enumerate(pieces) if piece) or "''"


def _condition(reading: Reading, where: str, text: object) -> Rule | None:
    try:
        return Rule.parse("deny", text, "if")  # type: ignore[arg-type]
    except InputError as error:
        reading.warn(where, f"a hook runs on every match, since its condition can't be read. {error}")
        return None


def _problem(hook: Hook) -> str:
    if hook.type != "command":
        return f'has the type "{hook.type}"'
    if not hook.command:
        return 'has no "command"'
    return "" if is_matcher(hook.matcher) else f'has the matcher "{hook.matcher}", which is no regular expression'


def is_matcher(matcher: str) -> bool:
    try:
        return matcher == "*" or bool(re.compile(matcher))
    except re.error:
        return False


def matcher_fits(matcher: str, name: str) -> bool:
    """Whether a hook's matcher fits. As in Claude Code, plain names must be equal, and a regex matches anywhere."""
    if re.fullmatch(r"[\w\s|,-]+", matcher, re.ASCII):
        return name in map(str.strip, re.split("[|,]", matcher))
    return matcher == "*" or not is_matcher(matcher) or bool(re.search(matcher, name))
