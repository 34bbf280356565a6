import os

import pytest

from snaffle.errors import InputError, SandboxError
from snaffle.sandbox import choose_backend
from snaffle.workspace import agent_commits
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Change, Entry


@pytest.fixture
def backend():
    return choose_backend("auto")


async def test_a_view_is_the_project_as_it_stood_with_files_laid_on_top(write, view, sandbox):
    write({"kept": "old", "gone": "x", "replaced": "old"})
    workspace = view(files={"gone": None, "replaced": b"new", "bin/tool": b"#!/bin/sh\necho ran"})
    write({"kept": "the user's later edit"})

    async with sandbox(workspace) as box:
        assert (await box.run("cat kept replaced; bin/tool; ls")).stdout == "oldnewran\nbin\nkept\nreplaced\n"
    assert workspace.changes() == ()


async def test_a_view_without_the_project_is_empty(write, view, sandbox):
    write({"private": "x"})

    async with sandbox(view(copy_project=False, files={"given": b""})) as box:
        assert (await box.run("ls -A")).stdout == "given\n"


async def test_changes_hold_every_edit_and_no_cache(project, write, sandbox):
    write({"edited": "a", "deleted": "b", "script": "c", "same": "d"})

    async with sandbox() as box:
        await box.run(
            "touch -r edited stamp; printf z > edited; touch -r stamp edited; rm stamp deleted; chmod +x script\n"
            "touch same; ln -s /etc link; mkfifo pipe; git init -q; mkdir __pycache__ node_modules target\n"
            "touch __pycache__/a node_modules/.vite target/CACHEDIR.TAG target/c"
        )

    assert box.workspace.changes() == (
        Change("deleted", Entry(b"b"), None),
        Change("edited", Entry(b"a"), Entry(b"z")),
        Change("link", None, Entry(b"/etc", "link")),
        Change("script", Entry(b"c"), Entry(b"c", "executable")),
    )
    assert (project / "edited").read_text() == "a"


async def test_nothing_is_read_or_written_through_a_link(tmp_path, write, sandbox):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("precious")
    write({"folder/file": "a", "file": "b"})
    async with sandbox() as box:
        await box.run(f"rm -r folder file; ln -s {outside} folder; ln -s {outside}/file file; ln -s {outside} other")

    assert "precious" not in repr(box.workspace.changes())
    box.workspace.apply({"other/file": None, "folder/file": Entry(b"new"), "file": Entry(b"new")})
    assert [change.after.content for change in box.workspace.changes()][:2] == [b"new", b"new"]
    box.workspace.reset()
    box.workspace.remove()
    assert (outside / "file").read_text() == "precious"


@pytest.mark.parametrize("path", ["../out", "/etc/x", ".git/config", "a/.GIT/x", ""])
def test_a_path_that_leaves_the_workspace_is_refused(view, path):
    with pytest.raises(InputError, match="not a file in the workspace"):
        view(files={path: b""})
    with pytest.raises(InputError):
        view().apply({path: Entry(b"")})


async def test_reset_brings_back_the_baseline_even_under_an_open_sandbox(commit, sandbox):
    commit({"a/b": "1", "c": "2"})

    async with sandbox() as box:
        await box.run("rm -r a c; echo x > a; mkdir -p c/d __pycache__; touch c/d/e; git add -A; git commit -m Mess")
        box.workspace.reset()
        after = await box.run("cat a/b c; ls; git status --short; git log --format=%s")

    assert after.stdout == "12a\nc\nWork\n"
    assert box.workspace.changes() == ()


async def test_locked_and_deeply_nested_folders_do_not_stop_the_clean_up(write, sandbox):
    write({"a/b": "1"})
    nest = "import os\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')"
    async with sandbox() as box:
        await box.run("echo 2 > a/b; python3 -; chmod 0 a/b a d/d/d", stdin=nest)

    assert box.workspace.changes() == (Change("a/b", Entry(b"1"), Entry(b"2\n")),)
    box.workspace.remove()
    assert not box.workspace.folder.exists()


def test_only_a_complete_workspace_is_reopened(tmp_path, write, view):
    write({"a": "1", "b": "2"})
    (workspace := view()).apply({"a": Entry(b"3")})

    assert Workspace.open(workspace.folder).changes() == (Change("a", Entry(b"1"), Entry(b"3")),)
    workspace.remove()
    assert not Workspace.exists(workspace.folder)
    with pytest.raises(SandboxError):
        Workspace.open(workspace.folder)


async def test_a_secret_does_not_look_deleted_after_a_kill(write, sandbox, policy):
    write({"salaries": "secret"})

    async with sandbox(policy=policy("Read(salaries)")) as box:
        assert Workspace.open(box.workspace.folder).changes() == ()


def test_a_project_past_the_limit_is_refused_before_any_copy(project, tmp_path, view):
    (project / "huge").touch()
    os.truncate(project / "huge", 2**36)

    with pytest.raises(InputError, match="too big to copy"):
        view()
    assert not list((tmp_path / "state").glob("*/*"))


def test_hiding_the_whole_project_is_refused(project, view):
    with pytest.raises(InputError, match="can't be hidden"):
        view(hidden=[project])


async def test_the_views_git_settings_never_run_on_the_host(tmp_path, commit, git, sandbox):
    commit({"a": "1"})
    trap = f"touch {tmp_path}/ran"

    async with sandbox() as box:
        await box.run(f"git commit --allow-empty -m Mine; git config core.fsmonitor '{trap}'")
        await agent_commits.deliver(box, "agent")
    box.workspace.changes()
    box.workspace.reset()

    assert not (tmp_path / "ran").exists()
    assert "fsmonitor" not in git("config", "--local", "--list")


async def test_commits_return_unaltered_on_a_branch_and_nothing_else_moves(project, commit, git, sandbox):
    commit({"a": "1"})
    git("remote", "add", "origin", "https://ada:token@example.com/repo")

    async with sandbox() as box:
        assert not (await agent_commits.deliver(box, "agent")).branches
        made = await box.run("echo 2 > a; git commit -qam One; git mv a b; git commit -qm Two; git rev-parse HEAD")
        assert (await agent_commits.deliver(box, "agent")).branches
        assert (await agent_commits.deliver(box, "agent")).branches
        assert "token" not in (await box.run("cat .git/config")).stdout
        with pytest.raises(SandboxError, match="already exists"):
            await agent_commits.deliver(box, "main")

    assert git("rev-parse", "agent") == made.stdout
    assert git("log", "--format=%s by %an", "main") == "Work by Ada\n"
    assert (project / "a").read_text() == "1"
    git("fsck", "--strict")


async def test_commits_made_without_hidden_files_join_the_real_history(project, commit, git, view, sandbox, policy):
    commit({"a": "1", "tasks/t": "grader", "rules": "strict"})

    async with sandbox(view(hidden=[project / "tasks"]), policy=policy(protected=("rules",))) as box:
        await box.run("echo 2 > a; git rm -q --cached rules; git add a; git commit -m Mine")
        assert (await agent_commits.deliver(box, "agent")).branches

    assert git("diff", "--name-status", "main", "agent") == "M\ta\n"
    assert git("rev-parse", "agent^") == git("rev-parse", "main")


async def test_the_first_commit_of_a_repository_returns(git, sandbox):
    async with sandbox() as box:
        assert not (await agent_commits.deliver(box, "agent")).branches
        await box.run("touch a; git add a; git commit -m First")
        assert (await agent_commits.deliver(box, "agent")).branches

    assert git("log", "--format=%s", "agent") == "First\n"


@pytest.mark.parametrize("making", ["worktree add --detach", "clone --depth=1 URL", "clone --filter=blob:none URL"])
async def test_worktrees_and_incomplete_clones_have_a_history(project, commit, git, view, sandbox, making):
    git("config", "uploadpack.allowFilter", "true")
    commit({"a": "1"})
    commit({"a": "2"}, "Second")
    git(*(word.replace("URL", project.as_uri()) for word in making.split()), "../other")

    async with sandbox(view(project=project.with_name("other"))) as box:
        result = await box.run("git status --short; git log -1 --format=%s; git commit -q --allow-empty -m Mine")
        assert result.stdout == "Second\n"
        assert (await agent_commits.deliver(box, "agent")).branches
