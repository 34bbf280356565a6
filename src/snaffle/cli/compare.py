"""`snaffle compare`."""

from pathlib import Path
from typing import Any

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import show_progress

PASSING = {
    "not-worse": ("improved", "cheaper", "inconclusive", "unmeasured"),
    "cheaper": ("improved", "cheaper"),
    "better": ("improved",),
}


@click.command(epilog="Example: snaffle compare tasks.jsonl --base main --model anthropic:claude-sonnet-4-6")
@click.argument("tasks", type=click.Path(path_type=Path))
@click.option("--harness", metavar="FOLDER|REVISION", help="The candidate's harness. Default: this one.")
@shared.model
@shared.agent_option
@click.option("--base", metavar="FOLDER|REVISION", help="The harness to beat. Default: this one.")
@click.option("--base-model", metavar="PROVIDER:NAME", help="Its model. Default: --model, or its own.")
@click.option("--base-agent", type=shared.agent_name, metavar="AGENT", help="Its agent. Default: --agent, or its own.")
@click.option("--judge-model", metavar="PROVIDER:NAME", help="Judges the tasks with no grade. Default: the base's.")
@click.option(
    "--require",
    type=click.Choice(list(PASSING), case_sensitive=False),
    default="not-worse",
    show_default=True,
    help="What the candidate must be at least, for exit status 0.",
)
@jobs.repeats
@jobs.margin
@jobs.workers
@jobs.budget()
@jobs.wait
@jobs.dry_run
@shared.unconfined
@shared.as_json
def command(tasks: Path, require: str, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Measure a candidate against a base on TASKS. The two may differ in harness, model and agent.

    The same command again resumes it, or shows its result.
    """
    from snaffle.cli.summary import print_comparison, print_plan
    from snaffle.improve import start

    if dry_run:
        del options["judge_model"], options["no_sandbox"]
        print_plan(start.estimate_comparison(tasks, **options), as_json)
        return
    show_progress()
    with jobs.resumable():
        comparison = start.compare(tasks, **options)
    print_comparison(comparison, as_json)
    if comparison.result not in PASSING[require]:
        raise SystemExit(1)
