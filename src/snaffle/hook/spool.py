"""A session's folder. Its spool has a line for each event, until `sessions.ingest_sessions` takes it in."""

# Paths stay strings: pathlib is slow to import.
# ruff: noqa: PTH103, PTH108, PTH110, PTH112, PTH123

import os
import time

import snaffle.secrets as secrets
from snaffle.hook import wire
from snaffle.hook.cache import short_name
from snaffle.rules.compiled import SESSIONS, SPOOL, SPOOL_VERSION, Compiled
from snaffle.rules.protocol import Fields, HookEvent

MAX_TEXT = 200_000
MADE = "made"
"""The file that lists what the agent has created in this turn."""


class Spool:
    def __init__(self, state: str, main: str, compiled: Compiled, event: HookEvent) -> None:
        """The spool of the event's session. `main` is the project in the repository's first worktree."""
        self.folder = f"{state}/{SESSIONS}/{event.agent}-{short_name(main + event.session)}"
        self.state, self.compiled = state, compiled
        self.problem = ""
        """Why the last line could not be written. That changes no decision."""
        self._main, self._event = main, event
        secrets.learn_project(compiled.project, depth=0)
        for file in compiled.secret_files:
            secrets.learn_file(file)

    def append(self, events: list[Fields], **more: object) -> None:
        """Add a line. `events` are those of `trace`, in their stored form."""
        event, compiled = self._event, self.compiled
        line = {
            "version": SPOOL_VERSION,
            "time": time.time(),
            "agent": event.agent,
            "model": event.model,
            "cwd": event.cwd,
        }
        line |= {"project": compiled.project, "harness": compiled.harness, "requester": compiled.requester}
        try:
            text = wire.dumps(line | secrets.map_strings(self.redacted, more | {"events": events}))
            # It starts a line even after one that was cut.
            self._add(SPOOL, f"\n{text}".encode())
        except (OSError, RecursionError) as error:
            self.problem = f"snaffle can't record this session: {error}"

    def redacted(self, text: str) -> str:
        """Text with its secrets hidden. It is done here, since only the agent's own environment holds them."""
        rest = f"\n[{len(text) - MAX_TEXT:,} more characters were not recorded]" if len(text) > MAX_TEXT else ""
        # The margin keeps a secret that straddles the cut whole.
        return secrets.redact(text[: 2 * MAX_TEXT])[:MAX_TEXT] + rest

    def is_begun(self) -> bool:
        return os.path.exists(f"{self.folder}/{SPOOL}")

    def turn_name(self, tree: str) -> str:
        """What sets the files of a turn in this worktree apart from those in the others."""
        return "" if tree == self._main else f"-{short_name(tree)}"

    def has_turn(self, tree: str) -> bool:
        return os.path.exists(f"{self.folder}/turn{self.turn_name(tree)}.json")

    def made(self) -> list[str]:
        try:
            with open(f"{self.folder}/{MADE}", "rb") as file:
                return os.fsdecode(file.read()).split("\0")[:-1]
        except OSError:
            return []

    def note_made(self, paths: list[str]) -> None:
        try:
            if paths:
                self._add(MADE, b"".join(os.fsencode(path) + b"\0" for path in paths))
        except OSError:
            pass  # Then removing them needs approval, and `append` says what is wrong.

    def forget_made(self) -> None:
        if self.made():
            os.unlink(f"{self.folder}/{MADE}")

    def _add(self, name: str, content: bytes) -> None:
        """Append to a file in one write, so that the lines of parallel calls don't mix."""
        if not os.path.isdir(self.folder):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
        file = os.open(f"{self.folder}/{name}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(file, content)
        os.close(file)
