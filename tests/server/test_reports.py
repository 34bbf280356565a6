"""Runs that are made elsewhere, and the bills."""

import csv
import io
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from unittest.mock import Mock

import pytest
from postgres import database  # noqa: F401
from receivers import until

from snaffle import Guard
from snaffle.errors import InputError, StoreError
from snaffle.run import Run
from snaffle.server import supervisor
from snaffle.server.tokens import Tokens
from snaffle.setup.install import hook_command
from snaffle.store import Store
from snaffle.store.quotas import Quota
from snaffle.telemetry import upload
from snaffle.telemetry.outbox import Destination, Outbox
from snaffle.telemetry.sender import deliver_now
from snaffle.trace import Note, Reply, Usage
from snaffle.workspace.tree import Change, Entry

NOON = 1_800_014_400  # 2027-01-15, in UTC
PROGRAM = """
import asyncio
from snaffle import Guard

guard = Guard(deny=["wipe"], allow=["look_up"])

@guard.tool
def look_up(account):
    return f"{account} owes 7"

async def main():
    async with guard.run("What does A-1 owe?", id="ticket 7/b") as run:
        await run.before_model()
        await run.after_model("I will look.", model="gpt-4o", tokens=(100, 10))
        await asyncio.to_thread(look_up, "A-1")

asyncio.run(main())
"""


def report(name="a", first=0, texts=(), **more):
    steps = [{"event": {"kind": "note", "name": text}, "started": NOON, "ended": NOON} for text in texts]
    return {"id": name * 16, "role": "sdk", "started": NOON, "first": first, "steps": steps, **more}


def spend(client, name, usd, project="shop", **more):
    event = {"kind": "reply", "text": "", "usage": {"calls": 1, "input_tokens": 100, "output_tokens": 10, "usd": usd}}
    steps = [{"event": event, "started": NOON, "ended": NOON}]
    client.post(f"/api/projects/{project}/reports", report(name, steps=steps, **more))


@pytest.fixture
def elsewhere(server, tmp_path):
    """The environment of another machine, with a store of its own."""
    reporting = {"SNAFFLE_SERVER": server.url, "SNAFFLE_TOKEN": server.as_("operator", user="laptop").secret}
    return os.environ | reporting | {"SNAFFLE_HOME": str(tmp_path / "laptop")}


def test_the_sdk_reports_its_runs_with_their_cost(server, elsewhere, other):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=other, env=elsewhere, capture_output=True, text=True)

    assert not done.stderr
    (run,) = server.get("runs")["runs"]
    assert (run["status"], run["user"], run["model"], run["usage"]["usd"] > 0) == ("done", "laptop", "gpt-4o", True)
    assert server.get(f"runs/{run['id']}/timeline")["moments"][-1]["event"]["output"] == "A-1 owes 7"


CUSTOMERS = """
from snaffle import Guard

guard = Guard(allow=["look_up"])

@guard.tool
def look_up(name):
    return f"{name} owes 7"

for name in ("quenby", "tolliver"):
    with guard.run(f"What does {name} owe?", id=f"ticket of {name}", subject=name):
        look_up(name)
"""


@pytest.fixture
def prompt_upkeep(monkeypatch):
    monkeypatch.setattr(supervisor, "UPKEEP_SECONDS", 0)


def test_erasing_a_subject_erases_the_server_s_copy_and_clears_its_disk(prompt_upkeep, server, elsewhere, other):
    def on_disk():
        """Read by another process: closing the file in this one would drop the server's locks on it."""
        return subprocess.run(["cat", *server.store.folder.glob("snaffle.db*")], capture_output=True).stdout

    subprocess.run([sys.executable, "-c", CUSTOMERS], cwd=other, env=elsewhere, check=True)
    server.until("runs?status=done", lambda page: len(page["runs"]) == 2)
    [theirs] = server.get("runs?text=quenby")["runs"]

    subprocess.run([sys.executable, "-m", "snaffle", "erase", "quenby"], cwd=other, env=elsewhere, check=True)

    erased = server.until(f"runs/{theirs['id']}", lambda run: run["expired"])
    assert (erased["task"], erased["steps"], erased["tool_calls"]) == ("", 0, 1)
    assert [len(server.get(f"runs?text={name}")["runs"]) for name in ("quenby", "tolliver")] == [0, 1]
    assert ("erase", theirs["id"]) in [(entry["action"], entry["subject"]) for entry in server.get("audit")]
    until(lambda: b"quenby" not in on_disk(), seconds=20)
    assert b"tolliver" in on_disk()


def test_the_hook_reports_a_session_at_the_end_of_a_turn(server, elsewhere, other, monkeypatch):
    monkeypatch.setenv("SNAFFLE_HOME", elsewhere["SNAFFLE_HOME"])
    events = [
        {"hook_event_name": "UserPromptSubmit", "prompt": "Tidy up."},
        {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "snaffle serve token add me"}},
        {"hook_event_name": "Stop", "last_assistant_message": "Tidied."},
    ]
    for event in events:
        given = json.dumps(event | {"session_id": "one", "cwd": str(other)})
        subprocess.run(hook_command(other, "claude"), shell=True, input=given, text=True, env=elsewhere, check=True)

    (run,) = server.until("runs?status=done", lambda page: page["runs"])["runs"]

    assert (run["task"], run["agent"], run["role"]) == ("Tidy up.", "claude", "interactive")
    moments = server.get(f"runs/{run['id']}/timeline")["moments"]
    assert [each["event"]["verdict"]["action"] for each in moments if "verdict" in each["event"]] == ["deny"]


def test_what_could_not_be_sent_is_kept_and_goes_later_in_batches(server, elsewhere, tmp_path, other, monkeypatch):
    monkeypatch.setattr(upload, "BATCH_BYTES", 1000)
    store, name = Store(tmp_path / "laptop"), "b" * 16
    store.start(name, job=name, project=other, role="sdk", task="", model="")
    for number, event in enumerate(
        [*(Note(str(n), "x" * 300) for n in range(7)), Reply("y" * 5000, usage=Usage(1, 9, 9))]
    ):
        store.record(name, number, event)
    Run(name, "", "", "done", changes=(Change("a.txt", None, Entry("é?>\n".encode())),)).save(store)
    box = Outbox(store, Destination("server", f"{server.url} {elsewhere['SNAFFLE_TOKEN']}"))
    # As the released version marked a run that it could not send.
    (owed := store.folder / "owed" / sha256(box.destination.address.encode()).hexdigest()[:16]).mkdir(parents=True)
    (owed / f"{name}.1").touch()
    upload.enqueue(box)

    with monkeypatch.context() as outage:
        outage.setattr(Tokens, "verify", Mock(side_effect=StoreError))
        assert deliver_now(box).waiting == 1
    assert deliver_now(box).waiting == 0

    (run,) = server.get("runs")["runs"]
    *notes, reply = server.store.trace(run["id"])
    assert [note.name for note in notes] == list("0123456")
    assert ("too many to report" in reply.text, run["usage"]["calls"]) == (True, 1)
    assert server.get(f"runs/{run['id']}")["changes"][0]["lines"][-1] == ["added", "é?>"]
    upload.enqueue(box, {"run": name, "erase": True})
    deliver_now(box)
    assert (server.store.trace(run["id"]), server.get("runs")["runs"][0]["usage"]["calls"]) == ([], 1)


def test_the_command_sends_what_waits_and_says_why_it_could_not(server, elsewhere, other, snaffle, monkeypatch):
    for name in ("SNAFFLE_HOME", "SNAFFLE_SERVER", "SNAFFLE_TOKEN"):
        monkeypatch.setenv(name, elsewhere[name])
    store, run = Store(), "b" * 16
    store.start(run, job=run, project=other, role="sdk", task="", model="")
    Run(run, "", "", "done").save(store)
    upload.enqueue(Outbox(store, upload.destination()), {"run": run})

    with monkeypatch.context() as outage:
        outage.setattr(Tokens, "verify", Mock(side_effect=StoreError))
        assert "1 run could not be sent" in snaffle("serve", "report").stderr

    assert snaffle("serve", "report", "--json").json == {"sent": [run]} and len(server.get("runs")["runs"]) == 1


def test_a_half_made_setting_is_named_at_once(monkeypatch, project):
    monkeypatch.setenv("SNAFFLE_SERVER", "127.0.0.1:7878")

    with pytest.raises(InputError, match="SNAFFLE_TOKEN"):
        Guard(project)


def test_a_report_that_is_repeated_overlaps_or_leaves_a_gap_adds_each_step_once(database, server):  # noqa: F811
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda _: server.post("reports", report(texts="ab")), range(8)))
    ending = {"status": "done", "time": NOON, "files": [{"path": "a.txt", "before": None, "after": "new\n"}]}
    name = receipts[0]["run"]

    assert {receipt["held"] for receipt in receipts} == {2}
    assert server.post("reports", report(first=5, texts="f", ending=ending))["held"] == 2
    assert server.get(f"runs/{name}")["status"] == "unfinished"
    assert server.post("reports", report(first=1, texts="bc", ending=ending))["held"] == 3
    assert [note.name for note in server.store.trace(name)] == list("abc")
    assert server.get(f"runs/{name}")["changes"][0]["lines"][-1] == ["added", "new"]


def test_a_report_can_touch_no_run_of_another_user_or_of_the_server(server, project):
    server.store.start("c" * 16, job="c", project=project, role="run", task="", model="")
    ours = server.post("reports", report(texts="a"))["run"]

    theirs = server.as_("operator").post("reports", report(texts="xy"))["run"]
    server.post("reports", report("c", texts="z"))

    assert [len(server.store.trace(run)) for run in (ours, theirs, "c" * 16)] == [1, 2, 0]
    assert len(server.get("runs")["runs"]) == 3


def test_the_run_list_is_paged_without_gaps_or_repeats(server):
    names = {server.post("reports", report(name))["run"] for name in "abcde"}
    seen, before = [], ""

    while before is not None:
        page = server.get(f"runs?limit=2&before={before}")
        seen, before = seen + [run["id"] for run in page["runs"]], page["next"]

    assert sorted(seen) == sorted(names)


def test_usage_is_split_by_day_project_user_and_model_and_the_csv_holds_no_formula(database, server):  # noqa: F811
    everywhere = server.as_("admin", None, user="boss")
    spend(server, "a", 0.25, model="m", started=NOON + 43_199)
    spend(server, "b", 0.5, model="m")
    spend(server, "c", 1, model="m", started=NOON + 43_200)
    spend(everywhere, "d", 2, "other", model="=1+1")

    text = everywhere.request("GET", "/api/usage.csv?since=2027-01-15&until=2027-01-15").text

    assert sorted(row[:9] for row in csv.reader(io.StringIO(text))) == [
        ["2027-01-15", "other", "boss", "'=1+1", "1", "1", "100", "10", "2.000000"],
        ["2027-01-15", "shop", "admin", "m", "2", "2", "200", "20", "0.750000"],
        ["day", "project", "user", "model", "runs", "calls", "input_tokens", "output_tokens", "usd"],
    ]


def test_a_quota_binds_only_its_own_model_and_month_and_can_be_removed(server, project):
    def start(model):
        return server.request("POST", "runs", {"prompt": "Go.", "model": model}).status_code

    server.send("PUT", "quotas", {"model": "GPT-4o", "usd": 1})
    spend(server, "a", 5, model="openai:gpt-4o", started=1e9)
    server.store.start("old", job="old", project=project, role="imported", task="", model="openai:gpt-4o")
    server.store.record("old", 0, Reply("", usage=Usage(1, 9, 9, 5)))
    assert start("openai:gpt-4o") == 202

    spend(server, "b", 1, model="gpt-4o", started=time.time())

    assert (start("openai:gpt-4o"), start("openai:gpt-4o-mini")) == (429, 202)
    assert server.send("PUT", "quotas", {"model": "gpt-4o", "usd": None}) == []
    assert start("openai:gpt-4o") == 202
    server.send("PUT", "quotas", {"usd": 100})
    assert (start("openai:gpt-4o"), start("openai:unpriced"), start("ollama:free")) == (202, 429, 202)


@pytest.mark.parametrize(
    ("named", "used", "binds"),
    [
        ("gpt-5", "azure:gpt-5", True),
        ("openai:gpt-5", "gpt-5", True),
        ("openai:gpt-5", "openai-responses:GPT-5", True),
        ("qwen3:8b", "ollama:qwen3:8b", True),
        ("openai:gpt-5", "azure:gpt-5", False),
        ("qwen3:8b", "ollama:llama3:8b", False),
    ],
)
def test_a_quota_knows_its_model_under_each_name(named, used, binds):
    assert Quota(model=named).covers("anyone", used) == binds
