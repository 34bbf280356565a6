"""The versions of a project's harness that its runs have used, and how those runs went.

They include what the user edited by hand, which `workspace.history` never sees. This module writes no file.
"""

import base64
import json
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, case, delete, func, insert, select, update

from snaffle.errors import InputError
from snaffle.harness import Harness, layout
from snaffle.oversight.metrics import FAILED, own_runs
from snaffle.oversight.tables import harness_versions as versions
from snaffle.secrets import redact
from snaffle.store import Store
from snaffle.store.tables import runs
from snaffle.versioned import unpack_versioned

FORMAT = 1
KEPT = 100


@dataclass(frozen=True)
class Version:
    id: str
    first: float
    last: float
    """When its first and its last run ended."""
    runs: int
    errors: int
    usd: float


@dataclass(frozen=True)
class Versions:
    store: Store
    project: Path

    def remember(self, harness: Harness, run: str) -> None:
        """Record that a run used this harness, and keep those of its files that lie in the project."""
        now, this = time.time(), (self._ours, versions.c.id == harness.id)
        with self.store.transaction(lock=f"versions {self.project}") as connection:
            connection.execute(update(runs).where(runs.c.id == run, runs.c.harness == "").values(harness=harness.id))
            if connection.execute(update(versions).where(*this).values(last=now)).rowcount:
                return
            files = {
                path: base64.b64encode(data).decode() for path, data in harness.files.items() if layout.in_project(path)
            }
            packed = zlib.compress(json.dumps({"version": FORMAT, "files": files}).encode())
            row = {"project": str(self.project), "id": harness.id, "first": now, "last": now, "files": packed}
            connection.execute(insert(versions), row)
            newest = select(versions.c.id).where(self._ours).order_by(versions.c.last.desc()).limit(KEPT)
            connection.execute(delete(versions).where(self._ours, versions.c.id.not_in(newest)))

    def history(self, limit: int = 50) -> list[Version]:
        """The versions, the most recently used first."""
        times = select(versions.c.id, versions.c.first, versions.c.last).where(self._ours)
        totals = select(func.count(), func.sum(case((FAILED, 1), else_=0)), func.sum(runs.c.usd)).where(
            *own_runs(self.project)
        )
        found = []
        with self.store.transaction() as connection:
            for row in connection.execute(times.order_by(versions.c.last.desc()).limit(limit)).all():
                count, errors, usd = connection.execute(totals.where(runs.c.harness == row.id)).one()
                found.append(Version(row.id, row.first, row.last, count, int(errors or 0), usd or 0.0))
        return found

    def find(self, prefix: str) -> Version:
        found = [each for each in self.history(KEPT) if each.id.startswith(prefix.lower())]
        if len(found) != 1:
            many = "More than one" if found else "No"
            raise InputError(f'{many} harness version starts with "{prefix}". See: snaffle alerts versions')
        return found[0]

    def files(self, version: str) -> dict[str, bytes]:
        with self.store.transaction() as connection:
            packed = connection.scalar(select(versions.c.files).where(self._ours, versions.c.id == version))
        if not packed:
            raise InputError(f'There is no harness version "{version}". See: snaffle alerts versions')
        stored = unpack_versioned(packed, f"The harness version {version[:12]}")
        return {path: base64.b64decode(data) for path, data in stored["files"].items()}

    def diff(self, version: str) -> str:
        """What a version changed: its diff from the one that was introduced before it, if any."""
        after = self.files(version)
        first = select(versions.c.first).where(self._ours, versions.c.id == version).scalar_subquery()
        earlier = select(versions.c.id).where(self._ours, versions.c.first < first).order_by(versions.c.first.desc())
        with self.store.transaction() as connection:
            previous = connection.scalar(earlier.limit(1))
        before = self.files(previous) if previous else {}
        return redact(Harness.from_files(before, self.project).diff(Harness.from_files(after, self.project)))

    @property
    def _ours(self) -> ColumnElement[bool]:
        return versions.c.project == str(self.project)
