import json
import re
import sys

import pytest
from scripted import Raw, bash, call

from snaffle.trace import Call, Reply, Usage


def test_the_six_tools_work_and_the_changes_land(run, model, write, project):
    write({"src/a.py": "x = 1\r\ny = 2\r\n"})
    model.says(
        call("Glob", pattern="**/*.py"),
        call("Grep", pattern="y =", path="src"),
        call("Read", file_path="src/a.py", offset=2),
        call("Edit", file_path="src/a.py", old_string="x = 1\ny = 2", new_string="x = 1\ny = 3"),
        call("Write", file_path="new/b.txt", content="é\n"),
        bash("cat new/b.txt; exit 3"),
        "All done.",
    )

    result = run()

    assert list(model.requests[0].tools) == ["Bash", "Read", "Write", "Edit", "Grep", "Glob"]
    seen = [text.strip() for text in model.requests[-1].texts("tool")]
    assert seen == ["src/a.py", "src/a.py:2:y = 2", "y = 2", "Edited src/a.py.", "Wrote new/b.txt.", "é\nExit status 3"]
    assert (result["status"], result["output"], result["changed"]) == ("done", "All done.", ["new/b.txt", "src/a.py"])
    assert Usage(**result["usage"]) == Usage(7, 700, 70, unpriced_calls=7)
    assert (project / "src/a.py").read_bytes() == b"x = 1\r\ny = 3\r\n"


@pytest.mark.parametrize(
    ("mistake", "reply"),
    [
        (call("Fly"), "There is no tool Fly"),
        (call("Read", path="a"), "Read needs file_path"),
        (call("Bash", command=7), "Bash needs command"),
        ({"name": "Bash", "arguments": '{"command": "ls'}, "not a valid JSON object"),
        (call("Read", file_path="missing"), "No such file"),
        (call("Edit", file_path="twice", old_string="a", new_string="b"), "occurs 2 times"),
        (call("Edit", file_path="twice", old_string="a  a", new_string="b"), "starts at line 1:\na a"),
        (call("Read", file_path="twice", offset=9), "has only 1 line"),
        (call("Read", file_path="/bin/sh"), "is not text"),
        (call("Grep", pattern="("), "missing )"),
        (call("Write", file_path="a\0b", content=""), ""),
    ],
)
def test_a_bad_call_is_explained_to_the_model_and_the_run_goes_on(run, model, write, mistake, reply):
    write({"twice": "a a"})
    model.says(mistake)

    result = run()

    assert (result["status"], result["changed"]) == ("done", [])
    assert reply in model.requests[1].last


def test_the_whole_trace_is_stored_without_secrets(run, model, snaffle, write, tmp_path):
    token = "ghp_" + "a1B2" * 9
    write({"notes": f"made-up-key-for-tests {token}"})
    model.says(bash(f"cat notes; env; echo {'long ' * 500}"), f"It is {token}.")

    result = run()

    shown = snaffle("runs", "show", result["id"][:6]).stdout
    assert "long " * 500 in shown and "[redacted] [redacted]" in shown and "OPENAI_API_KEY" not in shown
    assert [listed["id"] for listed in snaffle("runs", "--json").json] == [result["id"]]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").glob("snaffle.db*"))
    assert token.encode() not in stored and b"made-up-key" not in stored


def test_a_skill_costs_its_description_until_it_is_used(run, model, write):
    write(
        {
            "AGENTS.md": "Be brief.",
            "api/AGENTS.md": "Routes need tests.",
            "api/app.py": "",
            ".snaffle/memory/units.md": "Weights are in grams.",
            ".claude/skills/ship/SKILL.md": "---\ndescription: Ship a build.\n---\nRun go.sh first.",
            ".claude/skills/ship/go.sh": "echo shipped",
            ".snaffle/scripts/tally": "#!/bin/sh\n# Count things.\necho 7",
            "snaffle.toml": '[tools.descriptions]\nBash = "Prefer ripgrep."',
        }
    )
    model.says(
        call("Skill", skill="ship"),
        bash("sh .claude/skills/ship/go.sh; sh .snaffle/scripts/tally"),
        call("Read", file_path="api/app.py"),
    )

    run()

    first = model.requests[0]
    for text in ("Be brief.", "Weights are in grams.", "ship: Ship a build.", ".snaffle/scripts/tally: Count things."):
        assert text in first.system
    assert "go.sh" not in first.system and "Routes" not in first.system
    assert first.tools["Bash"] == "Prefer ripgrep."
    skill, scripts, nested = model.requests[-1].texts("tool")
    assert "Run go.sh first." in skill and scripts == "shipped\n7" and "Routes need tests." in nested


def test_commands_and_skills_run_by_name(run, model, write):
    write({".claude/commands/greet.md": "Greet $ARGUMENTS.", ".agents/skills/ship/SKILL.md": "Ship it now."})

    run("/greet the world")
    run("/ship")

    assert model.requests[0].task == "Greet the world." and "Ship it now." in model.requests[1].task


def test_a_subagent_has_a_fresh_context_and_its_own_tools(run, model, write):
    write({".claude/agents/scout.md": "---\nname: scout\ndescription: Looks.\ntools: Read, Glob\n---\nYou only look."})
    model.says(call("Agent", subagent_type="scout", prompt="Find it."), bash("touch x"), "It is here.", "Found.")

    result = run("A private thought.")

    scout = model.requests[2]
    assert list(scout.tools) == ["Read", "Glob"] and scout.system.startswith("You only look.")
    assert "private" not in json.dumps(scout.body) and "no tool Bash" in scout.last
    assert model.requests[3].texts("tool") == ["It is here."]
    assert (result["changed"], result["usage"]["calls"]) == ([], 4)


def test_a_subagents_narrow_tool_is_as_narrow_as_its_list_says(run, model, write):
    write({".claude/agents/scout.md": "---\nname: scout\ndescription: Looks.\ntools: Bash(echo:*)\n---\nLook."})
    scouting = bash("echo seen"), bash("echo a; touch scout"), "Seen."
    model.says(call("Agent", subagent_type="scout", prompt="Find it."), *scouting, bash("touch main"))

    result = run()

    assert model.requests[2].last == "seen" and "Denied" in model.requests[3].last and result["changed"] == ["main"]


def hooks(**commands):
    return "".join(f"[[hooks]]\nevent = '{event}'\ncommand = '''{command}'''\n" for event, command in commands.items())


def test_hooks_fire_at_every_event(run, model, write, project):
    settings = hooks(
        SessionStart="echo It is Monday.",
        UserPromptSubmit="grep -o Go.",
        PreToolUse="if grep -q forbidden; then echo Not that. >&2; exit 2; fi",
        PostToolUse='test -z "$CLAUDE_TOOL_INPUT_FILE_PATH" || echo formatted >> "$CLAUDE_TOOL_INPUT_FILE_PATH"',
        Stop="""test -e b || echo '{"decision": "block", "reason": "Make b."}' """,
    )
    write({"snaffle.toml": settings})
    model.says(bash("touch forbidden"), call("Write", file_path="a $(x)", content=""), "Done.", bash("touch b"))

    result = run()

    last = model.requests[-1]
    assert "It is Monday." in last.system and last.task == "Go.\nGo."
    assert "Not that." in last.texts("tool")[0] and "Make b." in last.texts("user")[1]
    assert (result["status"], result["changed"]) == ("done", ["a $(x)", "b"])
    assert (project / "a $(x)").read_text() == "formatted\n"


@pytest.mark.parametrize(("guard", "cause"), [("no-such-guard", "status 127"), ("sleep 30", "timed out")])
def test_a_hook_that_breaks_denies(run, model, write, guard, cause):
    write({"snaffle.toml": hooks(PreToolUse=guard) + "timeout = 1"})
    model.says(bash("touch a"))

    assert run()["changed"] == []
    assert cause in model.requests[1].last


def test_rules_stop_a_call_and_the_sandbox_stops_a_script(run, model, write, project):
    rules = '[permissions]\ndeny = ["Bash(git push --force*)", "Read(.env)"]\n[scope]\nwrite = ["src/"]\n'
    write({"snaffle.toml": rules, ".env": "hush-hush", "README": "mine", "src/a": ""})
    script = "print(open('.env').read())"
    model.says(
        bash("git push -f"),
        call("Write", file_path="src/peek.py", content=script),
        bash("python3 src/peek.py"),
        bash("""python3 -c "open('README', 'w')"; python3 -c "open('snaffle.toml', 'w')" """),
    )

    result = run()

    assert "Bash(git push --force*)" in model.requests[1].last
    assert "hush-hush" not in json.dumps(model.requests[-1].body)
    assert result["changed"] == ["src/peek.py"] and result["verdicts"][0]["action"] == "deny"
    assert (project / "snaffle.toml").read_text() == rules


def test_a_call_that_needs_approval_leaves_the_run_to_a_person(run, model, write):
    write({"snaffle.toml": '[permissions]\nask = ["Edit(schema.sql)"]'})
    model.says(call("Write", file_path="schema.sql", content="x"))

    result = run()

    assert (result["status"], result["changed"]) == ("needs_human", []) and "Edit(schema.sql)" in result["reason"]


def test_unmatched_calls_can_be_denied(run, model, write):
    write({"snaffle.toml": '[permissions]\nunmatched = "deny"\nallow = ["Bash(touch a)"]'})
    model.says(bash("touch a"), bash("touch b"))

    assert run()["changed"] == ["a"]


def test_a_small_model_acts_through_a_schema(run, model, write):
    write({"snaffle.toml": "small_model = true"})
    model.says("nonsense", '{"tool": "Write", "file_path": "a", "content": ""}', '{"tool": "Finish", "answer": "ok"}')

    result = run()

    shapes = model.requests[0].body["response_format"]["json_schema"]["schema"]["anyOf"]
    assert len(shapes) == 7 and not model.requests[0].tools
    assert (result["status"], result["output"], result["changed"]) == ("done", "ok", ["a"])


@pytest.mark.parametrize(
    ("prompt", "block", "files"),
    [
        ("Write add(). Save it as add.py.", "python\ndef add(): ...", {"add.py": "def add(): ...\n"}),
        ("Sum n.txt, and write it to sum.txt.", "python\nprint(open('n.txt').read() * 2)", {"sum.txt": "44\n"}),
        ("Write it to sum.txt.", "sh\necho 1 > sum.txt; echo chatter", {"sum.txt": "1\n"}),
        ("Fix the bug in old.py.", "python\nfixed = True", {"old.py": "fixed = True\n"}),
        ("Write old.py: it sets a flag.", "python\nfixed = True", {"old.py": "fixed = True\n"}),
        ("Write the function f in old.py.", "python\ndef f(): ...", {"old.py": "def f(): ...\n"}),
        ("In old.py, make the flag true.", "python\nfixed = True", {"old.py": "fixed = True\n"}),
        ("In old.py, how many flags are set?", "python\nprint(0)", {}),
        ("What does old.py print?", "bash\ncat old.py", {}),
    ],
)
def test_a_code_block_is_saved_or_run(run, model, write, project, prompt, block, files):
    write({"snaffle.toml": '[tools]\naction = "code"', "n.txt": "4", "old.py": "fixed = False"})
    model.says(f"Here it is:\n```{block}\n```\nEnjoy.")

    result = run(prompt)

    assert (result["status"], result["usage"]["calls"]) == ("done", 1) and not model.requests[0].tools
    assert {name: (project / name).read_text() for name in result["changed"]} == files


def test_a_code_block_is_under_the_same_rules(run, model, write):
    write({"snaffle.toml": '[tools]\naction = "code"\n[permissions]\ndeny = ["Bash(rm *)"]', "keep": ""})
    model.script = lambda request: "```bash\nrm keep\n```"

    result = run()

    assert (result["status"], result["changed"]) == ("needs_human", []) and "Bash(rm *)" in model.requests[1].last


def test_large_output_goes_to_a_file_that_can_be_paged(run, model, write):
    write({"snaffle.toml": '[permissions]\nunmatched = "deny"\nallow = ["Bash(seq *)"]'})

    def script(request):
        if request.step == 1:
            return call("Read", file_path=request.last.split(" is in ")[1].split(". ")[0], offset=25_000, limit=2)
        return "Done." if request.step else bash("seq 50000")

    model.script = script

    run()

    assert len(model.requests[1].last) < 31_000 and "\n25000\n" not in model.requests[1].last
    assert model.requests[2].last.startswith("25000\n25001\n[Lines 25000 to 25001 of 50000")


def test_near_the_context_limit_the_agent_goes_on_from_a_note(run, model, write):
    model.says(bash("touch a; printf 'filler %.0s' $(seq 90)"), "Made a; b is left.", bash("touch b"))
    write({"snaffle.toml": "[budget]\ncontext = 200"})

    result = run("Make a and b.")

    fresh = model.requests[2]
    assert "handoff note" in model.requests[1].last
    assert fresh.step == 0 and "Make a and b." in fresh.task and "Made a; b is left." in fresh.task
    assert "filler" not in json.dumps(fresh.body) and result["changed"] == ["a", "b"]


def test_a_context_that_overflows_unforeseen_is_handed_off_too(run, model):
    full = Raw(400, {"error": {"message": "maximum context length", "code": "context_length_exceeded"}})
    model.says(bash("seq 1000"), full, full, "My note.", "Done.")

    assert run()["status"] == "done"
    assert len(model.requests[3].texts("tool")[0]) < 300 and "My note." in model.requests[4].task


@pytest.mark.parametrize(
    ("budget", "command", "calls"),
    [
        ("calls = 3", "true", 3),
        ("tokens = 200", "true", 2),
        ("usd = 0.0005", "true", 2),
        ("minutes = 0.1", "sleep 99", 1),
    ],
)
def test_a_budget_stops_the_run_and_keeps_its_work(snaffle, model, write, project, budget, command, calls):
    write({"snaffle.toml": f"[budget]\n{budget}"})
    model.script = lambda request: bash(f"touch file{request.step}; {command}")

    done = snaffle("run", "Go.", "--model", "openai:gpt-4o", "--json")

    assert (done.status, done.json["status"], len(model.requests)) == (1, "over_budget", calls)
    assert done.json["patch"] and not (project / "file0").exists()


def test_a_stuck_loop_is_named_and_ended(run, model):
    model.script = lambda request: bash("ls")

    result = run()

    assert result["status"] == "needs_human" and result["usage"]["calls"] == 7
    assert {verdict["source"] for verdict in result["verdicts"]} == {"stuck loop"}


def test_an_outage_keeps_the_work_so_far_as_a_patch(snaffle, model, tmp_path):
    model.script = lambda request: Raw(503, headers={"Retry-After": 0}) if model.requests[1:] else bash("echo kept > a")

    done = snaffle("run", "Go.", "--model", "openai:scripted")

    (patch,) = (tmp_path / "state").rglob("*.patch")
    assert done.status == 1 and str(patch) in done.stderr and "+kept" in patch.read_text()


def test_a_task_runs_on_its_own_files_and_delivers_to_the_project(run, model, write, project):
    write({"t/instruction.md": "Go.", "t/files/in": "4", "t/task.toml": 'check = "grep 4 out"', "other": ""})
    model.says("Done.", bash("ls; cp in out"))

    result = run("--task", "t")

    assert "The check fails" in model.requests[1].last and model.requests[2].last == "in"
    assert result["status"] == "done" and (project / "out").read_text() == "4"


@pytest.mark.parametrize(
    ("matcher", "said", "stopped"),
    [
        ("^Wri", "exit 2", True),
        ("Edit, Write", "exit 2", True),
        ("Wri", "exit 2", False),
        ("", """echo '{"continue": false, "stopReason": "Not today."}'""", True),
        ("", """echo '{"continue": true}'""", False),
    ],
)
def test_a_hook_is_matched_and_heard_as_claude_code_would(run, model, write, project, matcher, said, stopped):
    hooks = {"PreToolUse": [{"matcher": matcher, "hooks": [{"type": "command", "command": said}]}]}
    write({".claude/settings.json": json.dumps({"hooks": hooks})})
    model.says(call("Write", file_path="a.txt", content="a"))

    run()

    assert (project / "a.txt").exists() != stopped


def test_a_command_has_its_own_time_limit_or_runs_in_the_background(run, model):
    def script(request):
        if request.step == 0:
            return call("Bash", command="sleep 20", timeout=1.0)
        if request.step == 1:
            job = "until test -e /tmp/go; do sleep .05; done; echo it\\'s over; exit 4"
            return call("Bash", command=job, run_in_background=True)
        log = re.search(r"\S+\.log", request.texts("tool")[1])[0]
        if request.step < 7:  # Waiting for a job is no stuck loop.
            return bash(f"sleep 0; cat {log}")
        return (
            "Done." if request.step > 7 else bash(f"touch /tmp/go; until grep -q status {log}; do :; done; cat {log}")
        )

    model.script = script

    result = run()

    seen = model.requests[-1].texts("tool")
    assert "timed out" in seen[0] and seen[-1] == "it's over\n[The job ended with status 4]"
    assert (result["status"], result["changed"], result["verdicts"]) == ("done", [], [])


def test_a_model_cannot_pass_the_time_limit_that_the_user_set(run, model, write):
    write({"snaffle.toml": "[sandbox]\nseconds = 1"})
    model.says(call("Bash", command="sleep 3; touch late", timeout=60))

    assert run()["changed"] == [] and "timed out" in model.requests[1].last


def test_grep_keeps_to_the_files_of_a_glob(run, model, write):
    write({"a/x.py": "hit", "a/y.ts": "hit", "z.md": "hit"})
    model.says(call("Grep", pattern="(?i)HIT", glob="*.{py,md}"))

    run()

    assert model.requests[1].last.split() == ["z.md:1:hit", "a/x.py:1:hit"]


@pytest.mark.parametrize(
    ("reply", "status", "calls"),
    [
        (Reply("I will now upd", stopped="filtered"), "failed", 2),
        (Raw(400, {"error": {"code": "content_filter", "message": "The prompt was filtered."}}), "failed", 2),
        (Raw(200, {"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}), "failed", 2),
        (Raw(200, {"choices": [{"message": {"content": "Now"}, "finish_reason": "tool_calls"}]}), "failed", 4),
        (Raw(200, {"choices": [{"message": {"content": "<think>Hm."}, "finish_reason": "stop"}]}), "failed", 4),
        (" \n", "failed", 4),
        (Reply("And then", cut_off=True), "needs_human", 4),
    ],
    ids=["filtered", "prompt filtered", "refused", "malformed", "only a thought", "empty", "cut off"],
)
def test_only_a_finished_reply_ends_a_run_even_if_the_check_passes(run, model, write, project, reply, status, calls):
    write({"t/instruction.md": "Go.", "t/task.toml": 'check = "true"'})
    model.script = lambda request: reply if request.step else bash("touch half")

    result = run("--task", "t")

    assert (result["status"], len(model.requests)) == (status, calls)
    assert result["patch"] and not (project / "half").exists()


def test_after_one_empty_reply_the_agent_goes_on(run, model):
    model.says("", bash("touch a"), "Made a.")

    result = run()

    assert (result["status"], result["changed"]) == ("done", ["a"]) and "was empty" in model.requests[1].last


def test_a_call_that_is_cut_off_is_not_run_and_the_model_is_told_why(run, model):
    calls = Call("Bash", {"command": "touch whole"}, "1"), Call("Write", {"file_path": "half", "content": "<p"}, "2")
    model.says(Reply("", calls, cut_off=True))

    assert run()["changed"] == ["whole"] and "cut off at the token limit" in model.requests[1].last


def test_an_agent_from_another_package_registers_in_one_file(snaffle, model, tmp_path, monkeypatch):
    (about := tmp_path / "site/echo_agent-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: echo-agent\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[snaffle.agents]\necho = echo_agent:Echo\n")
    (about.parent / "echo_agent.py").write_text(ECHO_AGENT)
    monkeypatch.setenv("PYTHONPATH", str(about.parent))
    model.says("Hello.")
    command = (sys.executable, "-m", "snaffle", "run", "Greet.", "--agent", "Echo", "--model", "openai:scripted")

    result = snaffle(*command, "--json", program=True).json

    assert (result["status"], result["changed"], result["usage"]["calls"]) == ("done", ["reply.txt"], 1)


ECHO_AGENT = """
from snaffle.agents import Outcome
from snaffle.models import Request
from snaffle.trace import Prompt


class Echo:
    def __init__(self, session, sample):
        self.session = session

    async def work(self, prompt):
        reply = await self.session.model.ask(Request([Prompt(prompt)]))
        await self.session.sandbox.write("reply.txt", reply.text.encode())
        return Outcome(reply.text)
"""
