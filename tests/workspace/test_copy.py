"""What a copy holds, what comes back from it, and how a large one is used again."""

import os
import tracemalloc

import pytest

from snaffle.errors import InputError
from snaffle.rules import Policy, Rule
from snaffle.sandbox import path_policy
from snaffle.workspace import agent_commits, apply, pool, view
from snaffle.workspace.entry import LARGE
from snaffle.workspace.patch import how_to_take

DATA = "echo data/ > .gitignore; mkdir -p data/old; truncate -s 40M data/raw; echo 1 | tee data/{a,b,old/c} > draft"
KEY = "-----BEGIN PRIVATE KEY-----\n" + "MadeUp01" * 40


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(pool, "LEAST_FILES", 1)
    monkeypatch.setattr(view, "WATCHED_FILES", 1)
    monkeypatch.setattr(path_policy, "MANY_PATHS", 1)


def contents(changes):
    return {path: change.after and change.after.content for path, change in changes.items()}


async def test_secret_files_are_withheld_wherever_they_lie_unless_named(sh, write, agent):
    write({"api/.env": "A=hidden", ".env.test": "A=shown", "deploy": KEY, "conf": "A=hidden", ".npmrc": "x=shown"})
    sh(f"{DATA}; echo hidden > data/old/terraform.tfstate; ln -s conf .envrc; git add -A; git commit -qm Work")

    shown, changes, _ = await agent("grep -rahE 'hidden|shown|MadeUp' . || :; git log -p", secrets=[".env.test"])

    assert "A=shown" in shown and "x=shown" in shown and "hidden" not in shown and "MadeUp" not in shown
    assert not changes


async def test_a_test_that_needs_a_withheld_file_is_told_so(write, copy, inside):
    write({".env": "DATABASE_URL=made-up"})

    async with inside(copy()) as box:
        needing = await box.run("python3 -c 'import os; os.environ[\"DATABASE_URL\"]'")
        other = await box.run("false")

    assert 'allow = ["Read(.env)"]' in needing.stderr and not other.stderr


async def test_all_that_is_done_in_a_large_ignored_folder_comes_back(sh, agent):
    sh(DATA)

    _, changes, delivery = await agent("echo 2 > data/a; rm -r data/b data/old; mkdir data/old; mv draft data/old/d")

    expected = {"data/a": b"2\n", "data/b": None, "data/old/c": None, "data/old/d": b"1\n", "draft": None}
    assert contents(changes) == expected and not delivery.problems


async def test_a_mounted_file_that_the_user_changed_too_is_a_conflict(sh, copy, inside, project, tmp_path):
    sh(DATA)
    async with inside(workspace := copy()) as box:
        await box.run("echo agent >> data/a")
    sh("sleep 0.02; echo mine > data/a")

    assert apply.land(workspace.changes(), project, tmp_path / "runs/one").conflicts == ("data/a",)


async def test_an_open_sandbox_sees_what_snaffle_puts_in_or_takes_out_of_a_mounted_folder(sh, copy, inside):
    sh(DATA)
    async with inside(workspace := copy()) as box:
        await box.run("rm -r data/old; echo 2 > data/new")
        made = workspace.changes()
        workspace.reset()
        assert (await box.run("cat data/old/c data/new")).stdout == "1\n"
        workspace.revert_to(made)
        assert (await box.run("cat data/old/c data/new")).stdout == "2\n"


async def test_an_edit_of_a_dependency_holds_the_run_and_a_cache_does_not(write, agent):
    write({"node_modules/left/index.js": "1", "target/CACHEDIR.TAG": "", "draft": "mine"})

    _, changes, delivery = await agent(
        "mkdir node_modules/.vite; touch node_modules/{.vite/a,left/a.tsbuildinfo} target/b; mv draft target"
    )
    assert contents(changes) == {"draft": None, "target/draft": b"mine"} and not delivery.problems

    _, changes, delivery = await agent("echo 2 > node_modules/left/index.js")
    assert list(changes) == ["node_modules/left/index.js"] and "node_modules/left/index.js" in delivery.problems[0]


@pytest.mark.parametrize("held", [False, True])
async def test_permissions_and_large_files_land_or_wait_in_a_package(held, sh, agent, project, tmp_path):
    sh(f"mkdir app; cd app; echo 1 | tee private note; truncate -s {LARGE + 1} big; git add .; git commit -qm Work")
    package, folder = project / "app", tmp_path / "runs/one"
    line = f"chmod 600 private; echo 2 > note; echo 2 >> big; truncate -s {4 * LARGE} new"

    tracemalloc.start()
    _, changes, _ = await agent(line, project=package)
    if held:
        sh(how_to_take(apply.hold(changes.values(), folder, package)), package)
    else:
        assert apply.land(changes.values(), package, folder).landed
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < LARGE
    assert sh("stat -c %a private; cat note; stat -c %s big new", package).split() == [
        *("600", "2", str(LARGE + 3), str(4 * LARGE))
    ]
    if not held:
        assert apply.undo(package, folder).landed and sh("git status -s; stat -c %a app/private") == "644\n"


async def test_a_package_has_the_whole_repository_and_changes_only_itself(sh, write, copy, inside, project, home):
    write({"web/a": "1\n", "lib/b": "lib\n", "lib/pay": "", "node_modules/dep": "dep\n", ".gitignore": "node_modules"})
    sh("mkdir web/node_modules; ln -s ../../lib web/node_modules/lib; git add -A; git commit -qm Work")
    policy = Policy([Rule.parse("deny", "Read(pay)").replace(base="../")], project / "web", home)

    async with inside(workspace := copy(project=project / "web"), policy=policy) as box:
        read = await box.run("cat node_modules/lib/b ../node_modules/dep; ls ../lib; git log --format=%s")
        wrote = await box.run("echo 2 | tee a ../lib/b; git commit -qam Mine")
        await agent_commits.deliver(box, "run")

    assert read.stdout == "lib\ndep\nb\nWork\n" and "undid changes to ../lib/b" in wrote.stderr
    assert [change.path for change in workspace.changes()] == ["a"] and set(workspace.files) == {"a"}
    assert sh("git diff --name-only main run") == "web/a\n"


async def test_a_large_project_is_copied_once_and_keeps_nothing_of_the_last_run(as_if_large, sh, agent):
    sh("mkdir d e; echo 1 | tee same edited gone d/a e/b; git add -A; git commit -qm One; sleep 0.05")
    mess = "stat -c %i same; rm -r d; mv e d; echo x > edited; mkdir __pycache__; git add -A; git commit -qm Mess"
    inode, changes, _ = await agent(mess)
    assert contents(changes) == {"d/a": None, "d/b": b"1\n", "e/b": None, "edited": b"x\n"}
    sh("git branch -D run; rm -r gone e; echo 2 > e; git add -A; git commit -qm Two; echo 3 > d/a")

    shown, changes, _ = await agent("stat -c %i same; git log --all --format=%s; git status -s; ls; cat edited e d/*")

    assert shown.split() == [inode.strip(), "Two", "One", "M", "d/a", "d", "e", "edited", "same", "1", "2", "3"]
    assert not changes


async def test_a_watched_view_sees_a_write_through_a_second_name(as_if_large, write, agent):
    write({"a": "1"})

    _, changes, _ = await agent("ln a b; echo 2 > b")

    assert contents(changes) == {"a": b"2\n", "b": b"2\n"}


async def test_rules_hold_among_many_paths(as_if_large, write, copy, inside, project, home):
    write({"a/Pay.csv": "x", "vault/b": "x", "ci/check": "1", "open": ""})
    (project / "link").symlink_to("vault")
    rules = [Rule.parse("deny", text) for text in ("Read(P[a-z]y.csv)", "Read(link/**)")]

    async with inside(copy(), policy=Policy(rules, project, home, None, ("ci/check",))) as box:
        result = await box.run("find . -type f | sort; echo 2 > ci/check")

    assert result.stdout == "./ci/check\n./open\n" and "Read-only" in result.stderr


async def test_a_command_is_stopped_at_the_disk_limit(copy, inside):
    async with inside(copy(), disk_mb=2, seconds=20) as box:
        result = await box.run("while :; do head -c 1M /dev/zero >> big; sleep 0.02; done")
        assert "disk limit of 2 MB" in result.stderr and not result.timed_out
        assert not (await box.run("rm big")).status


def test_an_unreadable_file_is_named(write, copy, monkeypatch):
    write({"locked": ""})
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may read anything.

    with pytest.raises(InputError, match="locked can't be read"):
        copy()
