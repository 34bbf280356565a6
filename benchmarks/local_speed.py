"""The local model's speed beside the released version's, with the same weights.

    python benchmarks/local_speed.py family TASKS.jsonl [--learn N] [--sealed N]
    python benchmarks/local_speed.py contended

`family` runs the whole of `improve` on a family's first tasks, and counts the time in which the model has a request.
`contended` compares tokens a second on an idle machine with those beside a process that takes one core.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from snaffle import Harness, load_tasks
from snaffle.improve import Job, Options
from snaffle.models import Request, connect
from snaffle.run import Runner
from snaffle.sandbox import choose_backend
from snaffle.store import Store
from snaffle.trace import Prompt

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import released


def timed(model):
    """Have the model count the seconds in which it has at least one request."""
    ask, waiting = model.ask, 0
    model.seconds = 0.0

    async def counting(request):
        nonlocal waiting
        model.seconds -= 0 if waiting else time.perf_counter()
        waiting += 1
        try:
            return await ask(request)
        finally:
            waiting -= 1
            model.seconds += 0 if waiting else time.perf_counter()

    model.ask = counting
    return model


async def family(options, folder):
    model, tasks = timed(connect(options.model)), load_tasks(options.file)
    learn, sealed = ([task for task in tasks if task.split == split] for split in ("learn", "sealed"))
    (project := folder / "project").mkdir()
    job = Job(learn[: options.learn] + sealed[: options.sealed], Harness.from_files({}, project), Options())
    report = await job.run(Runner(model, choose_backend("auto"), Store(folder / "state")))
    usage, sealed = report.usage, report.sealed
    return {
        "the model": {"seconds": model.seconds, "calls": usage.calls, "tokens written": usage.output_tokens},
        "sealed tasks passed": {"base": sealed.base * sealed.n, "improved": sealed.improved * sealed.n},
    }


async def contended(options, folder):
    model = connect(options.model)

    async def rate(things):
        """The reply is long, so that reading the prompt is a small part of the time."""
        started = time.perf_counter()
        usage = (await model.ask(Request([Prompt(f"Describe {things} in four sentences.")]))).usage
        return usage.output_tokens / (time.perf_counter() - started)

    await model.ask(Request([Prompt("Say hi.")]))
    idle = await rate("fruits")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            await model.ask(Request([Prompt("Say no.")]))
            busy = await rate("rivers")
        finally:
            other.kill()
    return {"tokens a second": {"idle": idle, "one core taken": busy, "kept": busy / idle}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["family", "contended"])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--learn", type=int, default=8)
    parser.add_argument("--sealed", type=int, default=12)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--alone", action="store_true", help="Measure the snaffle on the path, and print JSON.")
    options = parser.parse_args()
    if options.alone:
        with tempfile.TemporaryDirectory() as folder:
            measure = family if options.measure == "family" else contended
            print(json.dumps(asyncio.run(measure(options, Path(folder)))))
        return
    command, env = [sys.executable, *sys.argv, "--alone"], dict(os.environ)
    env.pop("GOMP_SPINCOUNT", None)
    now = json.loads(subprocess.check_output(command, env=env))
    print(now, file=sys.stderr, flush=True)
    before = json.loads(subprocess.check_output(command, env=env | {"PYTHONPATH": str(released.source())}))
    print(f"{'':34}{released.COMMIT:>9}{'now':>9}{'ratio':>7}")
    for name, figures in now.items():
        for key, value in figures.items():
            old = before[name][key]
            print(f"{f'{name}: {key}':34}{old:9.2f}{value:9.2f}{value / old if old else float('nan'):7.2f}")


if __name__ == "__main__":
    main()
