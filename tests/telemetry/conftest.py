import fcntl
import itertools
import shutil
import time

import pytest
from receivers import Receiver, until

from snaffle.harness import Harness
from snaffle.run.post_run import after_run
from snaffle.store import Store, state_folder
from snaffle.trace import Call, Reply, ToolResult, Usage


def _is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@pytest.fixture
def delivered():
    """Wait until no sender is at work."""
    return lambda: until(lambda: all(map(_is_free, state_folder().glob("couriers/*.lock"))))


@pytest.fixture
def closed(home):
    """A receiver that is down. A sender exits once the file of its lock is gone."""
    server, couriers = Receiver(), state_folder() / "couriers"
    yield server
    shutil.rmtree(couriers, ignore_errors=True)
    server.close()


@pytest.fixture
def receiver(closed):
    return closed.open()


@pytest.fixture
def ended(project):
    """Record a run under the project's present harness, as the SDK or the server would, and give its id."""
    numbers, stores = itertools.count(), []

    def record(status="done", *, seconds=1.0, usd=0.0, role="run", ago=0, job=None, stop=None, after=True):
        stores[:] = stores or [Store()]
        store, harness, now = stores[0], Harness.load(project), time.time() - ago
        run = f"run{next(numbers):03}"
        about = {"job": job or run, "project": harness.root, "role": role, "task": "task", "model": "openai:scripted"}
        store.start(run, **about, harness=harness.id, agent="native", started=now - seconds)
        store.record(run, 0, Reply("Hello.", usage=Usage(1, 100, 10, usd)), started=now - seconds, ended=now)
        store.record(run, 1, ToolResult(Call("Bash", {"command": "ls"}), failed=status != "done"), ended=now)
        if stop:
            store.stop(run, stop)
        store.finish(run, status, "{}", now)
        if after:
            after_run(store, harness, run)
        return run

    return record
