"""Attending a run at the terminal, and printing how it ended."""

import asyncio
from collections.abc import Coroutine
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import click

from snaffle.cli.output import emit
from snaffle.errors import InputError, SnaffleError
from snaffle.text import plain

if TYPE_CHECKING:
    from snaffle.harness import Harness
    from snaffle.run import Run, RunEnding, Runner
    from snaffle.store import Store
    from snaffle.task import Task


def start(runner: "Runner", task: "Task", harness: "Harness", job: str | None, as_json: bool) -> None:
    from snaffle.run import run_in_project

    runner = replace(attended(runner), job=job or runner.job)
    see_through(run_in_project(runner, task, harness), runner.store, runner.identify(task, harness), as_json)


def see_through(work: Coroutine[Any, Any, object], store: "Store", run: str, as_json: bool) -> None:
    """Wait for a run, and print its ending, whatever ends it."""
    from snaffle.run import last_result

    try:
        asyncio.run(work)
    except (SnaffleError, KeyboardInterrupt) as error:
        if stopped := last_result(store, run):
            show(store, stopped, as_json)
            if not as_json and (stopped.status == "cancelled" or stopped.reason == str(error)):  # It has been said.
                raise SystemExit(2 if isinstance(error, InputError) else 1) from None
        if isinstance(error, KeyboardInterrupt):
            raise SnaffleError("Interrupted." if stopped else "Interrupted. Your files were not changed.") from None
        raise
    result = last_result(store, run)
    assert result
    show(store, result, as_json)
    if not result.succeeded:
        raise SystemExit(1)


def show(store: "Store", run: "Run", as_json: bool) -> None:
    from snaffle.run import ending_of

    if as_json:
        emit(True, as_data(store, run), "")
        return
    ending, usage = ending_of(store, run.id), _with_trace(store, run).usage
    emit(False, None, run.output)
    click.echo(plain(f"Run {run.id}: {ending.status}, after {usage}.\n{worded(ending)}"), err=True)


def as_data(store: "Store", run: "Run") -> dict[str, Any]:
    from snaffle.run import ending_of

    ending = ending_of(store, run.id)
    return _with_trace(store, run).summary() | {
        "status": ending.status,
        "landed": ending.work not in ("held", "partly") and run.succeeded,
        "patch": ending.patch,
        "ending": asdict(ending),
    }


def worded(ending: "RunEnding") -> str:
    lines = [ending.cause, ending.where, *(f"{step.label}: {step.command}" for step in ending.next_steps)]
    return "\n".join(filter(None, lines))


def attended(runner: "Runner") -> "Runner":
    """A runner that asks at the terminal, and tells each step there."""
    from snaffle.cli.timeline import narrate
    from snaffle.oversight import terminal

    return replace(runner, asker=terminal(), watcher=narrate)


def _with_trace(store: "Store", run: "Run") -> "Run":
    return replace(run, trace=tuple(store.trace(run.id)))
