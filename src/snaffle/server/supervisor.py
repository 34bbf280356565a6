"""Starts queued work, stops what is cancelled, and notes how each ended.

It remembers nothing that matters, so a new server takes up whatever the last one left running.
"""

import logging
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from snaffle.errors import SnaffleError
from snaffle.harness import Harness
from snaffle.run import Retry, Run, reap
from snaffle.run.delivery import run_folder
from snaffle.run.post_run import check_alerts
from snaffle.run.run import Status
from snaffle.secrets import redact
from snaffle.server.child import Child
from snaffle.server.erasure import scrub_if_due
from snaffle.server.errors import for_the_page
from snaffle.server.jobs import job_folder, job_id
from snaffle.server.projects import Project, Projects
from snaffle.server.usage import own
from snaffle.server.work import State, Work, WorkQueue
from snaffle.sessions import ingest_sessions
from snaffle.store import Store
from snaffle.store.search import Search, search

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
GRACE_SECONDS = 20
"""How long a cancelled command has to keep its changes as a patch, before it is killed."""
MOST_STARTS = 3
UPKEEP_SECONDS = 60


class Supervisor:
    def __init__(self, queue: WorkQueue, workers: int) -> None:
        self.queue, self.store, self.workers = queue, queue.store, workers
        self._processes: list[subprocess.Popen[bytes]] = []
        self._interrupted: set[str] = set()
        self._stopping = False
        self._upkeep: threading.Thread | None = None
        self._upkeep_due = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._loop, name="supervisor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping = True
            self.queue.changed.set()
            thread.join()

    def tick(self) -> None:
        self._processes = [process for process in self._processes if process.poll() is None]
        projects = {project.name: project for project in Projects(self.store).all()}
        for work in self.queue.open():
            if work.state == "running":
                self._watch(work, projects[work.project])
        waiting = self.queue.open()
        running = [work for work in waiting if work.state == "running"]
        for work in (work for work in waiting if work.state == "queued"):
            if work.cancelled:
                self._end(work, projects[work.project], "cancelled", work.error)
            elif self._has_room(work, running):
                self._start(work, projects[work.project])
                running.append(work)

    def _loop(self) -> None:
        said = ""
        while not self._stopping:
            self.queue.changed.clear()
            try:
                reap(self.store)
                self.tick()
                ingest_sessions(self.store)  # So that the sessions of this machine's own agents show while they go on.
                self._start_upkeep()
                said = ""
            except Exception as error:  # A database that is down may come back.
                problem = redact(str(error))
                if problem != said:
                    log.warning("Warning: queued work is held up: %s", problem)
                said = problem
            self.queue.changed.wait(TICK_SECONDS)

    def _start_upkeep(self) -> None:
        """Run the upkeep when it is due, in a thread of its own, so that it holds up no work."""
        if time.monotonic() >= self._upkeep_due and not (self._upkeep and self._upkeep.is_alive()):
            self._upkeep_due = time.monotonic() + UPKEEP_SECONDS
            self._upkeep = threading.Thread(target=_upkeep, args=[self.store], daemon=True)
            self._upkeep.start()

    def _has_room(self, work: Work, running: list[Work]) -> bool:
        """Whether work may start. What calls no model has a worker of its own, so an apply waits for no long job."""
        if work.job and any(other.job == work.job for other in running):
            return False  # The process that paused the run has not exited yet.
        workers = self.workers if work.spends else min(1, self.workers)
        return sum(other.spends == work.spends for other in running) < workers

    def _start(self, work: Work, project: Project) -> None:
        self.queue.update(work, state="running", starts=work.starts + 1)
        try:
            self._processes.append(self.queue.child(work).start(work.arguments, project.folder))
        except (OSError, ValueError) as error:
            self._end(work, project, "failed", f"It could not be started: {error}")

    def _watch(self, work: Work, project: Project) -> None:
        child = self.queue.child(work)
        alive, status = child.alive, child.status  # In this order, or one that ends between the two would look lost.
        if work.kind == "improve" and not work.job and (job := job_id(job_folder(self.store, work.id))):
            own(self.store, job, work.user)
            self.queue.update(work, job=job)
        if status is not None or not alive:
            self._interrupted.discard(work.id)
            reap(self.store)
            self._end(work, project, *_outcome(work, child, status))
        elif work.cancelled and work.id not in self._interrupted:
            if child.send(signal.SIGINT):
                self._interrupted.add(work.id)
        elif work.cancelled and time.time() > work.cancelled + GRACE_SECONDS:
            child.send(signal.SIGKILL)

    def _end(self, work: Work, project: Project, state: State, error: str) -> None:
        stopped = work.kind == "run" and state in ("failed", "cancelled")
        if stopped and not search(self.store, Search(job=work.job), limit=1):
            self._record_false_start(work, project, "failed" if state == "failed" else "cancelled", error)
        self.queue.update(work, state=state, error=error)

    def _record_false_start(self, work: Work, project: Project, status: Status, why: str) -> None:
        """Record a start that never became a run as one, so that it can be found, read and retried."""
        about = {"job": work.job, "role": "run", "task": work.title, "model": work.model}
        self.store.start(work.id, project=project.folder, started=work.created, **about)
        folder = self.queue.folder(work.id)
        if Retry.exists(folder):
            Retry.load(folder).save(run_folder(self.store, project.folder, work.id))
        Run(work.id, work.title, "", status, reason=why).save(self.store)


def _upkeep(store: Store) -> None:
    """Clear erased runs from the disk, and check the alerts, since an incident can end without a run ending."""
    try:
        scrub_if_due(store)
    except (SnaffleError, OSError) as error:
        log.warning("Warning: erased runs are not cleared from the disk yet: %s", error)
    for project in Projects(store).all():
        try:
            check_alerts(store, Harness.load(project.folder))
        except SnaffleError as error:
            log.warning("Warning: the alerts of %s were not checked: %s", project.name, error)


def _outcome(work: Work, child: Child, status: int | None) -> tuple[State, str]:
    if status == 0:
        return "done", ""
    if work.cancelled:
        return "cancelled", work.error
    if status is None:  # Every command goes on where it stopped, and pays for no recorded call again.
        return ("queued", "") if work.starts < MOST_STARTS else ("failed", f"It was killed {MOST_STARTS} times.")
    result = child.result()
    said = result if isinstance(result, dict) else {}
    if said.get("request") or any(edit["request"] for edit in said.get("declined", ())):
        return "paused", ""
    _, marker, message = f"\n{child.log()}".rpartition("\nError: ")
    error = for_the_page(message.strip()) if marker else said.get("reason") or said.get("stopped")
    return "failed", redact(error or f"It ended with exit status {status}.")
