"""Finding runs by text, date, status, agent and model, in a time that hardly grows with the store."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select, tuple_

from snaffle.store.database import LISTED, Store
from snaffle.store.tables import runs
from snaffle.store.words import run_words, words_in

MOST_TERMS, MOST_COMPLETIONS = 12, 20
COUNTED = 500
"""Counting a term's or a filter's runs stops here. It is common then, and the exact number does not matter."""
FACETS = ("status", "agent", "model")
LAST_CHARACTER = "\U0010ffff"
RUN_ID = re.compile(r"[0-9a-f]{4,}(-[0-9a-f]*)?")
Row = Mapping[Any, Any]


@dataclass(frozen=True)
class Search:
    """A query for runs. A run must match every field that is set."""

    project: Path | None = None
    text: str = ""
    """Prefixes of words in the run's task, its answer or the paths that it changed; or a prefix of its id."""
    status: str = ""
    agent: str = ""
    model: str = ""
    job: str = ""
    since: float | None = None
    until: float | None = None


def search(store: Store, wanted: Search, *, before: str = "", limit: int = 50) -> Sequence[Row]:
    """The runs that match, the newest first. For the next page, give the last one's id as `before`."""
    last = store.get(before) if before else None
    if before and not last:
        return []
    terms, name = words_in(wanted.text)[:MOST_TERMS], wanted.text.strip().lower()
    if name and not terms:
        return []
    with store.transaction() as connection:
        queries = _queries(connection, wanted, terms, last)
        if RUN_ID.fullmatch(name):
            ids = select(runs.c.id).where(runs.c.id >= name, runs.c.id < f"{name}z", runs.c.id.startswith(name))
            queries.append(_among(connection, ids, wanted, last))
        found = {row["id"]: row for query in queries for row in connection.execute(query.limit(limit)).mappings()}
    return sorted(found.values(), key=lambda row: (row["started"], row["id"]), reverse=True)[:limit]


def values_of(store: Store, project: Path, column: str, most: int = 100) -> list[str]:
    """The agents or the models that a project's runs have used, read by jumping through the index."""
    found: list[str] = [""]
    with store.transaction() as connection:
        while len(found) <= most:
            query = select(func.min(runs.c[column])).where(runs.c.project == str(project), runs.c[column] > found[-1])
            value = connection.scalar(query)
            if value is None:
                break
            found.append(value)
    return found[1:]


def _queries(connection: Connection, wanted: Search, terms: Sequence[str], last: Row | None) -> list[Select[Any]]:
    """Queries that walk the shorter list: the runs that pass the filters, or those that have the rarest term."""
    filtered = LISTED.where(*_filters(wanted, _narrowest(connection, wanted)))
    by_runs = _in_order(filtered, runs.c.started, runs.c.id, wanted, last)
    if not terms:
        return [by_runs]
    has_every_term = [_has(runs.c.id, term) for term in terms]
    sizes = {term: _size(connection, _runs_with(term)) for term in terms}
    rarest = min(terms, key=sizes.__getitem__)
    if sizes[rarest] <= _size(connection, by_runs):
        words = _completions(connection, rarest)
        if words is not None:
            others = [_has(run_words.c.run, term) for term in terms if term != rarest]
            joined = filtered.join_from(run_words, runs, runs.c.id == run_words.c.run).where(*others)
            by_words = _in_order(joined, run_words.c.started, run_words.c.run, wanted, last)
            return [by_words.where(run_words.c.word == word) for word in words]
        if sizes[rarest] < COUNTED:
            return [_among(connection, _runs_with(rarest), wanted, last).where(*has_every_term)]
    return [by_runs.where(*has_every_term)]


def _filters(wanted: Search, indexed: Collection[str]) -> list[ColumnElement[bool]]:
    """A search's conditions. Adding "" keeps a column off its index, or SQLite would choose any of them."""
    given = {name: str(value) for name in ("project", "job", *FACETS) if (value := getattr(wanted, name))}
    return [(runs.c[name] if name in indexed else runs.c[name] + "") == value for name, value in given.items()]


def _narrowest(connection: Connection, wanted: Search) -> tuple[str, ...]:
    """The columns of the index that leaves the fewest runs to look at."""

    def size(name: str) -> int:
        alone = replace(Search(wanted.project), **{name: getattr(wanted, name)})
        return _size(connection, select(runs.c.id).where(*_filters(alone, ("project", name))))

    given = [name for name in FACETS if getattr(wanted, name)]
    if wanted.job:
        return ("job",)
    return ("project", min(given, key=size)) if given[1:] else ("project", *given)


def _among(connection: Connection, ids: Select[Any], wanted: Search, last: Row | None) -> Select[Any]:
    """The runs with a few known ids."""
    named = LISTED.where(runs.c.id.in_(connection.scalars(ids.limit(COUNTED)).all()), *_filters(wanted, ()))
    return _in_order(named, runs.c.started, runs.c.id, wanted, last)


def _in_order(
    query: Select[Any], started: ColumnElement[float], run: ColumnElement[str], wanted: Search, last: Row | None
) -> Select[Any]:
    """Sort a query, and limit it to the dates and the page by the same columns, so that one index serves all three."""
    if wanted.since is not None:
        query = query.where(started >= wanted.since)
    if wanted.until is not None:
        query = query.where(started < wanted.until)
    if last:
        query = query.where(tuple_(started, run) < (last["started"], last["id"]))
    return query.order_by(started.desc(), run.desc())


def _size(connection: Connection, query: Select[Any]) -> int:
    return connection.execute(select(func.count()).select_from(query.limit(COUNTED).subquery())).scalar_one()


def _begins(word: ColumnElement[str], term: str) -> ColumnElement[bool]:
    return (word >= term) & (word <= term + LAST_CHARACTER)


def _runs_with(term: str) -> Select[Any]:
    return select(run_words.c.run).where(_begins(run_words.c.word, term))


def _has(run: ColumnElement[str], term: str) -> ColumnElement[bool]:
    other = run_words.alias()
    return exists().where(other.c.run == run, _begins(other.c.word, term))


def _completions(connection: Connection, term: str) -> list[str] | None:
    """The words that begin with the term, unless they are many. One word's runs are stored in order of time."""
    word, found = run_words.c.word, list[str]()
    while len(found) <= MOST_COMPLETIONS:
        after = word > found[-1] if found else word >= term
        next_word = connection.scalar(select(func.min(word)).where(after, word <= term + LAST_CHARACTER))
        if next_word is None:
            return found
        found.append(next_word)
    return None
