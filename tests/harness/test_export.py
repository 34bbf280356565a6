import json
import re
import subprocess
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snaffle.harness import Harness
from snaffle.harness.export import AGENTS, export
from snaffle.harness.formats.documents import front_matter
from snaffle.rules.wildcard import matches, matches_words

ORDER = ("allow", "ask", "deny")


def rules(**lists):
    return "[permissions]\n" + "".join(f"{action} = {json.dumps(texts)}\n" for action, texts in lists.items())


def opencode_answer(config, key, subject):
    """As OpenCode decides: the last match wins."""
    table, answer = json.loads(config).get("permission", {}), "allow"
    for name, value in table.items():
        for pattern, action in (value if isinstance(value, dict) else {"*": value}).items():
            answer = action if matches(name, key) and matches_words(pattern, subject) else answer
    return answer


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


@pytest.mark.parametrize(
    ("rule", "pattern", "note"),
    [
        ("Bash(git push:*)", '["git", "push"]', None),
        ("Bash(git commit -m 'a b' *)", '["git", "commit", "-m", "a b"]', None),
        ("Bash(git push --force*)", '["git", "push", "--force"]', "weaker"),
        ("Bash(make purge)", '["make", "purge"]', "stricter"),
        ("Bash(git * --force)", None, "NOT enforced"),
        ("Bash(curl x | sh)", None, "NOT enforced"),
        ("Bash", None, "NOT enforced"),
        ("Edit(dist/**)", None, "NOT enforced"),
    ],
)
def test_codex_gets_a_rule_whole_or_a_note_names_it(load, rule, pattern, note):
    result = export(load({"snaffle.toml": rules(deny=[rule], allow=["Bash(pytest *)"])}), "codex")

    written = result.files.get(".codex/rules/synced.rules", b"").decode()
    assert re.findall(r'pattern = (.*), decision = "(\w+)"', written) == ([(pattern, "forbidden")] if pattern else [])
    assert noted(result, note or "", rule) == bool(note)


patterns = st.sampled_from(["*", "git *", "git push *", "git push -f*", "git status", "git * -f", "rm *"])
tables = st.dictionaries(patterns, st.sampled_from(ORDER), max_size=4)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(own=tables | st.sampled_from(ORDER), added=tables, top=st.sampled_from([None, *ORDER]), last=st.booleans())
def test_opencode_is_never_loosened_and_any_rule_that_it_misses_is_named(tmp_path_factory, own, added, top, last):
    others = {"*": top} if top else {}
    before = json.dumps({"permission": {"bash": own} | others if last else others | {"bash": own}}).encode()
    lists = {action: [f"Bash({p})" for p in added if added[p] == action] for action in ORDER}
    files = {"opencode.json": before, "snaffle.toml": rules(**lists).encode()}
    harness = Harness.from_files(files, tmp_path_factory.getbasetemp())

    result = export(harness, "opencode")

    after = result.files.get("opencode.json", before)
    for command in ("git push -f", "git push", "git status", "git tag -f", "rm x", "ls"):
        was, now = (ORDER.index(opencode_answer(config, "bash", command)) for config in (before, after))
        assert now >= was
        for pattern, action in added.items():
            if matches_words(pattern, command) and now < ORDER.index(action):
                assert noted(result, f"{action} Bash({pattern})")
    assert not export(harness.edited(result.files), "opencode").files


@pytest.mark.parametrize(
    ("pattern", "denied", "free"),
    [
        ("./.env", [".env", "api/.env"], [".env.example"]),
        ("secrets", ["secrets/a/b", "api/secrets/a"], ["secrets.py"]),
        ("/config/**/*.key", ["config/a.key", "config/a/b/c.key"], ["a.key"]),
        ("~/.ssh/**", ["../../home/me/.ssh/id", "../.ssh/id", "home/me/.ssh/id"], [".ssh/id"]),
    ],
)
def test_a_path_rule_covers_the_same_files_under_opencode(load, pattern, denied, free):
    config = export(load({"snaffle.toml": rules(deny=[f"Read({pattern})"])}), "opencode").files["opencode.json"]

    for key in ("read", "edit"):
        assert [path for path in denied + free if opencode_answer(config, key, path) == "deny"] == denied


@pytest.mark.parametrize(("own", "answer"), [([], "allow"), (["Read(*.example)"], "deny")])
def test_an_exception_is_carried_unless_it_would_loosen_another_files_rule(load, own, answer):
    deny = ["Read(.env.*)", "Read(!.env.example)"]
    harness = load({"snaffle.toml": rules(deny=deny), ".claude/settings.json": {"permissions": {"deny": own}}})

    files = export(harness, *AGENTS).files

    assert json.loads(files[".claude/settings.json"])["permissions"]["deny"] == (own + deny[:1] if own else deny)
    for key in ("read", "edit"):
        assert opencode_answer(files["opencode.json"], key, ".env.example") == answer
        assert opencode_answer(files["opencode.json"], key, ".env.live") == "deny"


def test_a_personal_permission_that_the_projects_would_replace_is_named(load, write, home):
    write({home / ".config/opencode/opencode.json": '{"permission": {"bash": "ask"}}'})

    assert noted(export(load({"snaffle.toml": rules(deny=["Bash(rm *)"])}), "opencode"), 'REPLACE "bash": "ask"')


def test_claude_gets_a_rule_with_exceptions_stricter_and_no_blanket_allow(load):
    bash = {"*": "allow", "helm *": "deny", "helm list *": "allow"}
    result = export(load({"opencode.json": {"permission": {"bash": bash}}}), "claude")

    permissions = json.loads(result.files[".claude/settings.json"])["permissions"]
    assert permissions == {"deny": ["Bash(helm *)"], "allow": ["Bash(helm list *)"]}
    assert noted(result, "stricter", "deny Bash(helm *)")


def test_an_opencode_agent_that_overrides_the_rules_is_named(load):
    config = {"agent": {"build": {"tools": {"bash": True}}}}

    assert noted(
        export(load({"opencode.json": config, "snaffle.toml": rules(deny=["Bash(rm *)"])}), "opencode"), "build"
    )


@pytest.mark.parametrize(
    "server",
    [
        {"command": "x", "env": {"API_KEY": "hunter"}},
        {"command": "x", "env": {"DB": "postgres://me:hunter@db/shop"}},
        {"command": "x", "env": {"GH": "${GH:-ghp_hunter123456}"}},
        {"command": "x", "args": ["--api-key", "hunter"]},
        {"command": "docker", "args": ["run", "-e", "TOKEN=hunter"]},
        {"url": "https://x.test/mcp?apiKey=hunter"},
        {"url": "https://x.test/s/hunter0a1b2c3d4e5f6a7b/mcp"},
        {"url": "https://x.test", "headers": {"Authorization": "Bearer hunter"}},
    ],
)
def test_a_servers_secret_is_never_copied(load, server):
    result = export(load({".mcp.json": {"mcpServers": {"shop": server}}}), *AGENTS)

    assert "hunter" not in str(result)
    assert noted(result, "Codex", "secret", "shop")


def test_variables_are_spelt_as_each_agent_needs(load):
    local = {"command": "echo", "args": ["${A}/it's $HOME"], "env": {"A": "${A}", "B": "${C}", "KEY": "${KEY}"}}
    remote = {"url": "https://x.test", "headers": {"Authorization": "Bearer ${T}", "X-Team": "${TEAM}"}}

    files = export(load({".mcp.json": {"mcpServers": {"local": local, "remote": remote}}}), *AGENTS).files

    codex = tomllib.loads(files[".codex/config.toml"].decode())["mcp_servers"]
    assert codex["remote"] == {
        "url": "https://x.test",
        "env_http_headers": {"X-Team": "TEAM"},
        "bearer_token_env_var": "T",
    }
    assert codex["local"]["env_vars"] == ["A", "C", "KEY"]
    command = [codex["local"]["command"], *codex["local"]["args"]]
    assert subprocess.check_output(command, env={"A": "a; b", "PATH": "/usr/bin:/bin"}) == b"a; b/it's $HOME\n"
    assert json.loads(files["opencode.json"])["mcp"]["remote"]["headers"]["Authorization"] == "Bearer {env:T}"


@pytest.mark.parametrize(
    "config",
    [
        "features.plugins = false\n",
        "features = { plugins = false }\nmcp_servers = { a = { command = 'a' } }",
        "mcp_servers.a.command = 'a'\n[tui]\nx = 1\n",
        "[mcp_servers.a]\ncommand = 'a'\n\n[features]\nx = true\n\n[mcp_servers.b]\ncommand = 'b'\n# end",
        "\ufeff[mcp_servers]\na = { command = 'a' }\n",
    ],
)
def test_codexs_config_takes_entries_and_gives_them_up_however_it_is_spelt(load, config):
    sources = {".mcp.json": {"mcpServers": {"new": {"command": "n", "env": {"A": "b"}}}}, "AGENTS.md": "x" * 40_000}
    harness = load(sources | {".codex/config.toml": config, ".agents/skills/s/SKILL.md": "Do."})

    synced = harness.edited(export(harness, "codex").files)

    data = tomllib.loads(synced.files[".codex/config.toml"].decode("utf-8-sig"))
    assert data["mcp_servers"]["new"] == {"command": "n", "env": {"A": "b"}}
    assert (data["features"]["omit_skill_descriptions"], data["project_doc_max_bytes"]) == (False, 65536)
    assert not [warning for warning in synced.warnings if "Codex reads only" in warning]
    bare = synced.edited(dict.fromkeys([*sources, ".agents/skills/s/SKILL.md"]))
    after = export(bare, "codex").files[".codex/config.toml"].decode("utf-8-sig")
    assert (tomllib.loads(after), after.count("#")) == (tomllib.loads(config.lstrip("\ufeff")), config.count("#"))


def test_a_comment_stays_above_its_table(load):
    config = "[features]\nx = true\n\n# About the screen\n[tui]\ny = 1\n"

    files = export(load({".codex/config.toml": config, ".agents/skills/s/SKILL.md": "Do."}), "codex").files

    assert files[".codex/config.toml"].decode() == config.replace("true", "true\nomit_skill_descriptions = false")


def test_a_skill_that_an_agent_would_pass_over_is_mended_in_its_copy(load):
    loose = "---\ndescription: Finds it\nargument-hint: [good] [bad]\n---\nBisect.\n"
    fine = "---\nname: fine\ndescription: Use when: asked\n---\nGo.\n"

    files = export(
        load({".claude/skills/bisect/SKILL.md": loose, ".claude/skills/fine/SKILL.md": fine}), "opencode"
    ).files

    assert sorted(files) == [".opencode/skills/bisect/SKILL.md", ".snaffle/sync.json"]
    fields = {"name": "bisect", "description": "Finds it", "argument-hint": "[good] [bad]"}
    assert front_matter(files[".opencode/skills/bisect/SKILL.md"].decode()) == (fields, "Bisect.")


def test_a_subagent_keeps_its_limits_and_its_name_cannot_choose_a_path(load):
    agent = "---\nname: ../../x\ndescription: Reads.\ntools: Read, Bash(git log *)\nmodel: opus\n---\nRead.\n"

    reader = "---\nname: y\ndescription: Reads.\ntools: Read\n---\nRead.\n"
    harness = load(
        {".claude/agents/a.md": agent, ".claude/agents/y.md": reader, "snaffle.toml": rules(deny=["Bash(* -p)"])}
    )

    result, narrow = export(harness, *AGENTS), harness.subagents[0]

    assert narrow.decide(harness.policy, "Bash", {"command": "git log -1"}) is None
    assert narrow.decide(harness.policy, "Bash", {"command": "git log; git push"}).action == "deny"
    assert tomllib.loads(result.files[".codex/agents/y.toml"].decode())["sandbox_mode"] == "read-only"
    assert ".codex/agents/x.toml" not in result.files and noted(result, "Codex", "left out")
    permission = front_matter(result.files[".opencode/agents/x.md"].decode())[0]["permission"]
    assert (permission["edit"], "read" in permission) == ("deny", False)
    assert list(permission["bash"].items()) == [("*", "deny"), ("git log *", "allow"), ("* -p", "deny")]
    assert noted(result, "OpenCode", "(model)")


def test_a_subagents_permission_table_holds_in_a_run_and_closes_the_tool_elsewhere(load):
    table = {"bash": {"*": "ask", "git diff*": "allow", "rm *": "deny"}, "webfetch": "deny"}
    harness = load({"opencode.json": {"agent": {"review": {"description": "Reviews.", "permission": table}}}})
    (agent,) = harness.subagents

    verdicts = [agent.decide(harness.policy, "Bash", {"command": line}) for line in ("git diff", "ls", "rm a")]

    assert [verdict and verdict.action for verdict in verdicts] == [None, "ask", "deny"]
    copy = export(harness, "claude").files[".claude/agents/review.md"].decode()
    assert front_matter(copy)[0]["disallowedTools"] == "Bash, WebFetch"


@pytest.mark.parametrize("setting", ['disabled_tools = ["wipe"]', 'enabled_tools = ["select"]'])
def test_a_tool_that_codex_switches_off_is_off_everywhere(load, setting):
    harness = load({".codex/config.toml": f'[mcp_servers.db]\ncommand = "db"\n{setting}\n'})

    files = export(harness, *AGENTS).files

    assert [harness.policy.denies_outright(f"mcp__db__{tool}") for tool in ("wipe", "select")] == [True, False]
    assert json.loads(files[".claude/settings.json"])["permissions"]["deny"] in (["mcp__db__wipe"], ["mcp__db"])
    assert [opencode_answer(files["opencode.json"], f"db_{tool}", "*") for tool in ("wipe", "select")] == [
        "deny",
        "allow",
    ]


def test_a_denied_tool_is_switched_off_in_codex(load):
    files = {
        ".mcp.json": {"mcpServers": {"db": {"command": "db"}}},
        ".codex/config.toml": '[mcp_servers.own]\nurl = "u"\n',
    }
    harness = load(files | {"snaffle.toml": rules(deny=["mcp__db__wipe", "mcp__own__drop_*"])})

    servers = tomllib.loads(export(harness, "codex").files[".codex/config.toml"].decode())["mcp_servers"]

    assert (servers["db"]["disabled_tools"], servers["own"]["enabled"]) == (["wipe"], False)


def test_a_hooks_condition_and_arguments_are_kept(load):
    hook = {
        "type": "command",
        "if": "Bash(git push *)",
        "command": "printf",
        "args": ["%s|", "a $HOME `id`", 'say "x"'],
    }
    harness = load({".claude/settings.json": {"hooks": {"PreToolUse": [{"hooks": [hook]}]}}})
    copy = json.loads(export(harness, "codex").files[".codex/hooks.json"])["hooks"]["PreToolUse"][0]["hooks"][0]

    for line, printed in (("cd a && git push origin", 'a $HOME `id`|say "x"|'), ("git status", "")):
        event = json.dumps({"tool_name": "Bash", "tool_input": {"command": line}})
        done = subprocess.run(["sh", "-c", copy["command"]], input=event, capture_output=True, text=True, check=True)
        assert done.stdout == printed
        assert harness.hooks[0].applies(harness.policy, "Bash", {"command": line}) == bool(printed)


def test_what_the_user_keeps_in_step_by_hand_is_not_doubled(load):
    def hooks(matcher, command):
        return {"hooks": {"PostToolUse": [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}

    text = "# {0}.md\n\nGuidance for {1}.\n\n## Style\n\n- Use tabs in every file.\n- Keep functions short.\n"
    files = {
        "CLAUDE.md": text.format("CLAUDE", "Claude Code") + "- Name things plainly.\n",
        "AGENTS.md": text.format("AGENTS", "Codex"),
        ".claude/settings.json": hooks("Edit|Write", '"$CLAUDE_PROJECT_DIR"/.claude/hooks/tidy.sh'),
        ".codex/hooks.json": hooks("apply_patch", ".codex/hooks/tidy.sh"),
    }

    written = export(load(files), "claude", "codex").files

    assert sorted(written) == [".snaffle/sync.json", "AGENTS.override.md"]
    assert [written["AGENTS.override.md"].count(words) for words in (b"Use tabs", b"plainly")] == [1, 1]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_private_workspace_gets_everything_but_the_guards(load, write, home, agent):
    write({home / ".claude/CLAUDE.md": "Personal words.", home / ".claude/skills/own/SKILL.md": "Own skill."})
    hooks = {"hooks": {"Stop": [{"hooks": [{"command": "guarded"}]}]}}
    harness = load(
        {
            "snaffle.toml": rules(deny=["Bash(guarded *)"]) + '[tools.descriptions]\nBash = "Tool words."\n',
            ".claude/settings.json": hooks | {"permissions": {"deny": ["Bash(guarded)"]}},
            ".codex/hooks.json": hooks,
            ".codex/rules/a.rules": 'prefix_rule(pattern = ["guarded"], decision = "prompt")',
            ".snaffle/scripts/count.py": '"""Script words."""',
            ".snaffle/examples/a.md": "## Task\nAdd.\n## Reply\nExample words.",
        }
    )

    result = export(harness.edited(export(harness, *AGENTS).files), agent, guards=False, personal=True)

    files = {**harness.files, **export(harness, *AGENTS).files, **result.files}
    seen = {
        p: c for p, c in files.items() if p not in result.removed and not p.startswith(("~", ".snaffle", "snaffle"))
    }
    assert b"guarded" not in b"".join(seen.values())
    told = seen["CLAUDE.md" if agent == "claude" else "AGENTS.md"].decode()
    assert all(f"{kind} words." in told for kind in ("Personal", "Tool", "Script", "Example"))
    assert b"Own skill." in seen[f"{'.claude' if agent == 'claude' else '.agents'}/skills/own/SKILL.md"]


def test_odd_values_that_load_are_exported_too(load):
    settings = rules(deny=["mcp__db__wipe"]) + '[[hooks]]\nevent = "Stop"\ncommand = "true"\ntimeout = inf\n'
    harness = load(
        {"snaffle.toml": settings, ".codex/config.toml": '[mcp_servers.db]\ncommand = "db"\ndisabled_tools = 5'}
    )

    files = export(harness, *AGENTS).files

    assert "wipe" in tomllib.loads(files[".codex/config.toml"].decode())["mcp_servers"]["db"]["disabled_tools"]
    assert json.loads(files[".codex/hooks.json"])["hooks"]["Stop"][0]["hooks"][0]["timeout"] > 86_400
