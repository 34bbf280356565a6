"""OpenCode's transcripts: rows in its SQLite database, files in its older storage folder, or an exported session."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from snaffle.transcripts.lines import MALFORMED, MAX_LINE_BYTES, Record, parsed, plausible
from snaffle.transcripts.transcript import COMPACTED, INTERRUPTED, Transcript, call_of, extend, usage_of

REFUSED = "The user rejected permission"
MAX_EXPORT_BYTES = 256 * 2**20

Message = tuple[Record | None, list[Record | None]]
"""A message's own fields, and its parts. None stands for what can't be read."""


def sessions_in_database(file: Path) -> list[Record]:
    """The sessions, each with a `changed` field that differs whenever the session has grown."""
    query = """SELECT id, parent_id, directory, time_updated,
        (SELECT count(*) || ' ' || ifnull(max(time_updated), 0) FROM part WHERE session_id = session.id) FROM session"""
    with _opened(file) as database:
        return [
            {"id": id, "parentID": parent, "directory": folder, "time": {"updated": updated}, "changed": parts}
            for id, parent, folder, updated, parts in database.execute(query)
        ]


def messages_in_database(file: Path, session: str) -> Iterator[Message]:
    data = f"CASE WHEN length(data) < {MAX_LINE_BYTES} THEN data ELSE '' END"
    with _opened(file) as database:
        query = f"SELECT id, {data} FROM message WHERE session_id = ? ORDER BY time_created, id"
        for id, text in database.execute(query, [session]):
            parts = database.execute(f"SELECT {data} FROM part WHERE message_id = ? ORDER BY id", [id])
            message = parsed(text)
            yield message and message | {"id": id}, [parsed(part) for (part,) in parts]


def messages_in_storage(storage: Path, session: str) -> Iterator[Message]:
    for file in sorted((storage / "message" / session).glob("*.json")):
        yield read_json(file), [read_json(part) for part in sorted((storage / "part" / file.stem).glob("*.json"))]


def read_json(file: Path, limit: int = MAX_LINE_BYTES) -> Record | None:
    return parsed(file.read_bytes()) if file.stat().st_size < limit else None


def read_export(file: Path) -> Transcript | None:
    """Read what `opencode export` prints. None for any other file."""
    data = read_json(file, MAX_EXPORT_BYTES) or {}
    try:
        return read_opencode(data["info"], [(each["info"], each["parts"]) for each in data["messages"]])
    except MALFORMED:
        return None


def read_opencode(session: Record, messages: Iterable[Message]) -> Transcript:
    transcript = Transcript(
        "opencode", str(session["id"]), str(session.get("parentID") or ""), str(session["directory"])
    )
    for message, parts in messages:
        transcript.unread += parts.count(None)
        try:
            _read_message(transcript, message or {}, [part for part in parts if part])
        except MALFORMED:
            transcript.unread += 1
    return transcript


def _read_message(transcript: Transcript, message: Record, parts: list[Record]) -> None:
    time, thread = plausible(message["time"]["created"] / 1000), transcript.id if transcript.parent else ""
    # A fork copies its messages under new ids, and keeps their times.
    id = f"{message['role']} {message['time']['created']} {transcript.cwd} {thread}"
    text = "\n".join(part["text"] for part in parts if part["type"] == "text" and not part.get("synthetic"))
    if message["role"] == "user":
        if any(part["type"] == "compaction" for part in parts):
            transcript.note(COMPACTED, "", time, f"compacted {id}", thread)
        transcript.prompt(text, time, id, thread)
        return
    tokens, transcript.model = message["tokens"], str(message.get("modelID", ""))
    cache, output = tokens["cache"], tokens["output"] + tokens.get("reasoning", 0)
    usage = usage_of(transcript.model, tokens["input"], cache["read"], cache["write"], output)
    tools = [part for part in parts if part["type"] == "tool"]
    calls = tuple(call_of(part["tool"], part["state"].get("input", {}), part["callID"]) for part in tools)
    extend(transcript.reply(time, id, thread), text, calls, usage)
    for call, state in zip(calls, (part["state"] for part in tools), strict=True):
        if state["status"] in ("completed", "error"):
            said = str(state.get("error") or state.get("output", ""))
            failed = state["status"] == "error" or bool((state.get("metadata") or {}).get("exit"))
            ended = plausible(state["time"]["end"] / 1000)
            cwd = str(Path(transcript.cwd, str(call.input.get("workdir", ""))))
            transcript.result(call, said, failed, ended, thread, cwd, "no")
            if state["status"] == "error" and said.startswith(REFUSED):
                transcript.refusal(call, said.partition("feedback:")[2], ended, thread)
    if (message.get("error") or {}).get("name") == "MessageAbortedError":
        transcript.note(INTERRUPTED, "", time, f"interrupted {id}", thread)


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    """The database, read-only."""
    # With no write-ahead log, nobody has it open. Without `immutable`, even a reader would then create files there.
    idle = not file.with_name(f"{file.name}-wal").exists()
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable={int(idle)}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise OSError(f"it is not a database of OpenCode's that can be read: {error}") from None
