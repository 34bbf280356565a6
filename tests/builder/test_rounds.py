import json
import threading

import pytest
from builder.crew import SECRET_THOUGHT, put

SHOWS = {"criteria": ["It says right."]}
READS = [{"steps": [{"do": "run", "on": "cat a.txt", "text": "right"}]}]


def statuses(done):
    return {task["id"]: task["status"] for task in done.json["tasks"]}


def test_a_task_with_only_a_check_needs_no_evaluator(plan, build, crew, git, commit):
    commit({".gitignore": "*.log\n"})
    plan(a=None, b={"after": ["a"], "check": "test -x run.sh", "files": {"given.txt": "given"}})
    crew.work["b"] = ["echo x > run.sh; chmod +x run.sh; echo noise > b.log; rm README.md; echo x > task_list.json"]

    done = build()

    assert statuses(done) == {"a": "done", "b": "done"}
    assert [crew.part(each)[0] for each in crew.seen] == ["generator"] * 2
    assert git("ls-tree", "--name-only", "snaffle/build").split() == [".gitignore", "a.txt", "given.txt", "run.sh"]
    assert f"a: {SECRET_THOUGHT}" in crew.prompts("generator", "b")[0]
    assert SECRET_THOUGHT not in git("log", "snaffle/build")


def test_independent_tasks_run_side_by_side_and_a_conflict_goes_back(plan, build, crew, model, git):
    plan(a={"check": "grep -q ^a README.md"}, b={"check": "grep -q ^b README.md"})
    for name in "ab":
        crew.work[name] = [f"echo {name} >> README.md", "true", "sed -i '/^[<=>]/d' README.md"]
    both = threading.Barrier(2)

    def meeting(request):
        if not request.step and "conflicts" not in request.task and "earlier attempt" not in request.task:
            both.wait(60)
        return crew(request)

    model.script = meeting

    done = build()

    assert done.status == 0, done.stderr
    assert sorted(git("show", "snaffle/build:README.md").splitlines()) == ["A project.", "a", "b"]
    _, conflicted, unmended = max((crew.prompts("generator", name) for name in "ab"), key=len)
    assert "remove the markers in:\nREADME.md" in conflicted and "No conflict is left" in unmended


def test_after_three_rounds_a_task_waits_and_the_others_go_on(plan, build, crew, snaffle, git):
    plan(a=SHOWS, b={"after": ["a"], "check": "true"}, c=None)
    crew.checks["a"] = READS

    done = build()

    assert (done.status, statuses(done)) == (1, {"a": "waiting", "b": "blocked", "c": "done"})
    assert len(crew.prompts("generator", "a")) == 3
    assert build().json == done.json

    crew.work["a"] = ["echo right > a.txt"]
    assert snaffle("approvals", "refuse", done.json["tasks"][0]["request"], "--reason", "Say right.").status == 0
    assert build().json["status"] == "done"
    assert "Say right." in crew.prompts("generator", "a")[3]


def test_a_person_can_take_a_task_as_it_is(plan, build, crew, snaffle, commit):
    commit({"snaffle.toml": "[build]\nrounds = 1\n[budget]\nattempts = 1\n"})
    plan(a={"check": "false"}, b={"after": ["a"], "check": "test -s a.txt"})

    snaffle("approvals", "approve", build().json["tasks"][0]["request"])

    assert statuses(build()) == {"a": "done", "b": "done"}


def test_editing_a_waiting_task_gives_it_new_rounds(plan, build, crew, snaffle, commit):
    commit({"snaffle.toml": "[build]\nrounds = 1\n"})
    plan(a={"check": "false"})
    assert build().status == 1

    plan(a=None)

    assert build().status == 0
    assert "high risk" not in snaffle("approvals").stdout


@pytest.mark.parametrize(
    "evaluator",
    [
        "echo All criteria pass.",
        [{"steps": [{"do": "run", "on": "true"}]}],
        [{"steps": [{"do": "run", "on": "true", "status": 0}], "objection": "It looks wrong."}],
        put(".snaffle/build/checks.json", json.dumps({"checks": [{"criterion": 1, **READS[0]}]}))
        + "; echo right | tee a.txt",
    ],
    ids=["no check", "a check that expects nothing", "an objection", "it mends the code"],
)
def test_without_evidence_nothing_passes(plan, build, crew, commit, git, evaluator):
    commit({"snaffle.toml": "[build]\nrounds = 1\n"})
    plan(a=SHOWS)
    crew.checks["a"] = evaluator

    assert statuses(build()) == {"a": "waiting"}
    assert git("rev-parse", "snaffle/build") == git("rev-parse", "main")


def test_the_generator_cannot_change_the_criteria_or_write_the_checks(plan, build, crew, commit):
    commit({"snaffle.toml": "[build]\nrounds = 1\n"})
    plan(a=SHOWS)
    passing = json.dumps({"checks": [{"criterion": 1, "steps": [{"do": "run", "on": "true", "status": 0}]}]})
    crew.work["a"] = [f"sed -i s/right/left/ .snaffle/build/*.json; {put('.snaffle/build/checks.json', passing)}"]
    crew.checks["a"] = "true"

    assert statuses(build()) == {"a": "waiting"}
    assert "1. It says right." in crew.prompts("evaluator", "a")[0]


def test_the_evaluator_can_try_its_checks_and_each_starts_fresh(plan, build, crew, model):
    plan(a={"criteria": ["One.", "Two."]})
    once = {"steps": [{"do": "run", "on": "test ! -e used && touch used && cat a.txt", "text": "a"}]}
    crew.checks["a"] = put(
        ".snaffle/build/checks.json", json.dumps({"checks": [{"criterion": n, **once} for n in (1, 2)]})
    )
    crew.checks["a"] += "; sh .snaffle/build/try.sh"

    assert build().status == 0
    assert "Criterion 1 passes" in model.requests[-1].last


def test_the_prompt_does_not_grow_with_the_plan(plan, build, crew):
    plan(**{f"t{n}": {"after": [f"t{n - 1}"] * (n > 1), "check": "test -s t1.txt"} for n in range(1, 51)})

    assert build().status == 0

    fifth, last = (len(crew.seen[number - 1].text) for number in (5, 50))
    assert last <= 1.05 * fifth


def test_one_budget_covers_the_build_and_the_same_command_resumes_it(plan, build, model):
    plan(a=None, b=None, c=None)

    stopped = build("--budget", "3calls")
    assert (stopped.status, stopped.json["status"], len(model.requests)) == (1, "over_budget", 3)

    assert (build().json["status"], len(model.requests)) == ("done", 6)


def test_the_plan_can_be_edited_between_tasks(plan, build, crew, model):
    plan(a=None)

    def editing(request):
        plan(a=None, b=None)
        return crew(request)

    model.script = editing

    assert statuses(build()) == {"a": "done", "b": "done"}


def test_commit_sensors_see_the_builds_branch_and_its_changes(plan, build, commit):
    run = "git branch --show-current | grep -q snaffle/ && ! git diff --cached | grep -q '^+b$'"
    commit({"snaffle.toml": f'[build]\nrounds = 1\n[[sensors]]\nname = "s"\nwhen = "commit"\nrun = "{run}"\n'})
    plan(a=None, b=None)

    assert statuses(build()) == {"a": "done", "b": "waiting"}


def test_a_roles_prompt_is_part_of_the_harness(plan, build, crew, snaffle, project, commit):
    assert snaffle("build", "--write-prompts").status == 0
    file = ".claude/commands/build-generator.md"
    commit({file: (project / file).read_text().replace("$ARGUMENTS", "Use tabs.\n\n$ARGUMENTS")})
    plan(a=None)

    assert build().status == 0
    assert "Use tabs.\n\nYour task:\na is" in crew.prompts("generator", "a")[0]
    assert snaffle("lint").status == 0


def test_an_app_that_never_starts_is_named_with_its_own_words(plan, build, crew, commit, bubblewrap):
    commit({"snaffle.toml": "[build]\nrounds = 1\n"})
    plan(a=SHOWS)
    crew.checks["a"] = [{"serve": "python3 app.py", "steps": [{"do": "request", "on": "/", "status": 200}]}]

    done = build()

    assert done.status == 1 and "The app never started" in done.stderr and "can't open file" in done.stderr


def test_a_missing_browser_stops_the_build_and_blames_no_task(plan, build, crew, monkeypatch, bubblewrap):
    monkeypatch.setenv("SNAFFLE_BROWSER", "no-such-browser")
    plan(a=SHOWS)
    crew.checks["a"] = [{"serve": "true", "steps": [{"do": "see", "text": "right"}]}]

    done = build()

    assert done.status == 2 and "Install Chromium" in done.stderr
    assert len(crew.prompts("generator", "a")) == 1
