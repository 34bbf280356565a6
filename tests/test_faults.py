"""The disk fills, or the database goes, in the middle of a long command. FAULTS sets at how many moments."""

import json
import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from command import run_command
from postgres import server
from scripted import bash

MODEL = ("--model", "openai:scripted", "--json")
TASKS = [
    {"id": f"t{n}", "instruction": f"Write note{n}.txt.", "check": f"test -s note{n}.txt", "grade": "test -s note?.txt"}
    for n in range(4)
]
MOMENTS = random.Random(0).sample(range(1, 9), int(os.environ.get("FAULTS", "1")))


class FullDisk:
    """The project, the state and the temporary files lie on a small disk in a mount namespace."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        script = 'mount -t tmpfs -o size=24m none "$0" && cd "$0" && mkdir project tmp && echo && exec sleep infinity'
        self.holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", script, folder], stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.seen = Path(f"/proc/{self.holder.pid}/root{folder}")
        monkeypatch.setenv("SNAFFLE_HOME", str(folder / "state"))
        monkeypatch.setenv("TMPDIR", str(folder / "tmp"))

    def run(self, *command):
        inside = ["nsenter", "-U", "-m", "--preserve-credentials", "-t", str(self.holder.pid)]
        return run_command([*inside, "env", "-C", str(self.folder / "project"), *command], self.folder, program=True)

    def snaffle(self, *arguments):
        return self.run(sys.executable, "-m", "snaffle", *arguments)

    def strike(self):
        with suppress(OSError):
            (self.seen / "filler").write_bytes(bytes(32 * 2**20))

    def mend(self):
        (self.seen / "filler").unlink()

    def close(self):
        self.holder.kill()
        self.holder.communicate()


class LostDatabase:
    def __init__(self, folder, monkeypatch):
        self.seen, self.name = folder, server().new_database()
        (folder / "project").mkdir()
        monkeypatch.setenv("SNAFFLE_DATABASE_URL", server().url(self.name))

    def run(self, *command):
        return run_command(command, self.seen / "project", program=True)

    def snaffle(self, *arguments):
        return run_command(list(arguments), self.seen / "project")

    def strike(self):
        server().execute(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
        server().execute(f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = '{self.name}'")

    def mend(self):
        server().execute(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS true")

    def close(self):
        server().execute(f"DROP DATABASE {self.name} WITH (FORCE)")


class FullDiskAlone(FullDisk):
    """The database is elsewhere, and would go on recording what the disk makes fail."""

    def __init__(self, folder, monkeypatch):
        super().__init__(folder, monkeypatch)
        monkeypatch.setenv("SNAFFLE_DATABASE_URL", server().url(server().new_database()))


@pytest.fixture(params=[FullDisk, FullDiskAlone, LostDatabase])
def fault(request, tmp_path, monkeypatch, bubblewrap):
    (tmp_path / "disk").mkdir()
    fault = request.param(tmp_path / "disk", monkeypatch)
    yield fault
    fault.close()


def through(fault, model, moment, *arguments):
    """The result of a command that meets the fault at the model call of this number."""

    def script(request):
        if len(model.requests) == moment:
            fault.strike()
        name = request.task.partition("Write ")[2][:9]
        return bash(f"echo note > {name}") if request.role == "agent" and not request.step else "Done."

    model.script = script
    status, stdout, stderr = fault.snaffle(*arguments, *MODEL)
    fault.mend()
    if status:  # Near its end, a command can get through on the room that its own workspace leaves.
        assert status == 1 and "Traceback" not in stderr and "again" in stderr.splitlines()[-1], stderr
        status, stdout, stderr = fault.snaffle(*arguments, *MODEL)
    assert status == 0, stderr
    return json.loads(stdout)


@pytest.mark.parametrize("moment", MOMENTS)
def test_improve(fault, model, moment):
    (fault.seen / "project/tasks.jsonl").write_text("\n".join(json.dumps(task | {"files": {}}) for task in TASKS))

    report = through(fault, model, moment, "improve", "tasks.jsonl", "--workers", "1")

    assert [(task["base"], task["final"]) for task in report["tasks"]] == [(1, 1)] * 4
    assert report["runs"]["base"] == 4 and "candidate" not in report["runs"]
    assert len(model.requests) <= report["usage"]["calls"] + 1


@pytest.mark.parametrize("moment", MOMENTS)
def test_build(fault, model, moment):
    (fault.seen / "project/task_list.json").write_text(json.dumps({"tasks": TASKS}))
    fault.run("git", "init")

    report = through(fault, model, moment, "build", "task_list.json", "--workers", "1")

    assert report["usage"]["calls"] == 8 and len(model.requests) <= 9


@pytest.mark.parametrize("moment", {2 - moment % 2 for moment in MOMENTS})
def test_run(fault, model, moment):
    result = through(fault, model, moment, "run", "Write note1.txt.", "--job", "mine")

    assert (fault.seen / "project/note1.txt").read_text() == "note\n"
    assert result["usage"]["calls"] == 2 and len(model.requests) <= 3
