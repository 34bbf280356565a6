import shlex
import subprocess

from scripted import bash


def test_a_run_tells_each_step_as_it_goes_and_no_secret(snaffle, model, write, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2-hunter2-hunter2")
    write({"snaffle.toml": '[permissions]\ndeny = ["Bash(git push *)"]'})
    model.says(bash("echo hunter2-hunter2-hunter2"), bash("git push"))

    done = snaffle("run", "Go.", "--model", "openai:scripted")

    assert "Bash echo " in done.stderr and "hunter2" not in done.stderr
    assert "deny: `git push` is denied" in done.stderr and "No file was changed." in done.stderr
    assert done.stdout == "Done.\n"


def test_the_hint_to_take_a_patch_can_be_pasted(snaffle, model, write, project, monkeypatch, tmp_path):
    monkeypatch.setenv("SNAFFLE_HOME", str(tmp_path / "Zoë's state"))
    write({"snaffle.toml": '[[sensors]]\nname = "no"\nrun = "! test -e a.txt"\non_fail = "deny"'})
    model.says(bash("echo a > a.txt"))

    hint = snaffle("run", "Go.", "--model", "openai:scripted").stderr.partition("To take them: ")[2]

    subprocess.run(shlex.split(hint), cwd=project, check=True)
    assert (project / "a.txt").read_text() == "a\n"
