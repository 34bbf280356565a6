"""`snaffle bench`."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from snaffle.cli import jobs, shared
from snaffle.cli.output import emit, show_progress, table
from snaffle.errors import InputError

PARTS = ["library", "model-editors", "general-editor", "domain-editor", "pattern-editors", "composer"]
COMPONENTS = ["instructions", "guardrails", "memory", "tools", "sub-agents", "skills", "scripts", "plugins"]

name = click.argument("name")
data = click.option("--data", type=click.Path(path_type=Path), help="The data set's folder. Default: the one set up.")
subset = click.option("--subset", type=str.lower, metavar="NAME", help="One part, such as easy or office.")
judges = click.option(
    "--judge", "--judge-model", "judges", multiple=True, metavar="PROVIDER:NAME", help="Several are averaged."
)
folders = click.option(
    "--output", "folders", multiple=True, type=click.Path(path_type=Path), help="A job's folder. Default: the last job."
)
SELECTING = (
    data,
    subset,
    click.option("--only-domains", multiple=True, metavar="A,B", help="Take tasks from these domains alone."),
    click.option("--max-tasks", type=click.IntRange(1), help="Take so many, evenly over the domains."),
    click.option("--seed", type=int, default=0, show_default=True, help="Decides the sample and the split."),
    click.option("--split", type=click.FloatRange(0, 1, max_open=True), help="The share to seal. Default: 0.5."),
    click.option("--split-file", type=click.Path(path_type=Path), help='JSON: {"learn": [ID…], "sealed": [ID…]}.'),
    click.option("--allow-host", multiple=True, metavar="HOST", help="A host that tasks may reach, or '*'."),
    click.option(
        "--engine",
        type=click.Choice(["auto", "docker", "podman", "none"], case_sensitive=False),
        default="auto",
        show_default=True,
        help="What runs a task's container. With none, the ordinary sandbox stands in.",
    ),
)
SELECTORS = ("data", "subset", "only_domains", "max_tasks", "seed", "split", "split_file", "allow_host", "engine")
"""The names of those options' values."""


def selecting(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(SELECTING):
        function = option(function)
    return function


@click.group(epilog="Example: snaffle bench check harbor --data ./tasks")
def command() -> None:
    """Improve and score a harness on a public benchmark: lab, jobbench, workbuddy or harbor."""


@command.command(epilog="Example: snaffle bench setup jobbench")
@name
@click.option("--data", type=click.Path(path_type=Path), help="Take this folder, and fetch nothing.")
@subset
@click.option("--yes", is_flag=True, help="Accept the data set's terms.")
@shared.as_json
def setup(name: str, data: Path | None, subset: str | None, yes: bool, as_json: bool) -> None:
    """Fetch the pinned version of the benchmark NAME, or take a folder for it."""
    from snaffle.bench import load_benchmark
    from snaffle.bench.data import set_up

    benchmark = load_benchmark(name)
    if benchmark.notice and not data:
        click.echo(benchmark.notice, err=True)
        if not (yes or (sys.stdin.isatty() and click.confirm("Fetch it?", err=True))):
            raise InputError("Nothing was fetched. If these terms suit you, pass --yes.")
    folder = set_up(benchmark, data, subset)
    said = f"{benchmark.name} is in {folder}. Next: snaffle bench check {benchmark.name}"
    emit(as_json, {"data": str(folder)}, said)


@command.command(epilog="Example: snaffle bench check lab --model anthropic:claude-sonnet-4-6")
@name
@selecting
@shared.model
@judges
@click.option("--solutions", is_flag=True, help="Run each task's own solution, and name those that don't score 1.")
@jobs.workers
@shared.as_json
def check(
    name: str,
    model: str | None,
    judges: tuple[str, ...],
    solutions: bool,
    workers: int | None,
    as_json: bool,
    **choice: Any,
) -> None:
    """Say what is missing from the data, this machine and the keys. It calls no model."""
    from snaffle.bench.checking import check_benchmark
    from snaffle.bench.start import select
    from snaffle.harness import Harness

    show_progress()
    found = select(name, **choice)
    work = check_benchmark(found, Harness.load("."), model, judges, solutions=solutions, workers=workers)
    checked = shared.wait_for(work, "")
    lines = [f"Tasks: {checked.tasks:,}, in {found.source}", table(["domain", "tasks"], [*checked.domains.items()]), ""]
    lines += [f"Warning: {each}" for each in checked.warnings] + [f"Problem: {each}" for each in checked.problems]
    if solutions:
        solved = sum(score == 1 for score in checked.solutions.values())
        lines.append(f"Solutions that score 1 here: {solved:,} of {len(checked.solutions):,}.")
    lines.append(f"Problems: {len(checked.problems)}." if checked.problems else "Nothing is missing.")
    emit(as_json, asdict(checked), "\n".join(lines))
    if checked.problems:
        raise SystemExit(1)


@command.command(epilog="Example: snaffle bench run lab --model anthropic:claude-sonnet-4-6 --max-tasks 40 --dry-run")
@name
@selecting
@shared.agent_option
@shared.model
@jobs.editor_model
@jobs.k
@jobs.mode
@click.option("--attempts", type=click.IntRange(1, 64), help="Runs of each sealed task. Default: the benchmark's.")
@click.option("--without", multiple=True, type=click.Choice(PARTS, False), help="Leave out a part of the method.")
@click.option(
    "--blind/--no-blind", default=True, show_default=True, help="Keep the learn tasks' scores from the search."
)
@click.option("--freeze", multiple=True, type=click.Choice(COMPONENTS, False), help="No edit may change this.")
@jobs.workers
@jobs.executor
@jobs.rate
@jobs.budget()
@jobs.wait
@jobs.output
@jobs.dry_run
@shared.as_json
def run(
    name: str,
    model: str | None,
    editor_model: str | None,
    executor: str,
    rate: float | None,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Improve this folder's harness on the tasks of NAME. The same command again resumes the job."""
    from snaffle.bench import start
    from snaffle.cli.summary import print_plan
    from snaffle.improve.start import estimate

    show_progress()
    tasks = start.select(name, **{key: options.pop(key) for key in SELECTORS})
    if dry_run:
        print_plan(estimate(start.prepare(tasks, **options), model, editor_model), as_json)
        return
    place = jobs.executor_for(executor, rate, options["workers"])
    with jobs.resumable():
        report = start.run(tasks, model=model, editor_model=editor_model, executor=place, **options)
    lines = [
        f"Edits: {', '.join(edit.name for edit in report.edits) or 'none'}. Cost: {report.usage}.",
        f"Next: snaffle bench judge {tasks.benchmark.name} --output {shlex.quote(report.folder)}",
    ]
    emit(as_json, report.model_dump(mode="json"), "\n".join(lines))
    jobs.exit_if_unfinished(report)


@command.command(epilog="Example: snaffle bench judge lab --judge anthropic:claude-sonnet-4-6")
@name
@folders
@click.option("--data", type=click.Path(path_type=Path), help="Where the job's data is, if it has moved.")
@judges
@jobs.workers
@jobs.budget()
@jobs.wait
@shared.as_json
def judge(
    name: str, folders: tuple[Path, ...], data: Path | None, judges: tuple[str, ...], as_json: bool, **limits: Any
) -> None:
    """Score a job's runs as the benchmark does. The same command again scores what is left."""
    from snaffle.bench import start

    show_progress()
    with jobs.resumable():
        judged = start.judge(name, folders, judges=judges, data=data, **limits)
    outputs = shlex.join(word for folder in judged.folders for word in ("--output", str(folder)))
    lines = [f"No score: {error}" for error in judged.errors] + [f"Runs: {judged.runs:,}. Cost: {judged.usage}."]
    then = f"Next: snaffle bench report {name} {outputs}"
    lines.append("To try those again, run the same command." if judged.errors else then)
    emit(as_json, asdict(judged), "\n".join(lines))
    if judged.errors:
        raise SystemExit(1)


@command.command(epilog="Example: snaffle bench report lab --output k1 --output k4 --to paper")
@name
@folders
@click.option("--data", hidden=True, expose_value=False)  # So that one set of options serves every step.
@judges
@click.option(
    "--to", type=click.Path(file_okay=False, path_type=Path), help="Where files go. Default: the first job's."
)
@click.option("--atif", is_flag=True, help="Also write each scored run's trajectory.")
@shared.as_json
def report(
    name: str, folders: tuple[Path, ...], judges: tuple[str, ...], to: Path | None, atif: bool, as_json: bool
) -> None:
    """Show the scores of one job or several, and write them as JSON, CSV and plots."""
    from snaffle.bench import load_benchmark
    from snaffle.bench.job_folder import open_together
    from snaffle.bench.publishing import publish
    from snaffle.bench.results import results_of
    from snaffle.cli.scores import results_text

    benchmark = load_benchmark(name)
    opened = open_together(benchmark, folders)
    results, to = results_of(benchmark, opened, judges), to or opened[0].folder
    written = publish(results, to, opened if atif else ())
    emit(as_json, results.model_dump(mode="json"), results_text(results, to, written))
    if any(job.unscored for job in results.jobs):
        raise SystemExit(1)
