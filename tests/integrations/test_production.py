"""Runs across workers, rules on values, subjects, and a store that is slow or fails."""

import asyncio
import json
import os
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import pytest
from integrations.examples import examples
from postgres import database  # noqa: F401

from snaffle import Guard, HandoffRejectedError, InputError, Run, Watchdog, handoff
from snaffle.errors import OverBudgetError, StoreError
from snaffle.integrations import CallDeniedError, WorkRejectedError
from snaffle.oversight import Answer, Queue, retention
from snaffle.store import Store
from snaffle.trace import Call, Note, Prompt, Reply

REPLY = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
EMAIL = "ada.quenby@example.com"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def refund(amount, currency="usd"):
    return "Paid."


def worker(run, amounts=(29,), wait=0, request="Refund me.", **options):
    """What a fresh process gets for each refund of a run."""
    guard, results = Guard(ask=["refund"], wait=wait, **options), []
    with guard.run(request, id=run, subject=f"customer of {run}"):
        for amount in amounts:
            try:
                results.append(guard.tool(refund)(amount))
            except CallDeniedError as denial:
                results.append(str(denial))
    return results


def approve_all():
    queue = Queue(Store())
    for ticket in queue.waiting():
        queue.answer([ticket], Answer(True))


def on_disk():
    return b"".join(path.read_bytes() for path in Path(os.environ["SNAFFLE_HOME"]).rglob("*") if path.is_file())


@pytest.mark.usefixtures("database")
def test_an_approval_outlasts_its_worker_stays_in_its_run_and_is_spent_once():
    assert "waits for a person" in worker("a")[0]
    (ticket,) = Queue(Store()).waiting()
    assert ticket.request.context == "Subject: customer of a\nRequest: Refund me."
    assert Store().get("a")["status"] == "needs_human"
    approve_all()

    assert worker("b") != ["Paid."] and worker("a", [30]) != ["Paid."]
    with ThreadPoolExecutor(4) as pool:
        results = [each for (each,) in pool.map(lambda request: worker("a", request=request), ["Refund me.", None] * 2)]

    assert results.count("Paid.") == 1 and sum("used already" in each for each in results) == 3
    assert len(Queue(Store()).of_run("a")) == 2


def test_work_that_waits_for_a_person_is_not_done(write):
    write({"snaffle.toml": '[[sensors]]\nname = "own"\nrun = "false"\non_fail = "ask"'})

    with pytest.raises(WorkRejectedError), Guard(wait=0).run(id="a") as run:
        Path("reply.txt").write_text("No.")
    assert run.result.status == "needs_human"
    approve_all()

    with run:
        pass
    assert run.result.status == "done"


def test_the_same_call_again_needs_its_own_approval():
    worker("a")
    approve_all()

    paid, again = worker("a", [29, 29])
    assert paid == "Paid." and "waits for a person" in again
    approve_all()
    assert worker("a", [29, 29])[1] == "Paid."
    assert "waits for a person" in worker("a", request="Once more, please.")[0]


@pytest.mark.usefixtures("database")
def test_workers_share_one_trace_and_one_budget():
    sent = []

    def work(_):
        guard = Guard(budget={"calls": 7})
        with suppress(OverBudgetError), guard.run("Think.", id=17):
            for _ in range(3):
                with suppress(TimeoutError):
                    guard.model(answer)()

    def answer():
        sent.append(1)
        if len(sent) == 1:
            raise TimeoutError
        return REPLY

    work(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))

    assert len(sent) == 7
    assert [row["calls"] for row in Store().runs()] == [6]
    assert Store().trace("17").count(Prompt("Think.")) == 1


def test_a_pause_does_not_count_against_the_minutes_but_earlier_work_does():
    store, guard = Store(), Guard(budget={"minutes": 5})
    for run, events in (("paused", [Prompt("Go."), Note("resumed")]), ("slow", [Prompt("Go."), Reply("Hm.")])):
        store.start(run, job=run, project=guard.harness.root, role="sdk", task="", model="")
        for event, ended in zip(events, (1000, 2000), strict=True):
            store.append(run, event, ended=ended)

    with guard.run(id="paused"):
        guard.model(lambda: REPLY)()
    with pytest.raises(OverBudgetError, match="minutes"), guard.run(id="slow"):
        guard.model(lambda: REPLY)()


def test_an_id_is_not_taken_over_by_another_subject_or_project(tmp_path):
    with Guard().run(id="t-1", subject="ada"):
        pass

    for run in (Guard().run(id="t-1", subject="bo"), Guard(tmp_path).run(id="t-1")):
        with pytest.raises(InputError, match="t-1"), run:
            pass
    with Guard().run(id="t-1") as resumed:
        assert resumed.subject == "ada"


def test_rules_compare_values_and_may_be_python():
    def in_yen(call):
        return call.input["currency"] == "jpy"

    guard = Guard(deny=["refund(amount:>100)", in_yen], ask=[lambda call: call.input["amount"] == 13], wait=0)
    pay = guard.tool(refund)

    assert pay(100) == "Paid."
    for arguments, cause in [
        ((100.5,), ">100"),
        (("5e3",), "amount"),
        ((1, "jpy"), "in_yen"),
        ((13,), "Nobody"),
    ]:
        with pytest.raises(CallDeniedError, match=cause):
            pay(*arguments)
    with pytest.raises(CallDeniedError, match="raised KeyError"):
        guard.tool(lambda: "It ran.")()


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: Guard(deny=["refund(ammount>5)"]).tool(refund), 'tests "ammount".*amount, currency'),
        (lambda: Guard(deny=[asyncio.sleep]), "can't be async"),
        (lambda: Guard().run(subject=""), "subject must be"),
        (lambda: Guard().run(id="a\nb"), "id must be"),
        (lambda: Guard().feedback("nope", 1), "no run"),
        (lambda: Guard().feedback("a", 5), "from 0"),
        (lambda: Guard().feedback("a", float("nan")), "from 0"),
        (lambda: Guard(redact="emails"), "plain function"),
    ],
)
def test_a_mistake_is_named_with_its_fix(mistake, fix):
    with pytest.raises(InputError, match=fix):
        mistake()


def test_a_trace_holds_what_the_model_was_told_and_takes_feedback():
    guard, schema = Guard(), {"type": "object", "properties": {"amount": {"type": "number"}}}
    tool = {"name": "refund", "description": "Pay back.", "parameters": schema}
    asked = {"id": "c1", "function": {"name": "refund", "arguments": '{"amount": 5}'}}
    create = guard.model(lambda **_: REPLY | {"choices": [{"message": {"content": "Sure.", "tool_calls": [asked]}}]})

    with guard.run("Refund me.") as run:
        for _ in range(2):
            create(messages=[{"role": "system", "content": "Be brief."}], tools=[{"function": tool}])
    guard.feedback(run.id, 0.25, "Too generous.")

    _, system, tools, reply, _ = Store().trace(run.id)
    assert (system, json.loads(tools.text)) == (Prompt("Be brief.", "system"), [tool])
    assert (reply.text, reply.calls) == ("Sure.", (Call("refund", {"amount": 5}, "c1"),))
    assert [Store().get(run.id)[name] for name in ("score", "feedback")] == [0.25, "Too generous."]


def test_memory_never_crosses_subjects(monkeypatch):
    guard = Guard()
    with guard.run(subject="ada") as run:
        run.memory.remember("Prefers letters.", "contact")
        run.memory.remember("Prefers calls.", "contact")
    with guard.run() as run:
        assert "Until a person has checked it" in run.memory.remember("Everyone prefers refunds.").reason
    monkeypatch.setenv("SNAFFLE_USER", "another worker")

    recalled = {name: guard.run(subject=name).memory.recall("prefers") for name in ("ada", "Ada", "bo", None)}

    assert "calls" in recalled["ada"] and "letters" not in recalled["ada"]
    assert recalled["Ada"] == recalled["bo"] == recalled[None] == ""
    assert "calls" in guard.run(subject="ada").memory.recall("Where is my parcel?")


def serve(guard, subject, text=EMAIL):
    """A run that puts a text in every place that stores one."""
    look_up = handoff("look_up", on_fail="ask", wait=0)(lambda user_id: {"user_id": "other", "text": text})
    with suppress(HandoffRejectedError), guard.run(f"I am {text}", id=f"run of {subject}", subject=subject) as run:
        guard.model(lambda **_: REPLY | {"content": f"Hello {text}"})(system=f"You serve {text}")
        with suppress(CallDeniedError):
            guard.tool(refund)(1, text)
        look_up(text)
    return run


def test_one_command_erases_a_subject_everywhere(snaffle, database):  # noqa: F811
    guard = Guard(ask=["refund"], wait=0)
    for subject, text in (("c-ada", EMAIL), ("c-bo", "bo.tolliver@example.com")):
        run = serve(guard, subject, text)
        run.memory.remember(f"Writes from {text}")
        guard.feedback(run.id, 0, f"{text} was cross")
    guard.run(subject="c-ada").memory.remember("Likes quenby trees.")

    assert snaffle("erase", "c-ada", "--json").json == {"runs": 1, "memories": 2, "handoffs": 1}

    store = Store()
    with store.transaction() as connection:
        tables = store.engine.dialect.get_table_names(connection)
        left = repr([connection.exec_driver_sql(f"SELECT * FROM {name}").all() for name in tables]).encode() + on_disk()
    assert b"quenby" not in left and b"tolliver" in left
    assert [store.get("run of c-ada")[name] for name in ("subject", "calls")] == ["", 1]
    assert [ticket.request.run for ticket in Queue(store).waiting()] == ["run of c-bo"]
    assert "Nothing is stored" in snaffle("erase", "c-ada").stdout


def test_a_run_that_is_open_while_its_subject_is_erased_leaves_nothing():
    guard = Guard()
    with guard.run(subject="ada") as run:
        guard.erase("ada")
        guard.tool(refund)(1, EMAIL)

    assert (Store().trace(run.id), Store().result(run.id)) == ([], None)


def test_retention_covers_titles_requests_handoffs_and_abandoned_runs(project):
    guard, store = Guard(ask=["refund"], wait=0), Store()
    guard.feedback(serve(guard, "ada").id, 0, EMAIL)
    store.start("killed", job="killed", project=project, role="sdk", task=EMAIL, model="")
    store.append("killed", Prompt(EMAIL))
    with suppress(HandoffRejectedError):
        Watchdog("alone", on_fail="ask", wait=0).guard({}, f"Error: {EMAIL}")
    assert retention.tidy(store, project, 30, now=time.time() + 29 * retention.DAY).expired == 0

    assert retention.tidy(store, project, 30, now=time.time() + 31 * retention.DAY).expired == 2

    store.scrub([])
    assert b"quenby" not in on_disk()


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"content": False}, ""),
        ({"redact": lambda text: re.sub(r"[\w.]+@[\w.]+", "EMAIL", text)}, "I am EMAIL"),
        ({"redact": lambda text: {}[text]}, "[left out: the redactor failed]"),
    ],
)
def test_content_can_be_left_out_or_redacted(options, kept, caplog):
    run = serve(Guard(ask=["refund"], wait=0, **options), "ada")

    assert b"quenby" not in on_disk() and "quenby" not in caplog.text
    stored = Run.load(Store(), run.id)
    assert (stored.trace[0].text, stored.usage.tokens, stored.results[0].call.tool) == (kept, 110, "refund")
    assert len(Queue(Store()).waiting()) == 1


def test_an_approval_under_a_redactor_is_for_the_exact_call():
    worker("a", [29], content=False)
    approve_all()

    assert [each == "Paid." for each in worker("a", [9000, 29], content=False)] == [False, True]


@pytest.mark.parametrize("inside_a_run", [True, False])
def test_a_store_that_fails_after_a_tool_has_run_does_not_fail_the_call(inside_a_run, caplog):
    guard = Guard(watchdogs=["pay"])

    @guard.tool
    def pay():
        with Store().transaction() as connection:
            for table in ("steps", "handoffs"):
                connection.exec_driver_sql(f"DROP TABLE {table}")
        return "Paid."

    with guard.run() if inside_a_run else nullcontext():
        assert pay() == "Paid."
        assert not inside_a_run or guard.model(lambda: REPLY)() == REPLY

    assert "lacks its latest steps" in caplog.text


def test_a_run_with_an_id_does_not_start_without_its_store(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SNAFFLE_HOME", str(tmp_path / "file"))

    with pytest.raises(StoreError, match="needs the store"), Guard().run(id="a"):
        pass


async def test_the_loop_goes_on_while_the_store_is_locked():
    guard, store = Guard(ask=["pay"], watchdogs=["pay"], wait=30), Store()

    @guard.tool
    async def pay():
        return "Paid."

    @guard.model
    async def think():
        return REPLY

    async def request():
        async with guard.run("Pay.", subject="ada") as run:
            await run.memory.aremember("Likes tea.")
            await think()
            return await pay()

    task = asyncio.create_task(request())
    with closing(sqlite3.connect(store.file, timeout=30)) as other:
        while not task.done():
            # Only this loop can lift the lock, so any store work on the loop would wait until the store gave up.
            other.execute("BEGIN IMMEDIATE")
            await asyncio.sleep(0.05)
            other.rollback()
            approve_all()
            time.sleep(0.15)

    assert await task == "Paid."


@pytest.mark.parametrize("heading", ["Rules on values", "Runs across workers", "Customers", "Feedback"])
def test_the_examples_run(heading):
    exec("\n".join(examples(heading)), {})

    assert Store().runs()
