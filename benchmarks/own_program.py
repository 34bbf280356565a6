"""`improve` on a program's own prompt, beside GEPA with the same model and as many calls.

    python benchmarks/own_program.py BANKING_CSV [--model PROVIDER:NAME]

The program is examples/helpdesk/app.py. BANKING_CSV is banking_data/test.csv of PolyAI-LDN/task-specific-datasets:
Banking77, by Casanueva and others (2020), under CC BY 4.0. The tasks are drawn from a few of its intents.
"""

import argparse
import asyncio
import csv
import logging
import os
import random
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from gepa_peer import optimise
from remembered import MODEL
from side_by_side import run_all

from snaffle import Harness, Task
from snaffle.improve import Job, Options
from snaffle.improve.evaluation.statistics import gain_interval
from snaffle.models import connect
from snaffle.run import Runner
from snaffle.sandbox import choose_backend
from snaffle.store import Store

PROGRAM = Path(__file__).parents[1] / "examples/helpdesk/app.py"
PROMPT = ".snaffle/prompts/system.md"


def draw(file, intents, count):
    with Path(file).open(newline="", encoding="utf-8") as opened:
        rows, chance = list(csv.DictReader(opened)), random.Random(0)
    chosen = sorted(chance.sample(sorted({row["category"] for row in rows}), intents))
    drawn = chance.sample([row for row in rows if row["category"] in chosen], count)
    return chosen, [Task(row["text"], id=f"q{n}", expected=row["category"]) for n, row in enumerate(drawn)]


async def main(options, folder):
    intents, tasks = draw(options.data, options.intents, options.learn + options.sealed)
    learn, sealed = tasks[: options.learn], tasks[options.learn :]
    seed = f"Classify the bank customer's message as one of: {', '.join(intents)}. Answer with that name alone.\n"
    project, model = folder / "project", connect(options.model)
    (project / PROMPT).parent.mkdir(parents=True)
    (project / PROMPT).write_text(seed)
    shutil.copy(PROGRAM, project)
    base = Harness.load(project).with_agent("command:python app.py")

    def runner(arm):
        return Runner(model, choose_backend("auto"), Store(folder / arm))

    async def measure(harness):
        on = runner("sealed")
        runs = await run_all(on, sealed, harness)
        return [(await on.score(task, base, run)).passed for task, run in zip(sealed, runs, strict=True)]

    report = await Job([replace(task, split="learn") for task in learn], base, Options()).run(runner("snaffle"))
    peer = await optimise(runner("gepa"), base, learn, report.usage.calls, path=PROMPT)
    before = await measure(base)
    print(f"The base: {sum(before)} of {len(sealed)}.")
    for name, harness, calls in (
        ("snaffle", base.edited({PROMPT: learnt(project, Path(report.folder))}), report.usage.calls),
        ("GEPA", *peer),
    ):
        low, high = gain_interval(before, right := await measure(harness))
        print(f"{name}: {sum(right)}, a gain of {100 * low:+.0f} to {100 * high:+.0f} points; {calls} calls to learn.")
        print(f"  {harness.prompt('system')!r}")


def learnt(project, output):
    """The prompt that the job's diff gives."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(project, copy, dirs_exist_ok=True)
        subprocess.run(["git", "apply", "--allow-empty", output / "harness.diff"], cwd=copy, check=True)
        return Path(copy, PROMPT).read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="BANKING_CSV")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--intents", type=int, default=6)
    parser.add_argument("--learn", type=int, default=24, help="tasks to learn from")
    parser.add_argument("--sealed", type=int, default=60, help="held-out tasks to measure on")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("snaffle").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
