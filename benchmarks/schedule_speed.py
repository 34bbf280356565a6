"""How well a job keeps 8 workers busy, against a loopback server whose delays vary.

Usage: python benchmarks/schedule_speed.py

The baseline is the same runs with their measured durations, given to 8 workers stage by stage: no run starts before all
of the stage before have ended. It is computed, so it pays nothing for the scheduler's own work.
"""

import asyncio
import heapq
import json
import os
import random
import re
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from scripted import ScriptedModel, bash

from snaffle import Harness, Task
from snaffle.improve import Job, Options
from snaffle.improve.lab import Lab
from snaffle.models import connect
from snaffle.run import Runner
from snaffle.sandbox import choose_backend
from snaffle.store import Store

WORKERS, DOMAINS, LEARN, SEALED = 8, 4, 2, 5
MEDIAN_DELAY, SPREAD = 2.0, 0.8


@dataclass
class Span:
    task: str
    role: str
    label: str
    ready: float
    start: float = 0
    end: float = 0


def script(request):
    """Every editor adds a line of its own, the hint among them, and the agent needs the hint."""
    dice = random.Random(json.dumps(request.body["messages"]))
    time.sleep(dice.lognormvariate(0, SPREAD) * MEDIAN_DELAY)
    if request.step and request.role != "agent" and "Task" in request.last:
        line = f"{request.role} of {re.search('Task ([a-z0-9]+)', request.last)[1]} says: count with care."
        return bash(f"mkdir -p harness; echo '{line}' >> harness/AGENTS.md; echo [1.1] > notes.md")
    if request.step:
        return "Done."
    answers = {
        "agent": f"wc -{'l' if 'care' in request.system else 'c'} < items.dat > answer.txt",
        "selector": """echo '{"best": null}' > choice.json""",
        "reflector": """echo '{"findings": []}' > reflection.json""",
    }
    return bash(answers.get(request.role, "cat task.md"))


def watch(spans):
    run, work = Lab.run, Lab._run

    def queued(lab, task, harness, role, sample, label):
        spans.setdefault(lab.runner.identify(task, harness, role, sample), Span(task.id, role, label, time.monotonic()))
        return run(lab, task, harness, role, sample, label)

    async def timed(lab, task, harness, role, sample, label):
        span = spans[lab.runner.identify(task, harness, role, sample)]
        span.start = time.monotonic()
        done = await work(lab, task, harness, role, sample, label)
        span.end = time.monotonic()
        return done

    Lab.run, Lab._run = queued, timed


def stage(span, learnt):
    """The published order: every domain's nth task goes through the stages together. Then the race and the gate."""
    number = int(span.task[-1])
    if number >= LEARN:
        return LEARN + 1, span.role != "base"
    if span.ready > learnt and span.role == "candidate":
        return LEARN, span.label
    name = "final" if span.label.startswith("composer") and span.role == "candidate" else span.role.split()[-1]
    return number, name


def staged(spans):
    learnt = max(span.end for span in spans if span.role == "candidate" and span.label.startswith("composer"))
    stages, total = defaultdict(list), 0
    for span in sorted(spans, key=lambda span: span.start):
        stages[stage(span, learnt)].append(span.end - span.start)
    for durations in stages.values():
        free = [0] * WORKERS
        for duration in durations:
            heapq.heapreplace(free, free[0] + duration)
        total += max(free)
    return total


def busy_while_ready(spans, ticks=2000):
    """A base run counts as ready from the start, since it waits for nothing."""
    first, last = min(span.ready for span in spans), max(span.end for span in spans)
    busy = wanted = 0
    for now in (first + (last - first) * tick / ticks for tick in range(ticks)):
        running = sum(span.start <= now < span.end for span in spans)
        waiting = sum((first if span.role == "base" else span.ready) <= now < span.start for span in spans)
        busy, wanted = busy + running * bool(waiting), wanted + WORKERS * bool(waiting)
    return busy / wanted


def task(domain, number):
    return Task(
        f"Task {domain}{number}: count the items in items.dat. Write the number to answer.txt.",
        f"{domain}{number}",
        {"items.dat": b"item\n" * (number + 1)},
        check=f"grep -qx {number + 1} answer.txt || ! test -s answer.txt",
        grade=f"grep -qx {number + 1} answer.txt",
        domain=domain,
        split="learn" if number < LEARN else "sealed",
    )


async def main(folder):
    server, spans = ScriptedModel(), {}
    server.script = script
    os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="made-up")
    watch(spans)
    tasks = [task(domain, number) for domain in "abcdefgh"[:DOMAINS] for number in range(LEARN + SEALED)]
    (project := folder / "project").mkdir()
    harness = Harness.from_files({"snaffle.toml": b"[budget]\nattempts = 1\n"}, project)
    runner = Runner(connect("openai:scripted"), choose_backend("auto"), Store(folder / "state"))
    await Job(tasks, harness, Options(workers=WORKERS, without=("pattern-editors",))).run(runner)
    spans = list(spans.values())
    took, baseline = max(span.end for span in spans) - min(span.ready for span in spans), staged(spans)
    print(f"{len(spans)} runs in {took:.0f} s: {took / baseline:.2f} of the {baseline:.0f} s that stages would take")
    print(f"workers busy while work is ready: {busy_while_ready(spans):.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
