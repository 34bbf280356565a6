"""The ways round a repository's commit hooks. They count only where it has some."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH110, PTH118, PTH208

import os

from snaffle.rules import worktrees
from snaffle.rules.files import FileRules
from snaffle.rules.shell.dangers import HOOK_SWITCHES
from snaffle.rules.shell.effects import Effects
from snaffle.rules.shell.invocation import Access, Invocation
from snaffle.rules.shell.words import HOLE

_HOOKED = ("git commit", "git push", "git merge", "git pull", "git rebase", "git am", "git cherry-pick", "git revert")
_UNINSTALLS = tuple(f"{name} uninstall" for name in ("pre-commit", "prek", "lefthook", "husky"))
_SETTINGS = (".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", "lefthook.yaml")


def going_round(effects: Effects, files: FileRules) -> Invocation | None:
    """The first call that skips, removes or rewrites the hooks of a repository that has some."""
    changing = {access.command for access in effects.accesses if _changes_hooks(access)}
    skipping = (call for call in effects.settled_calls() if call.command in changing or _skips(call, effects))
    return next((call for call in skipping if _has_hooks(call.folders[0], files)), None)


def _has_hooks(folder: str, files: FileRules) -> bool:
    folder = files.project if HOLE in folder else folder
    if files.at(folder).is_scratch(folder) or not (top := worktrees.find_top(folder)):
        return False
    hooks = f"{worktrees.common_folder(top)}/hooks"
    installed = os.path.isdir(hooks) and any("." not in name for name in os.listdir(hooks))  # noqa: PTH112
    return installed or any(os.path.exists(f"{top}/{name}") for name in _SETTINGS)


def _changes_hooks(access: Access) -> bool:
    """Whether an access could turn a hook off. Editing a tracked hook shows in the diff, so that does not count."""
    program, words = (access.call.arguments.program, access.call.words[1:3]) if access.call else ("", ())
    if access.role not in "wx" or (program == "chmod" and any("+x" in word or word[:1] == "7" for word in words)):
        return False
    path = os.path.normpath(os.path.join(access.folders[0], access.path)) + "/"
    return "/.git/hooks/" in path or ("/.husky/" in path and (access.role == "x" or program == "chmod"))


def _skips(call: Invocation, effects: Effects) -> bool:
    arguments = call.arguments
    if arguments.name in _HOOKED:
        settings = [*arguments.flags.get("-c", ()), *arguments.flags.get("--config-env", ())]
        by_setting = "hookspath" in " ".join(settings).lower()
        return arguments.has("--no-verify") or by_setting or not effects.variables.isdisjoint(HOOK_SWITCHES)
    if arguments.name == "git config":
        words = [word.lower() for word in arguments.operands[1:]]
        unsets = "unset" in words or arguments.has("--unset --unset-all")
        # Pointing it at the project's own folder of hooks turns them on.
        sets = words[-2:-1] == ["core.hookspath"] and not words[-1].removeprefix("./").startswith(_SETTINGS)
        return "core.hookspath" in words and (unsets or sets)
    return arguments.name in _UNINSTALLS
