"""`snaffle improve`."""

from pathlib import Path
from typing import Any

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import show_progress


@click.command(epilog="Example: snaffle improve tasks.jsonl --model anthropic:claude-sonnet-4-6 --output results")
@click.argument("tasks", type=click.Path(path_type=Path), required=False)
@click.option("--from-runs", is_flag=True, help="Draft edits from this project's runs that failed or were corrected.")
@click.option(
    "--edits",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Also try the edits in this output folder, such as learn's.",
)
@click.option(
    "--evidence",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Text for the editors to read, such as findings.",
)
@shared.agent_option
@shared.model
@jobs.editor_model
@jobs.k
@jobs.mode
@click.option("--blind", is_flag=True, help="Keep the learn tasks' scores and grader output from the search.")
@click.option("--seed", type=int, default=0, show_default=True, help="Decides the split, and the order of the tasks.")
@click.option(
    "--without",
    multiple=True,
    type=click.Choice(["library", "model-editors", "pattern-editors", "composer"], case_sensitive=False),
    help="Leave out a part of the method.",
)
@jobs.repeats
@jobs.margin
@jobs.workers
@jobs.executor
@jobs.rate
@jobs.budget()
@jobs.wait
@jobs.output
@jobs.dry_run
@click.option("--pilot", is_flag=True, help="Make the job's first three runs, estimate from them, and stop.")
@shared.unconfined
@shared.as_json
def command(
    tasks: Path | None,
    model: str | None,
    editor_model: str | None,
    executor: str,
    rate: float | None,
    dry_run: bool,
    pilot: bool,
    no_sandbox: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Turn TASKS, a file or a folder, into a measurably better or cheaper harness.

    Your files are not changed: the result is a diff. The same command again resumes the job.
    """
    from snaffle.cli.summary import print_pilot, print_plan, print_summary
    from snaffle.improve import start

    if dry_run:
        print_plan(start.estimate(start.prepare(tasks, **options), model, editor_model), as_json)
        return
    show_progress()
    place = jobs.executor_for(executor, rate, options["workers"])
    with jobs.resumable():
        report = start.improve(
            tasks, model=model, editor_model=editor_model, no_sandbox=no_sandbox, executor=place, pilot=pilot, **options
        )
    if pilot and not report.stopped:
        print_pilot(report, as_json)
        return
    print_summary(report, as_json)
    jobs.exit_if_unfinished(report)
