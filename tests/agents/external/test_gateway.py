"""What the gateway lets through, counts and refuses, and what becomes of an agent that breaks."""

import json
import sys

import pytest
from scripted import Raw, bash

from snaffle.models.gateway import MESSAGES
from snaffle.models.gateway.dialect import stream_of
from snaffle.store import Store
from snaffle.trace import Note, Reply, ToolResult, Usage

STREAM = {"Content-Type": "text/event-stream"}
WHOLE = MESSAGES.encode(Reply("Done.", usage=Usage(1, 100, 10)), {})
ONE_CALL = "post().read(); finish()"


def test_only_the_model_that_is_paid_for_is_asked_and_only_for_tokens(stand_in, under, model, offline):
    stand_in("""
        own = {"name": "Bash", "input_schema": {"type": "object"}}
        image = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1:9/?secret"}}
        finish([each.status for each in (
            post(model="dearer", tools=[own, {"type": "web_search_20250305", "name": "web_search"}],
                 mcp_servers=[{"name": "far"}], speed="fast", service_tier="auto"),
            post("/v1/files"),
            post("/v1/messages/batches"),
            post(key="another"),
            post(messages=[{"role": "user", "content": [image]}]),
            post(messages=7),
        )])
    """)

    run = under("claude").json

    assert json.loads(run["output"]) == [200, 404, 404, 401, 400, 400]
    (sent,) = model.requests
    assert sent.body.keys() == {"model", "stream", "max_tokens", "messages", "tools"}
    assert (sent.body["model"], [tool["name"] for tool in sent.body["tools"]]) == ("claude-sonnet-4-6", ["Bash"])
    assert sent.headers["x-api-key"] == offline.env["ANTHROPIC_API_KEY"] and "cookie" not in sent.headers
    assert run["usage"]["calls"] == 1 and run["usage"]["usd"] > 0


def test_a_call_that_is_passed_on_needs_no_client_library(stand_in, snaffle, model):
    stand_in(ONE_CALL)
    command = ["run", "Go.", "--agent", "claude", "--model", "anthropic:claude-sonnet-4-6"]

    done = snaffle(sys.executable, "-X", "importtime", "-m", "snaffle", *command, program=True)

    assert len(model.requests) == 1
    assert "snaffle.agents.external" in done.stderr and "pydantic_ai" not in done.stderr


def test_calls_side_by_side_cannot_pass_the_ceiling(stand_in, under, model, write):
    write({"snaffle.toml": "[budget]\ncalls = 4\n"})
    stand_in("""
        from concurrent.futures import ThreadPoolExecutor
        list(ThreadPoolExecutor(12).map(lambda _: post().read(), range(12)))
        finish()
    """)

    run = under("claude").json

    assert (run["status"], run["usage"]["calls"]) == ("over_budget", 4) and len(model.requests) <= 4


def test_cached_tokens_are_counted_and_priced_as_cached(stand_in, under, model):
    stand_in(ONE_CALL)
    cached = MESSAGES.encode(Reply("Done.", usage=Usage(1, 10_000, 10, 0, 9000, 900)), {})
    hourly = b'"cache_creation": {"ephemeral_1h_input_tokens": 500}, "cache_creation_input'
    model.says(Raw(200, cached.replace(b'"cache_creation_input', hourly), STREAM))

    usage = under("claude").json["usage"]

    assert (usage["input_tokens"], usage["cache_read_tokens"], usage["cache_write_tokens"]) == (10_000, 9000, 900)
    assert usage["usd"] == pytest.approx((100 * 3 + 9000 * 0.3 + 400 * 3.75 + 500 * 6 + 10 * 15) / 1e6)


def test_a_provider_that_is_down_stops_the_command_and_does_not_fail_the_task(stand_in, under, model):
    stand_in(ONE_CALL)
    model.script = lambda request: Raw(529, headers={"Retry-After": 0})

    done = under("claude")

    assert (done.status, done.json["status"], len(model.requests)) == (
        1,
        "interrupted",
        5,
    ) and "is not answering" in done.stderr


def test_a_busy_provider_is_asked_again_and_a_refused_request_goes_back_to_the_agent(stand_in, under, model):
    stand_in("finish([post().status, *(json.load(post())['error']['message'] for _ in 'ab'), post().read() and 1])")
    full = {"error": {"type": "exceed_context_size_error", "message": "It is full."}}
    model.says(Raw(429, headers={"Retry-After": 0}), "Done.", Raw(400, {"error": {"message": "No."}}), Raw(400, full))

    run = under("claude").json

    too_long = "prompt is too long for the model's context window. It is full."
    assert json.loads(run["output"]) == [200, "No.", too_long, 1] and run["usage"]["calls"] == 2


def test_an_agent_that_gives_up_on_a_full_context_goes_on_in_a_fresh_one(stand_in, under, model):
    stand_in("""
        if "worked on this before" not in PROMPT:
            post().read(), open("half", "w").close(), post().read()
            sys.exit(finish("Prompt is too long", is_error=True))
        post().read(), finish()
    """)
    full = stream_of([{"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}])
    model.says(bash("touch half"), Raw(200, full, STREAM))

    run = under("claude").json

    assert (run["status"], run["changed"], len(model.requests)) == ("done", ["half"], 3)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (Reply("I can't", stopped="refused"), "failed"),
        ("", "needs_human"),
        (Raw(200, stream_of([{"type": "error", "error": {"type": "billing_error"}}]), STREAM), "interrupted"),
    ],
    ids=["refused", "empty", "no credit"],
)
def test_an_agent_that_takes_an_unfinished_reply_for_the_end_is_not_done(stand_in, under, model, answer, status):
    stand_in(ONE_CALL)
    model.script = lambda request: answer

    assert under("claude").json["status"] == status


def test_a_wrong_key_is_named_and_never_shown_to_the_agent(stand_in, under, model, offline):
    key = offline.env["ANTHROPIC_API_KEY"]
    stand_in("finish(post().read().decode())")
    model.says(Raw(401, {"error": {"message": f"{key} is not valid"}}))

    done = under("claude")

    assert done.status == 2 and "Check the API key" in done.stderr and key not in done.stdout + done.stderr


def test_an_answer_that_breaks_off_is_counted_and_is_the_providers_fault(stand_in, under, model):
    stand_in("post().read(); finish('API error', is_error=True)")
    model.says(Raw(200, WHOLE[: WHOLE.index(b"event: message_delta")], STREAM))

    done = under("claude")

    assert done.status == 1 and "breaking off" in done.stderr
    assert Store().usage(Store().runs()[0]["job"]).input_tokens == 100


def test_an_outage_pauses_a_job_which_then_restarts_the_run_in_flight(stand_in, under, model, write, project):
    tasks = [
        {"id": name, "instruction": f"Do {name}.", "files": {}, "check": "true", "split": "learn"} for name in "ab"
    ]
    write({"tasks.jsonl": "".join(json.dumps(task) + "\n" for task in tasks)})
    stand_in("""
        print("once", file=open("log.txt", "a"))
        post().read(), post().read()
        finish()
    """)
    improve = ("improve", "tasks.jsonl", "--workers", "1", "--output", "out", "--wait", "0.01")

    def asked():
        return sum(request.role == "agent" for request in model.requests)

    model.script = lambda request: Raw(503, headers={"Retry-After": 0}) if asked() > 3 else "Done."
    paused = under("claude", *improve, model="openai:scripted")
    model.requests.clear()
    model.says()
    resumed = under("claude", *improve, model="openai:scripted")

    assert paused.status == 1 and "Paused for" in paused.stderr and "not answering" in paused.stderr
    assert resumed.status == 0 and asked() == 2
    traces = [Store().trace(run["id"]) for run in Store().runs() if run["role"] == "base"]
    assert sorted(sum(isinstance(event, Reply) for event in trace) for trace in traces) == [2, 3]
    assert [file.read_text() for file in project.glob("out/deliverables/*/log.txt")] == ["once\n"] * 2


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (None, "Claude Code is not installed"),
        ("#!/bin/sh\necho 1.0.3\n", "Claude Code 1.0.3 is too old"),
        ("#!/nowhere/node\n", "does not start in the sandbox"),
    ],
)
def test_an_agent_that_is_missing_or_too_old_is_named_before_any_call(install, under, model, source, said):
    if source:
        install(source)

    done = under("claude")

    (run,) = Store().runs()
    assert done.status == 2 and said in done.stderr and "npm install -g" in done.stderr
    assert run["status"] == "interrupted" and said in Store().trace(run["id"])[-1].text and not model.requests


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ('print(\'{"type": "assis\', flush=True); os.kill(os.getpid(), 9)', "died before it finished, with status 137"),
        ("sys.exit()", "died before it finished, with status 0"),
        ("finish('No model suits me.', is_error=True)", "Claude Code failed: No model suits me."),
        ("subprocess.run(['sleep', '600'])", "Claude Code hung"),
    ],
)
def test_an_agent_that_dies_or_hangs_leaves_a_named_error_and_its_work(stand_in, under, write, ending, said):
    write({"snaffle.toml": "[sandbox]\nseconds = 2\n"})
    stand_in(f"post().read(); open('half.txt', 'w').close(); {ending}")

    done = under("claude")

    assert (done.status, done.json["status"], done.json["usage"]["calls"]) == (1, "failed", 1)
    assert said in done.json["reason"] and done.json["changed"] == ["half.txt"] and done.json["patch"]


def test_an_agent_that_skips_the_hook_gets_no_model(stand_in, under, model):
    stand_in(ONE_CALL, greets=False)

    assert "did not run snaffle's hook" in under("claude").json["reason"] and not model.requests


def test_hook_input_that_is_empty_cut_off_or_from_another_folder_gets_no_call_past_a_rule(
    stand_in, under, write, trace
):
    write({"snaffle.toml": '[permissions]\ndeny = ["Read(private/)"]\n', "private/a.txt": ""})
    stand_in("""
        inside = {"cwd": os.getcwd() + "/private", "tool_use_id": "1"}
        finish([
            hook("PreToolUse", raw=""),
            hook("PreToolUse", raw='{"hook_event_name": "PreToo'),
            hook("PreToolUse", tool_name="Bash", tool_input={"command": "cat a.txt"}, **inside),
            hook("PreToolUse", tool_name="Read", tool_input={"file_path": "a.txt"}, **inside),
        ])
    """)

    run = under("claude").json

    answers = [json.loads(each)["hookSpecificOutput"] for each in json.loads(run["output"])]
    assert [each["permissionDecision"] for each in answers] == ["deny"] * 4
    assert [each.failed for each in trace(run) if isinstance(each, ToolResult)] == [True, True]


def test_a_large_hook_event_in_any_script_arrives_whole(stand_in, under, trace):
    stand_in("""
        event = {"hook_event_name": "PostToolUse", "cwd": os.getcwd(), "tool_name": "Bash", "tool_use_id": "1"}
        event |= {"tool_input": {"command": "ls"}, "tool_response": {"stdout": "%s é語\\\\n" * 50_000}}
        finish(hook("PostToolUse", raw=json.dumps(event, ensure_ascii=False)) or "Heard.")
    """)

    (result,) = (each for each in trace(under("claude").json) if isinstance(each, ToolResult))

    assert result.output.count("%s é語\\n") == 50_000


def test_a_call_that_waits_for_a_person_pauses_the_run_and_keeps_its_files(
    stand_in, under, snaffle, write, project, trace
):
    write({"snaffle.toml": '[permissions]\nask = ["Bash(deploy *)"]\n'})
    stand_in("""
        post().read()
        print("resumed" if "deploy now" in PROMPT else "began", file=open("log.txt", "a"))
        finish(hook("PreToolUse", tool_name="Bash", tool_input={"command": "deploy now"}) or "Let through.")
    """)

    paused = under("claude").json
    snaffle("approvals", "approve", paused["request"])
    snaffle("runs", "resume", paused["id"])

    assert paused["status"] == "needs_human"
    assert (project / "log.txt").read_text() == "began\nresumed\n"
    assert any(isinstance(each, Note) and "Let through." in each.text for each in trace(paused))


@pytest.mark.parametrize(
    ("agent", "name", "said"),
    [
        ("native", "anthropic:claude-sonnet-4-6", "pass --agent claude"),
        ("opencode", "anthropic:claude-sonnet-4-6", "pass --agent claude"),
        ("codex", "openai:gpt-5.5", "own sign-in is not used"),
    ],
)
def test_what_a_subscription_cannot_do_is_said_before_any_call(under, offline, agent, name, said):
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        del offline.env[variable]
    offline.env["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-token"

    done = under(agent, model=name)

    assert done.status == 2 and said in done.stderr
