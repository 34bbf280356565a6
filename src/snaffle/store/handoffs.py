"""The table of the handoffs that watchdogs have recorded."""

from sqlalchemy import Boolean, Column, Float, Index, MetaData, String, Table, Text

metadata = MetaData()

handoffs = Table(
    "handoffs",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", String, nullable=False),
    Column("boundary", String, nullable=False),
    Column("time", Float, nullable=False),
    # The SDK run in which it happened, if any.
    Column("run", String, nullable=False, index=True),
    Column("subject", String, nullable=False, index=True),
    Column("plausible", Boolean, nullable=False),
    Column("record", Text, nullable=False),
    Index("ix_handoffs_of_boundary", "boundary", "time"),
    Index("ix_handoffs_of_project", "project", "plausible", "time"),
)
