"""The sensors alone, with no agent, for a commit hook or CI."""

import os
import uuid
from pathlib import Path

from snaffle.errors import InputError
from snaffle.git import ask, git, names
from snaffle.guard import sensors_for
from snaffle.harness import Harness
from snaffle.models import Meter, MeteredModel
from snaffle.run.sandbox_config import confinement
from snaffle.run.start import start_model, start_sandbox
from snaffle.run.workspaces import work_folder
from snaffle.sandbox import Sandbox
from snaffle.sensors import needs_model
from snaffle.sensors.inspector import DELETED
from snaffle.store import Journal, Store
from snaffle.trace import Judgement
from snaffle.verdict import Verdict
from snaffle.workspace.copy import Workspace


async def check_project(
    harness: Harness, model_name: str | None = None, no_sandbox: bool = False, staged: bool = False
) -> list[Verdict]:
    """Run the sensors in a private copy of the project, and return the verdict of each that applies."""
    # What guards a commit, such as a ban on committing to main, has nothing to say about a finished checkout.
    sensors = [sensor for sensor in harness.sensors if staged or sensor.when != "commit"]
    backend, store = start_sandbox(harness, no_sandbox), Store()
    model = start_model(harness, model_name) if needs_model(sensors) else None
    project, name = harness.root, uuid.uuid4().hex[:16]
    tracked = bool(ask(project, "rev-parse", "--git-dir"))
    if staged and not tracked:
        raise InputError(f"{project} is not in a git repository, so nothing is staged. Leave out --staged.")
    files = _as_staged(project) if staged else {}
    workspace = Workspace.create(
        work_folder(store, name),
        project=project,
        copy_project=True,
        files=files,
        hidden=[store.folder],
        secrets=["*"],
        state=store.folder,
    )
    try:
        paths = set(workspace.files)
        if staged:
            paths = set(_listed(project, "diff", "--cached", "--relative", "--name-only", "--no-renames"))
        elif tracked:
            paths &= set(_listed(project, "ls-files", "--cached", "--others", "--exclude-standard"))
        states = {path: "present" if path in workspace.files else DELETED for path in sorted(paths)}
        store.start(name, job=name, project=project, role="check", task="check", model=model.name if model else "")
        journal = Journal(store, name)
        metered = MeteredModel(model, journal, Meter(harness.settings.budget, "check")) if model else None
        async with Sandbox(backend, workspace, confinement(harness)) as sandbox:
            if staged and states:
                await sandbox.run(
                    "git --literal-pathspecs add -f --pathspec-from-file=- --pathspec-file-nul", stdin="\0".join(states)
                )
            await sensors_for(harness, sandbox, journal, model=metered).inspect(sensors, states)
        fixed = [change.path for change in workspace.changes() if change.path in paths]
    finally:
        workspace.remove()
    verdicts = [event.verdict for event in journal.events if isinstance(event, Judgement)]
    if fixed:
        verdicts.append(
            Verdict("deny", f"A sensor would rewrite {', '.join(fixed)}. Run its command yourself.", "check")
        )
    store.finish(name, "done" if passes(verdicts) else "failed", None)
    return verdicts


def passes(verdicts: list[Verdict]) -> bool:
    return all(verdict.action in ("allow", "degrade") for verdict in verdicts)


def _listed(project: Path, command: str, *flags: str) -> list[str]:
    return names(ask(project, command, "-z", *flags, env=_index()))


def _as_staged(project: Path) -> dict[str, bytes | None]:
    """What the view needs on top of the working tree to show what would be committed."""
    differing = _listed(project, "diff", "--relative", "--name-only", "--no-renames", "--ignore-submodules")
    untracked = _listed(project, "ls-files", "--others", "--exclude-standard")
    files: dict[str, bytes | None] = {path: None for path in untracked if not path.endswith("/")}
    return files | {path: git(project, "show", f":./{path}", env=_index()) for path in differing}


def _index() -> dict[str, str]:
    """The variable by which `git commit -a` and `git commit FILE` tell their hooks of an index of their own."""
    index = os.environ.get("GIT_INDEX_FILE")
    return {"GIT_INDEX_FILE": str(Path(index).resolve())} if index else {}
