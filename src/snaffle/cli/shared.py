"""What most commands share: options, the store, and waiting for the work."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from snaffle.errors import SnaffleError

if TYPE_CHECKING:
    from snaffle.store import Store

T = TypeVar("T")


def agent_name(text: str) -> str:
    from snaffle.harness import settings

    return settings.agent_name(text)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
agent_option = click.option(
    "--agent",
    type=agent_name,
    metavar="AGENT",
    help='native, claude, codex, opencode or "command:PROGRAM ARGS". Default: the one in snaffle.toml, or native.',
)
model = click.option("--model", metavar="PROVIDER:NAME", help="The model. Default: the one in snaffle.toml.")
unconfined = click.option("--no-sandbox", is_flag=True, help="Let the model's commands run unconfined, as you.")


def current_store() -> "Store":
    """The store, with all that the hook has recorded of the user's own agents."""
    from snaffle.run import reap
    from snaffle.sessions import ingest_sessions
    from snaffle.store import Store

    ingest_sessions(store := Store())
    reap(store)
    return store


def wait_for(work: Coroutine[Any, Any, T], if_interrupted: str) -> T:
    try:
        return asyncio.run(work)
    except KeyboardInterrupt:
        print(file=sys.stderr)
        raise SnaffleError(f"Interrupted. {if_interrupted}") from None
