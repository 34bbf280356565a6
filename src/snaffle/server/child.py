"""One `snaffle` command in a process of its own. All that is known of it lies in files, so it outlives the server."""

import fcntl
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The shell sits out an interrupt, to note how the command ended.
WRAPPER = 'trap : INT; echo $$ > "$0/pid"; "$@"; echo $? > "$0/status"'
LOG_BYTES = 20_000
NOT_PASSED_ON = ("SNAFFLE_SERVER", "SNAFFLE_TOKEN")


@dataclass(frozen=True)
class Child:
    folder: Path

    def start(self, arguments: Sequence[str], project: Path) -> "subprocess.Popen[bytes]":
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for earlier in ("pid", "status"):
            (self.folder / earlier).unlink(missing_ok=True)
        # -P: an agent writes the project's files, so none of them may be imported as a module.
        command = ["/bin/sh", "-c", WRAPPER, str(self.folder), sys.executable, "-P", "-m", "snaffle", *arguments]
        environment = {name: value for name, value in os.environ.items() if name not in NOT_PASSED_ON}
        with (self.folder / "output").open("wb") as output, (self.folder / "log").open("ab") as log:
            fcntl.flock(output, fcntl.LOCK_EX)
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": log}
            return subprocess.Popen(command, cwd=project, env=environment, start_new_session=True, **streams)

    @property
    def alive(self) -> bool:
        """Whether it still holds the lock on its output. Its process id could be another's by now."""
        try:
            with (self.folder / "output").open("rb") as output:
                fcntl.flock(output, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def status(self) -> int | None:
        """Its exit status. None while it runs, and if it went down with its machine."""
        return self._number("status")

    def send(self, number: signal.Signals) -> bool:
        """Send it a signal. False if it has not started yet, or has ended."""
        with suppress(ProcessLookupError):
            if (group := self._number("pid")) and self.alive:
                os.killpg(group, number)
                return True
        return False

    def result(self) -> Any:
        try:
            return json.loads((self.folder / "output").read_bytes())
        except (OSError, ValueError):
            return None

    def log(self) -> str:
        """The end of what it wrote to stderr."""
        try:
            with (self.folder / "log").open("rb") as log:
                log.seek(max(0, os.fstat(log.fileno()).st_size - LOG_BYTES))
                return log.read().decode(errors="replace")
        except OSError:
            return ""

    def _number(self, name: str) -> int | None:
        try:
            return int((self.folder / name).read_text())
        except (OSError, ValueError):
            return None
