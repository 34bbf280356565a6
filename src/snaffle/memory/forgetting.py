"""Forgetting a memory also takes it out of the traces and the requests that quote it."""

import json
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from sqlalchemy import delete, select, update

from snaffle.memory.repository import Repository
from snaffle.oversight.tables import requests
from snaffle.secrets import map_strings
from snaffle.store import archive
from snaffle.store.tables import archives, steps
from snaffle.store.words import run_words

SHORTEST_QUOTE = 8
"""A shorter line could be any word of a record."""


def mark(repository: Repository, path: str) -> str:
    """The tag by which the requests about one memory are found."""
    return sha256(f"{repository.key} {path}".encode()).hexdigest()


def forget(repository: Repository, paths: Sequence[str]) -> int:
    project = str(repository.scope.project)
    with repository.atomically() as connection:
        for path in paths:
            strike = partial(_struck, _quotes(repository, path))
            connection.execute(delete(requests).where(requests.c.request.contains(mark(repository, path))))
            archive.rewrite_steps(connection, project, path, strike)
            naming = requests.c.project == project, requests.c.request.contains(json.dumps(path)[1:-1], autoescape=True)
            for name, request in connection.execute(select(requests.c.id, requests.c.request).where(*naming)).all():
                connection.execute(update(requests).where(requests.c.id == name).values(request=strike(request)))
    return repository.forget(*paths, quoted_in=[steps, archives, requests, run_words])


def _quotes(repository: Repository, path: str) -> list[str]:
    """The lines of every version, the longest first. A provider's own form of a reply holds them as JSON."""
    lines = {line.strip() for each in repository.history(path) for line in each.entry.text.splitlines()}
    lines = {line for line in lines if len(line) >= SHORTEST_QUOTE}
    escaped = {json.dumps(line, ensure_ascii=only_ascii)[1:-1] for line in lines for only_ascii in (True, False)}
    return sorted(lines | escaped, key=len, reverse=True)


def _struck(quotes: Sequence[str], record: str) -> str:
    def without(text: str) -> str:
        for quote in quotes:
            text = text.replace(quote, "[forgotten]")
        return text

    return json.dumps(map_strings(without, json.loads(record)))
