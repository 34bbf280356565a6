"""Reading what linters, test runners and coverage tools print."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import mean

COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
MARKED = re.compile(r"\W*(FAIL(ED)?|ERROR|not ok)\b")
PLACE = re.compile(r"\s*-->|\s+at ")
# Progress, headers, passing tests, and the rows of a coverage table.
NO_FAULT = re.compile(
    r"\[ *\d+%\]$|(\s+\d+){2}\s+[\d.]+%|(\|\s*[\d.]+\s*){3}|^\W*(PASS(ED)?|ok)\b|^(rootdir|configfile):"
    r"|^\s*[✓✔√↓]|\s(ok|PASSED)$"
)
DIAGNOSTIC = re.compile(r"[^\s:(]+(:\d+:\d+: |:\d+: error|\(\d+,\d+\): )|(?!warning).* --> ")
POSITION = re.compile(r"(?<=:)\d+\b|\(\d+,\d+\)|\b(?:line|col|column) \d+|\b0x[0-9a-f]+|\b[\d.]+ ?m?s\b")
# The totals of coverage.py and llvm-cov, istanbul and node, `go tool cover`, tarpaulin, and each package of `go test`.
TOTALS = (
    r"^TOTAL\b[^%\n]*?(\d+(?:\.\d+)?)%",
    r"(?i:all files) *\| *(\d+(?:\.\d+)?)",
    r"^total:\s+\(statements\)\s+(\d+(?:\.\d+)?)%",
    r"(\d{1,3}(?:\.\d+)?)% coverage",
    r"coverage: (\d+(?:\.\d+)?)% of statements",
)


def findings(output: str, paths: Collection[str]) -> list[str]:
    """The lines that report a fault: those that name one of the project's files, or are marked as failures."""
    names = {path.rpartition("/")[2] for path in paths}
    found: list[str] = []
    previous, in_traceback = "", False
    for line in filter(str.strip, COLOUR.sub("", output).splitlines()):
        words = {line.partition(":")[0].rpartition("/")[2], *re.findall(r"[\w.+@-]+", line)}
        # Python says where first, and what is wrong at the end of its traceback.
        if in_traceback and not line[0].isspace():
            found[-1] += f": {line.strip()}"
            in_traceback = False
        elif (MARKED.match(line) or words & names) and not NO_FAULT.search(line):
            # rustc, ruff and node say what is wrong on one line, and where on the next.
            follows = PLACE.match(line) and not PLACE.match(previous)
            found.append(f"{previous.strip()} {line.strip()}" if follows else line.strip())
            in_traceback = in_traceback or line.startswith('  File "')
        previous = line
    return found


def diagnostics(output: str, paths: Collection[str]) -> list[str]:
    """The findings in the form that linters and compilers use, which tells them from a failed test's traceback."""
    return [line for line in findings(output, paths) if DIAGNOSTIC.match(line)]


def new_findings(now: Sequence[str], before: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split findings into the new and the old. A finding stays the same when its line moves."""
    unseen = Counter(map(_gist, before))
    exact = Counter(before)
    new: list[str] = []
    old: list[str] = []
    for line in sorted(now, key=lambda line: line not in exact):
        unseen[_gist(line)] -= 1
        (new if unseen[_gist(line)] < 0 else old).append(line)
    return new, old


def coverage(output: str) -> float | None:
    for pattern in TOTALS:
        if found := re.findall(pattern, COLOUR.sub("", output), re.MULTILINE):
            return round(mean(map(float, found)), 2)
    return None


def _gist(line: str) -> str:
    return POSITION.sub("#", " ".join(line.split()))
