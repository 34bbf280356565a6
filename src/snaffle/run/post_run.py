"""What follows a user's run: recording its harness version, exporting it, checking alerts, and expiring old traces."""

import logging
import time
from functools import partial

from filelock import FileLock

from snaffle.errors import SnaffleError
from snaffle.harness import Harness
from snaffle.oversight import retention
from snaffle.oversight.alerts import Alerts, Incident
from snaffle.oversight.rollback import roll_back
from snaffle.oversight.versions import Versions
from snaffle.store import Store
from snaffle.telemetry import export
from snaffle.workspace import apply

log = logging.getLogger(__name__)

TIDY_SECONDS = 0.1


def after_run(store: Store, harness: Harness, run: str) -> None:
    """Do all that follows a run. A failure is only a warning, since the user must still hear how the run went."""
    try:
        Versions(store, harness.root).remember(harness, run)
        export(store, run, harness.settings.telemetry)
        for incident in check_alerts(store, harness):
            log.warning("%s", incident)
        _tidy_daily(store, harness)
    except (SnaffleError, OSError) as error:
        log.warning("Warning: alerts were not checked: %s", error)


def check_alerts(store: Store, harness: Harness) -> list[Incident]:
    """Check the project's alerts, and return the incidents that began or ended."""
    alerts = Alerts(store, harness)
    if not harness.settings.alerts and not alerts.firing():
        return []

    with FileLock(apply.folder_of(store.folder, harness.root) / "alerts.lock"):
        return alerts.check(partial(roll_back, store, harness))


def require_unpaused(store: Store, harness: Harness) -> None:
    """Refuse a run while an alert pauses the project. It is checked again first, since its window may have passed."""
    alerts = Alerts(store, harness)
    if any(each.pauses for each in alerts.firing().values()):
        for incident in check_alerts(store, harness):
            log.warning("%s", incident)
        alerts.require_unpaused()


def _tidy_daily(store: Store, harness: Harness) -> None:
    """Expire old traces, a little after each run, until that is done for the day."""
    mark = apply.folder_of(store.folder, harness.root) / "tidied"
    if mark.exists() and mark.stat().st_mtime > time.time() - retention.DAY:
        return
    if retention.tidy(store, harness.root, harness.settings.telemetry.days, seconds=TIDY_SECONDS).finished:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
