"""`snaffle learn`, top to bottom: read what is new, analyse it, and write the report and the edits."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from snaffle import transcripts
from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.git import ask
from snaffle.harness import Harness
from snaffle.harness.settings import Budget
from snaffle.improve.adoption import Ledger
from snaffle.learn.history import AgentHistory
from snaffle.learn.report import LearnReport
from snaffle.store import Store

log = logging.getLogger(__name__)

LATEST, INPUTS = "latest.json", "inputs"
BUDGET = Budget(calls=60, tokens=500_000)


@dataclass(frozen=True)
class LearnOptions:
    since: float | None = None
    """Take only the conversations that were active in so many days."""
    folders: Sequence[Path] = ()
    """Further folders of transcripts, such as a team's."""
    model: str | None = None
    agent: str | None = None
    """With a model or an agent, corrections and instructions are sent to a model."""
    budget: Budget = BUDGET
    no_sandbox: bool = False
    output: Path | None = None


def learn(project: Path | str = ".", options: LearnOptions | None = None, store: Store | None = None) -> LearnReport:
    """Analyse a project's transcripts. The report and its edits go to `options.output`, or else the state folder."""
    options, harness, store = options or LearnOptions(), Harness.load(project), store or Store()
    for folder in options.folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give --from the folder that holds the transcripts.")
    state = _state_folder(store, harness.root)
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    output = (options.output or state / "report").resolve()
    since = time.time() - options.since * 86_400 if options.since else 0
    with FileLock(state / "lock"), closing(AgentHistory(store, harness.root, state)) as history:
        history.update([folder.resolve() for folder in options.folders], since)
        if not history.families():
            raise InputError(_no_history(harness.root, options))
        inputs = _inputs(history, harness, output) if not (options.model or options.agent) else ""
        if not (report := _unchanged(state, output, inputs)):
            from snaffle.learn.output import analyse_and_save  # Slow to import, and not needed if nothing is new.

            (state / INPUTS).unlink(missing_ok=True)
            report = analyse_and_save(history, harness, options, output)
            atomic_write(state / LATEST, report.model_dump_json().encode(), 0o600)
            atomic_write(state / INPUTS, inputs.encode())
    if report.edits:
        Ledger(store.folder, harness.root).remember_job(output)
    return report


def latest_report(store: Store, project: Path) -> LearnReport | None:
    """The last report on this project, if there is one that this version can read."""
    return _read(_state_folder(store, project.resolve()) / LATEST)


def _state_folder(store: Store, project: Path) -> Path:
    return store.folder / "learn" / sha256(bytes(project)).hexdigest()[:12]


def _read(file: Path) -> LearnReport | None:
    with suppress(OSError, ValueError):
        return LearnReport.model_validate_json(file.read_bytes())
    return None


def _inputs(history: AgentHistory, harness: Harness, output: Path) -> str:
    """A hash of all that the report depends on. Empty outside git, where a change of the files can't be seen."""
    files = ask(harness.root, "--no-optional-locks", "status", "--porcelain=2", "--branch", "--no-ahead-behind")
    applies = Ledger(history.store.folder, harness.root).standing()
    given = version("snaffle"), history.stamp, history.unread_files, harness.id, files, applies, output
    return sha256(ascii(given).encode()).hexdigest() if files else ""


def _unchanged(state: Path, output: Path, inputs: str) -> LearnReport | None:
    same = inputs and (state / INPUTS).exists() and (state / INPUTS).read_text() == inputs
    whole = all((output / name).exists() for name in ("report.html", "edits.json"))
    report = _read(state / LATEST) if same and whole else None
    return report if report == _read(output / "report.json") else None


def _no_history(project: Path, options: LearnOptions) -> str:
    places = [f"  {agent}: {', '.join(map(str, folders))}" for agent, folders in transcripts.searched().items()]
    places += ["  snaffle's own runs", *(f"  {folder}" for folder in options.folders)]
    period = f" in the last {options.since:g} days" if options.since else ""
    fixes = ["Leave out --since, or give it more days."] if options.since else []
    fixes += [
        "Run this in the folder in which you start your agent, or name a folder of transcripts with --from.",
        "With no history yet, start with: snaffle init",
    ]
    return "\n".join([f"No conversation about {project} was found{period}. It looked in:", *places, *fixes])
