"""A script that runs SQL on tabular files. A query is one line, where parsing the file is many chances to slip."""

from snaffle.improve.editors.heuristics._signs import SCRIPTS, TABULAR, edit_for, kinds
from snaffle.improve.edits.edit import Edit
from snaffle.improve.trial import Trial
from snaffle.sensors.deliverable import language_of

ORDER = 30


def remedy(trial: Trial) -> Edit | None:
    if language_of(trial.wanted) or not kinds(trial) & TABULAR:
        return None
    tools = {"language": "sql", "opening": "", "runners": {"sql": f"python3 {SCRIPTS}/tables.py {{file}}"}}
    return edit_for(trial, "SQL helper", "scripts", {"tools": tools}, "tables.py")
