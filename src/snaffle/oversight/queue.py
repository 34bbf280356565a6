"""The requests of every project: those that wait for a person, and the log of those that did not."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, Connection, Row, false, func, insert, select, update

from snaffle.errors import InputError, SnaffleError
from snaffle.oversight import allow_rules
from snaffle.oversight.request import Answer, AnsweredError, Request, State, Ticket
from snaffle.oversight.self_approval import require_other_than
from snaffle.oversight.tables import requests
from snaffle.oversight.text import label
from snaffle.oversight.trust import outcome
from snaffle.secrets import redact, redacted
from snaffle.store import Store

STORED = TypeAdapter(Request)
MAX_WAITING = 1000
LOGGED_CHARACTERS = 2000
LOCK = "requests"
OPEN = requests.c.closed == false()
FAILED = OPEN & (requests.c.failure != "")


@dataclass(frozen=True)
class Queue:
    store: Store
    clock: Callable[[], float] = time.time

    def waiting(self) -> list[Ticket]:
        """The requests that wait for a person, the oldest first."""
        return self._select(OPEN, requests.c.state == "waiting", self._current)

    def sampled(self) -> list[Ticket]:
        """The requests that passed unasked, and were drawn for audit."""
        return self._select(~OPEN, requests.c.state == "sampled", self._current)

    def approved(self) -> list[Ticket]:
        """The requests whose approval is still unused."""
        return self._select(OPEN, requests.c.state == "approved", self._current)

    def not_carried_out(self) -> list[Ticket]:
        """The deferred requests that were approved by a process which was killed before it could act."""
        return [ticket for ticket in self.approved() if ticket.request.deferred and not ticket.failure]

    def history(self, limit: int) -> list[Ticket]:
        """The latest requests in any state, the oldest first."""
        return self._select(limit=limit)

    def failed(self) -> list[Ticket]:
        """The requests that were approved, and could not be carried out."""
        return self._select(FAILED, self._current)

    def of_run(self, run: str) -> list[Ticket]:
        return self._select(requests.c.run == stored_run_id(run))

    def matching(self, project: Path, request: Request) -> list[Ticket]:
        """The earlier filings of this request whose answer still counts."""
        return self._select(*_same(project, request))

    def find(self, prefix: str) -> Ticket:
        found = self._select(requests.c.id.startswith(label(prefix).lower(), autoescape=True), limit=2)
        if len(found) != 1 or not prefix.strip():
            how_many = "More than one" if found[1:] else "No"
            raise InputError(f'{how_many} request\'s id starts with "{label(prefix)}". See: snaffle approvals log')
        return found[0]

    def enqueue(self, project: Path, request: Request, hours: float) -> Ticket | None:
        """Queue a request, unless the same one waits already. None when the project's queue is full."""
        row = self._row(project, request, "waiting", hours)
        pending = (OPEN, requests.c.state == "waiting", self._current, requests.c.project == str(project))
        same = select(requests).where(*_same(project, request))
        if not request.call_id:
            same = same.where(self._current)
        with self.store.transaction(lock=LOCK) as connection:
            if not (found := connection.execute(same).first()):
                if connection.execute(select(func.count()).where(*pending)).scalar_one() >= MAX_WAITING:
                    return None
                found = connection.execute(insert(requests).returning(requests), row).one()
        return self._ticket(found)

    def log(self, project: Path, request: Request, why: str, *, sampled: bool, hours: float) -> str:
        """Log a request that passed unasked: whole if it is drawn for audit, and else its start."""
        if not sampled:
            request = replace(request, content={}, context="", shown=redact(request.shown)[:LOGGED_CHARACTERS])
        row = self._row(project, request, "sampled" if sampled else "passed", hours) | {"note": label(why)}
        with self.store.transaction() as connection:
            connection.execute(insert(requests), row)
        return str(row["id"])

    def answer(self, tickets: Sequence[Ticket], answer: Answer) -> None:
        """Answer all of these, or none. The first answer stands: a second one raises AnsweredError."""
        for ticket in tickets:
            require_other_than(ticket.request.requester.agent, ticket.project)
            if answer.always and not ticket.request.rule:
                raise InputError(f"No rule covers request {ticket.id} and nothing else. Approve it just this once.")
        if answer.approved and tickets[1:] and any(ticket.request.risk == "high" for ticket in tickets):
            raise InputError("A high-risk request is approved on its own. Name one at a time.")
        now, state = self.clock(), "approved" if answer.approved else "refused"
        with self.store.transaction(lock=LOCK) as connection:
            for ticket in tickets:
                self._mark(connection, ticket, state, answer, now)
                if not ticket.failure:  # A second try says nothing new about the requester.
                    request = ticket.request
                    said = f"{answer.by or 'you'} {state} request {ticket.id}: {request.shown[:1000]}"
                    connection.execute(
                        outcome(
                            ticket.project,
                            request.requester,
                            request.action,
                            request.run,
                            now,
                            answer.approved,
                            said,
                            "person",
                        )
                    )
            if answer.always:
                for ticket in tickets:
                    allow_rules.save(self.store.folder, ticket.project, ticket.request.rule)

    def approve(self, tickets: Sequence[Ticket], *, always: bool, by: str) -> None:
        """Approve requests. One that is approved but was never carried out is no error, so that it can be retried."""
        approved = {ticket.id for ticket in self.not_carried_out()}
        self.answer([ticket for ticket in tickets if ticket.id not in approved], Answer(True, always=always, by=by))

    def take_back(self, tickets: Sequence[Ticket]) -> None:
        """Withdraw a person's answers, all or none. They must have had no effect yet."""
        for ticket in tickets:
            require_other_than(ticket.request.requester.agent, ticket.project)
            if ticket.closed or ticket.state == "waiting":
                raise InputError(f"Request {ticket.id} has no answer that is still unused, so nothing was changed.")
        self.withdraw(tickets)

    def close(self, ticket: Ticket) -> bool:
        """Mark a request's answer as used. Of all the processes that try, one gets True."""
        closing = update(requests).where(requests.c.id == ticket.id, OPEN).values(closed=True, state=ticket.state)
        if ticket.state == "expired":
            closing = closing.where(~self._current)
        else:
            closing = closing.where(requests.c.state == ticket.state, self._current)
        with self.store.transaction() as connection:
            return connection.execute(closing).rowcount == 1

    def withdraw(self, tickets: Iterable[Ticket]) -> None:
        """Close requests that are no longer wanted. An unused approval lapses."""
        still = update(requests).where(requests.c.id.in_([ticket.id for ticket in tickets]), OPEN)
        with self.store.transaction() as connection:
            connection.execute(still.where(requests.c.state != "refused").values(closed=True, state="expired"))
            connection.execute(still.values(closed=True))

    @contextmanager
    def using(self, ticket: Ticket) -> Iterator[Request]:
        """Spend an approval on carrying out a deferred request. If that raises, the approval stays good."""
        if ticket.request.digest(ticket.project) != ticket.digest:
            self.close(ticket)
            raise InputError(f"Request {ticket.id} held a secret, which was not stored. Make the request again.")
        if ticket.state != "approved" or not self.close(ticket):
            raise InputError(f"Request {ticket.id} has no approval that is still unused.")
        try:
            yield ticket.request
        except Exception as error:
            failure = label(str(error) if isinstance(error, SnaffleError) else repr(error), 2000)
            with self.store.transaction() as connection:
                connection.execute(
                    update(requests).where(requests.c.id == ticket.id).values(closed=False, failure=failure)
                )
            raise

    @property
    def _current(self) -> ColumnElement[bool]:
        return requests.c.expires > self.clock()

    def _row(self, project: Path, request: Request, state: State, hours: float) -> dict[str, Any]:
        now = self.clock()
        return {
            "id": uuid.uuid4().hex[:12],
            "project": str(project),
            "digest": request.digest(project),
            "run": stored_run_id(request.run),
            "request": json.dumps(redacted(asdict(request)), default=str),
            "state": state,
            "closed": state != "waiting",
            "created": now,
            "expires": now + hours * 3600,
            "note": "",
        }

    def _mark(self, connection: Connection, ticket: Ticket, state: str, answer: Answer, now: float) -> None:
        answerable = (OPEN & (requests.c.state == "waiting")) | (requests.c.state == "sampled") | FAILED
        lifetime = requests.c.expires - func.coalesce(requests.c.answered, requests.c.created)
        marking = update(requests).where(requests.c.id == ticket.id, answerable, self._current)
        said = {"state": state, "note": label(answer.note, 2000), "answered_by": label(answer.by), "failure": ""}
        if connection.execute(marking.values(**said, answered=now, expires=now + lifetime)).rowcount != 1:
            row = connection.execute(select(requests).where(requests.c.id == ticket.id)).one_or_none()
            raise AnsweredError(_too_late(self._ticket(row) if row else replace(ticket, state="expired")))

    def _select(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Ticket]:
        query = select(requests).where(*conditions).order_by(requests.c.created.desc()).limit(limit)
        with self.store.transaction() as connection:
            return [self._ticket(row) for row in reversed(connection.execute(query).all())]

    def _ticket(self, row: Row[Any]) -> Ticket:
        try:
            request = STORED.validate_python(json.loads(row.request))  # Pydantic's own parser refuses a lone surrogate.
        except ValidationError:
            raise InputError(f"Request {row.id} was written by a newer snaffle. Upgrade snaffle.") from None
        state: State = row.state
        if row.expires <= self.clock():
            if not row.closed:
                state = "expired"
            elif state == "sampled":
                state = "passed"
        return Ticket(
            row.id,
            Path(row.project),
            request,
            row.digest,
            state,
            row.closed,
            row.created,
            row.expires,
            row.note,
            row.answered_by,
            row.failure,
        )


def _same(project: Path, request: Request) -> list[ColumnElement[bool]]:
    """The conditions under which a row is this very request. One with a call_id counts even after it is closed."""
    same = [requests.c.digest == request.digest(project)]
    same.append(requests.c.state.not_in(("passed", "sampled")) if request.call_id else OPEN)
    if not request.deferred:
        same.append(requests.c.run == stored_run_id(request.run))
    return same


def stored_run_id(run: str) -> str:
    """A run's id as it is stored. Two ids that read alike once cleaned still differ."""
    name = label(run)
    return name if name == run else f"{name} {sha256(ascii(run).encode()).hexdigest()[:16]}"


def _too_late(ticket: Ticket) -> str:
    if ticket.state in ("passed", "expired"):
        what = "needed no answer" if ticket.state == "passed" else "has expired"
        return f"Request {ticket.id} {what}, so nothing was changed."
    by = f" by {ticket.answered_by}" if ticket.answered_by else ""
    note = f' ("{ticket.note}")' if ticket.note else ""
    return f"Request {ticket.id} was already {ticket.state}{by}{note}. The first answer stands, so nothing was changed."


def batches(tickets: Iterable[Ticket]) -> list[list[Ticket]]:
    """Group similar requests, to be answered at once. One of high risk stands alone, and comes first."""
    found: dict[object, list[Ticket]] = {}
    for ticket in sorted(tickets, key=lambda ticket: ticket.request.risk != "high"):
        request = ticket.request
        likeness = (ticket.project, request.requester, request.kind, request.action, request.risk)
        found.setdefault(ticket.id if request.risk == "high" else likeness, []).append(ticket)
    return list(found.values())
