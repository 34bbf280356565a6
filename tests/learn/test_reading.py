import json
import random
import re
import shutil
import time

import pytest
from scripted import bash, call

from snaffle.agents.external import PROGRAMS, Link
from snaffle.errors import InputError
from snaffle.oversight import retention
from snaffle.run import Run
from snaffle.store import Store
from snaffle.transcripts import lines

KEY = "sk-ant-" + "a1B2c3D4" * 4
MODELS = {"claude": "claude-sonnet-4-6", "codex": "gpt-5.5", "opencode": "scripted"}


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rollout(home, project, name, *items, **meta):
    """A transcript of Codex's. An item is a line's type and payload."""
    file = home / f".codex/sessions/2026/01/02/rollout-{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    first = ("session_meta", {"id": name, "cwd": str(project), **meta})
    rows = [
        {"timestamp": "2026-01-02T03:04:05Z", "type": kind, "payload": payload} for kind, payload in (first, *items)
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def codex_call(id, name, arguments, output, total):
    usage = {"input_tokens": 100, "cached_input_tokens": 40, "output_tokens": 10}
    info = {"total_token_usage": {key: total * count for key, count in usage.items()}, "last_token_usage": usage}
    return [
        ("response_item", {"type": "function_call", "name": name, "call_id": id, "arguments": json.dumps(arguments)}),
        ("response_item", {"type": "function_call_output", "call_id": id, "output": output}),
        *[("event_msg", {"type": "token_count", "info": info})] * 2,
    ]


@pytest.mark.parametrize("name", MODELS)
def test_what_a_real_agent_wrote_is_read_and_counts_once_beside_the_hook(
    name, programs, snaffle, model, project, commit
):
    def converse(prompt):
        model.says(bash("cat nothing.txt"), call("Write", file_path=str(project / f"{len(prompt)}.py"), content="x\n"))
        headless = PROGRAMS[name].headless(Link(model.url, PROGRAMS[name].dialects[0], MODELS[name]))
        assert programs(name, *headless.arguments, env=dict(headless.env), stdin=prompt).status == 0

    converse("Write a file.")
    history = snaffle("learn", "--json").json["history"]

    assert (history["transcripts"], history["tool_calls"], history["unread_lines"]) == (1, 2, 0)
    assert (history["usage"]["input_tokens"], history["usage"]["output_tokens"]) == (300, 30)
    (row,) = (store := Store()).runs()
    run = Run.load(store, row["id"])
    assert (row["agent"], row["role"], run.task, run.output) == (name, "imported", "Write a file.", "Done.")
    assert [(each.call.tool, each.failed) for each in run.results] == [("Bash", True), ("Write", False)]

    assert snaffle("install", name, "--trust").status == 0
    converse("Write another file.")
    history = snaffle("learn", "--json").json["history"]

    assert (history["conversations"], history["tool_calls"]) == (2, 4)
    assert [(row["role"], row["input_tokens"]) for row in store.runs()] == [("interactive", 300), ("imported", 300)]


def test_a_split_reply_a_resumed_conversation_and_a_sub_agent_count_once(session, learnt):
    first = session().runs("ls").ends()
    helper = session("Look around.", folder=first.file.with_suffix("") / "subagents").runs("pwd").ends()
    rows = [
        json.loads(line) | {"sessionId": first.id, "isSidechain": True, "agentId": "a1"} for line in helper.file.open()
    ]
    helper.file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    for row in rows:
        first.line("progress", data={"type": "agent_progress", "agentId": "a1", "message": row})
    resumed = session()
    resumed.file.write_text(first.file.read_text().replace(first.id, resumed.id))
    resumed.says("Go on.").runs("date").ends()

    history = learnt().history

    assert (history.transcripts, history.conversations, history.tool_calls, history.unread_lines) == (3, 2, 3, 0)
    assert (history.usage["calls"], history.usage["input_tokens"], history.usage["cache_read_tokens"]) == (
        6,
        6060,
        6000,
    )
    assert sum(row["tool_calls"] for row in Store().runs()) == 3


def test_codex_s_repeated_totals_forks_slow_commands_and_refusals(home, project, learnt):
    running = "Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"
    shared = [
        ("response_item", {"type": "message", "role": "user", "content": [{"text": "<environment_context>x"}]}),
        ("response_item", {"type": "message", "role": "user", "content": [{"text": "Test it."}]}),
        *codex_call("c1", "exec_command", {"cmd": "make test"}, running, 1),
        *codex_call("c2", "write_stdin", {"session_id": 7}, "Process exited with code 2\nOutput:\n1 failed", 2),
    ]
    rollout(home, project, "a", *shared)
    old_form = codex_call("c3", "shell", {"command": ["bash", "-lc", "git push"]}, "exec command rejected by user", 3)
    rollout(home, project, "b", *shared, *old_form, forked_from_id="a")
    rollout(home, project.parent / "elsewhere", "c", *codex_call("c4", "exec_command", {"cmd": "ls"}, "", 1))

    history = learnt().history

    assert (history.transcripts, history.tool_calls, history.usage["input_tokens"]) == (2, 3, 300)
    assert history.failures == {"red checks": 1, "refused or blocked": 1}
    assert "Test it." in {row["task"] for row in Store().runs()}


def test_opencode_s_older_storage_and_an_exported_session_are_read(home, project, tmp_path, learnt):
    def messages(time):
        tokens = {"input": 5, "output": 2, "reasoning": 1, "cache": {"read": 20, "write": 0}}
        state = {"status": "error", "input": {"command": "rm x"}, "time": {"end": time + 2}}
        state["error"] = (
            "The user rejected permission to use this specific tool call with the following feedback: Keep x."
        )
        reply = {"id": "m2", "role": "assistant", "time": {"created": time + 1}, "tokens": tokens}
        return [
            {
                "info": {"id": "m1", "role": "user", "time": {"created": time}},
                "parts": [{"type": "text", "text": "Tidy."}],
            },
            {"info": reply, "parts": [{"type": "tool", "tool": "bash", "callID": f"c{time}", "state": state}]},
        ]

    about = {"id": "s1", "directory": str(project), "time": {"updated": 1_750_000_000_000}}
    stored = {"session/p/s1": about}
    for each in messages(1_750_000_000_000):
        stored |= {f"message/s1/{each['info']['id']}": each["info"], f"part/{each['info']['id']}/p": each["parts"][0]}
    for name, data in stored.items():
        (file := home / f".local/share/opencode/storage/{name}.json").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(data))
    (team := tmp_path / "team").mkdir()
    (team / "one.json").write_text(json.dumps({"info": about | {"id": "s2"}, "messages": messages(1_760_000_000_000)}))
    (team / "package.json").write_text("{}")

    report = learnt(folders=[team])

    assert (report.history.agents, report.history.usage["output_tokens"]) == ({"opencode": 2}, 6)
    assert "Keep x." in {each.then for finding in report.findings for each in finding.evidence}


def test_worktrees_and_subfolders_count_and_a_project_with_a_like_name_does_not(session, learnt, commit, project):
    commit({"a": ""})
    commit.git("worktree", "add", "-q", str(tree := project.with_name("tree")))
    for cwd in (project, project / "src", tree, project.with_name("project-two")):
        last = session(cwd=cwd).runs("ls")
    session(cwd="/before/the/move", folder=last.file.parent.with_name(last.file.parent.name.removesuffix("-two"))).runs(
        "ls"
    )

    assert learnt().history.conversations == 4


def test_a_team_s_folder_counts_only_when_named_and_its_paths_become_ours(session, learnt, commit, tmp_path):
    commit({"docs/setup.md": ""})
    session().runs("ls")
    for who in ("/home/a/app", "/Users/b/work/app"):
        session(cwd=who, folder=tmp_path / "team").reads("SETUP.md", "File does not exist.", True).reads(
            "docs/setup.md"
        )

    (finding,) = learnt(folders=[tmp_path / "team"]).findings

    assert finding.summary == "The agent looks for `SETUP.md`, which does not exist; the file is `docs/setup.md`"
    assert learnt().history.conversations == 1


def test_only_what_has_grown_is_read_again_and_nothing_is_written_outside_the_state(
    session, learnt, commit, home, project
):
    commit({"a": ""})
    quiet, busy = session().runs("ls").ends(), session().runs("ls")
    whole = busy.runs("pwd").file.read_bytes()
    busy.file.write_bytes(whole[:-40])
    before = files_under(home) | files_under(project)

    assert learnt().history.unread_lines == 1
    assert before == files_under(home) | files_under(project)

    store = Store()
    store.forget_step(store.runs()[1]["id"], 0)
    busy.file.write_bytes(whole)
    quiet.file.chmod(0o400)

    assert learnt().history.unread_lines == 0
    assert [(row["tool_calls"], store.steps(row["id"])[0].number) for row in store.runs()] == [(2, 0), (1, 1)]


def test_a_conversation_outlives_its_file_or_its_trace_but_not_both(session, learnt, project):
    gone, _ = session().runs("ls"), session().runs("pwd")
    learnt()
    gone.file.unlink()
    assert learnt().history.conversations == 2

    retention.tidy(store := Store(), project, 30)

    assert learnt().history.conversations == 1
    assert [bool(store.trace(row["id"])) for row in store.runs()] == [True, False]


def test_bad_lines_are_counted_and_passed_over(session, learnt, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 5000)
    talk = session().runs("echo \ud83d\0", "half \ud83d")
    odd = [b"{cut", b"[1]", b"\xff\xfe", b'{"type": "new-kind"}', b'{"type": "assistant", "message": 3}', b"[" * 4000]
    with talk.file.open("ab") as stream:
        stream.write(b"\n".join([*odd, b'{"type": "user", "x": "%b"}' % (b"x" * 20_000), b"", b""]))
    talk.runs("ls").ends()
    talk.file.with_name("empty.jsonl").touch()

    history = learnt().history

    assert (history.transcripts, history.tool_calls, history.unread_lines) == (1, 2, 7)


def test_no_value_in_a_transcript_breaks_the_report(session, learnt, home, project):
    def mutated(value, chance):
        if chance.random() < 0.04:
            return chance.choice(
                [
                    None,
                    -1,
                    1e300,
                    "",
                    "\ud800\0",
                    "0001-01-01T00:00:00",
                    "9999-12-31T23:59:59Z",
                    [],
                    [{}],
                    {"a": []},
                    True,
                ]
            )
        if isinstance(value, dict):
            return {key: mutated(item, chance) for key, item in value.items()}
        return [mutated(item, chance) for item in value] if isinstance(value, list) else value

    claude = session().edits().fails("foo x", "zsh: command not found: foo").is_refused("rm x", "No.").reads("a").ends()
    calls = [*codex_call("c", "exec_command", {"cmd": "ls"}, "Exit code: 1\nOutput:\nx", 1)]
    codex = rollout(home, project, "a", ("turn_context", {"cwd": str(project), "model": "gpt-5.5"}), *calls)
    for file in (claude.file, codex):
        for seed in range(60):
            chance, text = random.Random(seed), re.sub('(?i)id": "', rf"\g<0>{seed}-", file.read_text())
            rows = (json.dumps(mutated(json.loads(line), chance)) + "\n" for line in text.splitlines())
            file.with_stem(f"{file.stem}-{seed}").write_text("".join(rows))

    history = learnt().history

    assert history.conversations > 60 and history.unread_lines > 60


def test_secrets_reach_neither_the_store_nor_the_report(session, learnt, write, tmp_path):
    write({".env": "SERVICE_PASSWORD=correct-horse-battery\n"})
    for _ in range(2):
        talk = (
            session(f"Use {KEY}").reads(".env", "OLD=rotated-long-ago").runs("cat x", f"{'x ' * 140}{KEY} {'y ' * 200}")
        )
        talk.runs("cat config/.env.local", "OLD=rotated-long-ago")
        talk.fails(f"tool --key {KEY}", "error: unknown flag correct-horse-battery").ends()

    assert learnt().findings

    for path, content in files_under(tmp_path / "state").items():
        assert not any(secret in content for secret in (KEY[:16].encode(), b"correct-horse", b"rotated-long")), path


def test_since_leaves_out_older_conversations(session, learnt):
    session().runs("ls")
    with pytest.raises(InputError, match="in the last 2 days"):
        learnt(since=2)
    session(time=time.time() - 100).runs("pwd")

    assert (learnt(since=2).history.conversations, learnt().history.conversations) == (1, 2)


def test_with_no_history_it_says_where_it_looked_and_what_to_do(snaffle, home):
    (home / ".local/share/opencode").mkdir(parents=True)
    shutil.copy(__file__, home / ".local/share/opencode/opencode.db")

    done = snaffle("learn")

    assert done.status == 2 and "opencode.db is left out" in done.stderr
    assert all(
        text in done.stderr for text in (f"{home}/.claude/projects", ".codex/sessions", "--from", "snaffle init")
    )
    assert "is not a folder" in snaffle("learn", "--from", "nowhere").stderr


def test_codex_is_not_held_to_what_lies_past_its_cut(home, project, commit, learnt):
    commit({"AGENTS.md": f"Never run `git stash`.\n\n{'Text. ' * 6000}\n\nNever run `git rebase`.\n"})
    rollout(
        home,
        project,
        "a",
        *codex_call("c", "exec_command", {"cmd": "git stash; git rebase x"}, "Exit code: 0\nOutput:\n", 1),
    )

    assert [each.status for each in learnt().instructions] == ["broken", "never applied"]


def test_codex_s_first_format_and_the_calls_inside_its_script_tool_are_read(home, project, learnt):
    script = {"type": "custom_tool_call", "name": "exec", "call_id": "e1", "input": "await run()"}
    inner = {"type": "CommandExecution", "id": "i1", "command": ["bash", "-c", "make test"], "exit_code": 2}
    file = rollout(
        home, project, "a", ("response_item", script), ("event_msg", {"type": "item_completed", "item": inner})
    )
    bare = [
        {"id": "b", "timestamp": "2025-08-01T00:00:00Z"},
        {"record_type": "state"},
        {"type": "message", "role": "user", "content": [{"text": f"<environment_context><cwd>{project}</cwd>"}]},
        {"type": "function_call", "name": "shell", "call_id": "c1", "arguments": '{"command": ["pytest"]}'},
        {"type": "function_call_output", "call_id": "c1", "output": '{"output":"1 failed","metadata":{"exit_code":1}}'},
    ]
    file.with_stem("rollout-b").write_text("".join(json.dumps(line) + "\n" for line in bare))

    history = learnt().history

    assert (history.conversations, history.tool_calls, history.unread_lines) == (2, 3, 0)
    assert history.failures == {"red checks": 2}
