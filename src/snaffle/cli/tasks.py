"""`snaffle tasks`."""

import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import emit, show_progress
from snaffle.errors import InputError, SnaffleError
from snaffle.text import counted

if TYPE_CHECKING:
    from snaffle.improve.mining import MinedTasks

limit = click.option("--limit", type=click.IntRange(1), default=40, show_default=True, help="The most tasks to make.")


def output(default: str) -> Callable[[Any], Any]:
    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("--output", type=file, default=default, show_default=True, help="The new file to write.")


@click.group(epilog="Example: snaffle tasks from-git --limit 20")
def command() -> None:
    """Make tasks for `snaffle improve` from what you already have."""


@command.command("from-git", epilog="Example: snaffle tasks from-git v1.0..HEAD --test-command 'make test T={files}'")
@click.argument("revisions", default="HEAD")
@output("git-tasks.jsonl")
@limit
@click.option("--test-command", metavar="COMMAND", help="Runs the tests; {files} stands for the commit's test files.")
@click.option("--commits", type=click.IntRange(1), default=500, show_default=True, help="The most commits to look at.")
@click.option(
    "--max-lines", type=click.IntRange(1), default=400, show_default=True, help="Skip larger changes of code."
)
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True, help="Commits to test at a time.")
@click.option("--model", metavar="PROVIDER:NAME", help="Rewrites each message into an issue. Default: none.")
@jobs.budget()
@shared.unconfined
@shared.as_json
def from_git(
    revisions: str,
    output: Path,
    limit: int,
    commits: int,
    model: str | None,
    budget: dict[str, float],
    no_sandbox: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Turn past commits into tasks, the newest first. REVISIONS is a branch or a range.

    A task starts from the commit's parent, and the commit's tests are its hidden grade. It is kept only if they fail
    before the commit and pass after it, and if the instruction can say what they need.
    No model is called without --model.
    """
    from snaffle.harness import Harness
    from snaffle.improve import Options
    from snaffle.improve.mining import GitMiner, IssueWriter, MinedTasks
    from snaffle.models import connect
    from snaffle.run.start import start_sandbox
    from snaffle.store import Store, state_folder

    if options["test_command"] is not None and not options["test_command"].strip():
        raise InputError("--test-command is empty. Give a shell command, or leave the option out.")
    MinedTasks.check(output)
    harness = Harness.load(".")
    show_progress()
    miner = GitMiner(harness, start_sandbox(harness, no_sandbox), state_folder(), **options)
    if model:
        miner.writer = IssueWriter.start(connect(model), Store(), harness.root, Options.of(budget))
    try:
        shared.wait_for(miner.mine(revisions, limit=limit, most_commits=commits), "")
    except SnaffleError:
        if miner.found.tasks:
            _deliver(miner.mined(), output, "commit", as_json)
        raise
    advice = "The tests run in the sandbox, with today's dependencies and no network. See also --test-command."
    _deliver(miner.mined(), output, "commit", as_json, advice)


@command.command("from-runs", epilog="Example: snaffle tasks from-runs --check 'pytest -q'")
@output("run-tasks.jsonl")
@limit
@click.option("--check", metavar="COMMAND", help="The check for tasks that had none.")
@shared.as_json
def from_runs(output: Path, limit: int, check: str | None, as_json: bool) -> None:
    """Turn this project's recorded runs that failed or needed correction into tasks, the newest first.

    A task starts from the files that its run started from. No model is called.
    """
    from snaffle.improve.mining import MinedTasks, tasks_from_runs
    from snaffle.store import Store

    MinedTasks.check(output)
    mined = tasks_from_runs(Store(), Path.cwd(), limit, check)
    for task in mined.tasks:
        if gap := task.extra.get("inexact"):
            click.echo(f"Warning: {task.id} does not start exactly where its run did, since {gap}.", err=True)
    advice = "Runs are recorded by `snaffle run`, and in your own agent after `snaffle install`."
    _deliver(mined, output, "run", as_json, advice)


def _deliver(mined: "MinedTasks", output: Path, source: str, as_json: bool, advice: str = "") -> None:
    tasks, skipped = mined.tasks, mined.skipped
    if tasks:
        mined.save(output)
    made = [{"id": task.id, "instruction": task.instruction, "split": task.split} for task in tasks]
    result = {"output": str(output) if tasks else None, "tasks": made, "skipped": list(map(asdict, skipped))}
    lines = [f"Made {counted(len(tasks), 'task')} from {counted(len(tasks) + len(skipped), source)}."]
    for reason, count in Counter(each.reason for each in skipped).most_common():
        lines.append(f"{count:6} {'unfair' if reason in mined.unfair() else 'skipped'}: {reason}")
        for each in [each for each in skipped if each.reason == reason and each.detail][:1]:
            lines += [f"{'':9}such as {each.id}:", *(f"{'':11}{line}" for line in each.detail.splitlines())]
    if hidden := sorted({path for task in tasks for path in task.hidden_paths}):
        lines += ["These hold the fixes, so the tasks hide them:", *(f"  {path}" for path in hidden)]
    if tasks:
        lines.append(f"Read the instructions in {output}, then run: snaffle improve {shlex.quote(str(output))}")
    emit(as_json, result | {"unfair": mined.unfair()}, "\n".join(lines))
    if not tasks:
        raise SnaffleError(f"No {source} makes a task. {advice}")
