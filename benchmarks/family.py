"""`improve` on one family of tasks with the local model, beside its controls, its ablations and GEPA.

The arms, all by default:
  job           The whole job: the base, plain retries and the improved harness.
  improved      The harness that the job learns, alone. Later arms are compared with it.
  code-blocks   The base, acting in code blocks.
  sensors-off   The improved harness with no check and no sensor.
  no-PART       What is learnt without one part of the method, such as library, pattern-editors or composer.
  gepa-check    GEPA on the instructions, steered by `check`, with as many calls as snaffle used to learn.
  gepa-grade    The same, steered by the learn tasks' grades and grader output, as snaffle is.

WORK keeps the model's replies, so the same command again goes on where it stopped.
"""

import argparse
import asyncio
import logging
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import get_args

from gepa_peer import optimise
from remembered import Remembered
from side_by_side import run_all

from snaffle import Harness, load_tasks
from snaffle.improve import Job, Options
from snaffle.improve.edits.edit import Edit
from snaffle.improve.evaluation.statistics import gain_interval
from snaffle.improve.options import Part
from snaffle.run import Runner
from snaffle.sandbox import choose_backend
from snaffle.store import Store

PARTS = get_args(Part)
ARMS = ("job", "improved", "code-blocks", "sensors-off", *(f"no-{part}" for part in PARTS), "gepa-check", "gepa-grade")
CODE_BLOCKS = {"tools": {"action": "code"}}
NO_SENSORS = {"watch": {"deliverable": False, "tests": False}, "budget": {"attempts": 1}}


class Family:
    def __init__(self, tasks, folder, scratch, calls):
        self.tasks, self.scratch, self.calls = load_tasks(tasks), scratch, calls
        self.learn = [task for task in self.tasks if task.split == "learn"]
        self.sealed = [task for task in self.tasks if task.split == "sealed"]
        (folder / "project").mkdir(parents=True, exist_ok=True)
        self.base = Harness.from_files({}, folder / "project")
        self.model = Remembered(folder / "replies")
        self.improved_scores = None

    def runner(self, arm):
        """A store of its own, so that no arm has another's lessons."""
        return Runner(self.model, choose_backend("auto"), Store(self.scratch / arm))

    async def arm(self, arm):
        if arm == "job":
            return await self.job()
        if arm == "code-blocks":
            return await self.measure(arm, with_settings(self.base, CODE_BLOCKS), self.sealed)
        if arm == "sensors-off":
            improved, _, _ = await self.learnt("improved")
            unchecked = [replace(task, check=None) for task in self.sealed]
            return await self.measure(arm, with_settings(improved, NO_SENSORS), unchecked)
        harness, calls, edits = await (self.gepa(arm) if arm.startswith("gepa-") else self.learnt(arm))
        if harness == self.base:
            return f"the base, unchanged; {calls} calls to learn"
        return f"{await self.measure(arm, harness, self.sealed)}; {calls} calls to learn {edits}"

    async def job(self):
        report = await Job(self.tasks, self.base, Options()).run(self.runner("job"))
        sealed, (low, high) = report.sealed, report.sealed.interval
        rows = (f"{row} {getattr(sealed, row) * sealed.n:.0f} at {calls:.1f}" for row, calls in sealed.calls.items())
        gain = f"gain {100 * (sealed.improved - sealed.base):+.0f} ({100 * low:+.0f} to {100 * high:+.0f})"
        edits = " + ".join(edit.name for edit in report.edits)
        return f"of {sealed.n}, {', '.join(rows)} calls a task; {gain}; in all {report.usage}; {edits}"

    async def learnt(self, arm):
        without = tuple(part for part in PARTS if arm == f"no-{part}")
        report = await Job(self.learn, self.base, Options(without=without)).run(self.runner(f"{arm}-learn"))
        edits = " + ".join(edit.name for edit in report.edits)
        return frozen_harness(self.base, Path(report.folder)), report.usage.calls, edits

    async def gepa(self, arm):
        self.calls = self.calls or (await self.learnt("improved"))[1]
        runner = self.runner(f"{arm}-learn")
        harness, calls = await optimise(runner, self.base, self.learn, self.calls, arm == "gepa-grade")
        return harness, calls, repr(harness.files.get("AGENTS.md", b"").decode())

    async def measure(self, arm, harness, tasks):
        runner = self.runner(arm)
        runs = await run_all(runner, tasks, harness)
        right = [(await runner.score(task, self.base, run)).passed for task, run in zip(tasks, runs, strict=True)]
        wrong = sum(run.succeeded and not passed for run, passed in zip(runs, right, strict=True))
        done, calls = sum(run.succeeded for run in runs), sum(run.usage.calls for run in runs)
        about = f"{sum(right)} of {len(runs)}; {calls / len(runs):.1f} calls a task; {done} done, {wrong} of them wrong"
        if best := self.improved_scores:
            low, high = gain_interval(right, best)
            lead = (sum(best) - sum(right)) / len(best)
            about += f"; improved leads by {100 * lead:+.0f} ({100 * low:+.0f} to {100 * high:+.0f})"
        if arm == "improved":
            self.improved_scores = right
        return about


def with_settings(harness, settings):
    return Edit("", "", "", "", settings=settings).apply(harness)


def frozen_harness(base, folder):
    with tempfile.TemporaryDirectory() as copy:
        subprocess.run(["git", "apply", "--allow-empty", folder / "harness.diff"], cwd=copy, check=True)
        files = (file for file in Path(copy).rglob("*") if file.is_file())
        return base.edited({str(file.relative_to(copy)): file.read_bytes() for file in files})


async def main(family, arms):
    for arm in arms:
        print(f"{arm:20} {await family.arm(arm)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", metavar="TASKS")
    parser.add_argument("work", metavar="WORK", type=Path)
    parser.add_argument("arms", metavar="ARM", nargs="*", default=ARMS)
    parser.add_argument("--calls", type=int, help="GEPA's budget, if it is known. That saves learning it again.")
    given = parser.parse_args()
    if unknown := set(given.arms).difference(ARMS):
        parser.error(f"there is no arm {min(unknown)}")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("snaffle").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Family(given.tasks, given.work.resolve(), Path(scratch), given.calls), given.arms))
