"""`snaffle run`."""

import shlex
from pathlib import Path

import click

from snaffle.cli import shared
from snaffle.cli.ending import start
from snaffle.cli.output import show_progress
from snaffle.errors import InputError


@click.command(epilog='Example: snaffle run "Fix the failing test" --model anthropic:claude-sonnet-4-6')
@click.argument("prompt", required=False)
@click.option("--task", "path", type=click.Path(path_type=Path), help="A task folder, or a file with one task.")
@click.option("--job", metavar="NAME", help="Name the run. The same command with the same name resumes it.")
@shared.agent_option
@shared.model
@shared.unconfined
@shared.as_json
def command(
    prompt: str | None,
    path: Path | None,
    job: str | None,
    agent: str | None,
    model: str | None,
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Run the agent on PROMPT, in a private view of this project. "/name arguments" runs a command or a skill.

    The changes reach your files when the run is done. Otherwise they wait as a patch. A call that needs your
    approval is put to you at the terminal; without one, the run waits for `snaffle approvals`.
    """
    from snaffle.harness import Harness
    from snaffle.run.start import start_runner
    from snaffle.task import Task, load_tasks

    if bool(path) == bool(prompt and prompt.strip()):
        raise InputError('Give either a prompt or --task, as in: snaffle run "Fix the failing test"')
    tasks = load_tasks(path) if path else [Task(str(prompt))]
    if len(tasks) > 1:
        instead = shlex.join(["snaffle", "improve", str(path)])
        raise InputError(f"{path} holds {len(tasks)} tasks, and run takes one. For a set, use: {instead}")
    harness = Harness.load(".").with_agent(agent)
    harness.expand(tasks[0].instruction)  # An unknown /command is better heard of now.
    show_progress()
    start(start_runner(harness, model, no_sandbox, path), tasks[0], harness, job, as_json)
