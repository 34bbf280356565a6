"""The entries of one scope in the store, with their history. Whether a write is allowed is up to `WritePolicy`."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, and_, delete, func, insert, or_, select

from snaffle.memory import index, tokenize
from snaffle.memory.entry import InvalidMemoryError, MemoryEntry, Revision, Scope, valid_path
from snaffle.secrets import redact, redacted
from snaffle.store import Store
from snaffle.store.tables import memories, memory_history, memory_postings, memory_terms, memory_vectors
from snaffle.text import storable

LARGEST_ENTRY = 4 * 2**20
TABLES = (memories, memory_history, memory_postings, memory_terms, memory_vectors)
FIELDS = [each.name for each in fields(MemoryEntry)]
_open: ContextVar[tuple[Store, Connection] | None] = ContextVar("open transaction", default=None)


class Repository:
    def __init__(self, store: Store, scope: Scope, name: str = "memory") -> None:
        self.store, self.scope = store, scope
        where = name, str(scope.project.resolve()), scope.agent
        self.key = _hashed(scope.subject) + _hashed(*where) if scope.subject else _hashed(*where, scope.user)

    @contextmanager
    def atomically(self) -> Iterator[Connection]:
        """A transaction that shuts out other writers. A nested one joins it."""
        if (current := _open.get()) and current[0] is self.store:
            yield current[1]
            return
        with self.store.transaction(lock="memory") as connection:
            token = _open.set((self.store, connection))
            try:
                _expire(connection)
                yield connection
            finally:
                _open.reset(token)

    def get(self, path: str) -> MemoryEntry | None:
        return next(iter(self._select(memories.c.path == valid_path(path))), None)

    def entries(self, prefix: str = "", limit: int | None = None) -> list[MemoryEntry]:
        """The entries whose path starts with `prefix`, the newest first."""
        return self._select(_starts(memories.c.path, prefix), limit)

    def paths(self, prefix: str = "") -> list[str]:
        """Every path that has a history, those of removed entries too."""
        path = memory_history.c.path
        query = select(path).distinct().where(memory_history.c.shelf == self.key, _starts(path, prefix))
        with self._reading() as connection:
            return sorted(connection.scalars(query))

    def search(self, query: str, limit: int = 10) -> list[MemoryEntry]:
        """The entries that match, the best first. Quotes and operators in the query are only text."""
        query = query[: index.QUERY_CHARACTERS]
        return self.matching(tokenize.telling_terms(query) or tokenize.terms(query), limit)[:limit]

    def matching(self, terms: Sequence[str], limit: int) -> list[MemoryEntry]:
        """Up to `limit` checked entries and as many unchecked ones, the best first."""
        with self._reading() as connection:
            ids = index.search(connection, self.key, terms, limit)
        return self.by_id(ids)

    def by_id(self, ids: Sequence[int]) -> list[MemoryEntry]:
        # With the repository's key in the query, SQLite would scan the repository rather than look the ids up.
        query = select(memories).where(memories.c.id.in_(ids), _alive(memories))
        with self._reading() as connection:
            found = {row.id: _entry(row) for row in connection.execute(query) if row.shelf == self.key}
        return [found[each] for each in ids if each in found]

    def put(self, entry: MemoryEntry, change: str = "written") -> MemoryEntry:
        """Store an entry as the next version of its path, with any secret in it redacted."""
        with self.atomically() as connection:
            row = self._record(connection, entry, change)
            _delete(connection, self._at(memories, row["path"]))
            terms = index.packed_terms(self.key, f"{row['path'].partition('/')[2].removesuffix('.md')} {row['text']}")
            memory = connection.execute(insert(memories).returning(memories.c.id), row | {"terms": terms}).scalar_one()
            index.add(connection, [(memory, entry.checked, terms)])
        return MemoryEntry(**{name: row[name] for name in FIELDS} | {"data": json.loads(row["data"])})

    def update(self, path: str, change: Callable[[MemoryEntry | None], MemoryEntry | None]) -> MemoryEntry | None:
        """Read, change and write an entry atomically. If `change` gives None or the same entry, nothing is written."""
        with self.atomically():
            new = change(self.get(path))
            # Read again, since `change` may have altered the entry's data in place.
            old = self.get(path)
            return self.put(replace(new, path=path)) if new and new != old else old

    def remove(self, path: str, source: str = "", change: str = "removed") -> bool:
        """Take an entry away, and keep its history, from which `revert` can bring it back."""
        with self.atomically() as connection:
            if old := self.get(path):
                self._record(connection, MemoryEntry(old.path, "", source=source, expires=old.expires), change)
                _delete(connection, self._at(memories, old.path))
        return bool(old)

    def history(self, path: str) -> list[Revision]:
        """Every version of a path, the oldest first."""
        query = select(memory_history).where(self._at(memory_history, path), _alive(memory_history))
        with self._reading() as connection:
            rows = connection.execute(query.order_by(memory_history.c.version))
            return [Revision(row.change, _entry(row)) for row in rows]

    def revert(self, path: str, version: int | None = None) -> MemoryEntry | None:
        """Go back to a version, by default the one before the last change. None if that leaves no entry."""
        with self.atomically():
            versions = {each.entry.version: each.entry for each in self.history(path)}
            if not versions:
                raise InvalidMemoryError(f"There is no memory {path}. See: snaffle memory")
            if version is None:
                version = max(versions.keys() - {max(versions)}, default=0)
            elif version not in versions:
                raise InvalidMemoryError(f"{path} has no version {version}. See: snaffle memory history {path}")
            if (old := versions.get(version)) and (old.text or old.data):
                return self.put(old, f"reverted to version {version}")
            self.remove(path, change="reverted to nothing")
        return None

    def forget(self, *paths: str, quoted_in: Sequence[Table] = ()) -> int:
        """Delete entries for good, with their history, from the database's files too. Gives how many there were."""
        forgotten = 0
        with self.atomically() as connection:
            for path in paths:
                _delete(connection, self._at(memories, path))
                if connection.execute(delete(memory_history).where(self._at(memory_history, path))).rowcount:
                    forgotten += 1
        self.store.scrub([*TABLES, *quoted_in])
        return forgotten

    def _record(self, connection: Connection, entry: MemoryEntry, change: str) -> dict[str, Any]:
        text, data = storable(redact(entry.text)), json.dumps(redacted(entry.data))
        if len(text) + len(data) > LARGEST_ENTRY:
            raise InvalidMemoryError(f"{entry.path} is larger than the limit of {LARGEST_ENTRY // 2**20} MB.")
        last = connection.scalar(select(func.max(memory_history.c.version)).where(self._at(memory_history, entry.path)))
        row = vars(entry) | {"shelf": self.key, "path": valid_path(entry.path), "text": text, "data": data}
        row |= {"version": (last or 0) + 1, "time": time.time()}
        connection.execute(insert(memory_history), row | {"change": change})
        return row

    def _select(self, where: ColumnElement[bool], limit: int | None = None) -> list[MemoryEntry]:
        query = select(memories).where(memories.c.shelf == self.key, where, _alive(memories))
        with self._reading() as connection:
            return [_entry(row) for row in connection.execute(query.order_by(memories.c.id.desc()).limit(limit))]

    def _at(self, table: Table, path: str) -> ColumnElement[bool]:
        return and_(table.c.shelf == self.key, table.c.path == valid_path(path))

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        if (current := _open.get()) and current[0] is self.store:
            yield current[1]
        else:
            with self.store.transaction() as connection:
                yield connection


def lesson_repository(store: Store, project: Path) -> Repository:
    """Where `improve` keeps a project's lessons. No agent reads or recalls from it."""
    return Repository(store, Scope(project), "lessons")


def erase_subject(connection: Connection, subject: str) -> int:
    """Delete a subject's memories in every project, with their history, and count them. Hold the lock "memory"."""
    history = _starts(memory_history.c.shelf, _hashed(subject))
    paths = connection.execute(select(memory_history.c.shelf, memory_history.c.path).where(history).distinct()).all()
    _delete(connection, memories.c.shelf.in_({shelf for shelf, _ in paths}))
    connection.execute(delete(memory_history).where(history))
    return len(paths)


def _hashed(*parts: str) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _entry(row: Row[Any]) -> MemoryEntry:
    return MemoryEntry(**{name: getattr(row, name) for name in FIELDS} | {"data": json.loads(row.data)})


def _starts(path: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """A test for a prefix. LIKE would ignore letter case on SQLite, and not on PostgreSQL."""
    return func.substr(path, 1, len(prefix)) == prefix


def _alive(table: Table) -> ColumnElement[bool]:
    return or_(table.c.expires.is_(None), table.c.expires > time.time())


def _expire(connection: Connection) -> None:
    now = time.time()
    _delete(connection, memories.c.expires <= now)
    connection.execute(delete(memory_history).where(memory_history.c.expires <= now))


def _delete(connection: Connection, where: ColumnElement[bool]) -> None:
    indexed = select(memories.c.id, memories.c.checked, memories.c.terms).where(where)
    if rows := connection.execute(indexed).all():
        index.drop(connection, rows)
        connection.execute(
            delete(memory_vectors).where(memory_vectors.c.memory.in_(select(memories.c.id).where(where)))
        )
        connection.execute(delete(memories).where(where))
