"""Running sensors and checks on a commit, in a workspace that no agent has touched."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from snaffle.builder.branch import Branch
from snaffle.builder.plan import PlanItem
from snaffle.builder.progress import CheckEvidence
from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.git import ask
from snaffle.guard import sensors_for
from snaffle.harness import Harness
from snaffle.harness.settings import SensorSettings
from snaffle.models import Meter, MeteredModel
from snaffle.run import Runner
from snaffle.run.baseline import Baseline
from snaffle.run.sandbox_config import confinement, policy_of
from snaffle.run.workspaces import open_workspace, work_folder
from snaffle.sandbox import Sandbox
from snaffle.secrets import redact
from snaffle.sensors import SensorContext
from snaffle.sensors.browser import BrowserSensor, lacking, needs
from snaffle.sensors.builtin import check as run_check
from snaffle.store import Journal
from snaffle.task import Task
from snaffle.trace import Judgement
from snaffle.workspace.tree import Entry

MARKER = re.compile(rb"(?m)^(<{7}|>{7}) [0-9a-f]{40}")
Checks = Sequence[tuple[str, SensorSettings]]
"""Checks, each with the id of its task."""


@dataclass(frozen=True)
class CommitInspection:
    harness: Harness
    runner: Runner
    branch: Branch
    folder: Path
    item: PlanItem
    commit: str
    round: int

    async def sensors(self) -> list[CheckEvidence]:
        """Run the harness's sensors and the task's `check`."""
        async with self._context("sensors") as (context, _, entries):
            if marked := [path for path, entry in entries.items() if entry and MARKER.search(entry.content)]:
                return [
                    CheckEvidence(task=self.item.id, about="No conflict is left", passed=False, seen=", ".join(marked))
                ]
            inspector = sensors_for(
                self.harness,
                context.sandbox,
                context.journal,
                instruction=context.instruction,
                model=context.model,
                before=context.before,
            )
            if any(sensor.when == "commit" for sensor in self.harness.sensors):
                await context.sandbox.run('git switch -q -c "$BRANCH"; git add -A', env={"BRANCH": self.branch.name})
                await inspector.before_commit()
            await inspector.at_finish(self.item.task.check, "")
            judged = {each.verdict.source: each for each in context.journal.events if isinstance(each, Judgement)}
        names = {"check": str(self.item.task.check)}
        return [
            self._evidence(self.item.id, names.get(source, source), each) for source, each in judged.items() if source
        ]

    async def checks(self, checks: Checks) -> list[CheckEvidence]:
        """Run the checks. Each starts from the commit's own files, whatever the one before has written."""
        if not checks:
            return []
        for _, check in checks:
            if lack := lacking(check, self.runner.backend):
                raise InputError(f"{lack} Then run the same command to go on.")
        judged: dict[SensorSettings, Judgement] = {}
        async with self._context(repr(checks)) as (context, sandbox, entries):
            fresh = sandbox.workspace.changes()
            for check in dict.fromkeys(check for _, check in checks):
                if check.run:
                    judged[check] = await context.journal.step(Judgement, partial(run_check, context, check.run))
                else:
                    judged[check] = await BrowserSensor(check).record(context, ())
                if sandbox.workspace.changes() != fresh:
                    sandbox.workspace.reset()
                    sandbox.workspace.apply(entries)
        return [self._evidence(task, check.name, judged[check]) for task, check in checks]

    @asynccontextmanager
    async def _context(self, purpose: str) -> AsyncIterator[tuple[SensorContext, Sandbox, Mapping[str, Entry | None]]]:
        """A sandbox with the commit's changes on top of its parent, so a sensor can tell new failures from old."""
        harness, runner, store = self.harness, self.runner, self.runner.store
        parent, tree = ask(harness.root, "rev-parse", f"{self.commit}^", f"{self.commit}^{{tree}}").split()
        task = Task(f"{tree} {purpose}", self.item.id, check=self.item.task.check, project_commit=parent)
        name = runner.identify(task, harness, "inspection", self.round)
        store.start(
            name, job=runner.job, project=harness.root, role="inspection", task=task.id, model=runner.model.name
        )
        journal, entries = Journal(store, name), self.branch.entries(self.commit)
        model = MeteredModel(runner.model, journal, Meter(harness.settings.budget, "run"), runner.job_meter)
        limits = confinement(harness, policy_of(harness))
        limits = replace(limits, read=(*limits.read, *needs()))
        workspace = await open_workspace(work_folder(store, name), task, harness, (*runner.hidden, store.folder))
        try:
            workspace.apply(entries)
            async with Sandbox(runner.backend, workspace, limits) as sandbox, Baseline(sandbox) as before:
                yield SensorContext(sandbox, journal, self.item.task.instruction, model, before), sandbox, entries
        finally:
            await asyncio.to_thread(workspace.remove)
        passed = all(_passes(event) for event in journal.events if isinstance(event, Judgement))
        store.finish(name, "done" if passed else "failed", None)

    def _evidence(self, task: str, about: str, judged: Judgement) -> CheckEvidence:
        seen = redact(judged.verdict.reason).encode(errors="replace").decode()
        evidence = CheckEvidence(task=task, about=about, passed=_passes(judged), seen=seen)
        if image := base64.b64decode(judged.screenshot):
            atomic_write(file := self.folder / "evidence" / f"{sha256(image).hexdigest()[:16]}.jpg", image)
            evidence.screenshot = str(file)
        return evidence


def _passes(judged: Judgement) -> bool:
    return judged.verdict.action in ("allow", "degrade")
