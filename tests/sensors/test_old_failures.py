import json
import sys

import pytest
from scripted import bash

from snaffle.harness.settings import SensorSettings
from snaffle.sensors.old_failures import asks_for_a_fix
from snaffle.sensors.test_results import read_results

SHOP = {
    "shop.py": "def left(a, b): return a - b\n",
    "test_shop.py": "import unittest, shop\nclass T(unittest.TestCase):\n"
    "    def test_left(self): self.assertEqual(shop.left(3, 2), 1)\n",
    ".gitignore": "__pycache__\n.pytest_cache\n",
}
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
BREAK, HARMLESS = bash("echo 'def left(a, b): return 0' > shop.py"), bash("echo '# A shop.' >> shop.py")


@pytest.fixture
def suite(write):
    def make(command, files, more=""):
        sensor = f'[[sensors]]\nname = "tests"\nrun = {json.dumps(command)}\n{more}\n[budget]\nattempts = 1\n'
        reads = f"[scope]\nread = {json.dumps([sys.prefix, sys.base_prefix])}\n"
        write(SHOP | files | {"snaffle.toml": sensor + reads})

    return make


@pytest.mark.parametrize(("action", "status"), [(BREAK, "needs_human"), (HARMLESS, "degraded")])
def test_pytest_runs_the_tests_behind_an_old_collection_error(run, model, suite, action, status):
    suite(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}", {"test_db.py": "import no_such_driver\n"})
    model.says(action)

    result = run()

    assert (result["status"], result["landed"]) == (status, status == "degraded")
    assert ("test_left" in result["reason"]) == (action is BREAK) and "test_db" in result["reason"]


@pytest.mark.parametrize(
    "command", ["python3 -m unittest --failfast", "! grep -Hn import test_db.py && python3 -m unittest test_shop"]
)
def test_a_suite_that_an_old_failure_stops_has_not_passed(run, model, suite, command):
    suite(command, {"test_db.py": "import no_such_driver\n"})
    model.says(BREAK)

    result = run()

    assert (result["status"], result["landed"]) == ("needs_human", False) and "before its end" in result["reason"]


def test_a_suite_that_no_longer_runs_any_test_has_not_passed(run, model, suite):
    suite("python3 -m unittest; test $? != 1", {})
    model.says(bash("mv test_shop.py shop_checks.py"))

    assert "no longer runs any test" in run("Rename the tests.")["reason"]


def test_a_report_that_the_sensor_names_tells_namesakes_apart(run, model, suite):
    report = '<testsuite><testcase name="ok"/><testcase name="t[%s]"><failure/></testcase></testsuite>'
    suite("cp result.xml junit.xml; false", {"result.xml": report % "100-0"}, 'report = "junit.xml"')
    model.says(bash(f"echo '{report % '10-5'}' > result.xml"))

    assert run()["status"] == "needs_human"


@pytest.mark.parametrize(
    ("prompt", "action", "exit_status"),
    [
        ("Fix the failing test", HARMLESS, 1),
        ("Fix the failing test", bash("ls"), 1),
        ("test_left fails. Sort it out.", HARMLESS, 1),
        ("Fix the failing test", bash("echo 'def left(a, b): return a - b' > shop.py"), 0),
        ("Fix the comment and add tests later", HARMLESS, 0),
    ],
)
def test_an_old_failure_counts_when_fixing_it_is_the_task(snaffle, model, suite, prompt, action, exit_status):
    suite("python3 -m unittest", {"shop.py": "def left(a, b): return 0\n"})
    model.says(action)

    assert snaffle("run", prompt, "--model", "openai:scripted", "--json").status == exit_status


def test_a_run_that_changed_nothing_runs_no_suite(run, suite):
    suite("false", {})

    result = run("What does the shop sell?")

    assert (result["status"], result["verdicts"]) == ("done", [])


def test_the_agent_hears_what_a_sensor_took_out_of_its_edit(run, model, write):
    write(
        {"snaffle.toml": '[[sensors]]\nname = "fix"\nwhen = "write"\nrun = "sed -i \'/shlex/d; s/ *= */ = /\' {file}"'}
    )
    model.says(bash("printf 'import shlex\\nx=1\\n' > a.py"), bash("echo y=2 > b.py"))

    assert run()["status"] == "done"
    undone, formatted = model.requests[-1].texts("tool")
    assert "took out:\n- import shlex" in undone and "x" not in undone.partition("shlex")[2] and "fix" not in formatted


def test_the_sensors_pass_on_the_files_that_a_later_one_rewrote(run, model, write):
    sensors = '[[sensors]]\nname = "a"\nrun = "grep -q good a"\n[[sensors]]\nname = "b"\nrun = "echo bad > a"\n'
    write({"snaffle.toml": sensors + "[budget]\nattempts = 1"})
    model.says(bash("echo good > a"))

    assert run()["status"] == "needs_human"


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("FAILED t/a.py::test[10-5] - assert 1 == 2\nERROR t/b.py", ["t/a.py::test[10-5]", "t/b.py"]),
        ("FAIL: test_a (m.T.test_a)\nFAILED (failures=1)", ["test_a (m.T.test_a)"]),
        (" ✓ test/a.test.ts (1 test) 3ms\n FAIL  test/b.test.ts > adds 2", ["test/b.test.ts > adds 2"]),
        ("--- FAIL: TestA/x_1 (0.01s)\nFAIL\nFAIL\tshop/cart\t0.012s", ["TestA/x_1", "shop/cart"]),
        ("test cart::adds ... ok\ntest cart::sums ... FAILED", ["cart::sums"]),
        ("ok 1 - a\nnot ok 2 - b\nnot ok 3 - c # TODO\n✖ b (1.5ms)\n✖ 2 problems (2 errors)", ["b"]),
    ],
)
def test_failed_tests_are_read_by_name(output, names):
    assert list(read_results("", output, b"").failed) == names


@pytest.mark.parametrize(
    ("instruction", "asks"),
    [
        ("Please fix all the broken unit tests.", True),
        ("Get the test suite to pass", True),
        ("The CI is red", True),
        ("Fix the parser and add tests", False),
        ("Fix the typo in the test helper", False),
        ("Add a test for the parser", False),
    ],
)
def test_an_instruction_to_make_the_tests_pass_is_recognised(instruction, asks):
    assert bool(asks_for_a_fix(instruction, SensorSettings(name="tests", run="pytest"))) == asks


@pytest.mark.parametrize(
    "report",
    [
        "seq 600",  # Cut at the limit of output, into valid base64 of a broken stream.
        """echo '<?xml version="1.0" encoding="shift_jis"?><a/>'""",
    ],
)
def test_a_report_that_cant_be_read_leaves_the_output_to_go_by(suite, run, model, report):
    check = f"{report} > /tmp/report.xml; grep -q 'a - b' shop.py || {{ echo FAILED left; exit 1; }}"
    suite(check, {}, 'report = "/tmp/report.xml"\n[sandbox]\noutput_kb = 1')
    model.says(BREAK)

    result = run()

    assert result["status"] == "needs_human" and "FAILED left" in result["reason"]
