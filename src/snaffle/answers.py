"""What follows a person's answer to a request, whether it came from the terminal or through the server."""

from dataclasses import dataclass

from snaffle import memory
from snaffle.improve import adoption
from snaffle.oversight import Queue, Ticket
from snaffle.run import Pause
from snaffle.store import Store


@dataclass(frozen=True)
class Effect:
    done: str = ""
    """What was carried out, in words."""
    pause: Pause | None = None
    """The run that waits for this answer, for the caller to resume."""


def answered_pauses(store: Store) -> list[tuple[Pause, Ticket]]:
    """The paused runs whose request no longer waits, so that they can be resumed."""
    queue = Queue(store)
    return [
        (pause, ticket)
        for pause in Pause.every(store)
        for ticket in queue.of_run(pause.run)
        if ticket.id == pause.request and ticket.state != "waiting"
    ]


def apply_answer(store: Store, ticket: Ticket) -> Effect:
    """Give effect to an answered request. If that raises, the request keeps the error and can be answered again."""
    request = ticket.request
    if not request.deferred:
        pause = Pause.load(store, request.run)
        return Effect(pause=pause if pause and pause.request == ticket.id else None)
    if ticket.state == "refused" and request.kind == "memory":
        memory.refuse(store, ticket.project, request)
    if ticket.state != "approved" or ticket.closed:
        return Effect()
    carry_out = memory.carry_out if request.kind == "memory" else adoption.carry_out
    with Queue(store).using(ticket):
        return Effect(carry_out(store, ticket.project, request))
