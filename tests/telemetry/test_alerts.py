import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from finished import BRIEFING, COUNT, finish
from postgres import database  # noqa: F401
from receivers import until
from scripted import bash

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve.edits.safety_checks import loosenings
from snaffle.oversight.alerts import Alerts, PausedError
from snaffle.run.post_run import check_alerts, require_unpaused
from snaffle.store import Stop, Store
from snaffle.workspace.history import History

GOOD, BAD = "Write the answer.\n", "Write nothing.\n"


def alert(**keys):
    keys = {"name": "errors", "metric": "error_rate", "above": 0.05, "runs": 2} | keys
    return "[[alerts]]\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


@pytest.fixture
def alerts(project):
    return lambda later=0: Alerts(Store(), Harness.load(project), lambda: time.time() + later)


def test_a_bad_harness_trips_the_alert_sends_one_message_and_is_rolled_back(
    run, snaffle, model, write, project, receiver, delivered
):
    settings = "[budget]\nattempts = 1\n" + alert(webhook=receiver.url, actions=["rollback"])
    task = '{"instruction": "Go.", "check": "test -s answer.txt"}'
    write({"AGENTS.md": GOOD, "snaffle.toml": settings, "task.jsonl": task})
    model.script = lambda seen: "Done." if seen.step or BAD.strip() in seen.system else bash("echo 42 > answer.txt")

    def work():
        (project / "answer.txt").unlink(missing_ok=True)
        return run("--task", "task.jsonl")["status"] == "done"

    assert work() and work()
    write({"AGENTS.md": BAD})
    assert not work() and (project / "AGENTS.md").read_text() == BAD
    assert not work() and (project / "AGENTS.md").read_text() == GOOD
    assert snaffle("alerts", "check").status == 1 and work()
    delivered()
    (message,) = receiver.messages
    assert message["state"] == "firing" and "100.0% over 2 runs" in message["text"] and "rolled back" in message["text"]

    assert work()
    delivered()
    assert [(each["state"], each["incident"]) for each in receiver.messages[1:]] == [("over", message["incident"])]
    good, bad = snaffle("alerts", "versions", "--json").json
    assert (good["runs"], good["errors"], bad["runs"], bad["errors"]) == (4, 0, 2, 2)
    assert f"+{BAD}" in snaffle("alerts", "versions", bad["id"][:6]).stdout
    assert snaffle("alerts", "restore", bad["id"][:6]).status == 0 and (project / "AGENTS.md").read_text() == BAD


def test_a_rollback_keeps_the_users_guards_and_work(ended, write, project):
    settings = alert(actions=["rollback"])
    write({"AGENTS.md": "@README.md\n", "README.md": "Old.", "snaffle.toml": settings, ".snaffle/memory/a.md": "A."})
    ended(), ended()
    guards = '# Mine\n[permissions]\ndeny = ["Bash(rm *)"]\n[[sensors]]\nname = "s"\nrun = "sh .snaffle/scripts/s.sh"\n'
    (project / ".snaffle/memory/a.md").unlink()
    write({"AGENTS.md": f"@README.md\n{BAD}", "README.md": "New.", ".claude/skills/x/SKILL.md": "Bad."})
    write({"snaffle.toml": f'model = "openai:worse"\n{guards}{settings}', ".snaffle/scripts/s.sh": "true"})

    ended("failed"), ended("failed")

    files = {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()}
    kept = {"README.md": "New.", "snaffle.toml": guards + settings, ".snaffle/scripts/s.sh": "true"}
    assert files == {"AGENTS.md": "@README.md\n", ".snaffle/memory/a.md": "A."} | kept


def test_a_restore_keeps_the_form_of_the_settings_and_is_one_revision_of_the_history(ended, write, project, snaffle):
    first = '\ufeffmodel = "openai:first"\r\n\r\n# Mine\r\n[permissions]\r\ndeny = []\r\n'
    second = first.replace("first", "second").replace("[]", '["WebFetch"]')
    write({"AGENTS.md": GOOD, "snaffle.toml": first})
    ended()
    version = Harness.load(project).id
    write({"AGENTS.md": BAD, "snaffle.toml": second})

    assert snaffle("alerts", "restore", version, "--json").json["files"] == ["AGENTS.md", "snaffle.toml"]

    assert (project / "snaffle.toml").read_bytes().decode() == second.replace("second", "first")
    assert "Nothing to restore" in snaffle("alerts", "restore", version).stdout
    history = History(Store().folder, project)
    [revision] = history.list("rollback")
    history.undo(revision.id)
    assert [(project / name).read_bytes().decode() for name in ("AGENTS.md", "snaffle.toml")] == [BAD, second]


def test_a_rollback_takes_an_apply_out_whole(ended, write, project, snaffle):
    write({"AGENTS.md": GOOD, "snaffle.toml": alert(actions=["rollback"])})
    before = Harness.load(project)
    ended(), ended()
    finish(project, [COUNT, BRIEFING])
    assert snaffle("apply", "--allow-unsandboxed").status == 0 and Harness.load(project).hooks

    ended("failed"), ended("failed")

    assert Harness.load(project) == before and snaffle("rollback", "--list", "--json").json == []


def test_without_a_good_version_nothing_is_rolled_back(ended, write, project, alerts):
    write({"AGENTS.md": GOOD, "snaffle.toml": alert(actions=["rollback"])})
    ended()
    write({"AGENTS.md": BAD})

    ended("failed"), ended("failed")

    assert "not rolled back: no other version" in str(alerts().firing()["errors"])
    assert (project / "AGENTS.md").read_text() == BAD


def test_an_outage_an_interruption_or_a_job_is_no_fault_of_the_harness(ended, write, alerts):
    write({"snaffle.toml": alert(actions=["rollback"]) + alert(name="any")})
    for _ in range(2):
        ended("failed", stop=Stop("interrupted", "", 0)), ended("failed", role="base")
    assert not alerts().firing()

    for _ in range(2):
        ended("failed", stop=Stop("provider", "", 0, 0))

    assert list(alerts().firing()) == ["any"]


def test_an_alert_fires_once_for_an_incident_and_again_for_the_next(database, ended, write, alerts):  # noqa: F811
    write({"snaffle.toml": alert(metric="latency_ms", above=5000, minutes=10)})
    ended(seconds=60, ago=700), ended(seconds=4), ended(seconds=5)
    assert alerts().states()[0].value == pytest.approx(4500) and not alerts().history()

    ended(seconds=9, after=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.check(str), [alerts() for _ in range(4)]))
    ended(seconds=9), ended(seconds=9)
    (incident,) = alerts().history()
    assert not incident.closed and "6,000 ms over 3 runs" in incident.text

    ended(seconds=1), ended(seconds=0.5), ended(seconds=1)
    assert [bool(each.closed) for each in alerts().history()] == [True]
    ended(seconds=20)
    assert [bool(each.closed) for each in alerts().history()] == [False, True]


def test_a_pause_holds_until_a_person_ends_it(ended, write, snaffle, run, model, alerts):
    write({"snaffle.toml": alert(actions=["pause"])})
    ended("failed"), ended("over_budget")
    assert not alerts(later=86_400).check(str)

    refused = snaffle("run", "Go.", "--model", "openai:scripted")

    assert refused.status == 1 and "snaffle alerts resolve errors" in refused.stderr and not model.requests
    assert "FIRING" in snaffle("alerts").stdout and snaffle("alerts", "resolve", "other").status == 2
    assert snaffle("alerts", "resolve", "errors").status == 0 and run()["status"] == "done" and not alerts().firing()


def test_a_pause_on_spending_counts_jobs_and_ends_with_the_window_or_the_alert(ended, write, alerts, project):
    write({"snaffle.toml": alert(metric="usd", above=1, actions=["pause"])})
    ended(usd=0.8, role="base"), ended(usd=0.3)
    with pytest.raises(PausedError, match=r"\$1.10"):
        require_unpaused(Store(), Harness.load(project))

    assert "Runs can start again" in str(alerts(later=3601).check(str)[0])

    assert check_alerts(Store(), Harness.load(project)) and alerts().firing()
    write({"snaffle.toml": ""})
    require_unpaused(Store(), Harness.load(project))


def test_tightened_trust_makes_every_call_ask_and_the_agent_cannot_lift_it(ended, write, run, model, snaffle):
    write({"snaffle.toml": alert(actions=["tighten"])})
    ended("failed"), ended("failed")
    model.says(bash("snaffle alerts resolve errors"), bash("ls"), bash("ls"))

    held = run()

    assert held["status"] == "needs_human" and 'The alert "errors" is firing' in held["reason"]
    assert held["verdicts"][0]["source"] == "self-approval"
    assert snaffle("alerts", "resolve", "errors").status == 0 and run()["status"] == "done"


def test_a_webhook_that_is_down_is_retried_in_order_and_holds_nothing_up(closed, ended, write, alerts, delivered):
    write({"snaffle.toml": alert(webhook=closed.url)})
    for status in ("failed", "failed", "done", "done"):
        ended(status)
    until(lambda: "2 waiting and 0 refused, since it can't be reached" in alerts().states()[0].trouble)
    closed.status = 503
    closed.open()
    until(lambda: closed.attempts)
    closed.status = 200

    delivered()

    assert [each["state"] for each in closed.messages] == ["firing", "over"] and not alerts().states()[0].trouble


def test_slack_gets_text_that_stays_text_and_its_address_is_never_stored(
    receiver, ended, write, delivered, monkeypatch
):
    monkeypatch.setenv("TEAM_CHAT", f"{receiver.url}/services/made-up-path")
    write({"snaffle.toml": alert(name="<!channel>", slack="$TEAM_CHAT")})

    ended("failed"), ended("failed")
    delivered()

    (message,) = receiver.messages
    assert list(message) == ["text"] and '"&lt;!channel&gt;" is firing' in message["text"]
    assert not any(b"made-up-path" in path.read_bytes() for path in Store().folder.rglob("*") if path.is_file())


def test_a_refusal_a_redirect_and_a_missing_variable_are_reported(receiver, ended, write, snaffle, delivered):
    write({"snaffle.toml": alert(webhook=receiver.url) + alert(name="other", slack="$NOT_SET")})
    assert snaffle("alerts", "test", "errors").status == 0 and receiver.messages[0]["state"] == "test"
    receiver.status = 307

    ended("failed"), ended("failed")
    delivered()

    shown = snaffle("alerts").stdout
    assert "1 refused, since it answered with status 307" in shown and "the variable NOT_SET" in shown
    assert receiver.attempts == 2 and "status 307" in snaffle("alerts", "test", "errors").stderr


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        (alert(above=5), "write 0.05"),
        (alert(metric="errors"), "'error_rate'"),
        (alert(webhook="file:///opensesame"), "starts with https://"),
        (alert() + alert(), "a name of its own"),
        (alert(metric="usd", actions=["rollback"]), 'Use "pause"'),
        (alert(minuets=5), 'Did you mean "minutes"'),
        ("[telemetry]\nsample = 10", "less than or equal to 1"),
    ],
)
def test_a_mistaken_setting_is_named_with_its_line(settings, advice, write, project):
    write({"snaffle.toml": settings})

    with pytest.raises(InputError, match=r"snaffle.toml:\d+: ") as raised:
        Harness.load(project)

    assert advice in str(raised.value) and "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    "edited", ["", alert(above=0.9), alert() + alert(name="more"), f"{alert()}[telemetry]\ncontent = true"]
)
def test_the_improver_cannot_change_alerts_or_telemetry(edited, write, project):
    write({"snaffle.toml": alert()})
    base = Harness.load(project)

    found = list(loosenings(base, base.edited({"snaffle.toml": edited.encode()}), ["snaffle.toml"]))

    assert found == [f"snaffle.toml: {'telemetry' if 'content' in edited else 'alerts'} may not be changed."]
