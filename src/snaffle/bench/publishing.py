"""Writing a benchmark's results as JSON, CSV, plots and trajectories."""

import json
import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from snaffle.bench.atif import trajectory
from snaffle.bench.job_folder import JobFolder
from snaffle.bench.results import Results
from snaffle.errors import install_hint
from snaffle.files import atomic_write
from snaffle.store import Store

log = logging.getLogger(__name__)


def publish(results: Results, folder: Path, with_trajectories: Sequence[JobFolder]) -> list[str]:
    """Write the results into `folder`, and return the names of the files."""
    texts = {"results.json": results.model_dump_json(indent=2), **results.tables()}
    files = {name: text.encode() for name, text in texts.items()}
    if find_spec("matplotlib"):
        from snaffle.bench.plots import plots

        files |= plots(results)
    else:
        log.warning("Warning: plots need an extra. %s", install_hint("bench"))
    for name, content in files.items():
        atomic_write(folder / name, content)
    for job_folder in with_trajectories:
        store, settings = Store(), job_folder.report.settings
        for run in job_folder.runs():
            made = trajectory(store, job_folder.load(store, run), settings["agent"], settings["model"])
            atomic_write(folder / "trajectories" / f"{run}.json", json.dumps(made, indent=2).encode())
    return [*files, "trajectories/"] if with_trajectories else [*files]
