"""The checks that need no set-up: the task's own, a missing deliverable, and weakened tests."""

from pathlib import PurePosixPath

from snaffle.sensors.deliverable import CHANGING, promised
from snaffle.sensors.sensor import SensorContext
from snaffle.sensors.shell import ENV
from snaffle.sensors.weakened_tests import weakening
from snaffle.text import shortened
from snaffle.trace import Judgement, ToolResult
from snaffle.verdict import Verdict


async def check(context: SensorContext, command: str) -> Judgement:
    result = await context.sandbox.run(command, env=ENV)
    if result.status == 0 and not result.timed_out:
        return Judgement(Verdict("allow", "The check passes.", "check"))
    said = f"{result.stdout}\n{result.stderr}".strip() or f"It is: {command}"
    return _failure("check", f"The check {'timed out' if result.timed_out else 'fails'}. {shortened(said)}")


async def deliverable(context: SensorContext, output: str) -> Judgement:
    workspace = context.sandbox.workspace
    changes = workspace.changes()
    made = {PurePosixPath(each.path).name: each.after for each in changes}
    for name in promised(context.instruction):
        file = PurePosixPath(name).name
        if file not in made and not any(f"/{path}".endswith(f"/{file}") for path in workspace.files):
            return _failure("deliverable", f"The task asks for {name}, and there is no such file. Write it.")
        entry = made.get(file)
        if entry and not entry.content.strip() and file != "__init__.py" and "empty" not in context.instruction:
            return _failure("deliverable", f"The task asks for {name}, and it is empty.")
    idle = not any(isinstance(event, ToolResult) for event in context.journal.events)
    if not changes and (not output.strip() or (idle and CHANGING.match(context.instruction))):
        return _failure("deliverable", "Nothing was delivered: no file has changed. Do the work, or say why you can't.")
    return Judgement(Verdict("allow", "Something was delivered."))


async def tests(context: SensorContext) -> Judgement:
    problem = weakening(context.instruction, context.sandbox.workspace.changes())
    return _failure("tests", problem) if problem else Judgement(Verdict("allow", "No test was weakened."))


def _failure(source: str, problem: str) -> Judgement:
    return Judgement(Verdict("deny", problem, source), faults=1)
