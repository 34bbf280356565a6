"""How a job grows with its workers and its tasks, against a slow scripted server on loopback.

Usage: python benchmarks/scale.py [DELAY]        the comparison; a call takes DELAY seconds on average (default 8)
       python benchmarks/scale.py DELAY TASKS WORKERS     one job, as JSON

Each job is the whole of `improve`, in a process of its own, with half of its tasks to learn from. The base gives no
answer. An editor adds a hint that mends that, the reflector writes a lesson, and the hint is adopted. Those two roles
work in the real sandbox. The agent answers at once, and the other roles have nothing to say and are dropped. Runs this
light leave the job's own work nowhere to hide. Imports are not timed, since they would flatter the larger job.
"""

import asyncio
import json
import multiprocessing
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from scripted import ScriptedModel, bash

from snaffle import Harness, Task
from snaffle.harness.settings import Budget
from snaffle.improve import Job, Options
from snaffle.models import connect
from snaffle.run import Runner
from snaffle.sandbox import choose_backend
from snaffle.store import Store
from snaffle.trace import Usage

WORKERS, DOMAINS = 32, 50
FEW, SMALL, LARGE = 6, 100, 1000
FINDING = {"component": "instructions", "change": "a hint", "difference": "it answered", "effect": "helped"}
LESSON = {"findings": [FINDING], "advice": {"cue": "A question gets no answer", "lesson": "Tell the agent to answer"}}
EDIT = (
    "mkdir -p harness; echo \"Answer with care, as in $(grep -o 'field [a-z]*' task.md).\" >> harness/AGENTS.md; "
    "echo 'It gave no answer: [1.2].' > notes.md"
)


def serve(delay, addresses):
    """In another process, so that its memory and its time are not the job's."""

    def script(request):
        server.requests.clear()
        time.sleep(delay * random.uniform(0.5, 1.5))
        if request.role == "agent":
            return "Blue." if "with care" in request.system else " "
        commands = {"general editor": EDIT, "reflector": f"echo '{json.dumps(LESSON)}' > reflection.json"}
        return bash(commands[request.role]) if request.role in commands and not request.step else "Done."

    server = ScriptedModel()
    server.script = script
    addresses.put(server.url)
    time.sleep(10**6)


def task(number):
    domain = re.sub(r"\d", lambda digit: chr(ord("a") + int(digit[0])), f"{number // 2 % DOMAINS:02}")
    question = f"Question {number}, of the field {domain}: which colour is the sky?"
    return Task(question, f"t{number}", {}, domain=domain, split=("learn", "sealed")[number % 2])


def processor_seconds():
    return sum(os.times()[:4])


def one_job(folder, delay, tasks, workers):
    addresses = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(delay, addresses), daemon=True).start()
    os.environ.update(OPENAI_BASE_URL=f"{addresses.get()}/v1", OPENAI_API_KEY="made-up", SNAFFLE_HOME=str(folder / "s"))
    (project := folder / "project").mkdir()
    harness = Harness.from_files({"snaffle.toml": b"[budget]\nattempts = 1\n"}, project)
    runner = Runner(connect("openai:scripted"), choose_backend("auto"), Store())
    runner.model.price(Usage())
    options = Options(workers=workers, budget=Budget(calls=10**6), without=("pattern-editors",))
    started, used = time.monotonic(), processor_seconds()
    report = asyncio.run(Job([*map(task, range(tasks))], harness, options).run(runner))
    took, used = time.monotonic() - started, processor_seconds() - used
    assert report.edits and report.lessons and report.sealed.improved == 1
    assert report.failed_runs == report.runs["base"]  # An empty answer fails a run, and nothing else may.
    return {
        "tasks": tasks,
        "workers": workers,
        "runs": sum(report.runs.values()),
        "calls": report.usage.calls,
        "seconds": round(took, 1),
        "processor_seconds": round(used, 1),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "store_mb": round(sum(file.stat().st_size for file in runner.store.folder.glob("snaffle.db*")) / 2**20, 1),
    }


def compare(delay):
    """One worker gets a short job, or it would take all day. What is compared is calls a second."""
    jobs = []
    for size in ((FEW, 1), (SMALL, WORKERS), (LARGE, WORKERS)):
        jobs.append(json.loads(subprocess.check_output([sys.executable, __file__, *map(str, (delay, *size))])))
        print(jobs[-1], flush=True)
    alone, small, large = jobs
    for job in (small, large):
        gain = job["calls"] / job["seconds"] / (alone["calls"] / alone["seconds"])
        print(
            f"{WORKERS} workers on {job['tasks']:,} tasks: {gain:.1f} times one worker, {gain / WORKERS:.2f} of ideal"
        )
    for measure in ("seconds", "processor_seconds", "peak_mb"):
        print(f"{LARGE:,} tasks against {SMALL}, {measure}: {large[measure] / small[measure]:.2f} times")


if __name__ == "__main__":
    if sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(one_job(Path(scratch), float(sys.argv[1]), *map(int, sys.argv[2:]))))
    else:
        compare(float(sys.argv[1]) if sys.argv[1:] else 8)
