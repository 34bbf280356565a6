"""What a newer snaffle stored is refused by name, and left as it is."""

import json
import zlib

import pytest
from postgres import database  # noqa: F401
from sqlalchemy import MetaData, insert, select, text, update

from snaffle.harness import Harness
from snaffle.oversight import Queue, Request, Requester
from snaffle.oversight.tables import harness_versions, requests
from snaffle.oversight.versions import Versions
from snaffle.store import Store
from snaffle.store.tables import archives, outbox, steps
from snaffle.telemetry.outbox import Destination, Outbox
from snaffle.telemetry.sender import deliver_now
from snaffle.trace import Note

PACKED = zlib.compress(json.dumps({"version": 2}).encode())


def every_row(store):
    schema = MetaData()
    schema.reflect(store.engine)
    with store.transaction() as connection:
        return {name: connection.execute(select(table)).all() for name, table in schema.tables.items()}


@pytest.mark.usefixtures("database")
@pytest.mark.parametrize(
    ("newer", "command", "named"),
    [
        (text("UPDATE alembic_version SET version_num = '99'"), "runs", "format 99"),
        (insert(archives).values(run="abc", content=PACKED), "runs show abc", "run abc"),
        (update(steps).values(event='{"kind": "video"}'), "runs show abc", "run abc"),
        (update(requests).values(id="3fa2", request='{"version": 2}'), "approvals approve 3fa2", "Request 3fa2"),
        (update(harness_versions).values(id="9c01", files=PACKED), "alerts restore 9c01", "version 9c01"),
    ],
    ids=["database", "archive", "step", "request", "harness"],
)
def test_a_command_refuses_it(newer, command, named, snaffle, project):
    store = Store()
    store.start("abc", job="abc", project=project, role="run", task="", model="")
    store.record("abc", 0, Note("seen"))
    store.finish("abc", "done", None)
    Queue(store).enqueue(project, Request("judgement", {}, "Refund", "No receipt.", Requester("billing")), 1)
    Versions(store, project).remember(Harness.load(project), "abc")
    with store.transaction() as connection:
        connection.execute(newer)
    before = every_row(store)

    done = snaffle(*command.split())

    assert done.status == 2 and named in done.stderr and "newer snaffle" in done.stderr
    assert every_row(store) == before


@pytest.mark.usefixtures("database")
def test_an_unsent_message_waits_for_it():
    store = Store()
    box = Outbox(store, Destination("webhook", "no address, since nothing is to be sent"))
    with store.transaction() as connection:
        box.add(connection, {"version": 2, "payload": {}})
    before = every_row(store)

    backlog = deliver_now(box)

    assert (backlog.waiting, backlog.refused) == (1, 0) and "newer snaffle" in backlog.error
    assert every_row(store) == before and before[outbox.name]
