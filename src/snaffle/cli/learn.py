"""`snaffle learn`."""

from pathlib import Path

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import emit, show_progress
from snaffle.vendors import VENDORS

POSITIVE = click.FloatRange(0, 1e6, min_open=True)


@click.command(epilog="Example: snaffle learn --since 30")
@click.option("--since", type=POSITIVE, metavar="DAYS", help="Only the conversations of so many days. Default: all.")
@click.option(
    "--from",
    "folders",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Also read the transcripts in this folder, such as your team's.",
)
@click.option("--model", metavar="PROVIDER:NAME", help="Have this model read your corrections and instructions.")
@click.option("--agent", type=click.Choice(list(VENDORS), case_sensitive=False), help="Have your own agent read them.")
@jobs.budget("A ceiling for the model, such as 2usd. Default: 60calls and 500000tokens.")
@click.option(
    "--output", type=click.Path(path_type=Path), metavar="DIR", help="For the report. Default: the state folder."
)
@shared.unconfined
@shared.as_json
def command(
    since: float | None,
    folders: tuple[Path, ...],
    model: str | None,
    agent: str | None,
    budget: dict[str, float],
    output: Path | None,
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Find what keeps going wrong in this project's Claude Code, Codex and OpenCode transcripts.

    It audits your instructions, and proposes edits that it has replayed on your history. It needs no key, changes
    no file, and sends nothing anywhere without --model or --agent. To take the edits: snaffle apply
    """
    from snaffle.learn import LearnOptions, learn
    from snaffle.learn.learning import BUDGET

    show_progress()
    limit = BUDGET.model_copy(update=budget)
    report = learn(".", LearnOptions(since, folders, model, agent, limit, no_sandbox, output))
    if as_json:
        emit(True, report.model_dump(mode="json"), "")
        return
    from rich.console import Console

    from snaffle.learn.screen import screen

    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, 120) if console.is_terminal else 120
    with console.capture() as drawn:
        console.print(screen(report), crop=False)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))
