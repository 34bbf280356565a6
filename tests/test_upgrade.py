"""What the released snaffle stored, this one reads whole, resumes and undoes. The released code itself writes it."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import released
from postgres import database  # noqa: F401
from scripted import bash

import snaffle as package
from snaffle import Watchdog
from snaffle.oversight import retention
from snaffle.store import Store

MODEL = ("--model", "openai:scripted")
IMPROVE = ("improve", "tasks.jsonl", *MODEL, "--output", "out")
HINT = "Count with care."


@pytest.fixture
def old(snaffle):
    return lambda *arguments: snaffle(*arguments, source=released.source())


def holds(new, old):
    """Whether all that was shown before still is. A later version may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.fixture
def reads_the_same(old, snaffle):
    """Every listing is taken before this version first opens the store, since that migrates it."""

    def check(*commands, meanwhile=None):
        before = [old(*command, "--json").json for command in commands]
        if meanwhile:
            meanwhile()
        for command, shown in zip(commands, before, strict=True):
            now = snaffle(*command, "--json").json
            assert shown and holds(now, shown), (command, now, shown)

    return check


@pytest.fixture
def git(project):
    def run(*arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.run(command, cwd=project, check=True, capture_output=True, text=True).stdout

    run("init", "-q", "-b", "main")
    return run


@pytest.fixture
def teachable(model, write):
    """Tasks that the agent solves only with HINT, and an editor that knows it."""
    lines = [
        {
            "id": f"t{n}",
            "instruction": f"Count the items of list {n} in items.dat. Write the number to answer.txt.",
            "files": {"items.dat": "item\n" * (n + 1)},
            "check": "grep -q '[0-9]' answer.txt",
            "grade": f"grep -qx {n + 1} answer.txt",
            "split": "learn" if n < 2 else "sealed",
        }
        for n in range(4)
    ]
    write({"tasks.jsonl": "".join(json.dumps(line) + "\n" for line in lines), "AGENTS.md": "Be brief.\n"})

    def script(request):
        if request.step or not request.tools:
            return "Done."
        if "You are the general editor." in request.task:
            return bash(f"echo '{HINT}' >> harness/AGENTS.md; echo 'It did not count: [1.3].' > notes.md")
        if "You are the " in request.task:
            return "I have nothing to say."
        return bash("wc -l < items.dat > answer.txt" if HINT in request.system else "echo wrong > answer.txt")

    model.script = script


def test_a_finished_run_is_read_and_undone(old, snaffle, reads_the_same, model, project, write, database):  # noqa: F811
    write({"a.txt": "before\n", "gone.txt": "kept\n"})
    model.says(bash("echo after > a.txt; rm gone.txt; echo new > b.txt"))
    run = old("run", "Change them.", *MODEL, "--json").json["id"]

    reads_the_same(["runs"], ["runs", "show", run])

    assert snaffle("runs", "undo", run).status == 0
    assert {file.name: file.read_text() for file in project.iterdir()} == {"a.txt": "before\n", "gone.txt": "kept\n"}


def test_a_paused_run_goes_on_from_its_request(old, snaffle, reads_the_same, model, project, write, git, database):  # noqa: F811
    sensor = '[[sensors]]\nname = "log"\nrun = "test -s log"\n'
    write({"snaffle.toml": f'[permissions]\nask = ["Bash(tee *)"]\n{sensor}'})
    git("add", ".")
    git("commit", "-qm", "Begin")
    model.says(bash("echo one >> log"), bash("echo two | tee -a log"))
    paused = old("run", "Log it.", *MODEL, "--json").json

    reads_the_same(["approvals"], ["approvals", "show", paused["request"]])
    [answered] = snaffle("approvals", "approve", paused["request"], "--json").json

    assert (answered["run"]["id"], answered["run"]["status"], len(model.requests)) == (paused["id"], "done", 3)
    assert (project / "log").read_text() == "one\ntwo\n"


def test_a_finished_job_is_applied_and_its_lessons_kept(old, snaffle, reads_the_same, teachable, project, database):  # noqa: F811
    old(*IMPROVE)

    reads_the_same(["runs", "--limit", "100"], ["memory", "lessons"])

    assert retention.tidy(Store(), project, 30, now=time.time() + 31 * retention.DAY).cited
    assert snaffle("apply").status == 0
    assert (project / "AGENTS.md").read_text() == f"Be brief.\n{HINT}\n"


def test_an_apply_is_rolled_back(old, snaffle, reads_the_same, teachable, project):
    old(*IMPROVE)
    old("apply")
    assert HINT in (project / "AGENTS.md").read_text()

    reads_the_same(["rollback", "--list"])

    assert snaffle("rollback").status == 0
    assert (project / "AGENTS.md").read_text() == "Be brief.\n"


def test_a_half_done_job_goes_on_or_says_where_its_runs_are(old, snaffle, reads_the_same, teachable, database):  # noqa: F811
    assert old(*IMPROVE, "--budget", "7calls").status == 1

    reads_the_same(["runs"])
    again = snaffle(*IMPROVE)

    assert again.status == 0 or (again.status == 2 and "snaffle runs" in again.stderr), again.stderr


def test_a_half_done_build_repeats_no_task(old, snaffle, model, write, git, database):  # noqa: F811
    tasks = [
        {"id": "a", "instruction": "Make a.txt.", "check": "test -s a.txt"},
        {"id": "b", "instruction": "Make b.txt.", "check": "test -s b.txt", "after": ["a"]},
    ]
    write({"README.md": "A project.\n"})
    git("add", ".")
    git("commit", "-qm", "Begin")
    write({"task_list.json": json.dumps({"tasks": tasks})})
    model.says(bash("echo a > a.txt"), "Done.", bash("echo b > b.txt"))
    assert old("build", "task_list.json", *MODEL, "--budget", "3calls").status == 1

    report = snaffle("build", "task_list.json", *MODEL, "--json").json

    assert ([task["status"] for task in report["tasks"]], len(model.requests)) == (["done", "done"], 4)
    assert git("show", "snaffle/build:b.txt") == "b\n"


def test_memories_and_tokens_are_kept(old, snaffle, reads_the_same, database):  # noqa: F811
    old("memory", "add", "facts/tests.md", "The tests need Redis on port 6379.")
    old("memory", "add", "facts/tests.md", "The tests need Redis on port 6380.")
    token = old("serve", "token", "add", "ci", "--role", "operator", "--json").json

    reads_the_same(
        ["memory"], ["memory", "history", "facts/tests.md"], ["memory", "search", "Redis"], ["serve", "token"]
    )

    assert snaffle("memory", "revert", "facts/tests.md").status == 0
    assert "6379" in snaffle("memory", "show", "facts/tests.md").stdout
    assert snaffle("serve", "token", "revoke", token["id"]).status == 0


TRAFFIC = """
from snaffle import Watchdog
dog = Watchdog("lookup", shadow=True)
for n in range(150):
    dog.guard({"id": f"A-{n}"}, {"id": f"A-{n}", "plan": ["free", "team"][n % 2], "charges": [{"cents": 100 + n}]})
"""


def test_a_watchdog_keeps_its_traffic_and_its_profile(old, reads_the_same, project, git, database):  # noqa: F811
    env = os.environ | {"PYTHONPATH": str(released.source())}
    subprocess.run([sys.executable, "-c", TRAFFIC], cwd=project, env=env, check=True)
    assert old("watchdog", "learn").status == 0

    reads_the_same(["watchdog"])

    dog, good = Watchdog("lookup", project=project), {"id": "A-7", "plan": "team", "charges": [{"cents": 120}]}
    assert dog.check({"id": "A-7"}, good).is_plausible
    assert dog.check({"id": "A-7"}, good | {"charges": []}).layer == "profile"


# Kills the upgrade after its first write, then a new one after its second, and so on up to the commit.
KILLED_UPGRADES = """
import itertools, os, signal
import alembic.command
from sqlalchemy import Engine, event
from snaffle.store import Store

def upgrade(fatal):
    writes = []

    @event.listens_for(Engine, "after_cursor_execute")
    def written(connection, cursor, statement, *rest):
        if statement.split()[0] in ("CREATE", "ALTER", "INSERT", "UPDATE", "DELETE"):
            writes.append(statement)
        if len(writes) == fatal:
            print(" ".join(statement.split()), flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    event.listen(Engine, "commit", lambda connection: writes and os._exit(0))
    Store()
    os._exit(1)

for fatal in itertools.count(1):
    child = os.fork()
    if not child:
        upgrade(fatal)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != -signal.SIGKILL:
        raise SystemExit(status)
"""


def test_an_upgrade_that_is_killed_at_any_statement_loses_nothing(
    old,
    snaffle,
    reads_the_same,
    model,
    project,
    write,
    git,
    database,  # noqa: F811
):
    write({"snaffle.toml": '[permissions]\nask = ["Bash(tee *)"]\n'})
    model.says(bash("echo one > log"), "Done.", bash("echo two | tee -a log"))
    done, paused = (old("run", prompt, *MODEL, "--json").json for prompt in ("Begin the journal.", "Add to it."))
    old("memory", "add", "facts/tests.md", "The tests need Redis.")
    old("serve", "token", "add", "ci")
    env = os.environ | {"PYTHONPATH": str(released.source())}
    subprocess.run([sys.executable, "-c", TRAFFIC.replace("150", "3")], cwd=project, env=env, check=True)

    def kill_upgrades():
        killed = subprocess.run([sys.executable, "-c", KILLED_UPGRADES], capture_output=True, text=True)
        assert killed.returncode == 0, killed.stderr
        assert "ALTER TABLE requests" in killed.stdout and "DELETE FROM runs" in killed.stdout
        assert old("watchdog", "--json").json[0]["handoffs"] == 3  # The released version can still open it.

    traces = [["runs", "show", run["id"]] for run in (done, paused)]
    reads_the_same(*traces, ["approvals"], ["memory"], ["serve", "token"], ["watchdog"], meanwhile=kill_upgrades)

    assert [run["id"] for run in snaffle("runs", "--search", "journal", "--json").json] == [done["id"]]
    assert snaffle("approvals", "approve", paused["request"]).status == 0
    assert (project / "log").read_text() == "one\ntwo\n"


def test_a_sync_is_undone(old, snaffle, project, write):
    write({"AGENTS.md": "Be brief.\n", "snaffle.toml": '[permissions]\ndeny = ["Bash(sudo *)"]\n'})
    old("sync", "--to", "claude,codex,opencode")
    assert (project / ".claude/settings.json").exists()

    assert snaffle("sync", "--undo").status == 0
    assert sorted(file.name for file in project.rglob("*") if file.is_file()) == ["AGENTS.md", "snaffle.toml"]


def test_a_restored_harness_version_is_undone(old, snaffle, reads_the_same, model, project, write):
    for text in ("First.\n", "Second.\n"):
        write({"AGENTS.md": text})
        old("run", "Look.", *MODEL)
    second, first = (version["id"] for version in old("alerts", "versions", "--json").json)
    old("alerts", "restore", first)
    assert (project / "AGENTS.md").read_text() == "First.\n"

    reads_the_same(["alerts", "versions"])

    assert snaffle("alerts", "restore", second).status == 0
    assert (project / "AGENTS.md").read_text() == "Second.\n"


def test_a_wired_hook_guards_after_an_upgrade_and_is_uninstalled(snaffle, project, write, git, tmp_path):
    write({"snaffle.toml": '[permissions]\ndeny = ["Bash(sudo *)"]\n'})
    site = shutil.copytree(released.source(), tmp_path / "site")
    assert snaffle("install", "claude", source=site).status == 0
    settings = project / ".claude/settings.local.json"
    command = json.loads(settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]

    def verdict(line):
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(project), "tool_name": "Bash"}
        sent = json.dumps(event | {"tool_input": {"command": line}, "tool_use_id": line})
        env = os.environ | {"PYTHONPATH": str(site)}
        reply = subprocess.run(command, shell=True, input=sent, capture_output=True, text=True, env=env).stdout
        return json.loads(reply or "{}").get("hookSpecificOutput", {}).get("permissionDecision")

    assert verdict("sudo id") == "deny"
    shutil.rmtree(site / "snaffle")
    shutil.copytree(Path(package.__file__).parent, site / "snaffle")

    assert [verdict("sudo ls"), verdict("ls")] == ["deny", None]
    [session] = snaffle("runs", "--json").json
    assert "sudo id" in snaffle("runs", "show", session["id"]).stdout
    assert snaffle("uninstall", source=site).status == 0
    assert not settings.exists()
