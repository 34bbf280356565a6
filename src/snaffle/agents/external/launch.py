"""Running an outside agent's program in the sandbox, with the gateway as its only way to a model."""

import asyncio
import secrets
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from snaffle.agents.external.program import AgentError, Invocation
from snaffle.agents.session import Session
from snaffle.errors import ProviderError
from snaffle.models.providers import provider_variables
from snaffle.sandbox import Result
from snaffle.secrets import names_a_secret
from snaffle.trace import Reply, Usage

if TYPE_CHECKING:
    from snaffle.models.gateway.server import Listener


def provider_keys(session: Session) -> Collection[str]:
    """The variables that would let a program reach a model past the gateway."""
    providers = (session.model.name, "anthropic", "openai", "google")
    return {name for each in providers for name in provider_variables(each) if names_a_secret(name)}


@dataclass(frozen=True)
class GatewayLaunch:
    """One start of a program, and the address of its gateway."""

    session: Session
    sample: int
    title: str
    socket: socket.socket
    key: str
    """The program's key for the gateway, which needs one since other users of the machine may reach its port."""

    @classmethod
    async def prepare(cls, session: Session, sample: int, title: str) -> "GatewayLaunch":
        return cls(session, sample, title, await session.sandbox.listen(), secrets.token_hex(16))

    @property
    def url(self) -> str:
        return "http://{}:{}".format(*self.socket.getsockname())

    async def run(
        self, line: str, stdin: str, setup: Invocation, listener: "Listener", patience: float, own_program: bool = False
    ) -> tuple[Result, Sequence[Reply]]:
        """Run a shell line, and return its result and the model's replies.

        It is killed after `patience` seconds of silence.
        """
        session, settings = self.session, self.session.harness.settings
        running = asyncio.create_task(session.sandbox.launch(line, stdin=stdin, env=setup.env, home=setup.home))
        try:
            # The server is slow to import, and the program to start. Its first call waits at the socket.
            await asyncio.to_thread(import_module, "snaffle.models.gateway.server")
            from snaffle.models.gateway.server import CallOptions, Gateway

            options = CallOptions(self.sample, settings.reasoning_effort, settings.max_reply_tokens, own_program)
            gateway = Gateway(session.model, self.key, options)
            async with gateway.serving(self.socket, listener):
                # The list of prices is slow to import too. Now, that overlaps the rest of the program's start.
                await asyncio.to_thread(session.model.inner.price, Usage())
                await gateway.attend(running, patience)
        except TimeoutError:
            raise AgentError(
                f"{self.title} hung: it called no model and no tool for {patience:g} seconds. "
                "If it needs longer, raise sandbox.seconds."
            ) from None
        finally:
            running.cancel()
            await asyncio.wait([running])
        if gateway.outage:
            raise ProviderError(gateway.outage)
        return running.result(), gateway.replies
