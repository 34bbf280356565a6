import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snaffle.errors import InputError
from snaffle.harness import Harness

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
CLAUDE = ".claude/settings.json"


def actions(harness, *commands):
    return [harness.decide("Bash", {"command": command}).action for command in commands]


def test_a_deny_from_any_file_wins_and_names_its_line(load, home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"permissions": {\n"deny": [\n"Bash(make drop)"]}}')

    harness = load({"snaffle.toml": '[permissions]\nallow = ["Bash(make *)"]'})

    assert actions(harness, "make all", "make drop") == ["allow", "deny"]
    assert "~/.claude/settings.json:3" in harness.decide("Bash", {"command": "make drop"}).source


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("snaffle.toml", '# modle\n\nmodle = "x"', r':3: unknown key "modle". Did you mean "model"'),
        ("snaffle.toml", '[budget]\r\ncalls = 1\r\nmodel = "x"', r":3: .*belongs at the top"),
        ("snaffle.toml", '[[sensors]]\nname = "a"\nrun = "b"\n[[sensors]]\nname = "a"\nrnu = "b"', r':6: .*"run"'),
        ("snaffle.toml", '\n[[hooks]]\nevent = "Stop"', r':2: .*no "command"'),
        ("snaffle.toml", '[[hooks]]\nevent = "Stop"\ncommand = "x"\nmatcher = "("', r":4: .*regular expression"),
        ("snaffle.toml", '[tools.descriptions]\nRead = "x"\nbsh = """\ny"""', r':3: .*"Bash"'),
        ("snaffle.toml", '[scope]\nwrite = "src"', r':2: "scope.write" should be a list'),
        ("snaffle.toml", '[permissions]\nallow = [\n"Bash(ls"]', r":3: "),
        ("snaffle.toml", '[[sensors]]\nname = "a"\nrun = "b"\nfiles = ["*.py", "[z-a]"]', r":4: .*valid glob"),
        ("snaffle.toml", "\nmodel = ", r":2: .*TOML"),
        ("snaffle.toml", b"\n# caf\xe9", r":2: .*UTF-8"),
        (CLAUDE, '{\n/* a\nb */ "permissions" {}}', r":3: .*JSON"),
        (CLAUDE, "[]", r":1: .*object"),
        (CLAUDE, '{"permissions": {"deny": "Bash(rm *)"}}', r":1: .*list"),
        (CLAUDE, '{"permissions": {"ask": [\n7]}}', r":2: "),
        ("opencode.json", '{"permission": {\n"bash": "never"}}', r":2: .*never"),
        (".codex/rules/a.rules", '\nprefix_rule(["rm"], decision="never")', r":2: .*never"),
        (".codex/rules/a.rules", '\nprefix_rule(pattern=load("x"), decision="forbidden")', r":2: "),
        (".codex/rules/a.rules", "\nprefix_rule(", r":2: "),
        (".codex/rules/a.rules", 'prefix_rule(["rm"], decison="forbidden")', r":1: "),
    ],
)
def test_a_mistake_that_could_lose_a_rule_stops_with_its_line(load, path, text, message):
    with pytest.raises(InputError, match=re.escape(path) + message):
        load({path: text})


def test_what_is_not_used_is_kept_and_reported(load, warned):
    text = """{"model": "x", "permisions": {}, "env": {"A": "b"}, // note
      "permissions": {"deny": ["Read(a)"], "deny": ["Read(b)"], "allow": ["Bash(ls"], "defaultMode": "plan"}}"""

    harness = load({CLAUDE: text})

    assert harness.files[CLAUDE] == text.encode()
    for words in (['"permissions"?'], ["env"], ["defaultMode"], ["twice"], ["Bash(ls", "skipped"], ["comments"]):
        assert warned(harness, *words)
    assert not warned(harness, "model")


def test_a_rule_pasted_with_a_no_break_space_is_reported(load, warned):
    assert warned(load({CLAUDE: {"permissions": {"deny": ["Bash(rm\u00a0*)"]}}}), "U+00A0")


def test_codex_rules_may_use_alternatives_variables_loops_and_functions(load):
    rules = """
CLOUD = ["aws", "gcloud"]
for tool in CLOUD + ["az"]:
    prefix_rule(pattern=[tool, ["delete", "rm"]], decision="forbidden", justification="no")
def rule(words, decision="allow"):
    prefix_rule(words, decision)
rule(["aws"])
rule(["aws", "login"], "prompt")
prefix_rule(["rm", "*"])
"""
    harness = load({".codex/rules/a.rules": rules})

    assert actions(harness, "az rm x", "aws delete", "aws ls", "aws login", "rm x") == [
        *("deny", "deny", "allow", "ask", "ask")
    ]


def test_under_opencode_the_last_match_wins(load, warned):
    bash = {"helm *": "deny", "helm list *": "allow", "npm run db:*": "deny", "tar x*": "deny", "tar *": "allow"}
    edit = {"*": "deny", "notes/*.md": "allow"}
    harness = load({"opencode.jsonc": {"permission": {"*": "ask", "bash": bash, "edit": edit, "read": "allow"}}})

    assert actions(harness, "helm install", "helm list", "npm run db:drop", "tar xf a", "ls") == [
        *("deny", "allow", "deny", "allow", "ask")
    ]
    edits = [harness.decide("Edit", {"file_path": path}).action for path in ("notes/a.md", "notes/x/a.md", "a.md")]
    assert edits == ["allow", "allow", "deny"]
    assert harness.decide("Read", {"file_path": "a.md"}).action == "allow"
    assert harness.decide("WebSearch", {"query": "a"}).action == "ask"
    assert warned(harness, "tar x*", "never applies")


def test_hooks_come_from_every_agent_and_each_runs_once(load, warned):
    stop = {"Stop": [{"hooks": [{"type": "command", "command": "make check", "timeout": 5}]}]}
    asking = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Safe?"}]}]}
    own = '[[hooks]]\nevent = "PostToolUse"\nmatcher = "Edit"\ncommand = "fmt"'

    harness = load({CLAUDE: {"hooks": stop | asking}, ".codex/hooks.json": {"hooks": stop}, "snaffle.toml": own})

    assert [(hook.event, hook.matcher, hook.command, hook.timeout) for hook in harness.hooks] == [
        ("PostToolUse", "Edit", "fmt", 60),
        ("Stop", "", "make check", 5),
    ]
    assert [hook.type for hook in harness.idle_hooks] == ["prompt"] and warned(harness, "prompt")


def test_only_the_servers_are_taken_from_claudes_account_file(load, home, project):
    servers = {"mcpServers": {"notes": {"command": "notes", "args": ["-q"], "env": {"A": "1"}}}}
    (home / ".claude.json").write_text(json.dumps({"account": "private", "projects": {str(project): servers}}))

    harness = load({})

    assert [(s.name, s.command, s.env) for s in harness.mcp_servers] == [("notes", ("notes", "-q"), {"A": "1"})]
    assert b"private" not in b"".join(harness.files.values())


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ('"$CLAUDE_PROJECT_DIR"/ci/a.sh data/x.csv', {"ci/a.sh"}),
        ("A=1 uv run --with rich python -u ${CLAUDE_PROJECT_DIR}/gate.py app.py", {"gate.py"}),
        ('bash "$(git rev-parse --show-toplevel)/ci/a b.sh" | ./tell', {"ci/a b.sh", "tell"}),
        ("cd ci && sh -c 'node a.js; python -m gates.size'", {"ci/a.js", "ci/gates/size.py"}),
        ("bash check", {"check"}),
        ("ruff check app.py src/ && /bin/true ../x.sh; uv run pytest tests/test_a.py", set()),
        ("python {file}; python -c 'print(1/2)'", set()),
    ],
)
def test_the_scripts_that_guards_run_are_protected_but_not_what_they_check(load, command, scripts):
    fixed = set(load({}).protected)
    harness = load({"snaffle.toml": f'[[sensors]]\nname = "s"\nrun = {json.dumps(command)}'})

    assert {"snaffle.toml", ".claude/settings.local.json", ".codex/rules", "opencode.json"} < fixed
    assert set(harness.protected) - fixed == scripts
    assert harness.decide("Write", {"file_path": "snaffle.toml"}).action == "deny"


KEYS = "permissions permission deny allow hooks Stop command args mcp mcpServers agent tools mode bash * env timeout"
words = st.sampled_from([*KEYS.split(), "instructions", "prompt", "matcher", "Bash(ls)", "(", "", "\0", "{file:a}"])
values = st.recursive(
    words | st.none() | st.booleans() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


@quick
@given(st.dictionaries(words, values, max_size=3))
def test_no_shape_of_settings_crashes_the_reader(data):
    for path in (CLAUDE, "opencode.json", ".mcp.json", ".codex/hooks.json"):
        with suppress(InputError):
            Harness.from_files({path: json.dumps(data).encode()}, Path("/project"))


@quick
@given(st.lists(st.sampled_from([*"[]{}():=,#\"'\n @*-\\\0", "---\n", "tools", "paths", "prefix_rule", "a"])))
def test_no_text_crashes_a_reader(pieces):
    names = ("snaffle.toml", CLAUDE, "AGENTS.md", ".codex/rules/a.rules", ".claude/rules/a.md", ".opencode/agents/a.md")
    for path in names:
        for start in ("", "---\nname: a\n"):
            with suppress(InputError):
                Harness.from_files({path: (start + "".join(pieces) + "\n---").encode()}, Path("/project"))


@quick
@given(st.lists(st.sampled_from(["//", "/*", "*/", ",]", ",}", '"', "\\", "\n", "a"])).map("".join))
def test_comments_and_trailing_commas_never_change_a_string(text):
    written = f'{{ // "a\n"mcp": {{"s": {{"command": [{json.dumps(text)}, /* " */ ],}},}}}}'

    assert Harness.from_files({"opencode.json": written.encode()}, Path("/project")).mcp_servers[0].command == (text,)


def test_codex_rules_may_come_from_a_comprehension_or_a_loop_over_pairs(load):
    source = (
        '[prefix_rule(pattern = ["git", verb]) for verb in ["log"]]\n'
        'for words, decision in [(["shred"], "forbidden")]:\n    prefix_rule(words, decision)\n'
    )

    rules = load({".codex/rules/a.rules": source}).rules

    assert [(rule.action, rule.text) for rule in rules] == [("allow", "Bash(git log *)"), ("deny", "Bash(shred *)")]


def test_a_server_that_claudes_settings_refuse_is_off(load):
    files = {".mcp.json": {"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}}

    servers = load(files | {".claude/settings.json": {"disabledMcpjsonServers": ["a"]}}).mcp_servers

    assert [server.enabled for server in servers] == [False, True]
