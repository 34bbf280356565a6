"""Samples a run's sandbox and its machine while the run goes on."""

import asyncio
import logging
import os
import shutil
import subprocess
import time
from contextlib import suppress
from functools import lru_cache
from typing import Self

import psutil

from snaffle.errors import StoreError
from snaffle.sandbox import Sandbox
from snaffle.store import Sample, Stop, Store

log = logging.getLogger(__name__)

WINDOW = 5.0
"""The longest time between two samples, in seconds."""
DENSE_SAMPLES = 300
"""So many samples come a second apart, and the rest a window apart."""
SHORTEST_SPAN = 0.2
"""The kernel counts CPU time in ticks, so over less than this a rate would be noise."""
GPU_QUERY = ("--query-gpu=memory.used,memory.total", "--format=csv,noheader,nounits")


class Sampler:
    def __init__(self, store: Store, run: str, sandbox: Sandbox) -> None:
        self._store, self._run, self._sandbox = store, run, sandbox
        self._written = 0
        self._gpu: tuple[int, int] | tuple[None, None] = (None, None)

    async def __aenter__(self) -> Self:
        self._time, self._ticks = time.time(), _ticks()
        self._task = asyncio.create_task(self._keep_sampling())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        self._sample()

    async def _keep_sampling(self) -> None:
        smi, taken = shutil.which("nvidia-smi"), 0
        while True:
            await asyncio.sleep(1 if taken < DENSE_SAMPLES else WINDOW)
            if smi:
                self._gpu = await asyncio.to_thread(_gpu_memory, smi, time.monotonic() // WINDOW)
            self._sample()
            taken += 1

    def _sample(self) -> None:
        load, now, ticks = self._sandbox.gauge.take(), time.time(), _ticks()
        seconds = max(now - self._time, SHORTEST_SPAN)
        busy, total = (new - old for new, old in zip(ticks, self._ticks, strict=True))
        self._time, self._ticks = now, ticks
        self._written += load.written
        try:
            sample = Sample(
                now,
                round(load.cpu_seconds / seconds, 2),
                load.peak_memory,
                self._sandbox.confinement.memory_mb * 2**20,
                self._written,
                shutil.disk_usage(self._store.folder).free,
                round(min(max(busy / total, 0), 1), 2) if total > 0 else 0,
                psutil.virtual_memory().available,
                *self._gpu,
            )
            for stop in load.stops:
                self._store.stop(self._run, Stop(*stop))
            self._store.sample(self._run, sample)
        except (StoreError, OSError):  # If it lasts, the run's next step says so.
            log.debug("a sample of run %s was lost", self._run, exc_info=True)


def _ticks() -> tuple[float, float]:
    """The busy and the total seconds of the cores that this process may use."""
    cores = psutil.cpu_times(percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    ours = [core for number, core in enumerate(cores) if number in allowed] or cores
    busy = sum(core.user + core.nice + core.system + getattr(core, "steal", 0) for core in ours)
    return busy, busy + sum(core.idle + getattr(core, "iowait", 0) for core in ours)


@lru_cache(maxsize=1)
def _gpu_memory(program: str, _window: float) -> tuple[int, int] | tuple[None, None]:
    """The used and the total memory of the fullest GPU. It is read once a window, however many runs there are."""
    with suppress(OSError, subprocess.SubprocessError, ValueError, ZeroDivisionError):
        lines = subprocess.check_output([program, *GPU_QUERY], timeout=2, stderr=subprocess.DEVNULL).splitlines()
        used, total = max((list(map(int, line.split(b","))) for line in lines), key=lambda gpu: gpu[0] / gpu[1])
        return used * 2**20, total * 2**20
    return None, None
