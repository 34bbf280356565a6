"""The briefing: a description of the workspace, for an agent that guesses at its files or spends steps on them."""

from snaffle.improve.editors.heuristics._signs import SCRIPTS, TABULAR, edit_for, kinds
from snaffle.improve.edits.edit import Edit
from snaffle.improve.trial import Trial

ORDER = 20


def remedy(trial: Trial) -> Edit | None:
    if trial.task.files == {}:
        return None
    hooks = [{"event": "SessionStart", "command": f"python3 {SCRIPTS}/briefing.py"}]
    if kinds(trial) & TABULAR:
        hooks.append({"event": "UserPromptSubmit", "command": f"python3 {SCRIPTS}/briefing.py values"})
    return edit_for(trial, "briefing", "plugins", {"hooks": hooks}, "briefing.py")
