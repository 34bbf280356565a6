import json

import pytest

from snaffle.setup.lint import lint

SETTINGS = ".claude/settings.json"
KEY = "ghp_" + "a1B2" * 9
SKILL = ".claude/skills/ship/SKILL.md"


@pytest.fixture
def checks(project, write):
    def run(files):
        write({name: text if isinstance(text, str) else json.dumps(text, indent=1) for name, text in files.items()})
        return [finding.check for finding in lint(project)]

    return run


def hook(command, event="PostToolUse", matcher="Edit"):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}


@pytest.mark.parametrize(
    ("permissions", "check"),
    [
        ({"deny": ["Bahs(rm *)"]}, "dead-rule"),
        ({"deny": ["Bash(git push.*--force)"]}, "dead-rule"),
        ({"deny": ["Read(*.{pem,key})"]}, "dead-rule"),
        ({"deny": ["Read(/etc/passwd)"]}, "dead-rule"),
        ({"deny": ["Read(!.env.example)"]}, "dead-rule"),
        ({"deny": ["mcp__db__query(DROP *)"]}, "dead-rule"),
        ({"allow": ["Bash(cd web && npm test *)"]}, "dead-rule"),
        ({"allow": ["Bash(git push origin:*)"], "ask": ["Bash(git push *)"]}, "shadowed-rule"),
        ({"allow": ["Edit(secrets/*.txt)"], "deny": ["Read(secrets/**)"]}, "shadowed-rule"),
        ({"ask": ["mcp__db__drop"], "deny": ["mcp__db"]}, "shadowed-rule"),
        ({"allow": ["WebFetch(domain:a.example.com)"], "deny": ["WebFetch(domain:*.example.com)"]}, "shadowed-rule"),
        ({"allow": ["Bash(ls)", "Bash(ls)"]}, "shadowed-rule"),
        *(({"allow": [rule]}, "allows-anything") for rule in ("Bash", "Bash(*)", "Bash(python3:*)", "Read(~/**)")),
        *(({"allow": [f"Bash({program} *)"]}, "allows-anything") for program in ("bash -c", "uv run", "xargs", "env")),
    ],
)
def test_a_faulty_rule_is_found(checks, permissions, check):
    assert checks({SETTINGS: {"permissions": permissions}}) == [check]


def test_sound_rules_are_left_alone(checks):
    allow = ["Bash(git push *)", "Bash(python -m pytest *)", "Bash(npm run *)", "Read", "Edit(*.md)", "mcp__db", "LSP"]
    deny = ["Bash(git push --force*)", "Bash(curl * | sh)", "Bash(mkfs.*)", "Read(.env.*)", "Edit(/*.md)"]

    assert checks({SETTINGS: {"permissions": {"allow": allow, "deny": deny}, "env": {"A": "b"}}}) == []


def test_dead_paths_and_commands_are_found_with_their_lines(project, write):
    text = "See `src/gone.py` and [this](docs/gone.md).\nRun `npm run tset`.\n```sh\nmake ship\n./gone/x.sh\n```"
    write({"AGENTS.md": text, "package.json": '{"scripts": {"test": "a"}}', "Makefile": "all:\n"})

    found = lint(project)

    assert [(each.line, each.check.removeprefix("dead-")) for each in found] == [
        *((1, "path"), (1, "path"), (2, "command"), (4, "command"), (5, "path"))
    ]
    assert 'Did you mean "test"?' in found[2].message


def test_what_only_looks_like_a_dead_path_is_left_alone(checks):
    text = (
        "Code is in `src/app/`; start at `app/main.py:10` or `main.py`. Builds land in `dist/app.js`.\n"
        "Rebase on `origin/main`, send `application/json`, import `@scope/a` or `github.com/a/b.git`.\n"
        "Never create `notes/todo.md`. Tests are `tests/test_<name>.py`. See [it](https://example.com/a.md).\n"
        "Run `make all`.\n```console\n$ git status\nnothing to commit\n```\n```python\nmake nothing\n```\n"
    )

    assert checks({"AGENTS.md": text, "src/app/main.py": "", ".gitignore": "dist/", "Makefile": "all: a\n"}) == []


def test_files_past_codexs_cap_are_found_alone_and_together(checks):
    assert checks({"AGENTS.md": "word " * 4000, "api/AGENTS.md": "more " * 4000}) == ["size"]
    assert checks({".codex/config.toml": "project_doc_max_bytes = 65536"}) == []
    assert checks({"AGENTS.md": "word " * 14000}) == ["size"]


def test_a_name_counts_as_a_path_when_git_removed_it_or_a_file_nearly_has_it(project, write, git):
    write({"core/old_store.go": "", "core/session-state.go": "", "assets/a.png": ""})
    git("add", "-A")
    git("commit", "-m", "first")
    git("rm", "-r", "core/old_store.go", "assets")
    git("commit", "-m", "second")
    text = (
        "`old_store.go`\n`session_state.go`\n`assets/`\n`user.go`, `posts/a/index.html`, `desktop.ini`\n`old_store.go`"
    )
    write({"AGENTS.md": f"{text}\n```sh\nnot-on-this-machine a\n```", "tests/fixtures/a/AGENTS.md": "`src/gone.py`"})

    found = lint(project)

    assert [each.line for each in found] == [1, 2, 3]
    assert "Did you mean core/session-state.go?" in found[1].message


def test_what_is_true_only_of_the_merged_view_is_no_finding(checks):
    files = {
        SETTINGS: {"permissions": {"allow": ["Bash(git push *)", "Bash(uv run twine *)"], "deny": ["Bash(twine *)"]}},
        "opencode.json": {"permission": {"bash": {"*": "allow", "git push *": "deny"}}},
        ".claude/commands/ship.md": "Ship it.",
        ".opencode/commands/ship.md": "Ship it now.",
    }
    assert checks(files) == []


def test_a_misnamed_file_is_found(checks):
    assert checks({"AGENT.md": "Use tabs.", ".claude/command/ship.md": "Ship."}) == ["load", "load"]


@pytest.mark.parametrize(
    "text",
    [
        "No front matter.",
        "---\nname: other\ndescription: Ship.\n---\nGo.",
        "---\ndescription: Ship.\nargument-hint: [a] [b]\n---\nGo.",
        "---\ndescription: Ship.\n---\n",
        "---\ndescription: Ship.\n---\nRun `python scripts/gone.py`.",
        f"---\ndescription: {'long ' * 300}\n---\nGo.",
    ],
)
def test_a_broken_skill_is_found(checks, text):
    assert checks({SKILL: text, "opencode.json": "{}"}) == ["skill"]


@pytest.mark.parametrize(
    "files",
    [
        {SETTINGS: hook('ruff check "$CLAUDE_TOOL_INPUT_FILE_PATH"')},
        {".codex/hooks.json": hook('cd "$CLAUDE_PROJECT_DIR" && make')},
        {SETTINGS: hook("python ci/a.py"), "ci/a.py": 'import os\nos.environ["CLAUDE_FILE_PATHS"]'},
        {SETTINGS: hook("$CLAUDE_PROJECT_DIR/ci/gone.sh")},
        {SETTINGS: hook("true", matcher="Bash(git commit*)")},
        {SETTINGS: hook("true", event="PreTooluse")},
    ],
)
def test_a_broken_hook_is_found(checks, files):
    assert checks(files) == ["hook"]


def test_sound_hooks_and_skills_are_left_alone(checks):
    files = {
        SETTINGS: hook('FILE=$(jq -r .a); cd "$CLAUDE_PROJECT_DIR"; python -m ruff "$FILE" ${CLAUDE_X:-a}'),
        "snaffle.toml": '[[hooks]]\nevent = "PostToolUse"\ncommand = "ruff check $CLAUDE_TOOL_INPUT_FILE_PATH"',
        SKILL: "---\nname: ship\ndescription: Ship.\n---\nRun `scripts/a.py`; see [more](scripts/).",
        ".claude/skills/ship/scripts/a.py": "",
    }

    assert checks(files) == []


def test_secrets_are_found_and_never_printed(snaffle, write):
    plain = "9f8e7d6c5b4a39281706f5e4"
    servers = {"a": {"command": "a", "env": {"API_TOKEN": plain, "B_KEY": "${B_KEY}", "C_KEY": "sk-" + "x" * 30}}}
    rules = {"allow": [f"Bash(curl -H 'Authorization: Bearer {plain}' {KEY})"], "deny": ["Bash(curl *)"]}
    write({".mcp.json": json.dumps({"mcpServers": servers}, indent=1), SETTINGS: json.dumps({"permissions": rules})})

    result = snaffle("lint", "--json")

    assert result.status == 1
    assert [each["check"] for each in result.json["findings"]] == ["secret", "shadowed-rule", "secret"]
    assert plain not in result.stdout and KEY not in result.stdout


def test_the_home_folder_counts_only_on_request(project, home):
    (home / ".claude").mkdir()
    (home / SETTINGS).write_text('{"permissions": {"allow": ["Bash"]}}')

    assert lint(project) == []
    assert [finding.path for finding in lint(project, user=True)] == [f"~/{SETTINGS}"]


def test_lint_exits_0_when_clean_and_2_when_the_harness_does_not_load(snaffle, write):
    assert snaffle("lint").status == 0
    write({"snaffle.toml": f'[permissions]\ndeny = ["Bash({KEY}"]'})

    result = snaffle("lint")

    assert result.status == 2
    assert "snaffle.toml:2" in result.stderr and KEY not in result.stderr


def test_a_link_to_what_a_nested_gitignore_covers_is_not_dead(checks):
    files = {"web/.gitignore": "[z-a]\nreport.md\n", "AGENTS.md": "[Results](web/report.md) [Gone](web/gone.md)"}

    assert checks(files) == ["dead-path"]
