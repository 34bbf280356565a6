"""`improve` on the programs of examples/helpdesk, through to `apply`. The model is scripted."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from integrations.examples import examples
from scripted import bash, call

EXAMPLE = Path(__file__).parents[2] / "examples/helpdesk"
QUEUES = dict(list(csv.reader((EXAMPLE / "tickets.csv").read_text().splitlines()))[1:])
HINT = "Answer with one word."


@pytest.fixture
def helpdesk(project, model):
    """The example as a project. Its model answers in one word only once it is told or shown how."""

    def make(prompt, tickets, learn=1):
        shutil.copytree(EXAMPLE, project, dirs_exist_ok=True)
        rows = [[ticket, queue, "learn" if n < learn else "sealed"] for n, (ticket, queue) in enumerate(QUEUES.items())]
        with (project / "tickets.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["instruction", "expected", "split"], *rows[:tickets]])
        edit = f"echo '{HINT}' >> harness/.snaffle/prompts/{prompt}.md; echo 'It chats: [1.3].' > notes.md"

        def script(request):
            if request.role != "agent":
                return bash(edit) if request.role == "general editor" and not request.step else "Done."
            if request.tools and not request.step:
                return call("list_queues")
            told = HINT in request.system + "".join(request.tools.values()) or "Answer: " in request.system
            return next((queue for ticket, queue in QUEUES.items() if told and ticket in request.task), "Let me see!")

        model.script = script
        return project / f".snaffle/prompts/{prompt}.md"

    return make


def improve(snaffle, command):
    done = snaffle("improve", "tickets.csv", "--agent", f"command:{command}", "--model", "openai:scripted", "--json")
    assert done.status == 0, done.stderr
    return done.json


def test_a_plain_program_gets_a_better_prompt_which_can_be_rolled_back(helpdesk, snaffle, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    prompt = helpdesk("system", 8)
    before = prompt.read_text()

    report = improve(snaffle, "python app.py")

    assert (report["result"], report["sealed"]["base"], report["sealed"]["improved"]) == ("improved", 0, 1)
    assert prompt.read_text() == before
    assert snaffle("apply").status == 0 and HINT in prompt.read_text()
    assert snaffle("rollback").status == 0 and prompt.read_text() == before


def test_a_small_model_is_shown_labelled_examples_from_the_learn_tasks(helpdesk, snaffle, write, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    prompt = helpdesk("system", 5, learn=4)
    write({"snaffle.toml": "small_model = true"})

    assert improve(snaffle, "python app.py")["sealed"]["improved"] == 1

    assert snaffle("apply").status == 0
    shown = [ticket in prompt.read_text() for ticket in QUEUES]
    assert (sum(shown[:4]), any(shown[4:])) == (2, False)


def test_the_docs_test_of_a_prompt_fails_when_it_gets_worse(helpdesk, project, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(project)
    prompt = helpdesk("system", 8)
    prompt.write_text(HINT)
    for command in ("init -b main", "add .", "-c user.name=A -c user.email=a@example.com commit -m Start"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    example = {}
    exec(examples("Improving your own agent")[-1], example)
    test = example["test_the_prompt_is_no_worse_than_on_main"]

    with pytest.raises(pytest.skip.Exception):
        test()
    prompt.write_text(f"{HINT} Be quick.")
    test()
    prompt.write_text("Chat.")
    with pytest.raises(AssertionError):
        test()


def test_a_langgraph_program_gets_a_better_tool_description(helpdesk, snaffle, write, pytestconfig, model):
    python = pytestconfig.rootpath / ".venv-frameworks/bin/python"
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install the frameworks: make test")
    prompt = helpdesk("tools/list_queues", 2)
    write({"snaffle.toml": f'[scope]\nread = ["{python.parents[1]}"]'})

    report = improve(snaffle, f"{python} graph.py")

    assert (report["sealed"]["base"], report["sealed"]["improved"]) == (0, 1)
    assert any("Sending goods back" in request.last for request in model.requests if request.role == "agent")
    assert snaffle("apply").status == 0 and HINT in prompt.read_text()
