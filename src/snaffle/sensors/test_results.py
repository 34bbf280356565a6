"""Which tests failed in a run of a suite, and whether the suite ran to its end."""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

from snaffle.sensors.output import COLOUR

DURATION = r"(?:\s+\(?[\d.]+ ?m?s\)?)?"
# Each gives a failed test's name, without what varies between runs: its number, its time and its message.
FAILURES = [
    re.compile(rf"\s*{pattern}{DURATION}\s*")
    for pattern in (
        r"(?:FAILED|ERROR) ([^\s(]\S*?\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?",  # pytest
        r"(?:FAIL|ERROR): (\w+ \(.+\).*?)",  # unittest
        r"--- FAIL: (\S+)",  # go
        r"test (.+) \.\.\. FAILED",  # cargo
        r"not ok \d+ (?:- )?((?!.*# (?:TODO|SKIP)).+?)",  # TAP
        r"rspec \S+ # (.+)",
        r"[✖✗✘●] ((?!\d+ (?:problem|error|warning)|failing tests|Console).+?)",  # node, Jest, Bun, Playwright
        r"FAIL(?:ED)?:?\s+([^\s(].*?)",  # Vitest, Jest's files, go's packages, and others
    )
]
STOPPED = re.compile(
    r"stopping after \d+ fail|Interrupted: \d+ errors?|Bail out!|\[(?:build|setup) failed\]|could not compile"
    r"|error: (?:doc)?test failed, to rerun pass `(?!--doc)|^panic: ",
    re.MULTILINE,
)
FAILS_FAST = re.compile(r"\s--?(?:fail-?fast|bail)\b(?![= ](?:0|false))|\bunittest\b.*\s-f\b")
NONE_RAN = re.compile(r"^Ran 0 tests|^(?:#|\N{INFORMATION SOURCE}) tests 0$|^No test(?:s| files) found", re.MULTILINE)
PYTEST_SUMMARY = re.compile(r"^[= ]*\d+ (?:failed|passed|error).* in [\d.]+s", re.MULTILINE)


@dataclass(frozen=True)
class TestResults:
    __test__ = False

    failed: dict[str, str] = field(default_factory=dict)
    """By the name of each failed test, a line about it."""
    stopped: bool = False
    """Some of the suite was never reached."""


def read_results(command: str, output: str, report: bytes) -> TestResults:
    """A suite's results: from a JUnit report if one covers the whole command, and otherwise from the output."""
    output = COLOUR.sub("", output)
    stopped = bool(STOPPED.search(output) or FAILS_FAST.search(command))
    if "--no-fail-fast" in command and "could not compile" not in output:
        stopped = False
    if report and len(PYTEST_SUMMARY.findall(output)) < 2 and (reported := _from_junit(report)):
        return TestResults(reported.failed, stopped or reported.stopped)
    failed: dict[str, str] = {}
    for line in output.splitlines():
        if found := next(filter(None, (pattern.fullmatch(line[:1000]) for pattern in FAILURES)), None):
            failed.setdefault(" ".join(found[1].split()), line.strip())
    ran = re.search(r"^Ran (\d+) test", output, re.MULTILINE)
    none_loaded = bool(failed and ran and int(ran[1]) == sum("_FailedTest" in name for name in failed))
    return TestResults(failed, stopped or none_loaded)


def _from_junit(report: bytes) -> TestResults | None:
    try:
        cases = list(ElementTree.fromstring(report).iter("testcase"))
    except (ElementTree.ParseError, ValueError, LookupError):  # The last two are for an encoding that it lacks.
        return None
    failed = {}
    for case in cases:
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        for fault in (*case.findall("failure"), *case.findall("error")):
            message = (fault.get("message") or "").strip().partition("\n")[0][:200]
            failed[name] = f"FAILED {name}: {message}".removesuffix(": ")
    # An error is a test that could not be loaded or set up.
    reached = any(case.find("error") is None and case.find("skipped") is None for case in cases)
    return TestResults(failed, not reached)
