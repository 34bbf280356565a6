"""The search over a group of tasks: what editors see, what is kept, and what it costs."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from scripted import bash

from snaffle import Task
from snaffle.improve import compare
from snaffle.improve import improve as improve_from_python

RIGHT = "wc -l < items.dat > answer.txt"
RULE = 'House rule: each file must end with the line "# checked".'
DOCUMENT = "Every function needs a docstring."


def seen_by(model, role):
    return "\n".join(text for request in model.requests if request.role == role for text in request.texts("tool"))


@pytest.mark.parametrize("blind", [False, True])
def test_editors_read_the_learn_tasks_grades_unless_the_job_is_blind(improve, cast, model, tasks, blind):
    tasks(learn=2, grade="echo The grader is not pleased; false")
    cast.commands["general editor"] = "cat results.md runs/*/grade.txt"

    improve(*(["--blind"] if blind else []))

    assert ("The grader is not pleased" in seen_by(model, "general editor")) is not blind
    assert "| Calls | Tokens | Seconds |" in seen_by(model, "general editor")


def test_editors_read_patches_and_the_project_from_before_the_sealed_tasks(improve, cast, model, write, project):
    def commit(files):
        write(files)
        git = "git init -q; git add -A; git -c user.name=t -c user.email=t@a.test commit -qm a; git rev-parse HEAD"
        return subprocess.check_output(git, shell=True, cwd=project, text=True).strip()

    first = commit({"CONTRIBUTING.md": "OUR-CONVENTION", "lib.py": "x = 1\n", "private.txt": "PRIVATE"})
    later = commit({"fixed.py": "SEALED-FIX", "snaffle.toml": '[permissions]\ndeny = ["Read(private.txt)"]\n'})
    lines = [
        {"instruction": f"Change {n}.", "project_commit": start, "grade": "false", "split": split}
        for n, (start, split) in enumerate([(later, "learn"), (later, "learn"), (first, "sealed")])
    ]
    write({"tasks.jsonl": "\n".join(map(json.dumps, lines))})
    cast.by_default = "echo 'y = 2' >> lib.py"
    cast.commands["general editor"] = (
        "cat repository/* runs/1-*/changes.diff; echo x > repository/lib.py; cat repository/lib.py"
    )

    improve()

    seen = seen_by(model, "general editor")
    assert "OUR-CONVENTION" in seen and "+y = 2" in seen and "SEALED-FIX" not in seen and "PRIVATE" not in seen
    assert (project / "lib.py").read_text() == "x = 1\n"


def test_an_editor_can_run_the_validator(improve, cast, model, tasks):
    tasks(learn=2)
    cast.commands["general editor"] = (
        "mkdir -p harness; echo 'Run .snaffle/scripts/gone.py' > harness/AGENTS.md; sh validate.sh; rm harness/*"
    )

    improve()

    assert "gone.py, which does not exist" in seen_by(model, "general editor")


def test_an_edit_that_mends_one_task_in_five_is_confirmed_by_running_that_task_again(improve, cast, model, tasks):
    tasks(learn=5)
    cast.teaches()
    model.script = lambda seen: (
        bash(RIGHT) if seen.role == "agent" and "list 4" not in seen.task and not seen.step else cast(seen)
    )

    report = improve("--without", "library", "--json").json

    assert [(duel["wins"], duel["losses"], duel["tasks"], duel["kept"]) for duel in report["duels"]] == [
        (5, 0, 5, True)
    ]
    assert (report["runs"]["base"], report["runs"]["candidate"]) == (9, 9)


def test_two_editors_edits_that_fail_alone_are_kept_together(improve, cast, model, tasks):
    tasks(learn=2)
    cast.proposes("mkdir -p harness; echo 'Count.' > harness/AGENTS.md")
    cast.proposes("mkdir -p harness; echo 'Lines.' > harness/AGENTS.md", "domain editor")
    model.script = lambda seen: bash(RIGHT) if "Count.\nLines." in seen.system and not seen.step else cast(seen)

    report = improve("--json").json

    assert [edit["author"] for edit in report["edits"]] == ["general editor", "domain editor"]


def test_a_large_section_that_only_costs_is_cut_but_for_what_it_forbids(improve, model, tasks, write, project):
    tasks(learn=3, sealed=6)
    tour = "## Tour\n\n" + "Look at every folder before you start.\n" * 40 + "\nNever delete items.dat.\n\n"
    write({"AGENTS.md": f"# Lists\n\n{tour}## Counting\n\n" + "Count with wc, as we always have.\n" * 40})

    def script(seen):
        steps = [RIGHT] if "Count with wc" in seen.system else ["echo 0 > answer.txt"]
        steps += ["ls", "pwd"] if "Look at every" in seen.system else []
        return bash(steps[seen.step]) if seen.role == "agent" and seen.step < len(steps) else "Done."

    model.script = script

    done = improve("--margin", 50)

    report, diff = json.loads((project / "out/report.json").read_text()), (project / "out/harness.diff").read_text()
    assert (report["result"], report["adopted"], [edit["name"] for edit in report["edits"]]) == (
        "cheaper",
        True,
        ["Cut Tour"],
    )
    assert "-Look at every" in diff and "-Never delete" not in diff and "Cost in tokens: -50%" in done.stdout


def test_a_small_model_is_shown_runs_that_were_repaired_with_the_graders_words(improve, model, write, project):
    grade = f"""ok=0; echo "expected $RANDOM$RANDOM, got 0"; yes noise | head -c 300000; echo
        echo 'You must use the token ghp_{"aB3x" * 9}'
        tail -1 f.py | grep -qx '# checked' || {{ echo '{RULE}'; ok=1; }}
        grep -q Doc f.py || {{ echo '{DOCUMENT}'; ok=1; }}; exit $ok"""
    lines = [
        {
            "instruction": f"Write function {n}. Save it in f.py.",
            "files": {},
            "check": "python3 f.py",
            "grade": grade,
            "split": "learn",
        }
        for n in "abcd"
    ]
    write({"tasks.jsonl": "\n".join(map(json.dumps, lines)), "snaffle.toml": "small_model = true\n"})

    def script(seen):
        """It follows a rule that it is shown, or that it is asked to follow alone."""
        if "code block" not in seen.system:
            return json.dumps({"tool": "Write", "file_path": "f.py", "content": "def f():\n    pass\n"})
        documented = "def f():\n    '''Doc.'''\n    pass"
        if "# checked" in "".join(seen.texts("assistant")):
            return f"```python\n{documented}\n# checked\n```"
        return f"```python\n{documented if DOCUMENT in seen.last else 'def f():  pass'}\n```"

    model.script = script

    report = improve("--json").json

    diff = (project / "out/harness.diff").read_text()
    assert [edit["name"] for edit in report["edits"]] == ["code blocks", "worked examples"]
    assert "+# checked" in diff and not any(text in diff for text in ("expected", "noise", "token"))
    assert {seen.role for seen in model.requests} == {"agent"}


def test_rules_that_only_a_remedys_runs_get_to_hear_are_learnt(improve, model, write, project):
    grade = f"tail -1 f.py | grep -qx '# checked' || {{ echo '{RULE}'; exit 1; }}"
    task = {"files": {}, "check": "python3 f.py", "grade": grade, "split": "learn"}
    lines = [task | {"instruction": f"Write function {n}. Save it in f.py."} for n in "abcd"]
    write({"tasks.jsonl": "\n".join(map(json.dumps, lines)), "snaffle.toml": "small_model = true\n"})

    def script(seen):
        """It delivers nothing but in a code block, and follows only a rule that it is shown."""
        if "code block" not in seen.system:
            return json.dumps({"tool": "Bash", "command": "false"})
        footer = "# checked\n" if "# checked" in "".join(seen.texts("assistant")) else ""
        return f"```python\ndef f():  pass\n{footer}```"

    model.script = script

    report = improve("--json").json

    assert [edit["name"] for edit in report["edits"]] == ["code blocks", "worked examples"]
    assert "+# checked" in (project / "out/harness.diff").read_text()


def test_a_graders_recurring_complaint_becomes_a_rule_and_its_answers_do_not(improve, model, tasks, project):
    tasks(
        learn=3,
        grade="echo 'The first answer must be 1.'; echo 'You should count lines, not words.'; grep -q lines answer.txt",
    )
    model.script = lambda seen: (
        "Done."
        if seen.step or seen.role != "agent"
        else bash(f"wc items.dat; echo 5 {'lines' if 'count lines' in seen.system else ''} > answer.txt")
    )

    improve()

    added = [line for line in (project / "out/harness.diff").read_text().splitlines() if line.startswith("+")]
    assert added[1:] == ["+You should count lines, not words."]


def test_a_model_that_works_its_tools_gets_no_remedy_for_a_small_one(improve, cast, tasks):
    tasks(learn=2, check="false")
    cast.by_default = RIGHT

    assert "candidate" not in improve("--blind", "--json").json["runs"]


def test_given_edits_and_findings_go_through_the_search(improve, cast, model, tasks, write):
    tasks(learn=2)
    cast.teaches()
    improve("--output", "earlier", "--without", "library")
    write({"earlier/findings.md": "The user keeps saying: count."})
    cast.commands = {"general editor": "cat findings.md"}

    report = improve("--edits", "earlier", "--json").json

    assert [duel["kept"] for duel in report["duels"]] == [True] and "keeps saying" in seen_by(model, "general editor")


PROGRAM = """
import json, os, sys, urllib.request
prompt = open(".snaffle/prompts/triage.md").read()
body = {"messages": [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps({"model": "any", **body}).encode(), headers)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""


def test_a_programs_prompt_is_improved_and_compared_from_python(cast, model, write, project, snaffle, bubblewrap):
    write(
        {
            "app.py": PROGRAM,
            ".snaffle/prompts/triage.md": "Sort the ticket.\n",
            "old/.snaffle/prompts/triage.md": "Sort.\n",
        }
    )
    cast.proposes("grep -q capitals runs/1-*/grade.txt && echo 'Shout.' >> harness/.snaffle/prompts/triage.md")
    model.script = lambda seen: cast(seen) if seen.tools else "BUG" if "Shout." in seen.system else "bug"
    tickets = [Task(f"Ticket {n}", split="learn" if n < 2 else "sealed") for n in range(8)]
    options = {"project": project, "model": "openai:scripted", "agent": "command:python3 app.py"}
    options["score"] = lambda task, run: (run.output.strip().isupper(), "Use capitals")

    report = improve_from_python(tickets, **options)

    assert report.result == "improved" and snaffle("apply").status == 0
    assert (project / ".snaffle/prompts/triage.md").read_text() == "Sort the ticket.\nShout.\n"
    assert compare(tickets, base="old", **options).sealed.wins == 6


def test_under_noise_a_real_edit_is_kept_and_a_placebo_is_not(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import search_errors

    jobs = asyncio.run(search_errors.many(search_errors.today, 20, 0.1, "a real edit and a placebo"))

    assert sum(job["real"] for job in jobs) >= 17 and sum(job["placebo"] for job in jobs) <= 2
    assert max(job["agent"] for job in jobs) <= 4 * 60
