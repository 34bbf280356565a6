"""What the commands that start jobs share: their options, where the runs are made, and how a job ends."""

import asyncio
import re
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from snaffle.errors import InputError, ProviderError, SnaffleError

if TYPE_CHECKING:
    from snaffle.harness import Harness
    from snaffle.improve.report import Report
    from snaffle.improve.start import Executor
    from snaffle.models import Model
    from snaffle.run import Runner

T = TypeVar("T")
BUDGET = re.compile(r"(\$)?\s*(\d[\d,_]*(?:\.\d+)?)\s*(calls|tokens|usd|minutes)?", re.IGNORECASE)
RESUME = "Run the same command to go on; no recorded call is made again."

editor_model = click.option(
    "--editor-model", metavar="PROVIDER:NAME", help="The model that edits and judges. Default: --model."
)
dry_run = click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and money, and spend nothing.")
k = click.option("--k", type=click.IntRange(1, 64), default=1, show_default=True, help="Editors of each kind.")
mode = click.option(
    "--mode",
    type=click.Choice(["parallel", "sequential"], case_sensitive=False),
    default="parallel",
    show_default=True,
    help="Make the k edits side by side, or each on top of the last.",
)
output = click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the report, the diff and the deliverables go. Default: in the state folder.",
)
workers = click.option(
    "--workers", type=click.IntRange(1, 1024), help="Runs at a time. Default: 4, or as many as a local model serves."
)
executor = click.option(
    "--executor",
    type=click.Choice(["local", "ray"], case_sensitive=False),
    default="local",
    show_default=True,
    help="Make the runs in this process, or on the Ray cluster at RAY_ADDRESS.",
)
rate = click.option(
    "--rate",
    type=click.FloatRange(0.01),
    metavar="REQUESTS",
    help="The most requests a minute to each model, from all workers together.",
)
wait = click.option(
    "--wait",
    type=click.FloatRange(0),
    default=2,
    show_default=True,
    metavar="MINUTES",
    help="How long an outage of the provider pauses the job, before it stops.",
)
repeats = click.option(
    "--repeats",
    type=click.IntRange(1, 100),
    default=1,
    show_default=True,
    help="Runs of each side on each sealed task.",
)
margin = click.option(
    "--margin",
    type=click.FloatRange(0, 100, min_open=True, max_open=True),
    default=15,
    show_default=True,
    metavar="POINTS",
    callback=lambda _context, _option, points: points / 100,
    help="The loss of score that must be ruled out, for a harness to be called cheaper.",
)


def budget(
    help: str = "A ceiling: 5000calls (the default), 20usd, 9000000tokens or 60minutes.",
) -> Callable[[Any], Any]:
    """The --budget option, whose value is a dict from unit to amount."""
    return click.option(
        "--budget",
        multiple=True,
        metavar="AMOUNT",
        callback=lambda _context, _option, amounts: dict(map(_amount, amounts)),
        help=help,
    )


def executor_for(name: str, rate: float | None, workers: int | None) -> "Executor":
    """Makes a job's runs here or on a cluster, within the rate limit."""

    @contextmanager
    def place(runner: "Runner", harness: "Harness", editor: "Model | None") -> Iterator["Runner"]:
        from snaffle import cluster
        from snaffle.models.rate_limit import RateLimit, keeping

        with (
            redirect_stdout(sys.stderr),  # Ray prints its news, and stdout is for the result.
            keeping(RateLimit(rate)),
            cluster.executor(name, runner, harness, workers=workers, editor=editor) as placed,
        ):
            yield placed

    return place


def wait_for(job: Coroutine[Any, Any, T]) -> T:
    with resumable():
        return asyncio.run(job)


@contextmanager
def resumable() -> Iterator[None]:
    """Say how to go on after Ctrl-C or an outage."""
    try:
        yield
    except KeyboardInterrupt:
        click.echo(err=True)
        raise SnaffleError(f"Interrupted. {RESUME}") from None
    except ProviderError as error:
        raise ProviderError(f"{error} The job is paused. {RESUME}") from error


def exit_if_unfinished(report: "Report") -> None:
    if report.stopped:
        click.echo(f"Stopped early: {report.stopped}. Run the same command with a higher --budget to go on.", err=True)
    if report.stopped or {task.status for task in report.tasks} == {"failed"}:
        raise SystemExit(1)


def _amount(text: str) -> tuple[str, float]:
    found = BUDGET.fullmatch(text.strip())
    if not found or (found[1] and found[3]):
        raise InputError(f'--budget "{text}" is not an amount. Write it as 500calls, 20usd, 90000tokens or 60minutes.')
    unit = "usd" if found[1] else (found[3] or "calls").lower()
    amount = float(re.sub("[,_]", "", found[2]))
    return unit, int(amount) if unit in ("calls", "tokens") else amount
