"""The tables as they are today. `migrations/` leads here from every earlier version."""

from pathlib import Path

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
)

REVISION = str(len(list(Path(__file__).with_name("migrations").glob("versions/v*.py"))))
"""Migrations are numbered from 1, with no gap."""

metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("job", String, nullable=False, index=True),
    Column("project", String, nullable=False),
    Column("role", String, nullable=False),
    Column("task", String, nullable=False),
    Column("model", String, nullable=False),
    Column("status", String, nullable=False),
    Column("started", Float, nullable=False, index=True),
    Column("result", Text),
    Column("harness", String, nullable=False, server_default=""),
    Column("agent", String, nullable=False, server_default=""),
    Column("title", String, nullable=False, server_default=""),
    Column("ended", Float),
    Column("expired", Boolean, nullable=False, server_default=false()),
    # Totals, which are kept when the steps expire.
    Column("calls", BigInteger, nullable=False, server_default="0"),
    Column("input_tokens", BigInteger, nullable=False, server_default="0"),
    Column("output_tokens", BigInteger, nullable=False, server_default="0"),
    Column("usd", Float, nullable=False, server_default="0"),
    Column("cache_read_tokens", BigInteger, nullable=False, server_default="0"),
    Column("cache_write_tokens", BigInteger, nullable=False, server_default="0"),
    Column("unpriced_calls", BigInteger, nullable=False, server_default="0"),
    Column("model_seconds", Float, nullable=False, server_default="0"),
    Column("tool_calls", BigInteger, nullable=False, server_default="0"),
    Column("tool_errors", BigInteger, nullable=False, server_default="0"),
    # How many of its steps have been handed to the exporter.
    Column("exported", BigInteger, nullable=False, server_default="0"),
    # Whose data it holds, such as a customer's id.
    Column("subject", String, nullable=False, server_default="", index=True),
    # What the user's application said of it: a score from 0 to 1, and a note.
    Column("score", Float),
    Column("feedback", Text, nullable=False, server_default=""),
    # The model calls that have begun, answered or not, where several processes share its budget.
    Column("admitted", BigInteger, nullable=False, server_default="0"),
    Index("ix_runs_page", "project", "started", "id"),
    Index("ix_runs_page_by_status", "project", "status", "started", "id"),
    Index("ix_runs_window", "project", "ended"),
    Index("ix_runs_version", "project", "harness", "ended"),
)

steps = Table(
    "steps",
    metadata,
    Column("run", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("kind", String, nullable=False),
    Column("time", Float, nullable=False),
    Column("event", Text, nullable=False),
    Column("started", Float),
)

samples = Table(
    "samples",
    metadata,
    Column("run", String, nullable=False, index=True),
    Column("time", Float, nullable=False),
    Column("cpu", Float, nullable=False),
    Column("memory", BigInteger, nullable=False),
    Column("memory_limit", BigInteger, nullable=False),
    Column("written", BigInteger, nullable=False),
    Column("disk_free", BigInteger, nullable=False),
    Column("machine_cpu", Float, nullable=False),
    Column("machine_memory_free", BigInteger, nullable=False),
    Column("gpu_memory", BigInteger),
    Column("gpu_memory_total", BigInteger),
)

stops = Table(
    "stops",
    metadata,
    Column("run", String, nullable=False, index=True),
    Column("kind", String, nullable=False),
    Column("text", Text, nullable=False),
    Column("time", Float, nullable=False),
    Column("started", Float),
)

archives = Table(
    "archives",
    metadata,
    Column("run", String, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("destination", String, nullable=False, index=True),
    Column("body", Text, nullable=False),
    Column("created", Float, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("error", Text, nullable=False),
    Column("refused", Boolean, nullable=False),
)

memories = Table(
    "memories",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("shelf", String, nullable=False),
    Column("path", String, nullable=False),
    Column("version", Integer, nullable=False),
    Column("text", Text, nullable=False),
    Column("data", Text, nullable=False),
    Column("source", String, nullable=False),
    Column("checked", Boolean, nullable=False),
    Column("time", Float, nullable=False),
    Column("expires", Float, index=True),
    Column("terms", LargeBinary, nullable=False),
    UniqueConstraint("shelf", "path", name="memories_by_path"),
)

memory_history = Table(
    "memory_history",
    metadata,
    Column("shelf", String, primary_key=True),
    Column("path", String, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("text", Text, nullable=False),
    Column("data", Text, nullable=False),
    Column("source", String, nullable=False),
    Column("checked", Boolean, nullable=False),
    Column("time", Float, nullable=False),
    Column("expires", Float, index=True),
    Column("change", String, nullable=False),
)

memory_postings = Table(
    "memory_postings",
    metadata,
    Column("term", BigInteger, primary_key=True),
    Column("checked", Boolean, primary_key=True),
    Column("memory", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

memory_terms = Table(
    "memory_terms",
    metadata,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("memories", Integer, nullable=False),
    sqlite_with_rowid=False,
)

memory_vectors = Table(
    "memory_vectors",
    metadata,
    Column("memory", Integer, primary_key=True),
    Column("model", String, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)
