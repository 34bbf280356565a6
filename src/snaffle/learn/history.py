"""A project's history: it brings new transcripts into the store, and hands out the conversations one at a time.

An index beside the store remembers what was read. It is a cache: without it, everything is read again.
"""

import json
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import select

from snaffle import transcripts
from snaffle.errors import InputError
from snaffle.files import make_private
from snaffle.learn.conversation import Action, Conversation, actions_of
from snaffle.secrets import learn_project
from snaffle.sessions import ROLE as HOOKED
from snaffle.sessions import ingest_sessions
from snaffle.store import Store
from snaffle.store.tables import runs
from snaffle.text import counted, storable
from snaffle.trace import Prompt, Reply, ToolResult, Usage
from snaffle.transcripts import Places, TimedEvent, Transcript, TranscriptSource

log = logging.getLogger(__name__)

INDEX = "index-1.db"
"""Give it a new number when a reader or `Action` changes."""
OWN_ROLES = ("run", "sdk", HOOKED)
SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;
CREATE TABLE IF NOT EXISTS sources (number INTEGER PRIMARY KEY, key BLOB UNIQUE, stamp TEXT, about TEXT);
CREATE TABLE IF NOT EXISTS actions (source INTEGER PRIMARY KEY, actions BLOB);
CREATE TABLE IF NOT EXISTS entries (id TEXT PRIMARY KEY, source INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS hooked (id TEXT PRIMARY KEY, run TEXT) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class HistoryPart:
    """What is known of one transcript, or of one of snaffle's own runs. A conversation has one for each sub-agent."""

    source: int
    run: str
    agent: str
    session: str
    parent: str
    started: float
    ended: float
    usage: dict[str, Any]
    tool_calls: int
    unread: int
    commit: str = ""
    folder: str = ""
    own: bool = False
    score: float | None = None
    feedback: str = ""


@dataclass
class AgentHistory:
    store: Store
    project: Path
    folder: Path
    """Where the index lies."""
    parts: list[HistoryPart] = field(default_factory=list)
    unread_files: int = 0
    stamp: str = ""
    """It changes whenever the history does."""

    def __post_init__(self) -> None:
        self._places = Places.of(self.project)
        make_private(self.folder / INDEX)
        self._index = sqlite3.connect(self.folder / INDEX)
        try:
            self._index.executescript(SCHEMA)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self.folder / INDEX} can't be used: {error}. Delete it, and it is made again."
            ) from None

    def close(self) -> None:
        self._index.close()

    def update(self, folders: Sequence[Path] = (), since: float = 0) -> None:
        """Read what is new or has grown, and keep the conversations that were active after `since`."""
        ingest_sessions(self.store)
        learn_project(self.project)
        with self.store.transaction() as connection:
            query = select(*(column for column in runs.c if column.name != "result"))
            query = query.where(runs.c.project == str(self.project), runs.c.role.in_((*OWN_ROLES, transcripts.ROLE)))
            kept = {row["id"]: row for row in connection.execute(query.where(~runs.c.expired)).mappings()}
        known = {
            key: (stamp, about) for key, stamp, about in self._index.execute("SELECT key, stamp, about FROM sources")
        }
        for row in (row for row in kept.values() if row["role"] in OWN_ROLES):
            stamp = repr([row[name] for name in ("status", "ended", "calls", "tool_calls", "score", "feedback")])
            if known.get(_key(row["id"]), ("",))[0] != stamp:
                self._read_run(row, stamp)
        sources = transcripts.find_sources(self._places, folders)
        new = [each for each in sources if each.modified >= since and not self._is_read(each, known, kept)]
        if len(new) > 20:
            log.info("Reading %s.", counted(len(new), "file"))
        grown = {run for source in new if (run := self._read_source(source))}
        self._select({_key(source.key) for source in sources}, {*kept, *grown}, list(map(str, folders)))
        self._add_usage(grown & {part.run for part in self.parts if part.own})
        recorded = {part.run for part in self.parts if not part.own}
        self.parts = [each for each in self.parts if each.ended >= since and not (each.own and each.run in recorded)]
        self.stamp = sha256(repr(self.parts).encode()).hexdigest()

    def families(self) -> list[list[HistoryPart]]:
        """Each conversation's parts, the main one first. The oldest conversation comes first."""
        parents = {(part.agent, part.session): part.parent for part in self.parts}
        families: dict[tuple[str, str], list[HistoryPart]] = {}
        for part in sorted(self.parts, key=lambda part: (bool(part.parent), part.started)):
            top, seen = part.session, set()
            while top not in seen and (parent := parents.get((part.agent, top))):
                seen.add(top)
                top = parent
            families.setdefault((part.agent, top), []).append(part)
        active = [
            parts
            for parts in families.values()
            if any(each.tool_calls or each.usage["calls"] or each.score is not None for each in parts)
        ]
        return sorted(active, key=lambda parts: parts[0].started)

    def conversations(self) -> Iterator[Conversation]:
        for parts in self.families():
            main = parts[0]
            usage = sum((Usage(**part.usage) for part in parts), Usage())
            actions = [action for part in parts for action in self._actions(part)]
            if len(parts) > 1:
                actions.sort(key=attrgetter("time"))
            yield Conversation(
                main.run, main.agent, main.started, main.commit, usage, actions, main.score, main.feedback
            )

    @property
    def agents(self) -> dict[str, int]:
        return dict(Counter(parts[0].agent for parts in self.families()).most_common())

    def _actions(self, part: HistoryPart) -> list[Action]:
        (stored,) = self._index.execute("SELECT actions FROM actions WHERE source = ?", [part.source]).fetchone()
        return list(map(Action._make, from_json(stored)))

    def _is_read(
        self, source: TranscriptSource, known: Mapping[bytes, tuple[str, str]], kept: Mapping[str, Any]
    ) -> bool:
        stamp, about = known.get(_key(source.key), ("", ""))
        if not about:
            return stamp == self._passed_over(source)
        part = json.loads(about)
        return stamp == source.stamp and (part["run"] in kept or not part["run"])

    def _passed_over(self, source: TranscriptSource) -> str:
        """The stamp of a file that belongs to another project. It changes with the worktrees, as the verdict may."""
        return f"{source.stamp} {source.folder!a} {self._places!a}"

    def _read_source(self, source: TranscriptSource) -> str:
        """Import a transcript, and return its run or "". The index is written last, so a kill only repeats work."""
        try:
            transcript = source.read()
        except OSError as error:
            log.warning("Warning: %s is left out: %s", source.key, error.strerror or error)
            self.unread_files += 1
            return ""
        with self._index:
            number = self._number(source.key)
            if transcript is None:
                self._index.execute(
                    "UPDATE sources SET stamp = ? WHERE number = ?", [self._passed_over(source), number]
                )
                return ""
            self._drop_repeats(transcript, number)
            run = _digest(f"{self.project} {source.key}")
            if hooked := self._hooked_run(transcript):
                self.store.remove(run)
            elif transcript.entries:
                job = _digest(f"{self.project} {transcript.agent} {transcript.parent or transcript.id}")
                transcripts.store_transcript(self.store, transcript, run, job, self.project)
            run = hooked or (run if transcript.entries else "")
            self._write(number, source.stamp, transcript, run, folder=source.folder)
        return run

    def _read_run(self, row: Mapping[Any, Any], stamp: str) -> None:
        transcript = Transcript(row["agent"] or "native", row["id"], cwd=str(self.project))
        for step in self.store.steps(row["id"]):
            size = len(step.event.text) if isinstance(step.event, ToolResult) else 0
            transcript.entries.append(TimedEvent(step.event, step.ended, size=size))
        with self._index:
            if row["role"] == HOOKED:
                marks = [(mark, row["id"]) for mark in _marks(transcript, (-1, 0, 1))]
                self._index.executemany("INSERT OR REPLACE INTO hooked VALUES (?, ?)", marks)
            about = {"own": True, "score": row["score"], "feedback": row["feedback"] or "", "started": row["started"]}
            self._write(self._number(row["id"]), stamp, transcript, row["id"], **about)

    def _number(self, key: str) -> int:
        self._index.execute("INSERT OR IGNORE INTO sources (key) VALUES (?)", [_key(key)])
        return int(self._index.execute("SELECT number FROM sources WHERE key = ?", [_key(key)]).fetchone()[0])

    def _drop_repeats(self, transcript: Transcript, number: int) -> None:
        """Drop the entries that were first seen in another file, as those of a resumed conversation were."""
        ids = json.dumps([storable(entry.id) for entry in transcript.entries if entry.id])
        self._index.execute("INSERT OR IGNORE INTO entries SELECT value, ? FROM json_each(?)", [number, ids])
        query = "SELECT key FROM json_each(?) AS given JOIN entries ON entries.id = given.value WHERE source != ?"
        if repeated := {at for (at,) in self._index.execute(query, [ids, number])}:
            named = (entry for entry in transcript.entries if entry.id)
            gone = {entry.id for at, entry in enumerate(named) if at in repeated}
            transcript.entries = [entry for entry in transcript.entries if entry.id not in gone]

    def _hooked_run(self, transcript: Transcript) -> str:
        """The run under which the hook recorded this same conversation."""
        if not self._index.execute("SELECT 1 FROM hooked LIMIT 1").fetchone():
            return ""
        query = "SELECT run FROM json_each(?) AS given JOIN hooked ON hooked.id = given.value LIMIT 1"
        found = self._index.execute(query, [json.dumps(_marks(transcript, (0,)))]).fetchone()
        return found[0] if found and self.store.get(found[0]) else ""

    def _write(self, number: int, stamp: str, transcript: Transcript, run: str, **about: Any) -> None:
        project, times = str(self.project), [entry.time for entry in transcript.entries] or [time.time()]
        root = self._places.root_of(transcript.cwd)
        if not transcript.cwd.startswith(root) or not root:  # Someone else's machine, or the way there was a link.
            root = storable(transcript.cwd).rstrip("/") or project
        session, parent = storable(transcript.id or run), storable(transcript.parent)
        calls, usage = sum(len(reply.calls) for reply in transcript.replies), vars(transcript.usage)
        part = HistoryPart(
            number, run, transcript.agent, session, parent, times[0], max(times), usage, calls, transcript.unread
        )
        part = replace(part, commit=transcript.commit, **about)
        try:
            actions = to_json(actions_of(transcript, root, project))
        except ValueError:  # A folder's name can hold bytes that are no text.
            actions = storable(json.dumps(actions_of(transcript, root, project), ensure_ascii=False)).encode()
        self._index.execute("INSERT OR REPLACE INTO actions VALUES (?, ?)", [number, actions])
        self._index.execute(
            "UPDATE sources SET stamp = ?, about = ? WHERE number = ?", [stamp, json.dumps(vars(part)), number]
        )

    def _select(self, found: set[bytes], kept: set[str], folders: list[str]) -> None:
        """Fill `parts` from the index, and prune it. A part stays for as long as its file or its run's trace does."""
        self.parts = []
        with self._index:
            for key, about in self._index.execute("SELECT key, about FROM sources WHERE about NOT NULL").fetchall():
                part = HistoryPart(**json.loads(about))
                if key not in found and part.run not in kept:
                    for table, column in (("sources", "number"), ("actions", "source"), ("entries", "source")):
                        self._index.execute(f"DELETE FROM {table} WHERE {column} = ?", [part.source])
                elif key in found or not part.folder or part.folder in folders:
                    self.parts.append(part)

    def _add_usage(self, hooked: set[str]) -> None:
        """Give the hook's runs their usage from the transcripts, since the hook sees no model calls."""
        for run in hooked:
            usages = (Usage(**part.usage) for part in self.parts if part.run == run and not part.own)
            self.store.set_usage(run, sum(usages, Usage()))


def _marks(transcript: Transcript, shifts: Sequence[int]) -> list[str]:
    """What the hook's record and the transcript of one conversation share: the calls' ids, or else a timed prompt."""
    marks = [call.id for entry in transcript.entries if isinstance(entry.event, Reply) for call in entry.event.calls]
    for entry in transcript.entries:
        if isinstance(entry.event, Prompt) and not marks:
            said = f"{transcript.agent} {entry.event.text.strip()[:200]}"
            return [_digest(f"{said} {int(entry.time) // 5 + shift}") for shift in shifts]
    return list(filter(None, marks))


def _key(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _digest(text: str) -> str:
    return sha256(_key(text)).hexdigest()[:16]
