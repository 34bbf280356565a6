"""Putting requests to the person at the terminal."""

import signal
import sys
import termios
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from snaffle.oversight.request import Answer, Ticket
from snaffle.oversight.text import label
from snaffle.text import visible

if TYPE_CHECKING:
    from snaffle.oversight.overseer import Asker

SETTLE_SECONDS = 0.9
_answered = 0.0


def terminal() -> "Asker | None":
    """The prompt, if a person is there to see it."""
    return ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None


def describe(tickets: Sequence[Ticket]) -> str:
    """A batch of requests as text. The requester's own text stands behind a bar, so that it can't pass for ours."""
    first, request = tickets[0], tickets[0].request
    count = f"{len(tickets)} times " if tickets[1:] else ""
    about = f"{request.risk} risk: {count}{label(request.action)}, for {label(str(request.requester))}"
    lines = [f"{about} in {visible(str(first.project))}"]
    for ticket in tickets:
        lines.append(f"  {ticket.id}  {label(ticket.request.reason, 2000)}")
        text = "\n\n".join(filter(None, (ticket.request.context, ticket.request.shown)))
        lines += [f"    │ {line}" for line in visible(text).split("\n")]
        if ticket.failure:
            lines.append(f"    It was approved, and could not be carried out: {ticket.failure}")
    return "\n".join(lines)


def ask(tickets: Sequence[Ticket]) -> Answer | None:
    """Ask about a batch. Enter, the end of input and Ctrl-C approve nothing: the requests go on waiting."""
    audit = tickets[0].state == "sampled"
    has_rules = all(ticket.request.rule for ticket in tickets) and not audit
    choices = ["yes", "no", "always", "later"] if has_rules else ["yes", "no", "later"]
    question = "This went through unasked. Was that right?" if audit else "Allow this once?"
    click.echo(f"\n{describe(tickets)}", err=True)
    try:
        with _interruptible(), _settled():
            choice = _choose(question, choices)
            while choice == "always" and not confirm_rules(tickets):
                choice = _choose(question, choices)
            note = _line("What should it do instead? (optional) ") if choice == "no" and not audit else ""
    except KeyboardInterrupt:
        click.echo(err=True)
        return None
    return None if choice == "later" else Answer(choice != "no", note, choice == "always")


def confirm_rules(tickets: Sequence[Ticket], asking: bool = True) -> bool:
    """Show the rules that "always allow" is about to save and, if `asking`, have them confirmed."""
    rules = dict.fromkeys(f"  {visible(ticket.request.rule)}" for ticket in tickets)
    click.echo("\n".join(["To be added to [approvals] always in snaffle.toml:", *rules]), err=True)
    return not asking or _choose("Save and allow?", ["yes", "no"]) == "yes"


def _choose(question: str, choices: Sequence[str]) -> str:
    """Ask until the start of a choice is typed. An empty line takes the last choice."""
    while typed := _line(f"{question} {', '.join(f'[{each[0]}]{each[1:]}' for each in choices)}: ").lower():
        for choice in choices:
            if choice.startswith(typed):
                return choice
    return choices[-1]


def _line(prompt: str) -> str:
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    click.echo(prompt, nl=False, err=True)
    return sys.stdin.readline().strip()


@contextmanager
def _settled() -> Iterator[None]:
    """Wait a moment after the last answer, so that a key pressed twice can't answer the next question unread."""
    global _answered
    time.sleep(max(0, _answered + SETTLE_SECONDS - time.monotonic()))
    yield
    _answered = time.monotonic()


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C end the prompt, which asyncio's own handler would leave standing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
