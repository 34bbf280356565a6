"""The database of runs and steps."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from filelock import FileLock
from pydantic import Field, TypeAdapter
from sqlalchemy import Connection, Table, Update, bindparam, delete, insert, inspect, select, text, update
from sqlalchemy.exc import DBAPIError

from snaffle.errors import InputError, StoreError
from snaffle.files import make_private
from snaffle.secrets import DATABASE_URL, learn_project, redact, redacted
from snaffle.store import archive
from snaffle.store.engines import Postgres, Sqlite
from snaffle.store.records import Sample, Step, Stop
from snaffle.store.tables import REVISION, archives, runs, samples, steps, stops
from snaffle.store.words import index_run, run_words
from snaffle.trace import Event, Reply, ToolResult, Usage

EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
TITLE_CHARACTERS = 100
ENDED = ("done", "failed", "over_budget", "cancelled", "interrupted")
USAGE = tuple(vars(Usage()))
LISTED = select(*(column for column in runs.c if column.name not in ("result", "exported")))


def _increment(*names: str) -> Update:
    amounts = {name: runs.c[name] + bindparam(f"more_{name}") for name in names}
    return update(runs).where(runs.c.id == bindparam("run")).values(amounts)


# Built once, since every step runs one.
ADD_CALL = _increment(*USAGE, "model_seconds")
ADD_TOOL_CALL = _increment("tool_calls", "tool_errors")


def state_folder() -> Path:
    return Path(os.environ.get("SNAFFLE_HOME") or platformdirs.user_state_path("snaffle")).expanduser().resolve()


class Store:
    """Runs and their traces: in SQLite in the state folder, or in PostgreSQL if SNAFFLE_DATABASE_URL is set."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or state_folder()
        self.file = self.folder / "snaffle.db"
        url = os.environ.get(DATABASE_URL, "").strip()
        self._database: Sqlite | Postgres = Postgres(url) if url else Sqlite(self.file)
        self.engine = self._database.engine
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not url:
                make_private(self.file)
            # Two processes can't both switch a new SQLite file to WAL mode.
            with FileLock(self.folder / "migration.lock"):
                self._migrate()
        except OSError as error:
            raise InputError(f"{self.folder} can't be used: {error}. Set SNAFFLE_HOME to another folder.") from error
        except DBAPIError as error:
            database = self._database
            raise InputError(f"{database.name} can't be opened: {_cause(error)}. {database.if_closed}") from None

    def start(
        self,
        run: str,
        *,
        job: str,
        project: Path,
        role: str,
        task: str,
        model: str,
        harness: str = "",
        agent: str = "",
        title: str = "",
        subject: str = "",
        started: float | None = None,
    ) -> None:
        """Add a run. One that exists stays as it is, unless its trace has expired: then it starts again."""
        learn_project(project)
        about = {"job": job, "project": str(project), "role": role, "task": redact(task), "model": model}
        fresh = {
            "status": "unfinished",
            "started": started or time.time(),
            "ended": None,
            "expired": False,
            "subject": subject,
            "title": " ".join(redact(title).split())[:TITLE_CHARACTERS],
        }
        with self.transaction(lock=run) as connection:
            expired = connection.scalar(select(runs.c.expired).where(runs.c.id == run))
            if expired is None:
                connection.execute(insert(runs), {"id": run, "harness": harness, "agent": agent, **fresh, **about})
            elif expired:
                connection.execute(update(runs).where(runs.c.id == run).values(fresh))
            else:
                return
            index_run(connection, run)

    def finish(self, run: str, status: str, result: str | None, ended: float | None = None) -> None:
        """Set a run's status and result. One that waits for a person has no result, and gets no end time."""
        ended = (ended or time.time()) if result or status in ENDED else None
        with self.transaction() as connection:
            connection.execute(update(runs).where(runs.c.id == run).values(status=status, result=result, ended=ended))
            if result:
                index_run(connection, run)

    def interrupt(self, run: str) -> None:
        """Mark a run that was going on as interrupted."""
        going_on = update(runs).where(runs.c.id == run, runs.c.status == "unfinished")
        with self.transaction() as connection:
            connection.execute(going_on.values(status="interrupted", ended=time.time()))

    def reopen(self, run: str) -> None:
        """Mark a run that had stopped without a result as going on again."""
        stopped = update(runs).where(runs.c.id == run, runs.c.status != "unfinished", runs.c.result.is_(None))
        with self.transaction() as connection:
            connection.execute(stopped.values(status="unfinished", ended=None))

    def name_model(self, run: str, model: str) -> None:
        """Set the model of a run that started with none, so that it is billed under that."""
        with self.transaction() as connection:
            connection.execute(update(runs).where(runs.c.id == run, runs.c.model == "").values(model=redact(model)))

    def label(self, run: str, score: float, note: str) -> bool:
        """Store feedback on a run, in place of any before. False if there is no such run."""
        labelling = update(runs).where(runs.c.id == run).values(score=score, feedback=redact(note))
        with self.transaction() as connection:
            return connection.execute(labelling).rowcount == 1

    def admit_call(self, run: str, require_room: Callable[[Usage], None]) -> None:
        """Count a model call before it is made. `require_room` gets what all processes have used, and may raise."""
        used = select(runs.c.admitted, *(runs.c[name] for name in USAGE)).where(runs.c.id == run)
        with self.transaction(lock=run) as connection:
            admitted, calls, *rest = connection.execute(used).one()
            require_room(Usage(max(admitted, calls), *rest))
            connection.execute(update(runs).where(runs.c.id == run).values(admitted=max(admitted, calls) + 1))

    def result(self, run: str) -> str | None:
        with self.transaction() as connection:
            result: str | None = connection.scalar(select(runs.c.result).where(runs.c.id == run))
        return result

    def runs(self, *, prefix: str = "", limit: int = 20) -> Sequence[Mapping[Any, Any]]:
        """The newest runs first, without their results."""
        query = LISTED.where(runs.c.id.istartswith(prefix, autoescape=True))
        with self.transaction() as connection:
            return connection.execute(query.order_by(runs.c.started.desc()).limit(limit)).mappings().all()

    def get(self, run: str) -> Mapping[Any, Any] | None:
        with self.transaction() as connection:
            return connection.execute(LISTED.where(runs.c.id == run)).mappings().first()

    def find(self, prefix: str) -> Mapping[Any, Any]:
        """The one run whose id starts with this."""
        if exact := self.get(prefix):
            return exact
        found = self.runs(prefix=prefix, limit=2)
        if len(found) != 1:
            how_many = "More than one" if found else "No"
            raise InputError(f'{how_many} run\'s id starts with "{prefix}". See: snaffle runs')
        return found[0]

    def record(
        self, run: str, number: int, step: Event, *, started: float | None = None, ended: float | None = None
    ) -> None:
        with self.transaction() as connection:
            _insert_step(connection, run, number, step, started, ended)

    def append(self, run: str, step: Event, *, started: float | None = None, ended: float | None = None) -> None:
        """Record a step after the last one, whichever process recorded that."""
        with self.transaction(lock=run) as connection:
            _insert_step(connection, run, archive.count(connection, run), step, started, ended)

    def replace_steps(self, run: str, recorded: Sequence[Step]) -> None:
        """Replace a run's whole trace with steps that are redacted already. They are never exported."""
        rows = [
            {"run": run, "number": step.number, "kind": step.event.kind, "started": step.started, "time": step.ended}
            | {"event": EVENT.dump_json(step.event, ensure_ascii=True).decode()}
            for step in recorded
        ]
        usage = sum((step.event.usage for step in recorded if isinstance(step.event, Reply)), Usage())
        failures = [step.event.failed for step in recorded if isinstance(step.event, ToolResult)]
        totals = _columns(usage) | {"tool_calls": len(failures), "tool_errors": sum(failures), "exported": len(rows)}
        with self.transaction(lock=run) as connection:
            for table in (steps, archives):
                connection.execute(delete(table).where(table.c.run == run))
            if rows:
                connection.execute(insert(steps), rows)
            connection.execute(update(runs).where(runs.c.id == run).values(totals))

    def set_usage(self, run: str, usage: Usage) -> None:
        """Set the totals of a run whose model calls are not among its steps."""
        with self.transaction() as connection:
            connection.execute(update(runs).where(runs.c.id == run).values(_columns(usage)))

    def remove(self, run: str) -> None:
        """Delete a run with all that was recorded of it."""
        with self.transaction(lock=run) as connection:
            for table in (steps, archives, samples, stops, run_words):
                connection.execute(delete(table).where(table.c.run == run))
            connection.execute(delete(runs).where(runs.c.id == run))

    def forget_step(self, run: str, number: int) -> None:
        with self.transaction() as connection:
            connection.execute(delete(steps).where(steps.c.run == run, steps.c.number == number))

    def trace(self, run: str) -> list[Event]:
        return [step.event for step in self.steps(run)]

    def steps(self, run: str, first: int = 0, end: int = 2**31 - 1) -> list[Step]:
        with self.transaction() as connection:
            rows = sorted(archive.rows(connection, steps, run, first, end), key=itemgetter("number"))
        try:
            # Pydantic's own JSON parser refuses a lone surrogate.
            events = [EVENT.validate_python(json.loads(row["event"])) for row in rows]
        except ValueError:
            raise InputError(
                f"The trace of run {run} was written by a newer snaffle, or is damaged. Upgrade snaffle."
            ) from None
        return [
            Step(row["number"], event, row["started"], row["time"]) for row, event in zip(rows, events, strict=True)
        ]

    def count_steps(self, run: str) -> int:
        with self.transaction() as connection:
            return archive.count(connection, run)

    def sample(self, run: str, sample: Sample) -> None:
        with self.transaction() as connection:
            connection.execute(insert(samples), {"run": run, **vars(sample)})

    def samples(self, run: str) -> list[Sample]:
        with self.transaction() as connection:
            rows = archive.rows(connection, samples, run)
        return sorted((Sample(**row) for row in rows), key=attrgetter("time"))

    def stop(self, run: str, stop: Stop) -> None:
        with self.transaction() as connection:
            connection.execute(insert(stops), {"run": run, **vars(stop), "text": redact(stop.text)})

    def stops(self, run: str) -> list[Stop]:
        query = select(stops.c.kind, stops.c.text, stops.c.time, stops.c.started).where(stops.c.run == run)
        with self.transaction() as connection:
            return [Stop(*row) for row in connection.execute(query.order_by(stops.c.time))]

    def usage(self, job: str) -> Usage:
        """What the recorded calls of a job cost, those of unfinished runs too."""
        query = select(*(runs.c[name] for name in USAGE)).where(runs.c.job == job)
        with self.transaction() as connection:
            return sum((Usage(*row) for row in connection.execute(query)), Usage())

    @contextmanager
    def transaction(self, lock: str = "") -> Iterator[Connection]:
        """A transaction. Those that name the same lock run one at a time, so what one reads stays true."""
        with self._reporting(), self.engine.begin() as connection:
            if lock:
                self._database.lock(connection, lock)
            yield connection

    def scrub(self, tables: Sequence[Table]) -> None:
        """Rewrite the files of these tables, so that the bytes of deleted rows are gone from the disk."""
        with self._reporting(), self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            self._database.scrub(connection, tables)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            database = self._database
            raise StoreError(
                f"{database.name}: {_cause(error)}. {database.if_failing}, then run the same command again."
            ) from error

    def _migrate(self) -> None:
        """Bring the tables up to date in one transaction, so that a kill leaves them as they were."""
        with self.engine.begin() as connection:
            if self._is_current(connection):
                return
        from alembic import command, config  # Slow to import, and seldom needed.

        with self.engine.begin() as connection:
            self._database.lock(connection, "migration")
            if not self._is_current(connection):
                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", "snaffle.store:migrations")
                command.upgrade(settings, "head")

    def _is_current(self, connection: Connection) -> bool:
        if not inspect(connection).has_table("alembic_version"):
            return False
        name = self._database.name
        found = connection.scalar(text("SELECT version_num FROM alembic_version")) or "0"
        if not found.isdecimal():
            raise InputError(f"{name} holds the tables of another program. Give snaffle a database of its own.")
        if int(found) > int(REVISION):
            raise InputError(f"{name} was written by a newer snaffle (format {found}). Upgrade snaffle.")
        return found == REVISION


def _insert_step(
    connection: Connection, run: str, number: int, step: Event, started: float | None, ended: float | None
) -> None:
    ended = ended or time.time()
    row = {"run": run, "number": number, "kind": step.kind, "started": started, "time": ended}
    connection.execute(insert(steps), row | {"event": json.dumps(redacted(asdict(step)))})
    if isinstance(step, Reply):
        _add(connection, ADD_CALL, run, **vars(step.usage), model_seconds=max(ended - (started or ended), 0))
    elif isinstance(step, ToolResult):
        _add(connection, ADD_TOOL_CALL, run, tool_calls=1, tool_errors=int(step.failed))


def _columns(usage: Usage) -> dict[str, float]:
    return {name: getattr(usage, name) for name in USAGE}


def _add(connection: Connection, statement: Update, run: str, **amounts: float) -> None:
    connection.execute(statement, {"run": run} | {f"more_{name}": amount for name, amount in amounts.items()})


def _cause(error: DBAPIError) -> str:
    """The first line of the driver's message. Later lines can quote the statement's values."""
    return redact(str(error.orig).partition("\n")[0].rstrip("."))
