"""Joining a Ray cluster that is running already."""

import logging
import os
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from math import ceil
from pathlib import Path
from threading import Lock
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError, RayError

from snaffle.cluster.lease import LeasedStore
from snaffle.cluster.limits import SharedRateLimit
from snaffle.cluster.messages import WorkerSetup
from snaffle.cluster.pool import Pool
from snaffle.cluster.runner import RayRunner
from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.models import Model, rate_limit
from snaffle.models.providers import provider_variables
from snaffle.run import Runner
from snaffle.secrets import DATABASE_URL, redact
from snaffle.text import counted
from snaffle.watchdog.profile import FOLDER as PROFILES

log = logging.getLogger(__name__)

RUNS_A_WORKER = 8
CONNECT_SECONDS = 10
START = "Start one with `ray start --head --disable-usage-stats`, or set RAY_ADDRESS to its head's HOST:PORT."
TOKEN = "Put its token in ~/.ray/auth_token, or in RAY_AUTH_TOKEN."


class Membership:
    """A process joins a cluster once, and leaves with its last job. If the caller joined, the caller leaves."""

    def __init__(self) -> None:
        self._lock, self._jobs, self._ours = Lock(), 0, False

    def __enter__(self) -> None:
        with self._lock:
            if not ray.is_initialized():
                _join(os.environ.get("RAY_ADDRESS", "").strip() or "auto")
                self._ours = True
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if self._ours and not self._jobs:
                ray.shutdown()
                self._ours = False


_membership = Membership()


@contextmanager
def on_ray(runner: Runner, harness: Harness, workers: int, models: Sequence[Model]) -> Iterator[Runner]:
    store, mark = runner.store, uuid.uuid4().hex
    with _membership, closing(LeasedStore(store, mark, store.folder)):
        known = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = sum(node["Alive"] and node["Resources"].get("CPU", 0) >= 1 for node in known)
        log.info("On a Ray cluster of %s.", counted(nodes, "node"))
        _warn_of_what_stays(harness)
        size = max(min(workers, nodes), ceil(workers / RUNS_A_WORKER))
        setup = WorkerSetup(_variables(harness, models), os.environ[DATABASE_URL], version("snaffle"), mark)
        with (
            closing(Pool(size, setup)) as pool,
            rate_limit.keeping(SharedRateLimit(store, rate_limit.current().rate)),
        ):
            yield RayRunner.like(runner, pool=pool)


def _join(address: str) -> None:
    try:
        _require_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        cause = redact(str(error).partition("\n")[0].partition(". ")[0].rstrip("."))
        fix = TOKEN if isinstance(error, AuthenticationError) else START
        raise InputError(f'No Ray cluster could be joined at "{address}": {cause}. {fix}') from None


def _require_reachable(address: str) -> None:
    """Fail at once if nothing listens at an address. Ray itself would try it for minutes."""
    if address != "auto":
        head = urlsplit(f"//{address}")
        if "/" in address or not (head.hostname and head.port):
            raise ValueError("that is not HOST:PORT")
        socket.create_connection((head.hostname, head.port), CONNECT_SECONDS).close()


def _warn_of_what_stays(harness: Harness) -> None:
    """Name the files that a run reads from its node's own disk, since a guard must not go missing without a word."""
    own_skills = {Path(skill.path).parent for skill in harness.skills if skill.path.startswith("~")}
    profiles = [harness.root / PROFILES] if (harness.root / PROFILES).is_dir() else []
    if paths := [*profiles, *sorted(own_skills), *harness.settings.scope.read]:
        log.warning("Warning: a node sees these only if it has them at the same path: %s", ", ".join(map(str, paths)))


def _variables(harness: Harness, models: Sequence[Model]) -> dict[str, str]:
    """The environment variables of the providers in use, of the exporter, and of the harness's tools."""
    passed = {*harness.settings.scope.env, *(name for model in models for name in provider_variables(model.name))}
    return {name: value for name, value in os.environ.items() if name.startswith("OTEL_") or name in passed}
