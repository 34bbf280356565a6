"""Watch a sandbox's processes from outside.

Memory is measured, not limited with setrlimit: node, Go and the JVM reserve far more than they use, and such a
limit binds each process alone.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from snaffle.sandbox.disk import DiskLimit

MAX_PROCESSES = 2048


@dataclass(frozen=True)
class Load:
    """What a sandbox's processes used in one interval."""

    cpu_seconds: float
    peak_memory: int
    written: int
    stops: tuple[tuple[str, str, float], ...]
    """The kind, the note and the time of each kill at a limit."""


def children(pid: int) -> list[psutil.Process]:
    found: list[psutil.Process] = []
    with suppress(psutil.Error, OSError):
        if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
            return psutil.Process(pid).children()
        # psutil would read every process of the machine, for every sandbox, several times a second.
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                for child in (task / "children").read_text().split():
                    with suppress(psutil.Error):
                        found.append(psutil.Process(int(child)))
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


class Gauge:
    """Holds a sandbox's processes to their limits, and keeps count of what they use."""

    def __init__(self, memory_mb: int, disk: DiskLimit) -> None:
        self._memory_mb, self._disk = memory_mb, disk
        self._family: list[psutil.Process] = []
        self._peak = 0
        self._counted = (0.0, 0)
        self._stops: list[tuple[str, str, float]] = []

    def enforce(self, pid: int) -> str:
        """Kill what takes the descendants of `pid` past a limit, and say so."""
        family = self._family = children(pid)
        for process in family:
            family += children(process.pid)
            if len(family) > MAX_PROCESSES:
                kill(family)
                return self.stopped(
                    "process_limit", f"everything was stopped at the limit of {MAX_PROCESSES} processes"
                )
        if self._disk.passed():
            kill(family)
            return self.stopped("disk_limit", self._disk.note)
        limit = self._memory_mb * 2**20
        used = {process: _memory(process, exact=False) for process in family}
        if sum(used.values()) > limit:
            used = {process: _memory(process, exact=True) for process in family}
        self._peak = max(self._peak, sum(used.values()))
        if sum(used.values()) <= limit:
            return ""
        kill([max(used, key=used.__getitem__)])
        return self.stopped("out_of_memory", f"a process was killed at the memory limit of {self._memory_mb} MB")

    def stopped(self, kind: str, note: str) -> str:
        self._stops.append((kind, note, time.time()))
        return note

    def take(self) -> Load:
        """The load since the last call. A process that has ended counts through the parent that waited for it."""
        cpu, written = sum(map(_cpu_seconds, self._family)), sum(map(_written, self._family))
        memory = self._peak or sum(_memory(process, exact=False) for process in self._family)
        load = Load(max(cpu - self._counted[0], 0), memory, max(written - self._counted[1], 0), tuple(self._stops))
        self._counted, self._peak, self._stops = (cpu, written), 0, []
        return load


def _cpu_seconds(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(process.cpu_times()[:4])
    return 0


def _written(process: psutil.Process) -> int:
    with suppress(psutil.Error, AttributeError, OSError):  # macOS keeps no such count.
        return int(process.io_counters().write_bytes)
    return 0


def _memory(process: psutil.Process, *, exact: bool) -> int:
    """A process's memory in bytes. The exact figure counts shared pages once, and is slower to get."""
    with suppress(psutil.Error, AttributeError):
        if exact:
            return int(process.memory_full_info().pss)
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0
