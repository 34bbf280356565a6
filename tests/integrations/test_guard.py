"""`Guard` around plain functions."""

import asyncio
import contextvars
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from integrations.examples import examples

from snaffle import Guard, HandoffRejectedError, Harness, InputError, Run, Watchdog
from snaffle.errors import OverBudgetError, StoreError
from snaffle.integrations import CallDeniedError, WorkRejectedError
from snaffle.oversight import Queue
from snaffle.store import Store
from snaffle.trace import Call

REPLY = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
TOOLS = {"act": ["Bash(line)"], "copy": ["Read(source)", "Write(target)"], "save": "Write(path)"}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def act(line=None, **options):
    return "It ran."


def copy(source, target):
    return "Copied."


def save(path, text):
    Path(path).write_text(text)
    return "Saved."


def sensor(run, **keys):
    keys = {"name": "own", "run": run} | keys
    return {"snaffle.toml": "[[sensors]]\n" + "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())}


def is_allowed(function, *arguments, **options):
    try:
        return bool(function(*arguments, **options))
    except CallDeniedError:
        return False


def test_a_run_is_listed_and_shown_without_its_secrets(snaffle):
    guard, key = Guard(), "sk-" + "a1" * 20
    with guard.run(f"Use {key}") as run:
        guard.tool(act)(key, password="open sesame")

    (listed,) = snaffle("runs", "--json").json
    shown = snaffle("runs", "show", run.id).stdout

    assert (listed["id"], listed["role"], listed["status"]) == (run.id, "sdk", "done")
    assert "It ran." in shown
    assert key not in shown + str(listed)
    assert "sesame" not in shown


def test_rules_reach_a_tool_by_its_name_its_arguments_and_what_it_is(write):
    write(
        {"snaffle.toml": '[permissions]\ndeny = ["Bash(git push --force*)", "Read(.env)"]\n[scope]\nwrite = ["out/"]'}
    )
    guard = Guard(deny="act(user:root)", allow=["act", "copy"], tools=TOOLS)
    run, move = guard.tool(act), guard.tool(copy)

    assert is_allowed(run, "git push", user="me")
    assert is_allowed(move, "a.txt", target=Path("out/b.txt"))
    assert not is_allowed(run, "ls", user="root")
    for line in ("cd x; git push -f", ["git", "push", "-f"], ["ls", "git push -f"], "cat .env", None, [], 7):
        assert not is_allowed(run, line), line
    assert not is_allowed(run, "snaffle approvals approve 1234")
    assert not is_allowed(move, Path(".env"), "out/b.txt")
    assert not is_allowed(move, ["a.txt", ".env"], "out/b.txt")
    assert not is_allowed(move, "a.txt", "out/../b.txt")


def test_a_relative_path_starts_where_the_tool_would_start_it(project, tmp_path, monkeypatch):
    move = Guard(project, tools=TOOLS).tool(copy)
    monkeypatch.chdir(tmp_path)

    assert not is_allowed(move, "a.txt", "b.txt")
    assert is_allowed(move, "a.txt", "project/b.txt")


def test_unmatched_calls_can_be_denied(write):
    write({"snaffle.toml": '[permissions]\nunmatched = "deny"\nallow = ["Bash(ls *)", "copy"]'})
    guard = Guard(tools=TOOLS)

    assert [is_allowed(guard.tool(act), line) for line in ("ls -l", "make")] == [True, False]
    assert is_allowed(guard.tool(copy), "a.txt", "b.txt")
    assert not is_allowed(guard.tool(lambda: "It ran."))


RULES = st.lists(st.sampled_from(["act", "a*", "Bash", "Bash(rm *)", "Bash(ls *)", "act(line:rm*)"]), max_size=3)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(RULES, RULES, RULES, st.sampled_from(["rm a", "ls", "ls; rm a", "echo rm"]))
def test_another_name_never_loosens_a_denial(allow, ask, deny, line):
    toml = f"[permissions]\nallow = {allow}\nask = {ask}\ndeny = {deny}"
    harness = Harness.from_files({"snaffle.toml": toml.encode()}, Path.cwd())
    separately = harness.decide("act", {"line": line}), harness.decide("Bash", {"command": line})

    first = Guard(harness, tools=TOOLS).rules.decide(Call("act", {"line": line}))

    assert (first.action == "deny") == any(verdict.action == "deny" for verdict in separately)


def test_an_approval_lets_that_call_run_once(snaffle):
    guard, queue = Guard(ask=["Bash(git push *)"], tools=TOOLS, wait=60), Queue(Store())

    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(is_allowed, guard.tool(act), "git push", host="a")
        while not queue.waiting() and not asked.done():
            time.sleep(0.02)
        (ticket,) = queue.waiting()
        assert snaffle("approvals", "approve", ticket.id).status == 0
    guard.wait = 0

    assert ticket.request.shown == 'Bash: git push\nhost = "a"'
    assert [asked.result(), is_allowed(guard.tool(act), "git push", host="a")] == [True, False]


def test_denials_in_some_runs_do_not_hold_up_the_others():
    guard = Guard(deny=["copy"], wait=0)

    assert not any(is_allowed(guard.tool(copy), "a", "b") for _ in range(6))
    assert is_allowed(guard.tool(act))


async def test_a_question_does_not_block_other_tasks_and_can_be_cancelled():
    guard = Guard(ask=["refund"])

    @guard.tool
    async def refund():
        raise AssertionError("It ran.")

    waiting = asyncio.create_task(refund())
    queue = Queue(Store())
    while not queue.waiting() and not waiting.done():
        await asyncio.sleep(0.02)
    waiting.cancel()

    with pytest.raises(asyncio.CancelledError):
        await waiting
    assert [row["status"] for row in Store().runs()] == ["failed"]


def test_a_rejected_handoff_ends_the_run_even_when_it_is_caught():
    guard, ran = Guard(watchdogs=["look_up"]), []

    @guard.tool
    def look_up(account_id):
        return {"account_id": "B-7"}

    with pytest.raises(HandoffRejectedError), guard.run("A ticket"):
        for step in (lambda: look_up("A-1"), guard.tool(lambda: ran.append(1)), guard.model(lambda: ran.append(2))):
            with pytest.raises(HandoffRejectedError):
                step()

    assert not ran


async def test_a_retry_passes_on_the_new_result_and_records_both():
    guard, results = Guard(watchdogs=[Watchdog("look_up", on_fail="retry")]), iter(["B-7", "A-1"])

    @guard.tool
    def look_up(account_id):
        return {"account_id": next(results)}

    async with guard.run() as run:
        assert look_up("A-1") == {"account_id": "A-1"}

    assert [verdict.action for verdict in run.result.verdicts] == ["deny", "allow"]
    assert (len(run.result.results), run.result.status) == (2, "done")


def test_a_fallback_can_use_another_guarded_tool():
    guard = Guard(watchdogs=[Watchdog("copy", invariants=[lambda *_: False], fallback=lambda stop: guard.tool(act)())])

    with guard.run() as run:
        assert guard.tool(copy)("a", "b") == "It ran."

    assert run.result.status == "degraded"


async def test_async_runs_side_by_side_each_get_their_budget_and_trace():
    guard = Guard(budget={"calls": 2})

    @guard.model
    async def ask():
        await asyncio.sleep(0)
        return REPLY

    @guard.agent
    async def answer(calls):
        await asyncio.gather(*(ask() for _ in range(calls)))
        return f"{calls} calls"

    *answers, stop = await asyncio.gather(answer(1), answer(2), answer(3), return_exceptions=True)

    assert answers == ["1 calls", "2 calls"]
    assert isinstance(stop, OverBudgetError)
    runs = [Run.load(Store(), row["id"]) for row in Store().runs()]
    assert sorted((run.task, run.usage.tokens, run.status) for run in runs) == [
        ('{"calls": 1}', 110, "done"),
        ('{"calls": 2}', 220, "done"),
        ('{"calls": 3}', 220, "over_budget"),
    ]


def test_threads_in_one_run_cannot_pass_its_ceiling_or_lose_a_step():
    guard, sent = Guard(budget={"calls": 25}), []
    ask = guard.model(lambda: sent.append(1) or REPLY)

    with pytest.raises(OverBudgetError), guard.run() as run, ThreadPoolExecutor(8) as pool:
        for _ in range(60):
            pool.submit(contextvars.copy_context().run, ask)

    assert len(sent) == Run.load(Store(), run.id).usage.calls == 25


def test_a_ceiling_in_dollars_holds():
    guard = Guard(budget={"usd": 0.00003})

    with pytest.raises(OverBudgetError, match="usd"), guard.run() as run:
        for _ in range(9):
            guard.model(lambda: REPLY)()

    assert run.result.usage.calls == 2


@pytest.mark.parametrize(
    ("budget", "reply", "cause"),
    [({"tokens": 500}, "Hello", "no token counts"), ({"usd": 1}, REPLY | {"model": "own"}, 'price of "own"')],
)
def test_a_ceiling_that_cannot_be_measured_stops_the_run(budget, reply, cause):
    guard = Guard(budget=budget)

    with pytest.raises(InputError, match=cause), guard.run():
        guard.model(lambda: reply)()


async def test_the_providers_own_clients_are_counted(model):
    from openai import AsyncOpenAI

    guard = Guard()
    async with guard.run() as run, AsyncOpenAI() as client:
        await guard.model(client.chat.completions.create)(model="m", messages=[{"role": "user", "content": "Hi"}])

    assert (run.result.usage.input_tokens, run.result.usage.output_tokens) == (100, 10)


def test_the_tokens_that_anthropic_had_cached_are_counted():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 97, "output_tokens": 5}
    guard = Guard()

    with guard.run() as run:
        guard.model(lambda: {"content": "Hello.", "usage": usage})()

    assert run.result.usage.input_tokens == 1000


def test_failing_work_can_be_corrected_in_the_same_run(write):
    write(sensor("grep -H Dear {file}", files=["*.txt"]) | {"old.txt": "Not this run's."})
    guard = Guard()

    with pytest.raises(WorkRejectedError, match="sensor own"), guard.run() as run:
        save("reply.txt", "No.")
    with run:
        save("reply.txt", "Dear customer")

    assert [verdict.action for verdict in run.result.verdicts] == ["deny", "allow"]
    assert Run.load(Store(), run.id).status == "done"


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"run": "false", "on_fail": "degrade"}, "degraded"),
        ({"run": "false", "on_fail": "ask"}, "needs_human"),
        ({"run": "sleep 60", "seconds": 0.1}, "failed"),
        ({"run": "no-such-program"}, "failed"),
    ],
)
def test_a_sensor_that_fails_or_breaks_is_never_a_pass(write, keys, status):
    write(sensor(**keys))
    run = Guard(wait=0).run()

    with nullcontext() if status == "degraded" else pytest.raises(WorkRejectedError), run:
        save("reply.txt", "No.")

    assert run.result.status == status


def test_a_run_that_changes_nothing_is_not_inspected(write):
    write(sensor("false"))

    assert Guard().tool(act)() == "It ran."


def test_a_commit_sensor_bars_the_commit(write):
    write(sensor("echo Not on main; false", when="commit"))
    run = Guard(tools=TOOLS).tool(act)

    assert is_allowed(run, "git status")
    with pytest.raises(CallDeniedError, match="Not on main"):
        run("git commit -m Done")


def test_a_rubric_is_judged_by_the_projects_model_within_the_budget(write, model):
    write({"snaffle.toml": 'model = "openai:scripted"\n[[sensors]]\nname = "tone"\nrubric = "It is polite."'})
    model.says('{"reason": "It is curt.", "passed": false, "confidence": 0.9}')

    with pytest.raises(WorkRejectedError, match="curt"), Guard().run("Reply to Ann.") as run:
        save("reply.txt", "No.")

    assert json.loads(model.requests[0].last) == {"task": "Reply to Ann.", "files": {"reply.txt": "No."}}
    assert run.result.usage.calls == 1


def test_values_that_cannot_be_stored_still_reach_the_tool_and_come_back():
    cyclic, deep = [], []
    cyclic.append(cyclic)
    for _ in range(5000):
        deep = [deep]
    guard = Guard()
    values = [cyclic, deep, sys.stdout, "\ud800\0", b"\xff", "x" * 6_000_000, iter([1]), {1: float("nan")}]

    with guard.run(cyclic) as run:
        assert all(guard.tool(lambda value: value)(value) is value for value in values)

    stored = Run.load(Store(), run.id)
    assert "cyclic" in stored.results[0].output
    assert max(len(each.output) for each in stored.results) < 101_000
    assert next(values[6]) == 1


def test_a_store_that_fails_during_a_run_stops_it():
    guard, ran = Guard(allow=["step"]), []

    @guard.tool
    def step():
        ran.append(1)

    with pytest.raises(StoreError), guard.run():
        with Store().transaction() as connection:
            connection.exec_driver_sql("DROP TABLE steps")
        step()

    assert not ran


def test_it_guards_on_a_read_only_disk(bubblewrap, project):
    script = examples("The SDK")[0] + (
        "\nprint(len(run.result.results))"
        "\ntry: Guard(ask=['len']).tool(len)([])"
        "\nexcept CallDeniedError as denial: print(denial)"
    )
    command = [bubblewrap, "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-net", sys.executable, "-c", script]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    denial, status, steps, refusal = done.stdout.splitlines()
    assert ("denied" in denial, status.split()[0], steps, "the answer is no" in refusal) == (True, "done", "2", True)
    assert "Traces stay in memory" in done.stderr
    assert not os.path.exists(os.environ["SNAFFLE_HOME"])  # noqa: PTH110


def test_the_core_loads_no_framework():
    script = "\n".join([*examples("The SDK"), *examples("Rules"), "import sys; print(*sys.modules)"])

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    loaded = {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}
    assert "snaffle" in loaded
    assert not loaded & {"langchain", "langgraph", "autogen_core", "crewai", "pydantic_ai", "agents", "openai"}


@pytest.mark.parametrize("module", ["langchain", "autogen", "crewai", "openai_agents"])
def test_a_missing_framework_names_its_extra(module, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for framework in ("langchain", "autogen_agentchat", "crewai", "agents"):
        monkeypatch.setitem(sys.modules, framework, None)

    with pytest.raises(ImportError, match=rf"pip install '.\[{module.replace('_', '-')}\]'"):
        __import__(f"snaffle.integrations.{module}")


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: Guard("nowhere"), "not a folder"),
        (lambda: Guard(deny=["refund("]), "Close the bracket"),
        (lambda: Guard(tools={"act": "Shell"}), r"KIND\(ARGUMENT\)"),
        (lambda: Guard(budget={"dollars": 1}), "calls, tokens, usd or minutes"),
        (lambda: Guard(budget={"tokens": -1}), "greater than 0"),
        (lambda: Guard().tool(lambda: (yield)), "generator"),
        (lambda: Guard().model(act)(), r"with guard.run"),
    ],
)
def test_a_mistake_is_named_with_its_fix(mistake, fix):
    with pytest.raises(InputError, match=fix):
        mistake()
