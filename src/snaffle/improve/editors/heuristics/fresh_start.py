"""A fresh start after a failure, for an agent that loops or that feedback does not move."""

from snaffle.agents.native import STUCK
from snaffle.improve.editors.heuristics._signs import edit_for
from snaffle.improve.edits.edit import Edit
from snaffle.improve.trial import Trial

ORDER = 50


def remedy(trial: Trial) -> Edit | None:
    stuck = STUCK in trial.run.verdicts
    if trial.passed or not (stuck or trial.corrections):
        return None
    return edit_for(trial, "fresh start", "tools", {"tools": {"on_failure": "restart"}})
