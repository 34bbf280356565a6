"""All that differs between SQLite and PostgreSQL."""

import os
import weakref
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, TableClause, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError

from snaffle.errors import InputError, StoreError, install_hint
from snaffle.secrets import DATABASE_URL
from snaffle.text import storable

WAIT_SECONDS = 60
CONNECT_SECONDS = 10
URL_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ or / in the password percent-encoded"
_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


def _leave_connections() -> None:
    """A forked worker must neither use nor close its parent's connections."""
    for engine in _engines:
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections)


class Sqlite:
    if_closed = "Set SNAFFLE_HOME to another folder."
    if_failing = "Check its disk"

    def __init__(self, file: Path) -> None:
        self.name = str(file)
        self.engine = _engine(self, URL.create("sqlite", database=self.name), connect_args={"timeout": WAIT_SECONDS})
        event.listen(self.engine, "connect", _tune)

    def lock(self, connection: Connection, name: str) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def scrub(self, connection: Connection, tables: Sequence[TableClause]) -> None:
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise StoreError(f"{self.name}-wal still holds deleted rows, because another program is reading them.")


class Postgres:
    if_closed = f"Check that the server is running, and check {DATABASE_URL}."
    if_failing = "Check the server and its disk"

    def __init__(self, address: str) -> None:
        url = _parsed(address)
        self.name = f"The database {URL.create('postgresql', url.username, None, url.host, url.port, url.database)}"
        url = url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query, "client_encoding": "utf8"})
        try:
            self.engine = _engine(self, url.set(drivername="postgresql+psycopg"), pool_pre_ping=True)
        except ImportError as error:
            raise InputError(f"{DATABASE_URL} needs an extra. {install_hint('postgres')}") from error
        except ArgumentError:
            raise InputError(f"{DATABASE_URL} can't be read. Write it as {URL_FORM}.") from None

    def lock(self, connection: Connection, name: str) -> None:
        key = int.from_bytes(sha256(f"snaffle {storable(name)}".encode()).digest()[:8], signed=True)
        connection.execute(select(func.pg_advisory_xact_lock(key)))

    def scrub(self, connection: Connection, tables: Sequence[TableClause]) -> None:
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(table.name for table in tables)}")


def _parsed(address: str) -> URL:
    """Parse the address. No message quotes it, since a typing mistake can put the password anywhere."""
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
        raise InputError(f"{DATABASE_URL} can't be read. Write it as {URL_FORM}, or unset it to use SQLite.")
    return url


def _engine(owner: object, url: URL, **options: Any) -> Engine:
    engine = create_engine(url, hide_parameters=True, **options)
    event.listen(engine, "before_cursor_execute", _clean, retval=True)
    weakref.finalize(owner, engine.dispose)
    _engines.add(engine)
    return engine


def _clean(_connection: Any, _cursor: Any, statement: str, parameters: Any, *_: Any) -> tuple[str, Any]:
    return statement, _cleaned(parameters)


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {name: _cleaned(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_cleaned, value))
    return value


def _tune(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA secure_delete=ON")
