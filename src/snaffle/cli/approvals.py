"""`snaffle approvals`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from snaffle.cli import shared
from snaffle.cli.output import emit, show_progress
from snaffle.errors import InputError, SnaffleError
from snaffle.text import counted, plain

if TYPE_CHECKING:
    from snaffle.oversight import Queue, Ticket
    from snaffle.run import Pause
    from snaffle.store import Store

ids = click.argument("ids", nargs=-1, required=True)
later = click.option("--later", is_flag=True, help="Record the answer, and leave its run to `snaffle runs resume`.")


@click.group(invoke_without_command=True, epilog="Example: snaffle approvals approve 3fa2")
@shared.as_json
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List the requests that wait for you, from every project, with similar ones together."""
    if context.invoked_subcommand:
        return
    queue = _queue()
    _list([*queue.failed(), *queue.waiting()], as_json, "Nothing waits for you.")
    if not as_json:
        for hint in _hints(queue):
            click.echo(hint, err=True)


@command.command(epilog="Example: snaffle approvals show 3fa2")
@click.argument("id")
@shared.as_json
def show(id: str, as_json: bool) -> None:
    """Print the request ID, in any state. If it waits, say what "always allow" would save."""
    from snaffle.oversight.prompt import describe
    from snaffle.oversight.text import moment
    from snaffle.text import visible

    ticket = _queue().find(id)
    by = f" by {ticket.answered_by}" if ticket.answered_by else ""
    lines = [describe([ticket]), f"State: {ticket.state}{by}. {ticket.note}".strip()]
    if ticket.state == "waiting":
        lines.append(f"With no answer by {moment(ticket.expires)}, it is no.")
        if ticket.request.rule:
            lines.append(f"--always would save: {visible(ticket.request.rule)}")
    emit(as_json, ticket.summary(), "\n".join(lines))


@command.command(epilog="Example: snaffle approvals approve 3fa2 9c01")
@ids
@click.option("--always", is_flag=True, help="Also save the narrowest rule that covers each call, after showing it.")
@later
@shared.as_json
def approve(ids: Sequence[str], always: bool, later: bool, as_json: bool) -> None:
    """Allow the requests IDS once. A run that waits for one goes on; a memory or a harness change is written."""
    from snaffle.oversight import terminal
    from snaffle.oversight.prompt import confirm_rules

    queue = _queue()
    tickets = _find(queue, ids)
    if always and all(ticket.request.rule for ticket in tickets) and not confirm_rules(tickets, bool(terminal())):
        raise SnaffleError("Nothing was approved or saved.")
    queue.approve(tickets, always=always, by=_user())
    _deliver(queue, tickets, later, as_json)


@command.command(epilog='Example: snaffle approvals refuse 3fa2 --reason "Open a pull request instead."')
@ids
@click.option("--reason", default="", help="What the agent is told.")
@later
@shared.as_json
def refuse(ids: Sequence[str], reason: str, later: bool, as_json: bool) -> None:
    """Say no to the requests IDS. It counts as an error in the agent's record."""
    from snaffle.oversight import Answer

    queue = _queue()
    tickets = _find(queue, ids)
    queue.answer(tickets, Answer(False, reason, by=_user()))
    _deliver(queue, tickets, later, as_json)


@command.command(epilog="Example: snaffle approvals withdraw 3fa2")
@ids
def withdraw(ids: Sequence[str]) -> None:
    """Take back the answers to IDS, if they have had no effect yet. The agent's next such call asks anew."""
    queue = _queue()
    tickets = _find(queue, ids)
    queue.take_back(tickets)
    click.echo(f"Withdrew {counted(len(tickets), 'answer')}.")


@command.command(epilog="Example: snaffle approvals always --remove 'Bash(make docs)'")
@click.option("--remove", "rule", metavar="RULE", help="Take this rule out, so that such calls ask again.")
@shared.as_json
def always(rule: str | None, as_json: bool) -> None:
    """List the rules that "always allow" saved in this project."""
    from snaffle.harness import Harness
    from snaffle.oversight import allow_rules
    from snaffle.store import state_folder

    if rule is not None:
        allow_rules.remove(state_folder(), Path.cwd(), rule)
    rules = Harness.load(".").settings.approvals.always
    emit(as_json, rules, "\n".join(rules) or "No call is always allowed.")


@command.command(epilog="Example: snaffle approvals review")
@later
def review(later: bool) -> None:
    """Answer at the terminal, a batch at a time. What waits comes first, and then the sample for audit."""
    from snaffle.oversight import batches, terminal

    ask = terminal()
    if not ask:
        raise InputError("review needs a terminal. Without one, use: snaffle approvals approve ID")
    queue, answered = _queue(), []
    found = [*batches(queue.waiting()), *batches(queue.sampled())]
    if not found:
        click.echo("Nothing waits for you.")
    for batch in found:
        if answer := ask(batch):
            try:
                queue.answer(batch, replace(answer, by=_user()))
                answered += batch
            except InputError as error:
                click.echo(plain(str(error)), err=True)
    _deliver(queue, answered, later, as_json=False)


@command.command(epilog="Example: snaffle approvals audit")
@shared.as_json
def audit(as_json: bool) -> None:
    """List the sample of what went through unasked. Approve what was right, and refuse what was not."""
    _list(_queue().sampled(), as_json, "Nothing is drawn for audit.")


@command.command(epilog="Example: snaffle approvals log --limit 100")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=30, show_default=True, help="How many to list.")
@shared.as_json
def log(limit: int, as_json: bool) -> None:
    """List the latest requests. Those that passed unasked are among them."""
    from snaffle.oversight.text import label, moment

    tickets = _queue().history(limit)
    lines = (
        f"{each.id}  {moment(each.created)}  {each.state:8}  {each.request.risk:6}  {label(each.request.shown, 60)}"
        for each in tickets
    )
    emit(as_json, [ticket.summary() for ticket in tickets], "\n".join(lines) or "No request is recorded yet.")


def _user() -> str:
    from snaffle.memory.entry import current_user

    return current_user()


def _queue() -> "Queue":
    from snaffle.oversight import Queue

    return Queue(shared.current_store())


def _find(queue: "Queue", prefixes: Sequence[str]) -> list["Ticket"]:
    return list({ticket.id: ticket for ticket in map(queue.find, prefixes)}.values())


def _list(tickets: Sequence["Ticket"], as_json: bool, if_none: str) -> None:
    from snaffle.oversight import batches
    from snaffle.oversight.prompt import describe

    found = batches(tickets)
    rows = [ticket.summary() | {"batch": batch[0].id} for batch in found for ticket in batch]
    how = "  snaffle approvals approve|refuse {}"
    texts = [f"{describe(batch)}\n{how.format(' '.join(ticket.id for ticket in batch))}" for batch in found]
    emit(as_json, rows, "\n\n".join(texts) or if_none)


def _hints(queue: "Queue") -> list[str]:
    from snaffle.answers import answered_pauses

    hints = [
        f"Request {ticket.id} is {ticket.state}, and its run waits: snaffle runs resume {pause.run}"
        for pause, ticket in answered_pauses(queue.store)
    ]
    for ticket in queue.not_carried_out():
        hints.append(f"Request {ticket.id} is not carried out yet: snaffle approvals approve {ticket.id}")
    if sample := queue.sampled():
        hints.append(f"{len(sample)} that went through unasked can be audited: snaffle approvals audit")
    return hints


def _deliver(queue: "Queue", answered: Sequence["Ticket"], later: bool, as_json: bool) -> None:
    """Give each answer its effect, and print what came of it. One that fails does not stop the others."""
    results, status = [], 0
    for ticket in (queue.find(each.id) for each in answered):
        if not as_json:
            click.echo(f"Request {ticket.id} is {ticket.state}.", err=True)
        try:
            effect = _give_effect(queue, ticket, later, as_json)
        except SnaffleError as error:
            click.echo(plain(f"Error: {error}"), err=True)
            effect, status = {"error": str(error)}, 2 if isinstance(error, InputError) else 1
        if effect.get("run") and effect["run"]["status"] not in ("done", "degraded"):
            status = status or 1
        results.append({"id": ticket.id, "state": ticket.state, "run": None, "effect": None, "error": None} | effect)
    emit(as_json, results, "")
    if status:
        raise SystemExit(status)


def _give_effect(queue: "Queue", ticket: "Ticket", later: bool, as_json: bool) -> dict[str, Any]:
    from snaffle.answers import apply_answer

    effect = apply_answer(queue.store, ticket)
    if effect.done and not as_json:
        click.echo(plain(effect.done))
    if later or not effect.pause:
        return {"effect": effect.done or None}
    return {"run": _resume(queue.store, effect.pause, as_json)}


def _resume(store: "Store", pause: "Pause", as_json: bool) -> dict[str, Any]:
    from snaffle.cli.ending import as_data, attended, show
    from snaffle.run import last_result, resume
    from snaffle.run.start import start_again

    try:
        show_progress()
        runner, harness = start_again(pause)
        shared.wait_for(resume(pause, attended(runner), harness), f"See: snaffle runs show {pause.run}")
    except SnaffleError as error:
        if pause.exists(store, pause.run):
            error.args = (f"{error} Run {pause.run} is kept. To go on: snaffle runs resume {pause.run}",)
        raise
    run = last_result(store, pause.run)
    assert run
    if not as_json:
        show(store, run, as_json)
    return as_data(store, run)
