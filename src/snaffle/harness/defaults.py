"""The rules and protected paths that every harness has without asking."""

import os
import sys
import sysconfig
from functools import cache
from pathlib import Path

from snaffle.harness import borrowed, layout
from snaffle.rules import Rule
from snaffle.rules.built_in import BUILT_IN, CANARY, SELF_APPROVAL
from snaffle.rules.paths import spellings
from snaffle.vendors import VENDORS

ANSWERING = (
    *("approvals approve", "approvals refuse", "approvals review", "approvals withdraw"),
    *("trust forgive", "alerts resolve", "apply --allow-unsandboxed", "apply --allow-loosening"),
)
REWIRING = ("install", "uninstall", "init", "sync", "apply", "rollback", "serve", "consent", "erase")
LOOKING = ("sync --check", "sync --dry-run", "init --dry-run")
MOVED_SETTINGS = {"CLAUDE_CONFIG_DIR": ("settings.json",), "CODEX_HOME": ("config.toml", "hooks.json")}
NOTE_FOLDERS = tuple(folder for vendor in VENDORS.values() for folder in vendor.note_folders)


def own_files(root: Path, home: Path, state: str) -> tuple[str, ...]:
    """The protected paths outside the project: settings that hold rules, the state folder and snaffle itself."""
    personal = [path for path in layout.GUARDS if path.startswith(layout.USER)]
    moved = [f"{os.environ[at]}/{name}" for at, names in MOVED_SETTINGS.items() if os.environ.get(at) for name in names]
    program = str(Path(__file__).parents[1]), sysconfig.get_path("purelib"), sys.executable
    above = [up + name for up in borrowed.folders_above(root, home) for name in layout.RULE_FILES]
    paths = (
        home / name[2:] if name.startswith(layout.USER) else root / name
        for name in (*personal, *moved, *above, state, *program)
    )
    spelt = dict.fromkeys(each for path in paths for each in spellings(str(path)))
    return tuple(path for path in spelt if not root.is_relative_to(path))  # A job's project lies in the state folder.


@cache
def built_in_rules() -> tuple[Rule, ...]:
    """The rules that keep an agent from answering its own requests, and from switching the guard off."""
    looking = [f"Bash(snaffle {words})" for words in LOOKING]
    rewiring = (*(f"snaffle {name}" for name in REWIRING), "snaffle-hook", CANARY)
    return (
        *(Rule.parse("deny", f"Bash(snaffle {words} *)", SELF_APPROVAL) for words in ANSWERING),
        *(Rule.parse("deny", f"Bash({words} *)", BUILT_IN, looking) for words in rewiring),
    )
