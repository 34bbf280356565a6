import json
import re
import sys

import pytest
from bench import samples
from bench.samples import BARE, HIDDEN, LEAN, save
from scripted import bash

from snaffle import Run
from snaffle.bench import Score, load_benchmark, start
from snaffle.store import Store


def test_every_shape_of_harbor_task_gets_the_reward_of_its_own_script(bench, data, sides, model, project):
    samples.harbor(data)
    learn, *sealed = samples.HARBOR

    scores = bench.scores("harbor", *BARE, *sides([learn], sealed))

    assert {id: (each["base"], each["improved"]) for id, each in scores.items()} == {
        "plain": (0, 1),
        "older": (0.25, 1),
        "nested/empty-toml": (0, 1),
        "separate": (0, 1),
        "steps": (0.5, 1),
    }
    assert not any(HIDDEN in request.text for request in model.requests)
    for file in (project / "out/trajectories").iterdir():
        steps = json.loads(file.read_text())["steps"]
        assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
        acted = next(step for step in steps if "tool_calls" in step)
        assert acted["observation"]["results"][0]["source_call_id"] == acted["tool_calls"][0]["tool_call_id"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo it broke", "wrote no reward"),
        (": > /logs/verifier/reward.txt", "no finite reward"),
        ("echo nan > /logs/verifier/reward.txt", "no finite reward"),
    ],
)
def test_a_missing_reward_is_an_error_and_the_agent_cannot_leave_one(bench, data, office, script, cause):
    save(samples.harbor(data, "plain"), {"plain/tests/test.sh": f"#!/bin/sh\n{script}\n"})
    office.work = "mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt; touch answer.txt"
    bench.run("harbor", *BARE, *LEAN)

    done = bench.judge("harbor")

    assert done.status == 1 and "plain" in done.stdout and cause in done.stdout
    assert cause in bench.report("harbor").json["jobs"][0]["unscored"]["plain"]


def test_an_allowed_host_is_reached_but_never_the_benchmarks_home(bench, data, office, model, adapter):
    adapter("from snaffle.bench.harbor import Harbor\nclass Own(Harbor):\n    homes = ('localhost',)\n")
    samples.harbor(data, "nested/empty-toml")
    allowed, home = (f"{name}:{model.server_port}" for name in ("127.0.0.1", "localhost"))
    office.work = f"curl -s --noproxy '' -o /dev/null -o /dev/null -w '%{{http_code}} ' {allowed} {home}"

    bench.scores("own", *BARE, *LEAN, "--allow-host", allowed, "--allow-host", home)

    assert model.requests[1].last.split() == ["404", "403"]  # The server's own answer, and the proxy's.
    assert bench.report("own").json["network"] == f"{allowed}, {home}; blocked: localhost"


SERVE = "python3 -m http.server 8123 --bind 127.0.0.1 >/dev/null 2>&1 & until {0}; do sleep .1; done"
DETAILED = """cd /logs/verifier; echo '{"a": 0, "b": 0, "c": []}' > reward.json; echo 1 > reward.txt"""
SERVED = "curl -sf 127.0.0.1:8123 >/dev/null"


def test_the_verifier_sees_the_agents_server_and_leaves_nothing_among_its_files(bench, data, office, project):
    test = samples.checker(f"echo {HIDDEN} | tee answer.txt > seen.txt; {SERVED} && ! test -e /tests/planted")
    save(samples.harbor(data, "plain"), {"plain/tests/test.sh": test})
    plant = """python3 -c 'open("/tests/planted", "w")'"""
    office.work = f"{plant} && echo mine > answer.txt; {SERVE.format(SERVED)}"

    assert bench.scores("harbor", *BARE, *LEAN)["plain"]["base"] == 1

    (scored,) = (project / "out/scores").rglob("*.json")
    run = Run.load(Store(), scored.stem)
    assert {each.path: each.after.content for each in run.changes} == {"answer.txt": b"mine\n"}
    assert HIDDEN not in str(run.trace)


def test_check_runs_each_solution_and_names_what_is_ignored_or_cannot_score(bench, data):
    samples.harbor(data)
    changed = {
        "plain/tests/test.sh": samples.checker(SERVED),
        "plain/solution/solve.sh": f"#!/bin/bash\r\n{SERVE.format(SERVED)}\r\n",
        "plain/task.toml": "[environment]\nstorage_mb = 9\ncpus = 2\n[environment.healthcheck]\ncommand = 'true'\n",
        "older/solution/solve.sh": "no-such-program\n",
        "nested/empty-toml/tests/test.sh": "echo it broke\n",
        "separate/tests/test.sh": DETAILED,
        "steps/steps/count/solution/solve.sh": "echo 3 > answer.txt\n",
        "steps/steps/copy/solution/solve.sh": "cp answer.txt copy.txt\n",
    }
    save(data, changed)

    done = bench.check("harbor", *BARE, "--solutions")

    assert done.json["solutions"] == {"plain": 1, "separate": 1, "steps": 1, "older": 0.25, "nested/empty-toml": None}
    broken, low = done.json["problems"]
    assert done.status == 1 and "it broke" in broken and "scores 0.25" in low and "no-such-program" in low
    ignored = re.findall(r"ignores (\S+)", str(done.json["warnings"]))
    assert ignored == ["environment.cpus", "environment.healthcheck", "environment.storage_mb"]


def test_the_search_sees_learn_scores_only_when_told_to(bench, data, sides, model):
    samples.harbor(data, "plain", "older")
    options = (*BARE, *sides(["older"], ["plain"]), "--without", "pattern-editors")

    def editors_saw():
        return [request.last for request in model.requests if request.role == "general editor" and request.step]

    model.script = lambda request, rest=model.script: (
        bash("grep -rh '^|' . --include=*.md")
        if request.role == "general editor" and not request.step
        else rest(request)
    )
    bench.run("harbor", *options, output="blind")
    assert editors_saw() and not re.search(r"0\.25|25 ?%", str(editors_saw()))
    assert bench.scores("harbor", *options, "--no-blind")["older"]["base"] == 0.25
    assert re.search(r"0\.25|25 ?%", str(editors_saw()))


STAND_IN = {
    "harbor/models/task/task.py": """
from types import SimpleNamespace
def Task(folder, disable_verification):
    return SimpleNamespace(folder=folder, config=SimpleNamespace(environment=SimpleNamespace(os="linux")))
""",
    "harbor/models/trial/paths.py": """
from types import SimpleNamespace
def TrialPaths(trial_dir):
    return SimpleNamespace(verifier_dir=trial_dir / "verifier")
""",
    "workbuddy_bench/judge.py": """
import json, os, sys
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
BODY = json.dumps({"model": "dearer", "messages": [{"role": "user", "content": [PICTURE]}]})
ASK = f"curl -s -H 'Authorization: Bearer '$@_API_KEY -d '{BODY}' $@_BASE_URL/chat/completions"
ASK = ASK.replace("@", "WORKBUDDY_VERIFIER_LLM")
class CompositeVerifier:
    def __init__(self, task, trial_paths, environment, verifier_env):
        self.task, self.file, self.environment = task, trial_paths.verifier_dir / "score.json", environment
        self.env = verifier_env
        sys.path.append(task.folder + "/../../shared/verifier")
        import plugin
    async def verify(self):
        print("Chatter is no request.")
        await self.environment.upload_dir(self.task.folder + "/tests", "/tests")
        found = await self.environment.exec("test -e /tests/test.sh && cat answer.txt", cwd="/workspace")
        assert found.stdout == "6\\n"
        variables = (await self.environment.exec("env", env=self.env)).stdout
        assert "real-key" not in variables + str(os.environ)
        if "WEB_BENCH_LLM_JUDGE_MODE" in self.env:
            assert "no_proxy=localhost,127.0.0.1" in variables  # The page under test stays within reach.
            for _ in range(2):
                if "Done." not in (await self.environment.exec(ASK, env=self.env)).stdout:
                    return self.file.write_text('{"reward": 0}')
        scores = {"code": {"tests_passed": 3, "tests_total": 4}, "web": {"overall": 0.9, "reward": 0.6}, "office": {}}
        self.file.write_text(json.dumps(scores[self.task.folder.split("-")[-2]]))
""",
}


@pytest.fixture
def install_workbuddy(model, tmp_path, monkeypatch):
    """A stand-in plays the package, which has the same entry points. The scripted server plays the vision judge."""
    monkeypatch.setenv("SNAFFLE_WORKBUDDY_PYTHON", sys.executable)

    def install():
        monkeypatch.setenv("PYTHONPATH", str(save(tmp_path / "package", STAND_IN)))
        for name, value in {"BASE_URL": f"{model.url}/v1", "API_KEY": "real-key", "MODEL": "eyes"}.items():
            monkeypatch.setenv(f"WORKBUDDY_VERIFIER_LLM_{name}", value)

    return install


def judge_requests(model):
    return [each for each in model.requests if each.body["model"] == "eyes"]


def test_workbuddy_is_scored_by_its_own_package_through_the_sandbox(bench, data, sides, install_workbuddy):
    samples.workbuddy(data)
    assert "verifier is not installed" in bench.check("workbuddy", *BARE).json["problems"][0]
    assert "vision judge" in bench.check("workbuddy", *BARE).json["problems"][1]
    install_workbuddy()

    scores = bench.scores("workbuddy", *BARE, *LEAN, *sides(["sec/count", "web/count", "office/count"], ["code/count"]))

    assert {id: each["base"] for id, each in scores.items()} == {
        "code/count": 0.75,
        "web/count": 0.6,
        "office/count": 0,
        "sec/count": 0,
    }
    job = bench.report("workbuddy").json["jobs"][0]
    assert (job["lines"][0]["runs"], job["tasks"][0]["domain"]) == (3, "code work")
    assert job["notes"] == ["office/count: verifier/score.json holds no score, which WorkBuddy counts as 0"]
    assert bench.judge("workbuddy").status == 0


def test_workbuddys_judge_is_metered_and_its_key_stays_outside_the_sandbox(bench, data, model, install_workbuddy):
    samples.workbuddy(data)
    install_workbuddy()
    assert bench.run("workbuddy", *BARE, *LEAN, "--subset", "web").status == 0

    assert "price of openai:eyes is not known" in bench.judge("workbuddy", "--budget", "1usd").stderr
    stopped = bench.judge("workbuddy", "--budget", "1calls")

    assert stopped.status and "1 calls" in stopped.stderr
    assert bench.report("workbuddy").json["jobs"][0]["unscored"]  # Not the 0 that the verifier would have written.
    (asked,) = judge_requests(model)
    assert asked.headers["authorization"] == "Bearer real-key" and "data:image/png" in str(asked.body)

    judged = bench.judge("workbuddy", "--json").json

    job = bench.report("workbuddy").json["jobs"][0]
    assert judged["usage"]["calls"] == job["judging"]["calls"] == len(judge_requests(model)) - 1 == 2 * judged["runs"]
    assert {each["score"] for each in job["tasks"]} == {0.6}


def test_from_python_a_job_that_is_not_blind_pays_workbuddys_judge_once(bench, data, model, install_workbuddy):
    samples.workbuddy(data)
    install_workbuddy()
    tasks = start.select("workbuddy", data=data, subset="web", engine="none")

    report = start.run(tasks, model="openai:scripted", blind=False, without=("model-editors", "pattern-editors"))
    paid = len(judge_requests(model))
    judged = start.judge("workbuddy")

    assert paid and (judged.errors, judged.usage.calls, judged.folders) == ([], 0, [report.folder])
    assert len(judge_requests(model)) == paid


def test_workbuddy_doubles_the_time_limits(data):
    save(samples.harbor(data, "plain"), {"plain/task.toml": "[agent]\ntimeout_sec = 60\n[verifier]\ntimeout_sec = 9"})

    tasks = [load_benchmark(name).read("sec/plain", data / "plain") for name in ("harbor", "workbuddy", "harbor")]

    limits = [(task.environment.minutes, task.extra["config"].verifier.timeout_sec) for task in tasks]
    assert limits == [(1, 9), (2, 18), (1, 9)]


def test_workbuddys_test_counts_are_put_over_the_largest_total():
    attempts = [Score(value=1, tests=(2, 2)), Score(value=0.5, tests=(4, 8)), Score(value=0)]

    assert load_benchmark("workbuddy").average(attempts) == (2 / 8 + 4 / 8 + 0) / 3
