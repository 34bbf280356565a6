"""Every way that a run of the user's own can end, and what can be done with it afterwards."""

import json
import subprocess
import threading

import pytest
from scripted import Raw, bash

RUN = ("run", "Go.", "--model", "openai:scripted", "--json")
IMPORTS = '[[sensors]]\nname = "imports"\nrun = "python3 -B -c \'import a, b\'"\n'
DOWN = Raw(401)


def actions(result):
    return [step["action"] for step in result["ending"]["next_steps"]]


@pytest.fixture
def git(project):
    def run(*arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.run(command, cwd=project, check=True, capture_output=True, text=True).stdout

    run("init", "-q", "-b", "main")
    return run


def while_it_runs(model, command, meanwhile):
    model.script = lambda request: (meanwhile(), "Done.")[1] if request.step else bash(command)


@pytest.mark.parametrize(("users", "status"), [("from lib import f\n", "needs_human"), ("import lib\n", "done")])
def test_the_sensors_run_again_on_what_the_user_changed_meanwhile(run, model, write, project, git, users, status):
    write({"snaffle.toml": IMPORTS, "lib.py": "def f(): pass\n", "a.py": "", "b.py": "from lib import f\n"})
    git("add", "-A")
    git("commit", "-qm", "Begin")
    while_it_runs(model, "sed -i 's/f(/g(/' lib.py; echo 'from lib import g' > b.py", lambda: write({"a.py": users}))

    result = run()

    assert result["status"] == status and ("def g" in (project / "lib.py").read_text()) == (status == "done")
    assert subprocess.run(["python3", "-B", "-c", "import a, b"], cwd=project).returncode == 0


def test_work_is_held_after_a_switch_of_branch_and_can_be_applied(run, snaffle, model, project, git):
    git("commit", "-qm", "Begin", "--allow-empty")
    while_it_runs(model, "echo a > a", lambda: git("switch", "-qc", "other"))

    result = run()

    assert (result["status"], (project / "a").exists()) == ("needs_human", False) and "on main" in result["reason"]
    assert snaffle("runs", "apply", result["id"], "--json").json["work"] == "landed" and (project / "a").exists()
    assert snaffle("runs", "undo", result["id"], "--json").json["work"] == "undone" and not (project / "a").exists()


def test_held_changes_to_a_tasks_own_files_are_applied_though_it_cant_be_retried(
    run, snaffle, model, write, project, monkeypatch
):
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-5f1c9b27")
    task = {"instruction": "Go on, with made-up-5f1c9b27.", "files": {"a": "one\n"}, "check": "false"}
    write({"task.jsonl": json.dumps(task), "snaffle.toml": "[budget]\nattempts = 1"})
    model.says(bash("echo two >> a"))
    held = run("--task", "task.jsonl")
    assert actions(held) == ["apply", "download"]

    assert snaffle("runs", "apply", held["id"]).status == 0 and (project / "a").read_text() == "one\ntwo\n"


def test_a_run_that_the_rules_stopped_is_blocked(snaffle, model, write):
    write({"snaffle.toml": '[permissions]\ndeny = ["Bash(rm *)"]'})
    model.says(bash("rm -r data"), "I could not.")

    done = snaffle(*RUN)

    assert (done.status, done.json["status"]) == (1, "blocked") and "Bash(rm *)" in done.json["ending"]["cause"]


def test_a_denied_call_that_the_agent_did_without_blocks_nothing(run, model, write):
    write({"snaffle.toml": '[permissions]\ndeny = ["Bash(rm *)"]'})
    model.says(bash("rm -r data"), bash("ls"), "There is none.")

    assert run("Is there any data?")["status"] == "done"


def test_a_run_goes_on_after_an_outage_with_the_secrets_that_it_had(snaffle, model, project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-5f1c9b27")
    model.says(bash("echo made-up-5f1c9b27 >> log"), DOWN, bash("echo two >> log"))
    stopped = snaffle(*RUN).json
    assert (stopped["status"], stopped["changed"]) == ("interrupted", ["log"]) and "resume" in actions(stopped)

    resumed = snaffle("runs", "resume", stopped["id"], "--json").json

    assert (resumed["status"], resumed["usage"]["calls"], actions(resumed)) == ("done", 3, ["undo"])
    assert (project / "log").read_text() == "made-up-5f1c9b27\ntwo\n"


def test_a_run_that_never_started_is_retried(snaffle, model, project, tmp_path):
    model.says(DOWN, bash("echo a > a"))
    stopped = snaffle(*RUN).json
    assert actions(stopped) == ["retry"] and not any((tmp_path / "state/work").iterdir())

    assert snaffle("runs", "retry", stopped["id"], "--json").json["status"] == "done" and (project / "a").exists()


@pytest.mark.parametrize(("signal", "status", "first"), [(2, "cancelled", "retry"), (9, "interrupted", "resume")])
def test_a_cancelled_or_killed_run_says_so_and_holds_its_work(snaffle, model, project, tmp_path, signal, status, first):
    reached, over = threading.Event(), threading.Event()
    while_it_runs(model, "echo a > a", lambda: (reached.set(), over.wait(60)))

    def stop(process):
        assert reached.wait(60)
        subprocess.run(["kill", f"-{signal}", str(process.pid)], check=True)

    snaffle(*RUN, meanwhile=stop)
    over.set()

    [listed] = snaffle("runs", "--json").json
    shown = snaffle("runs", "show", listed["id"], "--json").json
    assert (listed["status"], shown["ending"]["work"], actions(shown)[0]) == (status, "held", first)
    assert snaffle("runs", "apply", listed["id"]).status == 0 and (project / "a").read_text() == "a\n"
    assert not any((tmp_path / "state/work").iterdir())
