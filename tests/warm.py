"""Does what every command would do first, once, in the process that the tests' commands are forked from."""

import tempfile
from importlib import import_module
from pathlib import Path

import genai_prices.data  # noqa: F401
import pydantic_ai.models.openai  # noqa: F401

from snaffle.store import Store

for name in ("aiohttp.web", "snaffle.cli.summary", "snaffle.agents.native", "snaffle.models.clients.chat"):
    import_module(name)
with tempfile.TemporaryDirectory() as folder:
    Store(Path(folder)).engine.dispose()
