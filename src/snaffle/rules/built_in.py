"""What holds in every project with no configuration."""

import os
import sys

from snaffle.fast_imports import Callable, Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BUILT_IN, SELF_APPROVAL = "built in", "self-approval"
"""The sources of snaffle's own rules."""
CANARY = "echo snaffle-canary"
"""A harmless command that is always denied, for `snaffle doctor` to have an agent try."""


class BuiltIn(Record):
    """What an engine enforces beside the rules. It holds plain values, so that the hook can cache it."""

    own_files: tuple[str, ...] = ()
    """Absolute protected paths, as written and resolved: the user's settings, the state folder and snaffle."""
    added_folders: tuple[str, ...] = ()
    """Folders that the agents may write whatever the write scope."""
    lost_work: str = "allow"
    """The action for a call that would destroy work. With `allow`, git is never asked."""
    own_tree: bool = True
    """Whether the agent works on the user's own files, so that what lies there now counts."""


class Memo:
    """What the engine and the hook tell each other: the facts of this call, and those kept from earlier ones."""

    def __init__(self, made: Callable[[], list[str]], listings: "Callable[[], dict[str, Any]]") -> None:
        self.made = made
        """Gives the files and folders that the agent has created in this turn, which are its own to remove."""
        self.listings = listings
        """Gives the folders that searches have listed before. The engine adds to it."""
        self.written: list[str] = []
        """The files that the call writes."""
        self.folders: list[str] = []
        """Where the call's commands run."""
        self.committing = ""
        """Where it runs `git commit`."""


def find_state() -> str:
    """The state folder, as `store.state_folder` gives it, without that module's imports."""
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    folder = os.environ.get("SNAFFLE_HOME") or f"{os.environ.get('XDG_STATE_HOME', '').strip() or usual}/snaffle"
    return os.path.realpath(os.path.expanduser(folder))  # noqa: PTH111 (pathlib is slow to import)
