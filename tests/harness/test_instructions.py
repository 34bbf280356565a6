import os

import pytest

from snaffle.errors import InputError
from snaffle.harness import Harness


def scopes(harness):
    return {part.path: part.globs for part in harness.instructions}


def test_imports_are_relative_to_their_file_and_may_form_a_loop(load):
    harness = load({"CLAUDE.md": "See @a/one.md.", "a/one.md": "@two.md", "a/two.md": "@../CLAUDE.md @one.md"})

    assert list(scopes(harness)) == ["CLAUDE.md", "a/one.md", "a/two.md"]
    assert not harness.warnings


def test_an_at_sign_in_code_or_an_address_imports_nothing(load):
    text = "`@a.md` me@a.md @someone @scope/package\n```sh\n@a.md\n```\n<!-- @a.md -->"
    harness = load({"AGENTS.md": text, "a.md": "no"})

    assert (list(harness.files), harness.warnings) == (["AGENTS.md"], ())


def test_an_import_that_is_missing_or_too_deep_is_reported(load, warned):
    harness = load({"AGENTS.md": "@lost.md @1.md"} | {f"{n}.md": f"@{n + 1}.md" for n in range(1, 8)})

    assert list(scopes(harness))[-1] == "5.md"
    assert warned(harness, "lost.md", "not found") and warned(harness, "6.md", "deep")


def test_a_project_cannot_pull_in_a_private_file(load, project, home, warned):
    (home / "token").write_text("private")
    (home / "tastes.md").write_text("Be brief.")
    (project / "CLAUDE.md").symlink_to(home / "token")

    harness = load({"AGENTS.md": f"@~/token @../home/token @{home}/token @~/tastes.md"})

    assert list(harness.files) == ["AGENTS.md", "~/tastes.md"]
    assert warned(harness, "~/token", "outside the project")


def test_nested_instructions_and_their_imports_apply_to_their_folder(load):
    harness = load({"AGENTS.md": "@all.md", "all.md": "a", "web/CLAUDE.md": "@css.md @../all.md", "web/css.md": "c"})

    assert scopes(harness) == {"AGENTS.md": (), "all.md": (), "web/CLAUDE.md": ("web/**",), "web/css.md": ("web/**",)}


def test_dependencies_and_ignored_folders_are_not_searched(load):
    folders = ["node_modules/x", ".venv/lib", "out", "app/gen", "app/out", "gen", ".claude/worktrees/w"]
    ignores = {".gitignore": "out/\nCLAUDE.local.md\n!\n\\", "app/.gitignore": "gen\n!out/"}

    harness = load({f"{name}/AGENTS.md": name for name in folders} | ignores | {"gen/CLAUDE.local.md": "mine"})

    assert set(scopes(harness)) == {"app/out/AGENTS.md", "gen/AGENTS.md", "gen/CLAUDE.local.md"}


def test_a_linked_file_gives_its_text_once(load, project):
    (project / "CLAUDE.md").symlink_to("AGENTS.md")

    (only,) = load({"AGENTS.md": "\ufeffOne.\r\nTwo.\r\n"}).instructions

    assert (only.path, only.text, only.copies) == ("AGENTS.md", "One.\nTwo.", ("CLAUDE.md",))


@pytest.mark.parametrize(
    ("path", "header", "globs"),
    [
        (".claude/rules/a.md", "paths:\n  - 'ui/*.{js,css}'", ("ui/*.js", "ui/*.css")),
        (".claude/rules/a.md", "paths:\n  - **/*.go\n  - *.mod", ("**/*.go", "*.mod")),
        (".claude/rules/a.md", "", ()),
        (".cursor/rules/a.mdc", "globs: *.c, *.h\nalwaysApply: false", ("*.c", "*.h")),
        (".cursor/rules/a.mdc", "globs: [*.c, *.h]", ("*.c", "*.h")),
        (".cursor/rules/a.mdc", "globs: *.c\nalwaysApply: true", ()),
        (".cursor/rules/a.mdc", "globs:\nalwaysApply: false", (".cursor/rules/a.mdc",)),
    ],
)
def test_a_topic_file_applies_to_the_files_that_it_names(load, path, header, globs):
    (only,) = load({path: f"---\n{header}\n---\nText."}).instructions

    assert (only.text, only.globs) == ("Text.", globs)


def test_settings_files_can_name_more_instructions(load, warned):
    harness = load(
        {
            "opencode.json": {"instructions": ["./guides/**/*.md", "**/STYLE.md", "gone.md", "https://example.com/a"]},
            ".codex/config.toml": 'project_doc_fallback_filenames = ["TEAM.md"]\nproject_doc_max_bytes = 3',
            **{name: name for name in ("guides/a.md", "guides/x/b.md", "guides/c.txt", "TEAM.md", "lib/STYLE.md")},
        }
    )

    assert set(scopes(harness)) == {"guides/a.md", "guides/x/b.md", "TEAM.md", "lib/STYLE.md"}
    assert warned(harness, "gone.md") and warned(harness, "example.com") and warned(harness, "TEAM.md", "first 3")


def test_odd_files_are_reported_and_the_rest_loads(load, project, warned):
    os.mkfifo(project / "CLAUDE.md")
    (project / ".claude/skills").mkdir(parents=True)
    (project / ".claude/skills/loop").symlink_to(".")
    (project / ".claude/skills/lost").symlink_to("nowhere")

    harness = load({"AGENTS.md": b"caf\xe9 @" + b"x" * 5000, "CLAUDE.local.md": b"x" * (5 * 2**20 + 1)})

    assert list(scopes(harness)) == ["AGENTS.md"]
    assert warned(harness, "UTF-8") and warned(harness, "5 MiB") and warned(harness, "skills/lost")


def test_a_missing_folder_is_named(project):
    with pytest.raises(InputError, match="not a folder"):
        Harness.load(project / "nowhere")


@pytest.mark.parametrize("glob", ["[z-a]", "!"])
def test_a_malformed_glob_loses_no_instructions(load, warned, glob):
    topic = f'---\npaths: ["{glob}"]\n---\nBe brief.'

    harness = load({".gitignore": f"{glob}\nout/\n", "out/AGENTS.md": "Built.", ".claude/rules/a.md": topic})

    assert [(part.text, part.globs) for part in harness.instructions] == [("Be brief.", ())]
    assert warned(harness, "not a valid glob")
