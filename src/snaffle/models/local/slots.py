"""Shares llama.cpp's slots among requests that run side by side.

A slot remembers the prompt that it last read, but no slot can use another's. Eight runs under one harness would each
pay to read the same opening, which costs more than batching saves. So the first reads it, and the others get a copy.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import IO

from snaffle.models.failures import FailedCallError
from snaffle.models.local.server import LlamaServer
from snaffle.trace import Message, Prompt, Reply, describe

SNAPSHOT_BYTES = 2 * 2**30
WORTH_COPYING = 20
"""The characters of an opening from which a copy is quicker than reading it."""


@dataclass
class Slot:
    number: int
    text: str = ""
    """The conversation that it has read."""
    busy: bool = False


class Slots:
    def __init__(self, server: LlamaServer) -> None:
        self._server = server
        self._slots = list(map(Slot, range(server.slots)))
        """The least recently used first."""
        self._snapshots: dict[str, IO[bytes]] = {}
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def taking(
        self,
        messages: Sequence[Message],
        needed: Callable[[], Awaitable[int]],
        read: Callable[[int], Awaitable[object]],
    ) -> AsyncIterator[int]:
        """A slot that holds as much of the conversation as can be had.

        `needed` counts the tokens that it must have room for. `read` has a slot read the request, and write nothing.
        """
        text, opening = _text(messages), _text(_opening(messages))
        slot = None
        try:
            async with self._queue:
                if (tokens := await needed()) > self._server.room:
                    await self._widen(tokens)
                await self._wait_until_idle(1)
                slot = self._choose(text, opening)
                knows_opening = slot.text.startswith(opening)
                slot.busy, slot.text = True, ""
                if not knows_opening and len(opening) >= WORTH_COPYING:
                    with suppress(FailedCallError, OSError):  # Then the request reads it by itself.
                        await self._copy_opening(slot, opening, read)
            yield slot.number
            slot.text = text
        finally:
            if slot:
                slot.busy = False
                self._slots.remove(slot)
                self._slots.append(slot)
                self._freed.set()

    async def _wait_until_idle(self, count: int) -> None:
        while sum(not slot.busy for slot in self._slots) < count:
            self._freed.clear()
            await self._freed.wait()

    async def _widen(self, tokens: int) -> None:
        await self._wait_until_idle(len(self._slots))
        self._server.widen(tokens)  # Not on a thread: a request that is cancelled must not leave it half started.
        self._slots = list(map(Slot, range(self._server.slots)))
        while self._snapshots:
            self._snapshots.popitem()[1].close()

    def _choose(self, text: str, opening: str) -> Slot:
        """The slot of this very conversation, or else one that no run is likely to come back to.

        Only slots with neighbouring numbers share a batch, so one beside busy slots is best.
        """
        idle = [slot for slot in self._slots if not slot.busy]
        if own := [slot for slot in idle if slot.text and text.startswith(slot.text)]:
            return max(own, key=lambda slot: len(slot.text))
        busy = {slot.number for slot in self._slots if slot.busy}

        def merit(slot: Slot) -> tuple[int, bool]:
            return len(busy & {slot.number - 1, slot.number + 1}), slot.text.startswith(opening)

        return max(idle[: (len(idle) + 1) // 2], key=merit)

    async def _copy_opening(self, slot: Slot, opening: str, read: Callable[[int], Awaitable[object]]) -> None:
        if file := self._snapshots.pop(opening, None):
            action = "restore"
        else:
            await read(slot.number)
            file, action = tempfile.TemporaryFile(), "save"  # noqa: SIM115
        file.seek(0)
        await self._server.call(f"/slots/{slot.number}?action={action}", {"filename": str(file.fileno())})
        self._snapshots[opening] = file
        while sum(os.fstat(each.fileno()).st_size for each in self._snapshots.values()) > SNAPSHOT_BYTES:
            self._snapshots.pop(next(iter(self._snapshots))).close()


def _opening(messages: Sequence[Message]) -> Sequence[Message]:
    """What comes before the task: the system prompt and the examples, which no call has made."""
    given = takewhile(
        lambda each: isinstance(each, Prompt) or (isinstance(each, Reply) and not each.usage.calls), messages
    )
    return list(given)[:-1]


def _text(messages: Sequence[Message]) -> str:
    return "".join(f"{describe(message)}\0" for message in messages)
