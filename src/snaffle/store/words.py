"""The index of words by which runs are searched: those of a run's task, its answer and the paths that it changed."""

import json
import re
import unicodedata

from sqlalchemy import Column, Connection, Float, Index, MetaData, String, Table, delete, insert, select

from snaffle.store.tables import runs, steps

WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
"""Chinese and Japanese have no spaces, so there each character is a word."""
ACCENTS = re.compile("[\u0300-\u036f]")
MOST_WORDS, LONGEST_WORD, READ_CHARACTERS = 300, 40, 20_000
FIRST_STEPS = 8
"""How many steps are read to find the whole instruction. A title holds only its start."""

metadata = MetaData()

run_words = Table(
    "run_words",
    metadata,
    # In byte order, so that the words with one beginning lie together.
    Column("word", String().with_variant(String(collation="C"), "postgresql"), primary_key=True),
    Column("started", Float, primary_key=True),
    Column("run", String, primary_key=True),
    Index("ix_run_words_of_run", "run", "word"),
    sqlite_with_rowid=False,
)
Index("ix_runs_page_by_agent", runs.c.project, runs.c.agent, runs.c.started, runs.c.id)
Index("ix_runs_page_by_model", runs.c.project, runs.c.model, runs.c.started, runs.c.id)


def words_in(text: str) -> list[str]:
    """The distinct words in order, without case or accents."""
    folded = ACCENTS.sub("", unicodedata.normalize("NFKD", text[:READ_CHARACTERS])).casefold()
    return list(dict.fromkeys(word[:LONGEST_WORD] for word in WORD.findall(folded)))[:MOST_WORDS]


def index_run(connection: Connection, run: str) -> None:
    """Bring a run's words up to date. Call it in any transaction that changes its task, title or result."""
    connection.execute(delete(run_words).where(run_words.c.run == run))
    query = select(runs.c.started, runs.c.task, runs.c.title, runs.c.result).where(runs.c.id == run)
    if not (row := connection.execute(query).first()):
        return
    result = json.loads(row.result or "{}")
    paths = " ".join(change["path"] for change in result.get("changes", ()))
    opening = select(steps.c.event).where(steps.c.run == run, steps.c.number < FIRST_STEPS, steps.c.kind == "prompt")
    asked = (event["text"] for event in map(json.loads, connection.scalars(opening)) if event["role"] == "user")
    texts = row.task, row.title, *asked, result.get("reason", ""), result.get("output", ""), paths
    if words := {word for text in texts for word in words_in(text)}:
        connection.execute(insert(run_words), [{"word": word, "started": row.started, "run": run} for word in words])
