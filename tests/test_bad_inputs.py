"""Each file that people write, saved in other ways and then damaged at random. BAD_INPUTS sets how many of each."""

import json
import os
import random
from contextlib import suppress

import pytest

from snaffle import Harness, InputError, load_tasks
from snaffle.builder.plan import load_plan
from snaffle.harness.export import export
from snaffle.setup.lint import lint

SAMPLES = {
    "snaffle.toml": '[permissions]\ndeny = ["Bash(rm -rf *)", "Read(données/**)"]\n\n[[sensors]]\nname = "检查"\n'
    'run = "true"\n\n[budget]\ncalls = 5\n',
    ".claude/settings.json": '{\n"permissions": {"ask": ["Edit(é/*)"]},\n"hooks": {"Stop": [{"matcher": "",\n'
    '"hooks": [{"type": "command", "command": "true", "timeout": 3}]}]}\n}\n',
    "opencode.jsonc": '{\n// mine\n"permission": {"bash": {"*": "ask", "git *": "allow"}, "edit": "deny"},\n'
    '"mcp": {"a": {"type": "local", "command": ["a"]}}, "instructions": ["*.txt"],\n}\n',
    ".mcp.json": '{"mcpServers": {"a": {"command": "a",\n"args": ["b"], "env": {"A": "${B}"}}}}\n',
    ".codex/config.toml": '[mcp_servers.a]\ncommand = "a"\nargs = ["b"]\n',
    ".codex/rules/a.rules": 'prefix_rule(\n  pattern = ["git", ["push", "pull"]],\n  decision = "forbidden",\n)\n',
    ".claude/skills/é/SKILL.md": "---\nname: é\ndescription: Use when: правила matter\n---\nRead [this](a.md).\n",
    ".claude/agents/a.md": "---\nname: a\ndescription: Reviews\ntools: Read, Grep\n---\nReview.\n",
    ".cursor/rules/a.mdc": "---\nglobs: *.py, src/**\nalwaysApply: false\n---\nUse tabs.\n",
    "AGENTS.md": "# 规则\nNever run `git push`. See @docs/a.md\n```sh\nmake test\n```\n",
    "tasks.jsonl": '{"id": 1, "instruction": "Läs a.", "files": {"å/a": "1"}, "check": "true", "split": "learn"}\n'
    '{"id": 2, "instruction": "二", "grade_files": {"b": {"base64": "AA=="}}}\n',
    "task_list.json": '{"tasks": [\n{"id": "a", "instruction": "一", "check": "true"},\n'
    '{"instruction": "Два", "after": ["a"], "criteria": ["Ça va."]}]}\n',
    "PLAN.md": "# Plan\n- [ ] Première. Check: `true`\n- [ ] 第二\n  - It works.\n",
}
SAVED = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n{text}\n\n",
    "no last newline": str.rstrip,
}
JUNK = [
    *(bytes([each]) for each in b"\0\xff\r\n\t\"'\\[]{}(),:=*#-@/ "),
    b"null",
    b"1e999",
    b"\\ud800",
    b"\\u0000",
    b"../",
]
VALUES = [None, True, -1, 1e308, "", "\ud800", "\0", "(", [], [[]], [None], {}, {"": {}}]


@pytest.fixture
def project(tmp_path):
    return tmp_path / "mon projet été"


def read(project, name):
    if name == "tasks.jsonl":
        return load_tasks(project / name)
    if name in ("task_list.json", "PLAN.md"):
        return load_plan(project / name).items
    harness = Harness.load(project)
    rules = [(rule.action, rule.text) for rule in harness.rules]
    texts = [each.text.split() for each in harness.instructions]
    parts = harness.skills, harness.subagents, harness.hooks, harness.mcp_servers
    return harness.settings, rules, texts, parts, harness.decide("Bash", {"command": "git push"}).action


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(project, write, name):
    write({name: SAMPLES[name]})
    clean = read(project, name)

    for way, save in SAVED.items():
        write({name: save(SAMPLES[name])})
        assert read(project, name) == clean, way


def damaged(text, chance):
    data = text.encode()
    start = chance.randrange(len(data))
    if chance.random() < 0.4 and (quoted := text.split('"'))[2:]:  # Sound syntax around a value of the wrong kind.
        at = chance.randrange(1, len(quoted), 2)
        return ('"'.join(quoted[:at]) + json.dumps(chance.choice(VALUES)) + '"'.join(quoted[at + 1 :])).encode()
    return data[:start] + chance.choice([b"", *JUNK]) + data[start + chance.choice([0, 0, 1, 5, 30, 999]) :]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_named(project, write, name):
    chance = random.Random(name)
    for _ in range(int(os.environ.get("BAD_INPUTS", "30"))):
        write({name: (content := damaged(SAMPLES[name], chance))})
        try:
            read(project, name)
            lint(project, False)
            harness = Harness.load(project)
            for agent in ("claude", "codex", "opencode"):
                with suppress(InputError):  # It names the file that it would write.
                    export(harness, agent)
        except InputError as error:
            assert name in str(error), content
        except Exception as error:
            error.add_note(repr(content))
            raise


def test_a_rule_pasted_from_a_page_still_matches(project, write):
    write({"snaffle.toml": 'permissions.deny = ["Bash(git\xa0push\u200b *)"]'})

    assert Harness.load(project).decide("Bash", {"command": "git push up"}).action == "deny"


def test_a_keyword_may_be_in_any_case_and_free_text_keeps_its_own(project, write):
    hook = 'hooks = [{event = "stop", command = "Stop"}]'
    alert = 'alerts = [{name = "A", metric = "USD", above = 1, actions = ["Pause"]}]'
    write({"snaffle.toml": f'agent = "Claude"\nbuild.planner.agent = "CODEX"\n{hook}\n{alert}'})

    settings = Harness.load(project).settings

    assert (settings.agent, settings.build.planner.agent) == ("claude", "codex")
    assert (settings.hooks[0].event, settings.hooks[0].command) == ("Stop", "Stop")
    assert (settings.alerts[0].name, settings.alerts[0].metric, settings.alerts[0].actions) == ("A", "usd", ("pause",))


@pytest.mark.parametrize("meant", ["snaffle.toml", "AGENTS.md", ".claude/settings.json"])
def test_a_file_whose_name_is_in_another_case_is_pointed_out(project, write, meant):
    folder, slash, name = meant.rpartition("/")
    write({folder + slash + name.title(): ""})

    assert f"Rename it to {meant}." in Harness.load(project).warnings[0]
