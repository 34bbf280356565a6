"""Through the command: a run that needs a person stops, and goes on when answered."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from scripted import Raw, bash, call
from sqlalchemy import update

from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.models import Meter, connect
from snaffle.oversight import Queue, Trust
from snaffle.oversight.tables import requests
from snaffle.run import Runner
from snaffle.sandbox import choose_backend
from snaffle.store import Store
from snaffle.task import Task

ASKS = '[permissions]\nask = ["Bash(tee *)"]\n'
FIRST, GUARDED = bash("echo one >> log"), bash("echo two | tee -a log")


@pytest.fixture
def paused(run, model, write):
    write({"snaffle.toml": ASKS})
    model.says(FIRST, GUARDED)
    return run()


@contextmanager
def at_a_terminal(project, *arguments):
    """Gives a function that waits for a question and types its answer, and the process."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "snaffle", *arguments]
    process = subprocess.Popen(command, cwd=project, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE)
    os.close(theirs)

    def reply(question, answer):
        seen = b""
        while question.encode() not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, answer.encode())
        return seen.decode()

    try:
        yield reply, process
    finally:
        process.kill()
        process.communicate()
        os.close(ours)


def test_an_approved_run_goes_on_from_that_very_call_and_lands(paused, snaffle, model, project, write, tmp_path):
    assert (paused["status"], paused["landed"], len(model.requests)) == ("needs_human", False, 2)
    [waiting] = snaffle("approvals", "--json").json
    assert (waiting["id"], waiting["shown"]) == (paused["request"], "Bash: echo two | tee -a log")
    assert "Bash(tee *)" in waiting["reason"]
    write({"AGENTS.md": "Written meanwhile.", "snaffle.toml": ASKS + '[[hooks]]\nevent = "PreToolUse"\ncommand = "ls"'})

    [answered] = snaffle("approvals", "approve", paused["request"][:6], "--json").json

    assert (answered["run"]["id"], answered["run"]["status"], len(model.requests)) == (paused["id"], "done", 3)
    assert (project / "log").read_text() == "one\ntwo\n"
    assert not [*(tmp_path / "state/paused").iterdir(), *(tmp_path / "state/work").iterdir()]
    assert snaffle("approvals", "approve", paused["request"]).status == 2

    assert snaffle("runs", "undo", paused["id"]).status == 0
    [(who, [action])] = Trust(Store(), project).known().items()
    assert "you undid run" in Trust(Store(), project).standing(who, action).why


def test_a_refused_call_does_not_run_and_cannot_be_asked_again(paused, snaffle, model, project):
    model.says(GUARDED)

    done = snaffle("approvals", "refuse", paused["request"], "--reason", "Leave the log.")

    assert done.status == 0 and (project / "log").read_text() == "one\n"
    assert ["Leave the log." in request.last for request in model.requests[2:]] == [True, True]


def test_when_the_request_expires_the_agent_is_told_no(paused, snaffle, model, project):
    with Store().transaction() as connection:
        connection.execute(update(requests).values(expires=time.time()))

    assert f"snaffle runs resume {paused['id']}" in snaffle("approvals").stderr
    result = snaffle("runs", "resume", paused["id"], "--json").json

    assert result["status"] == "done" and "no answer means no" in model.requests[2].last
    assert (project / "log").read_text() == "one\n"


def test_a_deny_rule_added_meanwhile_beats_the_approval(paused, snaffle, model, write, project):
    write({"snaffle.toml": '[permissions]\ndeny = ["Bash(tee *)"]'})

    snaffle("approvals", "approve", paused["request"])

    assert "denied by the rule" in model.requests[2].last and (project / "log").read_text() == "one\n"


def test_a_run_that_cannot_go_on_now_is_kept(paused, snaffle, model, project, monkeypatch):
    with monkeypatch.context() as another_shell:
        another_shell.delenv("OPENAI_BASE_URL")
        another_shell.delenv("OPENAI_API_KEY")
        assert "OPENAI_BASE_URL was set" in snaffle("approvals", "approve", paused["request"]).stderr
    model.says(Raw(401))
    assert f"snaffle runs resume {paused['id']}" in snaffle("runs", "resume", paused["id"]).stderr

    assert snaffle("runs", "resume", paused["id"]).status == 0
    assert (project / "log").read_text() == "one\ntwo\n"


def test_a_call_that_was_killed_halfway_needs_a_new_approval(run, snaffle, model, write, project, tmp_path):
    write({"snaffle.toml": ASKS})
    model.says(bash("echo two | tee -a log; sleep 600"))
    paused = run()
    log = tmp_path / "state/work" / paused["id"] / "view/log"
    command = [sys.executable, "-m", "snaffle", "approvals", "approve", paused["request"]]
    with subprocess.Popen(command, cwd=project) as process:
        while process.poll() is None and not (log.exists() and log.read_text()):
            time.sleep(0.05)
        assert "Another process" in snaffle("runs", "resume", paused["id"]).stderr
        process.kill()

    again = snaffle("runs", "resume", paused["id"], "--json").json

    assert again["request"] not in (None, paused["request"]) and log.read_text() == "two\n"
    assert "git apply" in snaffle("runs", "drop", paused["id"]).stdout and not Queue(Store()).waiting()


@pytest.mark.parametrize(("answer", "status"), [("approve", "done"), ("refuse", "failed")])
def test_a_doubtful_judgement_waits_with_its_diff(run, snaffle, model, write, project, answer, status):
    write({"snaffle.toml": '[[sensors]]\nname = "clear"\nrubric = "It must be clear."'})
    unsure = json.dumps({"reason": "Hard to say.", "passed": True, "confidence": 0.3})
    model.says(call("Write", file_path="a.md", content="stuff\n"), "Done.", unsure)
    paused = run()
    request = Queue(Store()).find(paused["request"]).request
    assert request.kind == "judgement" and "+stuff" in request.shown and "Hard to say." in request.reason

    [answered] = snaffle("approvals", answer, paused["request"], "--json").json

    assert (answered["run"]["status"], len(model.requests)) == (status, 3)
    assert (project / "a.md").exists() == (status == "done") != bool(answered["run"]["patch"])


def test_nobody_is_asked_about_a_call_that_a_hook_denies_and_a_hook_can_ask(run, model, write):
    reply = json.dumps({"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "Look."}})
    hook = '[[hooks]]\nevent = "PreToolUse"\ncommand = "sh hook.sh"'
    write({"snaffle.toml": ASKS + hook, "hook.sh": f"grep -q tee && exit 2; echo '{reply}'"})
    model.says(GUARDED, FIRST)

    assert run()["status"] == "needs_human"
    assert [(t.request.shown, t.request.reason) for t in Queue(Store()).waiting()] == [
        ("Bash: echo one >> log", "Look.")
    ]


def test_the_queue_is_out_of_reach_from_the_sandbox(run, model, write, tmp_path, bubblewrap):
    write({"snaffle.toml": ASKS})
    model.says(bash("snaffle approvals approve 1"), bash(f"ls {tmp_path}/state/snaffle.db"))

    run()

    assert "Only a person can answer" in model.requests[1].last and "No such file" in model.requests[2].last


def test_at_a_terminal_the_person_is_asked_and_always_holds_at_once(model, write, project):
    write({"snaffle.toml": ASKS})
    model.says(GUARDED, GUARDED, bash("echo no | tee -a log"), bash("echo later | tee -a log"))

    with at_a_terminal(project, "run", "Go.", "--model", "openai:scripted", "--json") as (reply, process):
        assert "echo two | tee -a log" in reply("[l]ater: ", "a\n")
        assert "Bash(echo two | tee -a log)" in reply("[n]o: ", "y\n")
        assert "echo no" in reply("[l]ater: ", "N\n")
        reply("(optional) ", "Not that.\n")
        assert "echo later" in reply("[l]ater: ", "")
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["status"] == "needs_human"
    assert "Not that." in model.requests[3].last

    with at_a_terminal(project, "approvals", "review") as (reply, process):
        reply("[l]ater: ", "yes\n")
        assert process.wait() == 0
    assert (project / "log").read_text() == "two\ntwo\nlater\n"


async def test_a_run_in_a_job_neither_waits_nor_earns_trust(model, write, project):
    write({"snaffle.toml": ASKS})
    model.says(FIRST, GUARDED)
    runner = Runner(connect("openai:scripted"), choose_backend(), Store(), job_meter=Meter(Budget(), "job"))

    run = await runner.run(Task("Go."), Harness.load(project), role="base")

    assert (run.status, run.request) == ("needs_human", "") and "nobody is here" in model.requests[2].last
    assert not Queue(runner.store).history(9) and not Trust(runner.store, project).known()


def test_an_answer_that_is_left_for_later_is_listed_and_can_be_withdrawn_once(paused, snaffle):
    request = paused["request"]
    assert snaffle("approvals", "withdraw", request).status == 2
    snaffle("approvals", "approve", request, "--later")

    assert f"is approved, and its run waits: snaffle runs resume {paused['id']}" in snaffle("approvals").stderr

    assert [snaffle("approvals", "withdraw", request).status for _ in range(2)] == [0, 2]
    assert snaffle("approvals", "show", request, "--json").json["state"] == "expired"
