from pathlib import Path

import pytest

from snaffle.learn.instructions.statements import Ban, Duty, statements
from snaffle.setup.project import Project

REQUIRED = "# App\n\nAlways run `make lint` before committing.\n"
COMMIT = "git add -A && git commit -m 'Run make lint'"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Run `npm test` before every commit.", ["commit npm test"]),
        ("Before committing, always run `cargo fmt` and `cargo clippy`.", ["commit cargo fmt", "commit cargo clippy"]),
        ("**Before pushing:** `go vet ./...` must pass.", ["push go vet ./..."]),
        (
            "## Before a commit (required)\nCI fails if you skip these:\n```sh\njust fmt  # tidy\ntask run lint\n```",
            ["commit just fmt", "commit task run lint"],
        ),
        (
            "Before you open a pull request:\n\n1. `uv run pytest`\n2. Update `NEWS.md`",
            ["pull request uv run pytest", "pull request NEWS.md"],
        ),
        ("After making changes, run `tox`.", ["finish tox"]),
        ("Run `/review` before you commit.", ["commit /review"]),
        ("Read `docs/map.md` at the start of every session.", ["start docs/map.md"]),
        ("Use `pnpm`, not `npm` or `yarn`.", ["Bash(npm *)", "Bash(yarn *)"]),
        ("**Before committing**\n- [ ] `npx tsc --noEmit` passes", ["commit npx tsc --noEmit"]),
        ("Do not run `make all` (it is slow) unless it is needed.", []),
        ("Never run `git stash`.", ["Bash(git stash *)"]),
        ("`npm test` runs the tests.", []),
        ("The hook runs `npm test` before every commit.", []),
        ("If you changed the schema, run `make gen` before committing.", []),
        ("Run `make gen` before committing migrations.", []),
        ("After any change to the API, run `make gen`.", []),
        ("You may run `make test` before committing.", []),
        ("There is no need to run `make test` before committing.", []),
        ("## Before committing\n```sh\nmake gen  # only if protos changed\n# Optional\nmake bench\n```", []),
        ("## Before committing\nFor example:\n```sh\nmake test\n```", []),
        ("## Pre-commit hook\n- `npm test`\n\n## Commands\n```sh\nnpm run dev\n```", []),
        ("Use `pathlib`, not `os.path`.", []),
    ],
)
def test_only_a_plain_order_gets_a_check(text, expected, project):
    checks = [each.check for each in statements("AGENTS.md", text.encode(), Project(project))]

    duties = [f"{each.moment} {each.target}" for each in checks if isinstance(each, Duty)]
    assert duties + [rule for each in checks if isinstance(each, Ban) for rule in each.deny] == expected


def test_a_skipped_step_is_counted_and_becomes_a_sensor(session, learnt, commit):
    commit({"CLAUDE.md": REQUIRED, "Makefile": "lint:\n\truff check\nall: lint\n\ttrue\n"})
    for way in ("make lint", "make all", "ruff check src"):
        session().edits().runs(way).runs(COMMIT)
    session().edits().runs(f"make lint && {COMMIT}").edits().runs("grep lint Makefile").runs(COMMIT)
    session().edits("README.md").runs(COMMIT)
    session("Just commit it, skip the checks.").edits().runs(COMMIT)
    session().edits().calls("Task", subagent_type="checker").runs(COMMIT)
    session().edits().fails(COMMIT, "nothing to commit")

    report = learnt()

    (line,), (edit,) = report.instructions, report.edits
    assert (line.path, line.line, line.status, line.broken, line.occasions) == ("CLAUDE.md", 3, "broken", 1, 5)
    assert 'run = "make lint"' in edit.diff and 'when = "commit"' in edit.diff


def test_a_conversation_is_judged_by_the_instructions_that_its_agent_had_then(session, learnt, commit):
    commit({"Makefile": "lint:\ntest:\n", "CLAUDE.md": "# App\n", "AGENTS.md": "Run `make test` before committing.\n"})
    session().edits().runs(COMMIT)
    commit({"CLAUDE.md": REQUIRED + "\nKeep functions short.\n\nNever run `npm publish`.\n"}, day=1.5)
    session().edits().runs("make lint").runs(COMMIT)

    statuses = {(each.path, each.line): each.status for each in learnt().instructions}

    assert statuses == {
        ("AGENTS.md", 1): "never applied",
        ("CLAUDE.md", 3): "followed",
        ("CLAUDE.md", 5): "can't tell",
        ("CLAUDE.md", 7): "never applied",
    }


def test_a_step_that_a_git_hook_takes_is_not_called_skipped(session, learnt, commit):
    commit({"CLAUDE.md": REQUIRED, "Makefile": "lint:\n", ".husky/pre-commit": "make lint\n"})
    session().edits().runs(COMMIT)

    assert [each.status for each in learnt().instructions] == ["can't tell"]


def test_a_ban_is_broken_by_a_call_and_not_by_a_mention_or_at_the_user_s_word(session, learnt, commit):
    commit({"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "Never run `git stash`.\n"})
    session().runs("echo git stash; git commit -m 'No git stash'").is_refused("git stash")
    session().runs("cd /tmp/other && git status").runs("git -C . stash push")

    report = learnt()

    (line,), (edit,) = report.instructions, report.edits
    assert (line.status, line.broken, line.evidence[0].quote) == ("broken", 1, "git -C . stash push")
    assert 'deny = ["Bash(git stash *)"]' in edit.diff
    assert (edit.backtest.stopped, edit.backtest.let_pass, edit.backtest.wrongly_stopped) == (2, 1, 0)

    session("Stash my changes.").runs("git stash")

    assert learnt().instructions[0].broken == 1


def test_no_part_of_the_report_quotes_a_likely_secret(session, learnt, commit):
    commit({"CLAUDE.md": "Never run `git stash`.\n"})
    talk = session().runs("git stash; echo password=hunter2hunter2").ends()
    talk.says("No, always log in with password=hunter2hunter2 here.").ends()

    report = learnt()

    assert report.instructions[0].evidence and any("always log in" in each.summary for each in report.findings)
    assert not [file.name for file in Path(report.folder).iterdir() if "hunter2" in file.read_text()]


def test_a_step_may_have_been_taken_by_a_tool_or_task_whose_work_is_not_known(session, learnt, commit):
    commit({"CLAUDE.md": "Before committing, run `task run fmt` and `pytest tests`.\n"})
    session().edits().runs("gofmt -w .").runs("pytest -q").runs(COMMIT)
    session().edits().runs("task run check").runs("uv run pytest").runs(COMMIT)

    assert [each.status for each in learnt().instructions] == ["can't tell", "followed"]
