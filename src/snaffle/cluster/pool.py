"""The workers of one job. Ray finds each a node; a run whose worker dies goes to another."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError

from snaffle.cluster.messages import Failure, Order, WorkerSetup
from snaffle.cluster.worker import Worker
from snaffle.errors import SnaffleError
from snaffle.secrets import redact

log = logging.getLogger(__name__)

MOVES = 8
WAIT_MINUTES = 15
ACTOR: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker)


@dataclass(eq=False)
class WorkerHandle:
    actor: Any
    opened: asyncio.Task[Failure | RayError | None]
    runs: int = 0


class Pool:
    """A job's workers. One that has no node yet gets no run, but tells the autoscaler that a node is wanted."""

    def __init__(self, size: int, setup: WorkerSetup) -> None:
        self._size, self._setup = size, setup
        self._workers: list[WorkerHandle] = []
        self._choosing = asyncio.Lock()
        self._waited = 0

    async def do(self, order: Order, project: object) -> Any:
        for _ in range(MOVES):
            worker = await self._take_worker()
            try:
                return _value(worker.opened.result() or await _outcome(worker.actor.do.remote(order, project)))
            except (RayActorError, OutOfMemoryError) as error:
                self._lose(worker)
                cause = _cause(error)
            except RayError as error:
                raise SnaffleError(f"A worker failed: {_cause(error)}") from error
            finally:
                worker.runs -= 1
        raise SnaffleError(
            f"The task {order.task.id} lost its worker {MOVES} times: {cause} "
            "Check that every node has snaffle and enough memory, then run the same command again."
        )

    def close(self) -> None:
        for worker in self._workers:
            ray.kill(worker.actor)

    async def _take_worker(self) -> WorkerHandle:
        async with self._choosing:
            # At first wait for all that have room, or the quickest to open would get every run.
            wanted = 1 if self._workers else min(self._size, max(int(ray.available_resources().get("CPU", 0)), 1))
            self._workers = self._workers or [self._start() for _ in range(self._size)]
            while not (ready := await self._opened(wanted)):
                self._waited += 1
                log.warning("Waited %d min for a node with a free CPU.", self._waited)
            worker, self._waited = min(ready, key=lambda worker: worker.runs), 0
            worker.runs += 1
            return worker

    async def _opened(self, wanted: int) -> list[WorkerHandle]:
        """The workers that have opened, once there are so many or a minute has passed."""
        if self._waited >= WAIT_MINUTES:
            raise SnaffleError("No node of the cluster has a free CPU. Add one, then run the same command again.")
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                while self._size - len(self._opening()) < wanted:
                    await asyncio.wait(self._opening(), return_when=asyncio.FIRST_COMPLETED)
        return [worker for worker in self._workers if worker.opened.done()]

    def _opening(self) -> list[asyncio.Task[Failure | RayError | None]]:
        return [worker.opened for worker in self._workers if not worker.opened.done()]

    def _start(self) -> WorkerHandle:
        actor = ACTOR.remote()
        return WorkerHandle(actor, asyncio.create_task(_outcome(actor.open.remote(self._setup))))

    def _lose(self, worker: WorkerHandle) -> None:
        if worker in self._workers:
            log.warning("A worker was lost. Its runs go on elsewhere, from their last recorded step.")
            self._workers[self._workers.index(worker)] = self._start()
            ray.kill(worker.actor)


async def _outcome(pending: Any) -> Any:
    """A remote call's result, or its error as a value, since nobody may be waiting for it."""
    try:
        return await pending
    except RayError as error:
        return error
    except asyncio.CancelledError:
        ray.cancel(pending)
        raise


def _value(result: Any) -> Any:
    if isinstance(result, Failure):
        raise result.error
    if isinstance(result, RayError):
        raise result
    return result


def _cause(error: RayError) -> str:
    """The last line of Ray's message, which follows a traceback."""
    return redact(str(error).strip().rpartition("\n")[2])
