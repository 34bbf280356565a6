"""A run's steps and samples, compressed together into one row."""

import json
import zlib
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select, update

from snaffle.store.tables import archives, runs, samples, steps
from snaffle.store.words import index_run
from snaffle.versioned import unpack_versioned

VERSION = 1
PACKED = (steps, samples)
Row = dict[str, Any]


def rows(connection: Connection, table: Table, run: str, first: int = 0, end: int = 2**31 - 1) -> list[Row]:
    """A run's rows of a table, packed or not, in no order. `first` and `end` select steps by their number."""
    query = select(*(column for column in table.c if column.name != "run")).where(table.c.run == run)
    if table is steps:
        query = query.where(steps.c.number >= first, steps.c.number < end)
    # Loose rows first: if the run is packed between the two reads, a row is then read twice, and not missed.
    loose = [dict(row) for row in connection.execute(query).mappings()]
    found = {row.get("number", row["time"]): row for row in (*_packed(connection, run).get(table.name, ()), *loose)}
    return [row for row in found.values() if first <= row.get("number", first) < end]


def count(connection: Connection, run: str) -> int:
    """How many steps a run has."""
    last = connection.scalar(select(func.max(steps.c.number)).where(steps.c.run == run))
    return len(_packed(connection, run).get(steps.name, ())) if last is None else int(last) + 1


def pack(connection: Connection, run: str) -> None:
    """Move a run's steps and samples into its archive."""
    content = {table.name: rows(connection, table, run) for table in PACKED}
    for table, key in ((steps, "number"), (samples, "time")):
        # A session can gain a step meanwhile, which must stay.
        last = max((row[key] for row in content[table.name]), default=-1)
        connection.execute(delete(table).where(table.c.run == run, table.c[key] <= last))
    connection.execute(delete(archives).where(archives.c.run == run))
    packed = zlib.compress(json.dumps({"version": VERSION, **content}).encode())
    connection.execute(insert(archives), {"run": run, "content": packed})


def rewrite_steps(connection: Connection, project: str, mentioning: str, change: Callable[[str], str]) -> None:
    """Change the JSON of each of a project's steps that holds a text, packed or not."""
    written = json.dumps(mentioning)[1:-1]
    _unpack(connection, project, written)
    ours = steps.c.run.in_(select(runs.c.id).where(runs.c.project == project))
    for row in connection.execute(select(steps).where(ours, steps.c.event.contains(written, autoescape=True))).all():
        step = steps.c.run == row.run, steps.c.number == row.number
        connection.execute(update(steps).where(*step).values(event=change(row.event)))
        index_run(connection, row.run)


def _unpack(connection: Connection, project: str, written: str) -> None:
    """Turn each archive that holds this text back into rows."""
    archived = select(runs.c.id).join(archives, archives.c.run == runs.c.id).where(runs.c.project == project)
    for run in connection.scalars(archived).all():
        content = _packed(connection, run)
        if any(written in row["event"] for row in content[steps.name]):
            for table in PACKED:
                if content[table.name]:
                    connection.execute(insert(table), [row | {"run": run} for row in content[table.name]])
            connection.execute(delete(archives).where(archives.c.run == run))


def _packed(connection: Connection, run: str) -> dict[str, Any]:
    packed = connection.scalar(select(archives.c.content).where(archives.c.run == run))
    return unpack_versioned(packed, f"The trace of run {run}") if packed else {}
