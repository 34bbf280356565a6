import os
import time

import pytest
from scripted import bash

from snaffle.store import Sample, Stop, Store
from snaffle.telemetry import timeline
from snaffle.trace import Call, Judgement, Reply, ToolResult, Usage
from snaffle.verdict import Verdict

GB = 2**30
HOG = "python3 -c \"import time; held = b'x' * 400_000_000; time.sleep(100)\""
CALM = {"cpu": 0.0, "memory": 2**20, "memory_limit": GB, "written": 0, "disk_free": GB, "machine_cpu": 0.1}
OK, FAILED = (ToolResult(Call("Bash", {"command": "make"}), failed=failed) for failed in (False, True))
REPLY = Reply("Hello.", usage=Usage(1, 100, 10))


def test_a_step_that_runs_out_of_memory_shows_that_as_its_cause(run, snaffle, model, write):
    task = '{"instruction": "Go.", "check": "test -s out.txt"}'
    write({"snaffle.toml": "[sandbox]\nmemory_mb = 200\n[budget]\nattempts = 1", "task.jsonl": task})
    model.says(bash("false"), bash(f"{HOG} && date > out.txt"), bash("true"))

    result = run("--task", "task.jsonl")

    line = snaffle("runs", "timeline", result["id"], "--json").json
    causes = [each["cause"] and each["cause"]["kind"] for each in line["moments"] if each["name"] == "Bash"]
    assert causes == ["call_failed", "out_of_memory", None]
    assert (line["cause"]["kind"], line["cause"]["blame"]) == ("out_of_memory", "machine")
    assert max(each["memory"] for each in line["samples"]) > 200 * 2**20 == line["samples"][0]["memory_limit"]
    assert (
        "^ machine: A process was killed at the memory limit of 200 MB"
        in snaffle("runs", "timeline", result["id"]).stdout
    )


def test_samples_show_cpu_disk_and_gpu_and_a_time_limit_is_a_cause(run, model, write, tmp_path, monkeypatch):
    (smi := tmp_path / "bin/nvidia-smi").parent.mkdir()
    smi.write_text("#!/bin/sh\necho '100, 8192'\necho '4096, 8192'")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", f"{smi.parent}:{os.environ['PATH']}")
    write({"snaffle.toml": "[sandbox]\nseconds = 3"})
    model.says(bash("head -c 3000000 /dev/zero > big; while :; do :; done"))

    line = timeline(Store(), run()["id"])

    (step,) = (each for each in line.moments if each.name == "Bash")
    assert step.cause.kind == "time_limit" and "limit of 3 s" in step.cause.text and step.seconds >= 3
    samples = line.around(step.started, step.ended)
    assert max(each.cpu for each in samples) > 0 and samples[-1].disk_free > 0
    assert (4 * GB, 8 * GB) in {(each.gpu_memory, each.gpu_memory_total) for each in samples}


@pytest.mark.parametrize(
    ("event", "seconds", "sample", "model", "cause"),
    [
        (OK, 1, {}, "", None),
        (OK, 9, {}, "", ("waiting", "model")),
        (OK, 9, {"cpu": 1.9, "machine_cpu": 1}, "", ("computing", "model")),
        (OK, 9, {"cpu": 0.2, "machine_cpu": 1}, "", ("busy_machine", "machine")),
        (Judgement(Verdict("allow", "", "sensor tests")), 9, {"cpu": 1}, "", ("computing", "harness")),
        (Judgement(Verdict("allow", "", "request 12")), 900, {}, "", None),
        (FAILED, 1, {"disk_free": 4096}, "", ("disk_full", "machine")),
        (FAILED, 1, {"machine_memory_free": 4096}, "", ("machine_memory", "machine")),
        (REPLY, 9, {"gpu_memory": GB, "gpu_memory_total": GB}, "openai:x", ("slow_model", "model")),
        (REPLY, 9, {"gpu_memory": GB, "gpu_memory_total": GB}, "ollama:x", ("gpu_full", "machine")),
        (Reply("", overflow=True), 1, {}, "", ("context_full", "model")),
    ],
)
def test_a_step_gets_its_cause_from_the_samples_around_it(event, seconds, sample, model, cause, project):
    store, now = Store(), time.time()
    store.start("one", job="one", project=project, role="run", task="", model=model)
    store.record("one", 0, event, started=now, ended=now + seconds)
    store.sample("one", Sample(now + seconds + 4, **CALM | {"machine_memory_free": GB} | sample))

    (moment,) = timeline(store, "one").moments

    assert (moment.cause and (moment.cause.kind, moment.cause.blame)) == cause


def test_nothing_outside_the_five_second_window_or_the_run_is_a_cause():
    store, full = Store(), CALM | {"disk_free": 0, "machine_memory_free": GB}
    for number, started in enumerate((100, 200, 300)):
        store.record("one", number, FAILED, started=started, ended=started + 1)
    for run, when in (("one", 99), ("one", 107), ("other", 101)):
        store.sample(run, Sample(when, **full))
    for when in (194, 296):
        store.stop("one", Stop("out_of_memory", "a server in the background was killed", when))

    causes = [each.cause.kind for each in timeline(store, "one").moments]

    assert causes == ["call_failed", "call_failed", "out_of_memory"]


def test_a_hook_s_verdict_lies_under_the_call_that_it_is_about(run, model, write):
    events = ("PreToolUse", "PostToolUse")
    write({"snaffle.toml": "".join(f'[[hooks]]\nevent = "{event}"\ncommand = "true"\n' for event in events)})
    model.says([bash("echo one"), bash("echo two")])

    moments = {each.number: each for each in timeline(Store(), run()["id"]).moments}

    hooks = [each for each in moments.values() if each.name == "allow" and each.event.verdict.kind == "hook"]
    assert [(each.event.verdict.source.split()[0], moments[each.parent].event.output.strip()) for each in hooks] == [
        (event, output) for output in ("one", "two") for event in events
    ]
