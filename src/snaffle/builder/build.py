"""A build, top to bottom: plan, then take each task as soon as those before it are accepted."""

import asyncio
import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path

from snaffle.builder.branch import Branch, clean_head, first_commit, require_repository
from snaffle.builder.plan import NAME, BuildPlan, PlanItem, is_plan, load_plan
from snaffle.builder.planning import make_plan, read_spec
from snaffle.builder.progress import BuildProgress
from snaffle.builder.report import BuildStatus, Report, task_reports
from snaffle.builder.roles import BuildRoles, Role
from snaffle.builder.rounds import BuildContext, Rounds
from snaffle.errors import InputError, OverBudgetError, SnaffleError
from snaffle.files import atomic_write, lock_folder
from snaffle.harness import Harness
from snaffle.jobs.job import JobState, Limits
from snaffle.models import Meter
from snaffle.run import Runner
from snaffle.sensors.browser import lacking
from snaffle.store import state_folder
from snaffle.trace import Usage
from snaffle.workspace.agent_git import create_branch
from snaffle.workspace.commits import require_new_branch, tip

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options(Limits):
    plan_only: bool = False
    branch: str | None = None


class Build:
    def __init__(self, source: Path, harness: Harness, options: Options) -> None:
        """Check all of the input, before any model is started."""
        self.source, self.harness, self.options = source.resolve(), harness, options
        self.file = self.source if is_plan(source) else self.source.with_name(NAME)
        self.spec = "" if is_plan(source) else read_spec(source)
        self._plan = load_plan(self.file) if self.file.exists() or is_plan(source) else BuildPlan((), self.spec)
        self._complaint = ""
        require_repository(harness.root)
        made_from = self._plan.spec if self.file.suffix.lower() == ".json" else ""
        name = sha256(repr((harness.root, self.file, made_from, options.branch)).encode()).hexdigest()[:12]
        self.folder = (options.output or state_folder() / "builds" / name).resolve()
        self._progress()

    async def run(self, runners: Mapping[Role, Runner]) -> Report:
        """Start the build or, if its folder holds it already, go on with it."""
        for sensor in self.harness.sensors:
            if lack := lacking(sensor, runners["evaluator"].backend):
                raise InputError(f'The sensor "{sensor.name}" can\'t run. {lack}')
        with lock_folder(self.folder):
            progress, stopped = self._progress(), None
            progress.save(self.folder)
            models = [runner.model for runner in runners.values()]
            job = JobState.start(runners["generator"].store, progress.job, self.options, models, "build")
            enlisted = {role: job.enlist(runner, self.folder, self.file) for role, runner in runners.items()}
            roles, meter = BuildRoles(self.harness, enlisted, job.workers), job.meter
            try:
                if not self.file.exists():
                    await self._make_plan(roles, progress)
                if not self.options.plan_only:
                    await self._work(
                        BuildContext(roles, self._branch(progress), progress, self.folder, self.plan), meter
                    )
            except OverBudgetError as error:
                stopped = str(error)
            report = self._report(progress, meter.spent, stopped)
            atomic_write(self.folder / "report.json", report.model_dump_json(indent=2).encode())
        return report

    def standing(self) -> Report:
        """The plan and how far it has got. Nothing is run."""
        return self._report(self._progress(), Usage(), None)

    def plan(self) -> BuildPlan:
        """The plan as its file has it now. While an edit leaves it broken, the last valid one holds."""
        try:
            self._plan = load_plan(self.file)
        except InputError as error:
            if str(error) != self._complaint:
                log.warning("Warning: %s Until then, the plan stays as it was.", error)
            self._complaint = str(error)
        return self._plan

    async def _make_plan(self, roles: BuildRoles, progress: BuildProgress) -> None:
        log.info("Planning.")
        fault = await make_plan(roles, self.spec, progress.start, self.file, progress.plans)
        progress.plans += 1
        progress.save(self.folder)
        if fault:
            raise SnaffleError(f"The planner made no valid plan: {fault} Try again, or write {self.file} yourself.")
        log.info("The plan is in %s, with %d tasks. You can edit it at any time.", self.file, len(self.plan().items))

    async def _work(self, context: BuildContext, meter: Meter) -> None:
        running: dict[asyncio.Task[bool], PlanItem] = {}
        waiting: list[PlanItem] = []
        try:
            while True:
                items, accepted = self.plan().items, context.branch.done()
                done = {item.id for item in items if item.key in accepted}
                log.info("%d of %d tasks are done. So far: %s.", len(done), len(items), meter.spent)
                taken = done | {item.id for item in running.values()}
                ready = [i for i in items if i.id not in taken and i not in waiting and done.issuperset(i.after)]
                for item in ready[: context.roles.workers.count - len(running)]:
                    running[asyncio.create_task(Rounds(context, item).until_accepted())] = item
                if not running:
                    return
                for ended in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                    item = running.pop(ended)
                    log.info("  %s · %s", item.id, "accepted" if ended.result() else "waits for a person")
                    if not ended.result():
                        waiting.append(item)
        except Exception:
            await asyncio.gather(*running, return_exceptions=True)  # What is in flight is recorded first.
            raise

    def _progress(self) -> BuildProgress:
        """The saved progress, or a new build's. Once the branch is deleted, the same command starts anew."""
        project, saved = self.harness.root, BuildProgress.load(self.folder)
        if saved and saved.branch and tip(project, saved.branch):
            return saved
        if self.options.branch is not None:
            require_new_branch(project, self.options.branch)
        head = clean_head(project, {self.source, self.file, self.folder} - {project})
        if saved and not saved.branch:  # It has got no further than its plan.
            return saved.model_copy(update={"start": head or saved.start})
        return BuildProgress(version=1, job=uuid.uuid4().hex, start=head or first_commit(project))

    def _branch(self, progress: BuildProgress) -> Branch:
        project = self.harness.root
        if not progress.branch:
            names = (f"snaffle/build-{number}" if number > 1 else "snaffle/build" for number in count(1))
            progress.branch = self.options.branch or next(name for name in names if not tip(project, name))
            create_branch(project, progress.branch, progress.start)
            progress.save(self.folder)
        branch = Branch(project, progress.branch, progress.start)
        branch.require_free()
        log.info("Building on the branch %s.", branch.name)
        return branch

    def _report(self, progress: BuildProgress, usage: Usage, stopped: str | None) -> Report:
        done = Branch(self.harness.root, progress.branch, progress.start).done() if progress.branch else {}
        tasks = task_reports(self._plan, progress, done)
        unfinished: BuildStatus = "planned" if self.options.plan_only else "needs_human"
        if stopped:
            unfinished = "over_budget"
        return Report(
            status="done" if {task.status for task in tasks} == {"done"} else unfinished,
            stopped=stopped,
            plan=self.file,
            branch=progress.branch or None,
            folder=self.folder,
            tasks=tasks,
            usage=usage,
        )
