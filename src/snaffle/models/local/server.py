"""llama.cpp's server. It runs on threads of this process, so it can't outlive it."""

import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

import xllamacpp

from snaffle.errors import InputError
from snaffle.models import transport
from snaffle.models.gateway.dialect import Json

CONTEXT = 8192
POOL = 2 * CONTEXT
"""The tokens of all slots together."""
SNAPSHOT_FOLDER = "/dev/fd/"
"""A snapshot is a file with no name, so that even a killed process leaves none behind."""


class LlamaServer:
    def __init__(self, weights: Path, slots: int) -> None:
        with weights.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{weights} is not a GGUF file. Give one, or the folder that holds the safetensors.")
        self._weights, self.slots = weights, slots
        self._key = secrets.token_hex()  # Other users of this machine can reach the port too.
        self.headers = {"authorization": f"Bearer {self._key}"}
        self._server = self._start(port=0)
        self.address: str = self._server.listening_address

    @property
    def room(self) -> int:
        """The tokens that one slot holds."""
        return min(POOL // self.slots, CONTEXT)

    def widen(self, tokens: int) -> None:
        """Start again at the same address, with fewer slots that each hold `tokens`."""
        while self.room < tokens:
            self.slots //= 2
        del self._server
        self._server = self._start(urlsplit(self.address).port or 0)

    async def call(self, path: str, body: Json) -> Json:
        async with transport.open_session(own_server=True) as session:
            response = await transport.post(session, self.address + path, self.headers, body)
            return dict(await response.json())

    def _start(self, port: int) -> xllamacpp.Server:
        params = xllamacpp.CommonParams()
        params.model.path = str(self._weights)
        params.port, params.api_keys = port, [self._key]
        params.ui = False
        params.verbosity = -1
        params.n_parallel, params.n_ctx = self.slots, self.slots * self.room
        # A shared cache needs flash attention, which on a CPU waits for memory and undoes the gain of a batch.
        params.kv_unified = False
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        params.slot_save_path = SNAPSHOT_FOLDER
        params.cache_ram_mib, params.cache_idle_slots = 0, False  # `Slots` does this, and must know what each holds.
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            raise InputError(f"{self._weights} can't be loaded: {error}. Delete it and fetch it again.") from error


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
