"""WorkBuddy's vision judge, behind the gateway.

The verifier calls the judge from a sandbox in which the agent's code runs too. So it gets the gateway's address and a
made-up key, and the real key stays in this process.
"""

import asyncio
import math
import os
import secrets
import socket
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property

from snaffle.bench.case import Case, Score
from snaffle.errors import ProviderError
from snaffle.harness.settings import Budget
from snaffle.models import Meter, MeteredModel, ModelProfile, Request, require_price
from snaffle.models.clients.chat import ChatClient
from snaffle.models.endpoint import CHAT_PATH, Endpoint
from snaffle.models.gateway.server import CallOptions, Gateway
from snaffle.models.remote import Client, RemoteModel
from snaffle.store import Journal

VARIABLES = URL, KEY, MODEL = tuple(f"WORKBUDDY_VERIFIER_LLM_{name}" for name in ("BASE_URL", "API_KEY", "MODEL"))
HOST = "127.0.0.3"
"""The gateway is reached through the sandbox's proxy, which containers have too. Allowing 127.0.0.1 there would also
send the verifier's calls to its own servers through the proxy."""

Verification = Callable[[Case, dict[str, str]], Awaitable[Score]]
"""Scores a case, given the variables that lead to the judge."""


class VisionModel(RemoteModel):
    """The model that the user's variables name."""

    def __init__(self) -> None:
        url, key, model = (os.environ[name].strip() for name in VARIABLES)
        super().__init__(f"openai:{model}")
        self.endpoint: Endpoint = Endpoint(url, (CHAT_PATH,), model, {"authorization": f"Bearer {key}"})

    @cached_property
    def client(self) -> Client:
        return ChatClient(self.endpoint)

    @cached_property
    def profile(self) -> ModelProfile:
        return ModelProfile()


class NoHooks:
    """The gateway's listener for a verifier, which makes no tool calls to guard."""

    async def hook(self, message: bytes, recorded: Callable[[str], Awaitable[None]]) -> str:
        return ""

    async def before_call(self, request: Request) -> None:
        return


def unset_variables() -> list[str]:
    return [name for name in VARIABLES if not os.environ.get(name, "").strip()]


async def with_judge(case: Case, verify: Verification) -> Score:
    """Run a verifier with the gateway open to it. If the budget ends or the provider fails, there is no score."""
    model, store, key = VisionModel(), case.store, secrets.token_hex(16)
    require_price(model, case.meter.budget)
    # Always a new run: a verifier's calls come in no fixed order, so they can't be replayed.
    run, status = f"judge-{uuid.uuid4().hex[:24]}", "failed"
    store.start(run, job=case.job or run, project=case.harness.root, role="judge", task=case.task.id, model=model.name)
    metered = MeteredModel(model, Journal(store, run), Meter(Budget(), "verifier"), case.meter)
    try:
        with socket.create_server((HOST, 0)) as listening:
            address = f"{HOST}:{listening.getsockname()[1]}"
            variables = {URL: f"http://{address}/v1", KEY: key, MODEL: model.endpoint.model}
            gateway = Gateway(metered, key, CallOptions(own_program=True))
            async with gateway.serving(listening, NoHooks()):
                verifying = asyncio.ensure_future(verify(_allowing(case, address), variables))
                try:
                    await gateway.attend(verifying, math.inf)  # The verifier has its own time limit.
                finally:
                    verifying.cancel()
                    await asyncio.gather(verifying, return_exceptions=True)
        if gateway.outage:
            raise ProviderError(gateway.outage)
        score, status = verifying.result(), "done"
        return score
    finally:
        case.costs.append(metered.meter.spent)
        store.finish(run, status, None)


def _allowing(case: Case, host: str) -> Case:
    environment = case.task.environment
    environment = replace(environment, network=(*(environment.network or ()), host))
    return replace(case, task=replace(case.task, environment=environment))
