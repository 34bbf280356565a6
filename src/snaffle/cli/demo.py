"""`snaffle demo`."""

from typing import Any

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import show_progress

MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


@click.command(epilog="Example: snaffle demo --output results")
@click.option("--model", metavar="PROVIDER:NAME", default=MODEL, show_default=True, help="The model.")
@jobs.k
@jobs.mode
@jobs.output
@shared.as_json
def command(as_json: bool, **options: Any) -> None:
    """Improve a bare harness on a few bundled tasks, with a local model and no key.

    The first time, this downloads 3.4 GB. The same command again resumes the job, or shows its result.
    """
    from snaffle.cli.summary import print_summary
    from snaffle.improve import demo, start

    show_progress()
    with jobs.resumable():
        report = start.improve(demo.TASKS, project=demo.harness(), **options)
    print_summary(report, as_json)
    jobs.exit_if_unfinished(report)
