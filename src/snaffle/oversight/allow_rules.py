"""The rules that "always allow" saves in `snaffle.toml`. Each is a standing answer to an `ask`."""

import re
from collections.abc import Sequence
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness, layout
from snaffle.harness.formats.tables import TomlFile
from snaffle.oversight.risk import effects_of, path_of
from snaffle.rules import Policy, Rule
from snaffle.rules.rule import WRITERS
from snaffle.rules.tools import SUBJECTS
from snaffle.secrets import holds_secret
from snaffle.trace import Call
from snaffle.workspace.history import History

SOURCE = "approvals.always"
TRAIL = ("approvals", "always")


def narrowest(harness: Harness, call: Call, cwd: Path) -> str:
    """The rule that covers this call alone. Empty if there is none, as when it holds a wildcard or a variable."""
    if call.tool == "Bash":
        line = str(call.input.get("command")).strip()
        effects = effects_of(harness, line, cwd)
        fixed = not (effects.unknown or effects.open_calls() or "\n" in line) and cwd == harness.root
        rule = f"Bash({line})" if fixed else ""
    elif path := path_of(call, cwd):
        inside = path.is_relative_to(harness.root)
        pattern = f"/{path.relative_to(harness.root) if inside else path}"
        rule = f"{'Edit' if call.tool in WRITERS else 'Read'}({pattern})"
        if re.search(r"[?\[\\]", pattern):
            return ""
    else:
        # A rule can name one argument, and no more.
        only = [f"{name}:{value}" for name, value in call.input.items() if isinstance(value, str)]
        subject = call.input.get(SUBJECTS.get(call.tool, "")) or (only[0] if len(call.input) == len(only) == 1 else "")
        rule = f"{call.tool}({subject})" if subject else call.tool
    try:
        return rule if "*" not in rule and not holds_secret(rule) and Rule.parse("allow", rule) else ""
    except InputError:
        return ""


def covers(harness: Harness, texts: Sequence[str], call: Call, cwd: Path) -> bool:
    """Whether these rules name the call, and leave no part of it that another rule asks about."""
    if not texts:
        return False
    if narrowest(harness, call, cwd) in texts:
        return True
    rules = [rule for rule in harness.rules if rule.action == "deny"]
    rules += [rule.replace(exceptions=(*rule.exceptions, *texts)) for rule in harness.rules if rule.action == "ask"]
    rules += [Rule.parse("allow", text, SOURCE) for text in texts]
    verdict = Policy(rules, harness.root, harness.origin.home, write=("/",)).decide(call.tool, call.input, cwd)
    return verdict.action == "allow" and verdict.kind != "default"


def save(state: Path, project: Path, rule: str) -> None:
    """Add a rule to snaffle.toml. The rest of the file stays as it was saved, and the change can be undone."""
    import tomlkit  # Slow to import, and every run imports this module.

    settings = _settings(project)
    if rule not in (settings.get(TRAIL) or ()):
        if settings.get(TRAIL) is None:
            settings.set(TRAIL, tomlkit.array().multiline(True))
        settings.append(TRAIL, rule)
        _write(state, project, settings, f"Always allow {rule}")


def remove(state: Path, project: Path, rule: str) -> None:
    settings = _settings(project)
    rules = settings.get(TRAIL) or []
    if rule not in rules:
        raise InputError(f"{rule} is not among the rules that are always allowed, so nothing was changed.")
    while rule in rules:
        rules.remove(rule)
    _write(state, project, settings, f"No longer always allow {rule}")


def _settings(project: Path) -> TomlFile:
    file = project / layout.SETTINGS
    try:
        settings = TomlFile(layout.SETTINGS, file.read_bytes() if file.exists() else b"")
    except OSError as error:
        raise InputError(f"{file} can't be read: {error.strerror}. Fix that, and try again.") from None
    if not isinstance(settings.get(TRAIL), list | None):
        raise InputError(f"{file}: always under [approvals] must be a list of rules. Fix it, and try again.")
    return settings


def _write(state: Path, project: Path, settings: TomlFile, summary: str) -> None:
    History(state, project).write("always", {Path(layout.SETTINGS): settings.content}, summary=summary)
