"""Acting in code blocks, for a model that fumbles its tools but can still write the code."""

from snaffle.improve.editors.heuristics._signs import edit_for
from snaffle.improve.edits.edit import Edit
from snaffle.improve.trial import Trial

ORDER = 10


def remedy(trial: Trial) -> Edit | None:
    if trial.candidate.harness.settings.tools.action == "code":
        return None
    return edit_for(trial, "code blocks", "tools", {"tools": {"action": "code"}})
