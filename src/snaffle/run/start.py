"""Setting up a runner. All that can be wrong with the set-up is found here, before any call is paid for."""

import logging
from dataclasses import replace
from pathlib import Path

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.models import Model, connect, plain_agent, require_price
from snaffle.run.consent import require_consent
from snaffle.run.delivery import run_folder
from snaffle.run.pause import Pause, Retry, require_same_provider
from snaffle.run.runner import Runner
from snaffle.sandbox import Backend, choose_backend
from snaffle.sensors import needs_model
from snaffle.store import Store
from snaffle.task import Task

log = logging.getLogger(__name__)


def start_runner(
    harness: Harness, model: str | None = None, no_sandbox: bool = False, hidden: Path | None = None
) -> Runner:
    """A runner for this harness. `hidden` is a path that no agent may see, such as a file of tasks."""
    backend, store = start_sandbox(harness, no_sandbox), Store()
    return Runner(start_model(harness, model), backend, store, hidden=(hidden.resolve(),) if hidden else ())


def start_again(pause: Pause) -> tuple[Runner, Harness]:
    """A runner with the model and the sandbox that a paused run had, and today's harness, as `resume` takes them."""
    require_same_provider(pause)
    today = Harness.load(pause.project)
    return start_runner(pause.harness(today), pause.model, pause.unconfined), today


def start_retry(store: Store, run: str) -> tuple[Runner, Task, Harness]:
    """A runner, the task of a run that did not deliver, and today's harness, as `run_in_project` takes them."""
    project = Path(store.find(run)["project"])
    folder = run_folder(store, project, run)
    if not Retry.exists(folder):
        raise InputError(f"Run {run} can't be retried: it delivered, can go on, or was not made by snaffle run.")
    saved = Retry.load(folder)
    require_same_provider(saved)
    harness = Harness.load(project).with_agent(saved.agent)
    return replace(start_runner(harness, saved.model, saved.unconfined), hidden=saved.hidden), saved.task, harness


def start_sandbox(harness: Harness, no_sandbox: bool = False) -> Backend:
    require_consent(harness)
    backend = choose_backend("none" if no_sandbox else harness.settings.sandbox.backend)
    for warning in harness.warnings:
        log.warning("Warning: %s", warning)
    if backend.name != "bubblewrap":
        log.warning('The sandbox is "%s". To see what it can\'t enforce, run: snaffle doctor', backend.name)
    return backend


def start_model(harness: Harness, name: str | None = None) -> Model:
    settings = harness.settings
    model = connect(name or settings.model, small=settings.small_model, agent=settings.agent)
    require_price(model, settings.budget)
    if needs_model(settings.sensors) and plain_agent(model) != "native":
        raise InputError(
            "A sensor with a rubric can't use a subscription. Set ANTHROPIC_API_KEY, or remove the sensor."
        )
    return model
