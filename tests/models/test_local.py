"""A real model: downloaded, converted, served, and put through the main job."""

import json
import os
import sys
from pathlib import Path

import pytest

MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
# Read before the tests move HOME, so that the download is kept from one run of them to the next.
HUB = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    monkeypatch.setenv("HF_HOME", HUB)


def keep_to_one_core(process):
    """The other core is for the other tests."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])


def test_a_real_small_model_goes_through_improve(snaffle, write, project):
    tasks = [
        {
            "instruction": f"Write a Python function {name}(a, b) that returns a {sign} b. Save it in solution.py.",
            "files": {},
            "check": f"python3 -c 'from solution import {name}; assert {name}(6, 3) == {six}'",
            "grade": f"python3 -c 'from solution import {name}; assert {name}(8, 2) == {eight}'",
            "split": split,
        }
        for name, sign, six, eight, split in [("add", "+", 9, 10, "learn"), ("multiply", "*", 18, 16, "sealed")]
    ]
    write({"tasks.jsonl": "\n".join(map(json.dumps, tasks))})

    command = ("improve", "tasks.jsonl", "--model", MODEL, "--output", "out", "--json")

    first, again = snaffle(*command, meanwhile=keep_to_one_core), snaffle(*command)

    report = first.json
    assert "Converting" in first.stderr and "Converting" not in again.stderr and again.json == report
    assert report["failed_runs"] == 0 and report["sealed"]["n"] == 1
    assert report["usage"]["output_tokens"] > 0 and "general editor" in report["dropped"]
    # Weights that were converted wrongly give gibberish, never working code.
    assert report["tasks"][0]["final"] == 1
    assert "def add" in (project / "out" / report["tasks"][0]["deliverable"] / "solution.py").read_text()


SIDE_BY_SIDE = """
import asyncio, json, sys
from snaffle.models import Request, connect
from snaffle.trace import Prompt

async def main():
    model, opening = connect(sys.argv[1]), Prompt("Answer in a few words. " * 12, "system")
    asked = [Request([opening, Prompt(f"What is the capital of {land}?")], max_tokens=12) for land in sys.argv[2:]]
    long = Request([Prompt("Spain is a land in Europe. " * 300 + "What is the capital of Spain?")], max_tokens=12)
    replies = await asyncio.gather(*map(model.ask, [*asked[:-1], long, asked[-1], Request([Prompt("word " * 9000)])]))
    again = await model.ask(asked[0])
    print(json.dumps([[each.text, each.usage.cache_hit_rate, each.overflow] for each in (*replies, again)]))

asyncio.run(main())
"""


def test_requests_side_by_side_share_their_opening_and_keep_their_own_answers(snaffle):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome"}

    done = snaffle(sys.executable, "-c", SIDE_BY_SIDE, MODEL, *capitals, program=True, meanwhile=keep_to_one_core)

    *answers, too_long, again = done.json
    longer_than_a_slot = answers.pop(-2)
    assert "Madrid" in longer_than_a_slot[0] and not longer_than_a_slot[2]
    for (text, cached, _), capital in zip(answers, capitals.values(), strict=True):
        assert capital in text and cached > 0.75
    assert too_long == ["", 0, True] and again == answers[0]
