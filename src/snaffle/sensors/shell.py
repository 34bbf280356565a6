"""Running a sensor's command: file names as arguments, and its test report brought back."""

import base64
import gzip
import re
import shlex
import uuid
import zlib
from collections.abc import Iterator, Sequence

from snaffle.harness.settings import SensorSettings
from snaffle.sandbox import Result
from snaffle.sensors.sensor import CommandRun, Executor

# Python would trust its cache for a file rewritten within a second at the same size.
ENV = {"PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
LONGEST_COMMAND = 60_000
PLACEHOLDER = re.compile(
    r"""(?P<quote>["']?)\{(?P<name>files?)\}(?P=quote)|\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL
)
EVALUATES = re.compile(r"\s-[a-z]*[ce]\s|\beval\b|<<")
BROKEN = {126: "could not be run", 127: "was not found. Install it, or correct the sensor"}
# One old failure must not keep pytest from the tests behind it.
PYTEST = """--continue-on-collection-errors --maxfail=0 --junitxml='$SNAFFLE_REPORT'"""


async def run_command(sandbox: Executor, command: str, settings: SensorSettings) -> CommandRun:
    """Run a sensor's command. If it fails, bring back the JUnit report that pytest wrote, or that the sensor names."""
    if settings.report:
        file = shlex.quote(settings.report)
        before, fetch = f"rm -f -- {file}", f"gzip -c < {file} | base64"
    else:
        name = f'SNAFFLE_REPORT="${{TMPDIR:-/tmp}}/snaffle-{uuid.uuid4().hex}.xml"'
        tidy = """trap '[ $? != 0 ] || rm -f "$SNAFFLE_REPORT"' EXIT"""
        before = f'{name}; export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS:-}} {PYTEST}"; {tidy}'
        fetch = f'{name}; gzip -c < "$SNAFFLE_REPORT" | base64; rm -f "$SNAFFLE_REPORT"'
    result = await sandbox.run(f"{before}; {command}", env=ENV, seconds=settings.seconds)
    if not result.status:
        return CommandRun(result)
    try:
        return CommandRun(result, gzip.decompress(base64.b64decode((await sandbox.run(fetch)).stdout)))
    except (OSError, EOFError, ValueError, zlib.error):  # It was cut at the limit of output.
        return CommandRun(result)


def breakage(result: Result) -> str:
    """Why a command gave no verdict of its own."""
    if result.timed_out:
        return "timed out"
    return BROKEN.get(result.status) or ("crashed or was killed" if not 0 <= result.status <= 128 else "")


def commands_for(template: str, paths: Sequence[str]) -> Iterator[str]:
    """The commands for some files.

    A name is the value of a variable, so the shell can't read it as code or as a flag.
    """
    if "{file}" not in template and "{files}" not in template:
        yield template
        return
    names = [f"./{path}" if path.startswith("-") else path for path in paths]
    command = PLACEHOLDER.sub(_as_variable, template)
    inside_quotes = any("{file" in found[0] and not found["name"] for found in PLACEHOLDER.finditer(template))
    unusual = [name for name in names if shlex.quote(name) != name]
    if unusual and inside_quotes and EVALUATES.search(template):
        raise ValueError(
            f"{unusual[0]!r} can't be put safely into the quoted code of `{template}`. Pass it as an argument."
        )
    for batch in [[name] for name in names] if "{file}" in template else _batches(names):
        yield f"SNAFFLE_FILES=({shlex.join(batch)}); {command}"


def _as_variable(found: re.Match[str]) -> str:
    if found["name"]:
        return '"${SNAFFLE_FILES[@]}"'
    value = """'"${SNAFFLE_FILES[*]}"'""" if found[0].startswith("'") else "${SNAFFLE_FILES[*]}"
    return found[0].replace("{files}", value).replace("{file}", value)


def _batches(names: Sequence[str]) -> list[list[str]]:
    batches: list[list[str]] = []
    room = 0
    for name in names:
        room -= len(shlex.quote(name).encode(errors="replace")) + 1
        if room < 0:
            batches.append([])
            room = LONGEST_COMMAND
        batches[-1].append(name)
    return batches
