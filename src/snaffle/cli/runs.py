"""`snaffle runs`."""

from dataclasses import asdict, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from snaffle.cli import shared
from snaffle.cli.ending import attended, see_through, start, worded
from snaffle.cli.output import emit, show_progress
from snaffle.cli.shared import current_store
from snaffle.errors import SnaffleError
from snaffle.text import counted, plain

if TYPE_CHECKING:
    from snaffle.store import Store

STATUSES = (
    "done",
    "degraded",
    "needs_human",
    "blocked",
    "over_budget",
    "failed",
    "cancelled",
    "interrupted",
    "unfinished",
)


@click.group(invoke_without_command=True, epilog="Example: snaffle runs show 3fa2")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many to list.")
@click.option("--status", type=click.Choice(STATUSES, case_sensitive=False), help="Only runs with this status.")
@click.option("--here", is_flag=True, help="Only the runs of this project.")
@click.option("--search", "text", default="", help="Only runs with these words in their task, answer or paths.")
@click.option("--agent", default="", help="Only the runs of this agent.")
@click.option("--model", default="", help="Only the runs of this model.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="From this day on, as 2026-01-31.")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Up to the end of this day.")
@click.option("--before", metavar="RUN", help="The next page: only runs that are older than this one.")
@shared.as_json
@click.pass_context
def command(
    context: click.Context,
    /,
    limit: int,
    here: bool,
    since: datetime | None,
    until: datetime | None,
    before: str | None,
    as_json: bool,
    **equal: str | None,
) -> None:
    """List the recorded runs, the newest first, with their time and cost."""
    from snaffle.cli.timeline import listing
    from snaffle.store.search import Search, search

    if context.invoked_subcommand:
        return
    store = current_store()
    wanted = Search(
        project=Path.cwd().resolve() if here else None,
        text=equal["text"] or "",
        status=equal["status"] or "",
        agent=equal["agent"] or "",
        model=equal["model"] or "",
        since=since.timestamp() if since else None,
        until=(until + timedelta(days=1)).timestamp() if until else None,
    )
    runs = search(store, wanted, before=store.find(before)["id"] if before else "", limit=limit)
    filtered = before or wanted != Search(wanted.project)
    none = "No such run is recorded." if filtered else 'No run is recorded yet. Make one with: snaffle run "PROMPT"'
    emit(as_json, list(map(dict, runs)), listing(runs) if runs else none)


@command.command(epilog="Example: snaffle runs show 3fa2 --json")
@click.argument("run")
@shared.as_json
def show(run: str, as_json: bool) -> None:
    """Print the whole trace of RUN, named by the start of its id."""
    from snaffle.cli.timeline import ending
    from snaffle.run import ending_of
    from snaffle.telemetry import timeline
    from snaffle.trace import describe

    store = current_store()
    found = store.find(run)
    line, ended = timeline(store, found["id"]), ending_of(store, found["id"])
    trace = [asdict(each.event) for each in line.moments if each.number is not None]
    data = {**found, "cause": line.cause and asdict(line.cause), "ending": asdict(ended), "trace": trace}
    events = (describe(each.event) for each in line.moments)
    emit(as_json, data, "\n\n".join([*events, f"{ending(found, line)}\n{worded(ended)}"]))


@command.command("timeline", epilog="Example: snaffle runs timeline 3fa2")
@click.argument("run")
@shared.as_json
def show_timeline(run: str, as_json: bool) -> None:
    """Print a line for each step of RUN: its time, its CPU and memory, and why it failed or was slow."""
    from snaffle.cli.timeline import ending, steps
    from snaffle.telemetry import timeline

    store = current_store()
    found = store.find(run)
    line = timeline(store, found["id"])
    text = f"{steps(found, line)}\n\n{ending(found, line)}" if line.moments else ending(found, line)
    emit(as_json, {**found, **asdict(line)}, text)


@command.command(epilog="Example: OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 snaffle runs export")
@click.argument("runs", nargs=-1)
@shared.as_json
def export(runs: tuple[str, ...], as_json: bool) -> None:
    """Send what waits for the OTLP receiver, and stay until it is gone. Any RUNS are sent too, again if need be."""
    from snaffle.harness import Harness
    from snaffle.telemetry.sender import flush

    store = current_store()
    backlog = flush(store, [store.find(run)["id"] for run in runs], Harness.load(".").settings.telemetry)
    emit(as_json, asdict(backlog), "")
    if backlog.waiting:
        raise SnaffleError(plain(f"{backlog.waiting:,} exports still wait, and will be tried again. {backlog.error}"))
    click.echo("The receiver has taken everything.", err=True)


@command.command(epilog="Example: snaffle runs tidy")
@shared.as_json
def tidy(as_json: bool) -> None:
    """Compress and expire this project's old traces now. Otherwise runs do so, a little at a time."""
    from snaffle.harness import Harness
    from snaffle.oversight import retention

    harness = Harness.load(".")
    done = retention.tidy(current_store(), harness.root, days := harness.settings.telemetry.days)
    text = f"Traces compressed: {done.compressed:,}. Expired after {days:g} days: {done.expired:,}."
    if done.cited:
        text += f" Kept for a lesson: {done.cited:,}."
    emit(as_json, asdict(done), text)


@command.command(epilog="Example: snaffle runs clean")
@shared.as_json
def clean(as_json: bool) -> None:
    """Free the disk that dead runs and idle copies of projects take. A dead run's changes are kept as a patch."""
    from snaffle.run.cleanup import clean as free

    done = free(current_store())
    lines = [f"Removed {counted(done.workspaces, 'workspace')}, and freed {done.freed_bytes >> 20:,} MiB."]
    lines += [f"A dead run's changes wait in {patch}" for patch in done.patches]
    lines += [f"Run {run} waits for you. To give it up: snaffle runs drop {run}" for run in done.waiting]
    emit(as_json, asdict(done), "\n".join(lines))


@command.command(epilog="Example: snaffle runs resume 3fa2")
@click.argument("run")
@shared.as_json
def resume(run: str, as_json: bool) -> None:
    """Go on with RUN, which waits for an answer or was interrupted. No recorded model call is made again."""
    from snaffle.run import Pause, resume
    from snaffle.run.start import start_again

    pause = Pause.find(current_store(), run)
    show_progress()
    runner, harness = start_again(pause)
    see_through(resume(pause, attended(runner), harness), runner.store, pause.run, as_json)


@command.command(epilog="Example: snaffle runs retry 3fa2")
@click.argument("run")
@click.option("--job", metavar="NAME", help="Name the new run.")
@shared.as_json
def retry(run: str, job: str | None, as_json: bool) -> None:
    """Start the task of RUN again, on today's files and under today's harness."""
    from snaffle.run.start import start_retry

    store = current_store()
    show_progress()
    start(*start_retry(store, store.find(run)["id"]), job, as_json)


@command.command(epilog="Example: snaffle runs drop 3fa2")
@click.argument("run")
@shared.as_json
def drop(run: str, as_json: bool) -> None:
    """Give up RUN, which could go on, and free its workspace. What it had changed is kept as a patch."""
    from snaffle.run import Pause, drop

    store = current_store()
    pause = Pause.find(store, run)
    drop(pause, store)
    _tell(store, pause.run, f"Dropped run {pause.run}.", as_json)


@command.command(epilog="Example: snaffle runs apply 3fa2")
@click.argument("run")
@shared.as_json
def apply(run: str, as_json: bool) -> None:
    """Merge the changes that RUN holds into your files, though they have not passed the sensors."""
    from snaffle.run import apply_run

    store = current_store()
    apply_run(store, name := store.find(run)["id"])
    _tell(store, name, f"Applied run {name}.", as_json)


@command.command(epilog="Example: snaffle runs undo 3fa2")
@click.argument("run")
@shared.as_json
def undo(run: str, as_json: bool) -> None:
    """Take the changes of RUN out of your project again, keeping what you have changed since."""
    from snaffle.run import undo_run

    store = current_store()
    found = store.find(run)
    undone = undo_run(store, found["id"], Path(found["project"]))
    if not undone.landed:
        files = plain(", ".join(undone.conflicts))
        raise SnaffleError(
            f"You have since changed the same lines of {files}, so nothing was undone. See {undone.patch}"
        )
    _tell(store, found["id"], f"Undid run {found['id']} in {found['project']}.", as_json)


def _tell(store: "Store", run: str, what: str, as_json: bool) -> None:
    from snaffle.run import ending_of

    ending = ending_of(store, run)
    emit(as_json, {"id": run, **asdict(ending)}, f"{what}\n{worded(replace(ending, cause=''))}")
