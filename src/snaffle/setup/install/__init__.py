"""Wiring `snaffle-hook` into the user's own agents, and taking it out again."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from snaffle.errors import InputError, SnaffleError
from snaffle.git import ask
from snaffle.harness import Harness, wiring
from snaffle.harness.kept import KeptRules
from snaffle.rules.built_in import CANARY
from snaffle.rules.worktrees import common_folder, find_top, in_main_worktree
from snaffle.setup.install import codex
from snaffle.setup.install.additions import Addition, Exclusion, Hooks, Plugin
from snaffle.setup.install.ledger import InstallLedger, content_of
from snaffle.store import state_folder
from snaffle.vendors import VENDORS

FILES = {name: vendor.hook_file for name, vendor in VENDORS.items()}
SHARED = "codex-worktrees"
WHY_SKIPPED = {
    "claude": f'Look for "disableAllHooks" in your settings, and for a comment or a wrong type in {FILES["claude"]}.',
    "codex": "Codex skips the hook, silently, until you trust it. Start `codex` here, trust the folder, and approve "
    "snaffle's entries in /hooks. Or run: snaffle install codex --trust",
    "opencode": "OpenCode skips a plugin that is damaged, and all under OPENCODE_PURE. Run: snaffle install opencode",
}


@dataclass(frozen=True)
class Wiring:
    """What an install or an uninstall did for one agent."""

    agent: str
    file: str
    changed: bool
    notes: tuple[str, ...] = ()
    """What the user has yet to do or to know."""


def install(project: Path, agents: Sequence[str], may_trust: Callable[[], bool]) -> list[Wiring]:
    """Wire the hook into these agents or, with none named, into those on the PATH.

    Nothing is written until every file is known to accept its addition. The hook goes into the repository's main
    worktree, from which it serves them all.
    """
    KeptRules(state_folder(), project.resolve()).forget()
    harness = Harness.load(installed_at(project))
    project, ledger = harness.root, InstallLedger(harness.root)
    if project == Path.home().resolve():
        raise InputError("This is your home folder, whose settings hold for every project. Run it in one project.")
    agents = list(dict.fromkeys(agents)) or [agent for agent in VENDORS if shutil.which(agent)]
    if not agents:
        fix = "Install one, or name it: snaffle install claude"
        raise InputError(f"None of {', '.join(VENDORS)} is on the PATH. {fix}")
    additions = {agent: _additions(project, agent) for agent in agents}
    for addition in (addition for each in additions.values() for addition in each.values()):
        addition.added(content_of(addition.file))
    _try_hook(project)
    done = []
    for agent in agents:
        changed = [ledger.add(f"{agent}-{name}", addition) for name, addition in additions[agent].items()]
        notes = _notes(harness, agent)
        if agent == "codex":
            trusted = _trust_codex(project, may_trust) if shutil.which(agent) else None
            changed.append(bool(trusted))
            if trusted is None:
                notes.append(WHY_SKIPPED[agent])
        done.append(Wiring(agent, FILES[agent], any(changed), tuple(notes)))
    return done


def uninstall(project: Path, agents: Sequence[str]) -> list[Wiring]:
    """Take the hook out again. This needs neither a harness that loads nor the record of the install."""
    here, main = project.resolve(), installed_at(project)
    # An earlier version wired each worktree by itself.
    changed = {each.agent for each in _unwire(here, agents) if each.changed} if here != main else set()
    return [replace(each, changed=each.changed or each.agent in changed) for each in _unwire(main, agents)]


def installed_at(project: Path) -> Path:
    """The same folder in the repository's main worktree, if it is there."""
    main = Path(in_main_worktree(str(project.resolve())))
    return main if main.is_dir() else project.resolve()


def worktrees_plugin(project: Path) -> Path:
    """The user-level plugin that serves linked worktrees, where OpenCode does not see the main worktree's."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode/plugins")
    return folder / f"{wiring.NAME}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:12]}.js"


def _unwire(project: Path, agents: Sequence[str]) -> list[Wiring]:
    done = list[Wiring]()
    ledger = InstallLedger(project)
    for agent in reversed(list(dict.fromkeys(agents or VENDORS))):
        changed = [ledger.remove(f"{agent}-{name}", each) for name, each in _additions(project, agent).items()]
        if agent == "codex":
            changed.append(ledger.remove(codex.KEY, codex.CodexTrust(project, {})))
            if not ledger.is_anywhere("codex-hook"):
                shared = InstallLedger(Path.home())
                changed += [
                    shared.remove(codex.KEY, codex.CodexTrust(None, {})),
                    shared.remove(SHARED, _codex_worktrees()),
                ]
        done.insert(0, Wiring(agent, FILES[agent], any(changed)))
    KeptRules(state_folder(), project).forget()
    return done


def is_wired(project: Path, agent: str) -> bool:
    file = installed_at(project) / FILES[agent]
    return file.is_file() and wiring.is_ours(file.read_text(errors="replace"))


def was_installed(project: Path, agent: str) -> bool:
    return InstallLedger(installed_at(project)).landed(f"{agent}-hook") is not None


def hook_command(project: Path | None, agent: str) -> str:
    """The shell line that starts the hook. It has full paths, since the agent's PATH and variables are unknown."""
    script = files("snaffle") / "hook" / wiring.NAME
    words = [sys.executable, "-I", "-S", str(script), agent]
    if project:
        words += ["--project", str(project)]
    return shlex.join([*words, "--state", str(state_folder())])


def _trust_codex(project: Path, may_trust: Callable[[], bool]) -> bool | None:
    """Record Codex's trust, and say whether that changed anything. None if the trust is not given.

    One entry among the user's own hooks serves the linked worktrees of all projects.
    """
    hooks, shared = _codex_worktrees(), InstallLedger(Path.home())
    if not (needed := codex.trust_needed(project, hooks.added(content_of(hooks.file)))):
        return None
    in_project, in_worktrees = needed
    if not (in_project.is_given() or may_trust()):
        return None
    changed = [shared.add(SHARED, hooks), shared.add(codex.KEY, in_worktrees)] if find_top(str(project)) else []
    return any([*changed, InstallLedger(project).add(codex.KEY, in_project)])


def _codex_worktrees() -> Hooks:
    return Hooks(codex.hooks_file(), "codex", codex.in_bare_worktrees(hook_command(None, "codex")))


def _additions(project: Path, agent: str) -> dict[str, Addition]:
    file, command = project / FILES[agent], hook_command(project, agent)
    hook = Plugin(file, command) if agent == "opencode" else Hooks(file, agent, command)
    prefix, _, exclude = ask(project, "rev-parse", "--show-prefix", "--git-path", "info/exclude").rpartition("\n")
    additions: dict[str, Addition] = {"hook": hook}
    if exclude:
        additions["exclude"] = Exclusion(project / exclude, prefix + FILES[agent])
    if agent == "opencode" and (top := find_top(str(project))):
        places = {
            "folder": f"{common_folder(top)}/worktrees",
            "below": str(project)[len(top) :],
            "plugin": FILES[agent],
        }
        additions["worktrees"] = Plugin(worktrees_plugin(project), command, places)
    return additions


def _try_hook(project: Path) -> None:
    """Check that the hook runs, or it would deny every call. This also puts the first valid rules in its cache."""
    event = {"hook_event_name": "PreToolUse", "session_id": CANARY, "tool_name": "Bash"}
    stdin = json.dumps(event | {"tool_input": {"command": CANARY}})
    done = subprocess.run(hook_command(project, "claude"), shell=True, input=stdin, capture_output=True, text=True)
    if f"Bash({CANARY}" not in done.stdout:
        raise SnaffleError(f"The hook does not work here, so nothing was installed: {done.stderr or done.stdout}")


def _notes(harness: Harness, agent: str) -> list[str]:
    notes = [] if shutil.which(agent) else [f"{agent} is not on the PATH. The hook applies once it is installed."]
    if ask(harness.root, "ls-files", "--", FILES[agent]):
        notes.append(f"Git tracks {FILES[agent]}. Don't commit this change: its paths are this machine's alone.")
    if agent == "claude":
        notes += [warning for warning in harness.warnings if "disableAllHooks" in warning]
    return notes
