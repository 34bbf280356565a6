"""Full-text search whose cost does not grow with the number of memories.

FTS5 and PostgreSQL's own search rank every row that matches, and a common word matches a fixed share of all rows.
Here a search reads a fixed number of postings, the rarest terms' first, and then ranks the best candidates by BM25.
"""

import math
import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from typing import Any

from sqlalchemy import Connection, Float, Select, bindparam, delete, func, insert, select, text, union_all

from snaffle.memory import tokenize
from snaffle.store.tables import memories, memory_postings, memory_terms

POSTINGS = 8000
CANDIDATES = 100
QUERY_CHARACTERS = 4000
QUERY_TERMS = 24
USUAL_TERMS = 20
K1, B = 1.2, 0.75
EVERY = ""
"""The term that every memory has, so that its count is the size of the repository."""

COUNT = text(
    "INSERT INTO memory_terms (term, memories) VALUES (:term, :more) "
    "ON CONFLICT (term) DO UPDATE SET memories = memory_terms.memories + excluded.memories"
)
Indexed = tuple[int, bool, bytes]
"""A memory's id, whether it is checked, and its packed terms."""


def packed_terms(repository: str, content: str) -> bytes:
    keys = [_key(repository, term) for term in (EVERY, *tokenize.terms(content))]
    return struct.pack(f"<{len(keys)}q", *keys)


def add(connection: Connection, rows: Sequence[Indexed]) -> None:
    postings = _postings(rows)
    connection.execute(insert(memory_postings), postings)
    _count(connection, postings, 1)


def drop(connection: Connection, rows: Sequence[Indexed]) -> None:
    postings = _postings(rows)
    connection.execute(delete(memory_postings).where(*(c == bindparam(c.name) for c in memory_postings.c)), postings)
    _count(connection, postings, -1)
    unused = delete(memory_terms).where(memory_terms.c.term == bindparam("term"), memory_terms.c.memories == 0)
    connection.execute(unused, [{"term": each["term"]} for each in postings])


def search(connection: Connection, repository: str, query: Iterable[str], limit: int) -> list[int]:
    """The ids of the best matches, the best first: up to `limit` that are checked, and as many that are not."""
    every, keys = _key(repository, EVERY), [_key(repository, term) for term in query]
    found = connection.execute(select(memory_terms).where(memory_terms.c.term.in_([every, *keys])))
    counts: dict[int, int] = dict(found.all())
    size = counts.pop(every, 0)
    rarest = dict(sorted(counts.items(), key=lambda item: item[::-1])[:QUERY_TERMS])
    if not rarest:
        return []
    weights = {term: math.log(1 + (size - count + 0.5) / (count + 0.5)) for term, count in rarest.items()}
    plan = _plan(rarest, weights) | {"candidates": max(CANDIDATES, limit)}
    ranked: list[tuple[float, int]] = []
    # Apart, so that no number of unchecked entries can crowd out a checked one.
    for checked in (True, False):
        rows = connection.execute(_candidates(len(rarest)), plan | {"checked": checked})
        ranked += sorted(((_bm25(_unpacked(terms), weights), memory) for memory, terms in rows), reverse=True)[:limit]
    return [memory for _, memory in sorted(ranked, reverse=True)]


def _plan(counts: Mapping[int, int], weights: Mapping[int, float]) -> dict[str, float]:
    """The query's parameters. Each term, the rarest first, may take half of the postings that are left."""
    plan: dict[str, float] = {}
    left = POSTINGS
    for number, (term, count) in enumerate(counts.items()):
        share = min(count, left // 2)
        left -= share
        plan |= {f"term{number}": term, f"weight{number}": weights[term], f"share{number}": share}
    return plan


@cache
def _candidates(terms: int) -> Select[Any, Any]:
    posting = memory_postings.c
    lists = (
        select(posting.memory, bindparam(f"weight{number}", type_=Float).label("weight"))
        .where(posting.term == bindparam(f"term{number}"), posting.checked == bindparam("checked"))
        .order_by(posting.memory.desc())
        .limit(bindparam(f"share{number}"))
        .subquery()
        for number in range(terms)
    )
    read = union_all(*map(select, lists)).subquery()
    best = select(read.c.memory).group_by(read.c.memory).order_by(func.sum(read.c.weight).desc(), read.c.memory.desc())
    return select(memories.c.id, memories.c.terms).where(memories.c.id.in_(best.limit(bindparam("candidates"))))


def _bm25(terms: Sequence[int], weights: Mapping[int, float]) -> float:
    matched = math.fsum(weights[term] for term in weights.keys() & terms)
    return matched * (K1 + 1) / (1 + K1 * (1 - B + B * len(terms) / USUAL_TERMS))


def _key(repository: str, term: str) -> int:
    """A term's key in the index. It differs between repositories, so a search never meets another's rows."""
    return int.from_bytes(blake2b(f"{repository} {term}".encode(), digest_size=8).digest(), signed=True)


def _unpacked(terms: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(terms) // 8}q", terms)


def _postings(rows: Iterable[Indexed]) -> list[dict[str, int]]:
    return [
        {"term": term, "checked": checked, "memory": memory}
        for memory, checked, terms in rows
        for term in _unpacked(terms)
    ]


def _count(connection: Connection, postings: Iterable[Mapping[str, int]], sign: int) -> None:
    counts = Counter(each["term"] for each in postings)
    connection.execute(COUNT, [{"term": term, "more": sign * count} for term, count in counts.items()])
