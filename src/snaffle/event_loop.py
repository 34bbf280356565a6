"""snaffle's own loop and threads, so that code in someone else's program can wait without stalling that program."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
THREADS = 5
"""One thread for each of the store's connections."""
PATIENCE_SECONDS = 2
_starting = threading.Lock()


def in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run on the one background loop, where models and sensors are shared between callers."""
    with _starting:
        return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def in_thread(work: Callable[..., T], *arguments: Any) -> Future[T]:
    """Start blocking work. A locked store then fills these threads, and not those that the program's loop needs."""
    try:
        with _starting:
            return _threads(os.getpid()).submit(copy_context().run, work, *arguments)
    except RuntimeError:  # Python takes no new work for a pool once the main thread has ended.
        done: Future[T] = Future()
        done.set_result(work(*arguments))
        return done


async def off_loop(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.wrap_future(in_thread(work, *arguments))


async def wait_briefly(work: Callable[..., object], *arguments: Any) -> None:
    """Start blocking work that reports its own failures. If it is slow, it ends without the caller."""
    await asyncio.wait([asyncio.wrap_future(in_thread(work, *arguments))], timeout=PATIENCE_SECONDS)


def wait(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine, for code that is not async. It works under a running loop too, as in a notebook."""

    def drive() -> T:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # Leaves the thread's own loop in place.
            return runner.run(work)

    if not asyncio._get_running_loop():
        return drive()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, drive).result()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """The background loop. Each process has its own, since a forked worker has none of its parent's threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="snaffle loop", daemon=True).start()
    return loop


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "snaffle store")
