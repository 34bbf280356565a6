"""The application: the middleware, the API's routes, the page, and the supervisor that runs beside them."""

import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from filelock import FileLock, Timeout

from snaffle.errors import InputError, SnaffleError, StoreError
from snaffle.oversight.text import label
from snaffle.server import page
from snaffle.server.api import ROUTERS
from snaffle.server.api.access import ERROR_RESPONSES
from snaffle.server.errors import ApiError, InvalidError, explain_fault, for_the_page
from snaffle.server.middleware import ApiMiddleware
from snaffle.server.supervisor import Supervisor
from snaffle.server.tokens import Tokens
from snaffle.server.work import WorkQueue
from snaffle.store import Store

log = logging.getLogger(__name__)

DESCRIPTION = "Start, watch and cancel runs and jobs, answer approvals, and read results. Times are Unix seconds."


def create_app(store: Store, *, workers: int, rate: int) -> FastAPI:
    queue = WorkQueue(store)

    @asynccontextmanager
    async def supervised(_app: FastAPI) -> AsyncIterator[None]:
        with Supervisor(queue, workers).running():
            yield

    app = FastAPI(
        title="snaffle",
        version=version("snaffle"),
        description=DESCRIPTION,
        docs_url=None,  # Both of FastAPI's own pages load scripts from outside hosts.
        redoc_url=None,
        redirect_slashes=False,
        lifespan=supervised,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={SnaffleError: _refused, RequestValidationError: _invalid},
    )
    app.state.queue = queue
    app.add_middleware(ApiMiddleware, tokens=Tokens(store), rate=rate)
    for router in ROUTERS:
        app.include_router(router, prefix="/api", responses=ERROR_RESPONSES)
    app.include_router(page.router)
    return app


def serve(store: Store, host: str, port: int, *, workers: int, rate: int, listening: Callable[[int], None]) -> None:
    """Serve until the process is stopped. `listening` is called with the port."""
    try:
        alone = FileLock(store.folder / "server.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another snaffle serves {store.folder}. Use that one, or stop it.") from None
    with alone, _listen(host, port) as listener:
        app = create_app(store, workers=workers, rate=rate)
        listening(listener.getsockname()[1])
        settings = uvicorn.Config(app, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=5)
        uvicorn.Server(settings).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise InputError(f"Can't listen on {host}:{port}: {error}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer waits 40 ms for an acknowledgement.
    return listener


async def _refused(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, StoreError):
        log.error("%s", error)
        return JSONResponse({"detail": "The server's database does not answer. Try again later."}, 503)
    status = error.status if isinstance(error, ApiError) else ApiError.status
    fields = error.fields if isinstance(error, InvalidError) else {}
    worded = {label(name): for_the_page(label(sentence, 2000)) for name, sentence in fields.items()}
    return JSONResponse({"detail": for_the_page(label(str(error), 2000)), "fields": worded}, status)


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    faults = {".".join(map(str, fault["loc"])): explain_fault(fault) for fault in error.errors()[:10]}
    return await _refused(request, InvalidError(faults))
