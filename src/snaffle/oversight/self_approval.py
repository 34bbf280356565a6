"""An agent can't answer its own request."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from snaffle.errors import InputError
from snaffle.vendors import VENDORS


def running_agents(project: Path) -> set[str]:
    """The agents that may have started this process."""
    # An editor's terminal can carry an agent's variable too, and there a person types.
    return _ancestors(project) | {
        agent for agent, vendor in VENDORS.items() if os.environ.get(vendor.variable) and not os.isatty(0)
    }


def require_other_than(agent: str, project: Path) -> None:
    """Raise if this process was started by `agent`, or by any agent that works in the project.

    Another agent can have made the request too, through a command.
    """
    found = _ancestors(project) or {agent} & running_agents(project)
    if found:
        raise InputError(
            f"This command was started by {min(found)}. Only a person may run it, in a terminal of their own."
        )


def _ancestors(project: Path) -> set[str]:
    found = set()
    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            name = parent.name().strip(".").removesuffix(".exe")
            if name in VENDORS and Path(parent.cwd()).is_relative_to(project):
                found.add(name)
    return found
