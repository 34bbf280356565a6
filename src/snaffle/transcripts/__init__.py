"""The records that Claude Code, Codex and OpenCode keep of their own conversations, read as ordinary runs."""

from snaffle.transcripts.sources import Places, TranscriptSource, find_sources, searched
from snaffle.transcripts.storing import ROLE, store_transcript
from snaffle.transcripts.transcript import COMMAND, COMPACTED, INTERRUPTED, NO_REASON, USER, TimedEvent, Transcript

__all__ = [
    "COMMAND",
    "COMPACTED",
    "INTERRUPTED",
    "NO_REASON",
    "ROLE",
    "USER",
    "Places",
    "TimedEvent",
    "Transcript",
    "TranscriptSource",
    "find_sources",
    "searched",
    "store_transcript",
]
