"""A first line that loads the input, for a small model that imports a library though told that it is missing."""

from snaffle.improve.editors.heuristics._signs import edit_for, kinds
from snaffle.improve.edits.edit import Edit
from snaffle.improve.trial import Trial
from snaffle.sensors.deliverable import language_of

ORDER = 40
LOADERS = {
    ".csv": "import csv\nrows = list(csv.DictReader(open({input})))\n",
    ".tsv": "import csv\nrows = list(csv.DictReader(open({input}), delimiter='\\t'))\n",
    ".json": "import json\ndata = json.load(open({input}))\n",
    ".jsonl": "import json\nrecords = [json.loads(line) for line in open({input})]\n",
    ".log": "lines = open({input}).read().splitlines()\n",
    ".txt": "text = open({input}).read()\n",
}


def remedy(trial: Trial) -> Edit | None:
    tools = trial.candidate.harness.settings.tools
    loaders = [LOADERS[kind] for kind in kinds(trial) if kind in LOADERS]
    if tools.action != "code" or tools.language != "python" or language_of(trial.wanted) or len(loaders) != 1:
        return None
    return edit_for(trial, "loading line", "tools", {"tools": {"language": "python", "opening": loaders[0]}})
