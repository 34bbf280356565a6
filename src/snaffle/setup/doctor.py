"""Tries the harness on this machine. No request leaves it, and nothing is downloaded."""

import asyncio
import posixpath
import re
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from snaffle.errors import InputError, SnaffleError, install_hint
from snaffle.harness import Harness
from snaffle.harness.settings import SensorSettings
from snaffle.models.providers import check_model
from snaffle.rules.built_in import CANARY
from snaffle.rules.shell.syntax import words_of
from snaffle.rules.worktrees import find_top
from snaffle.run.consent import require_consent
from snaffle.run.proof import prove_model
from snaffle.run.sandbox_config import confinement
from snaffle.run.start import start_runner
from snaffle.sandbox import Backend, Sandbox, choose_backend
from snaffle.secrets import redact
from snaffle.sensors import browser
from snaffle.setup import canary, git_checks, install
from snaffle.setup.ecosystems import LAUNCHERS, SHELL_WORDS
from snaffle.store import state_folder
from snaffle.vendors import VENDORS
from snaffle.workspace.copy import Workspace

BACKENDS: tuple[Literal["bubblewrap", "portable"], ...] = ("bubblewrap", "portable")


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str


async def examine(path: Path, model: str | None = None, call_model: bool = False) -> list[Diagnosis]:
    """Run every check on a project. One that fails does not stop the others."""
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Name the project's folder.")
    try:
        harness = Harness.load(path)
        counts = f"rules: {len(harness.rules)}, sensors: {len(harness.sensors)}, hooks: {len(harness.hooks)}"
        checks = [Diagnosis("harness", "ok", f"It loads (instruction files: {len(harness.instructions)}, {counts}).")]
        checks += [Diagnosis("harness", "warn", warning) for warning in harness.warnings]
    except InputError as error:
        harness, checks = Harness.from_files({}, path.resolve()), [Diagnosis("harness", "fail", str(error))]
    loaded = checks[0].status == "ok"
    checks += [check async for check in _sandbox(harness)]
    if loaded or model:
        checks.append(_model(model or harness.settings.model))
        if call_model and checks[-1].status == "ok":
            checks.append(await _proof(harness, model))
    guarded = any(install.is_wired(harness.root, agent) for agent in VENDORS) and find_top(str(harness.root))
    with git_checks.new_worktree(harness.root) if guarded else nullcontext() as worktree:
        if guarded and loaded:
            checks += _git(harness, worktree)
        checks += await asyncio.gather(*(_agent(agent, harness.root, worktree) for agent in VENDORS))
    return [Diagnosis(check.name, check.status, redact(check.detail, "likely")) for check in checks]


async def _proof(harness: Harness, model: str | None) -> Diagnosis:
    try:
        proof = await prove_model(start_runner(harness, model), harness)
    except SnaffleError as error:
        return Diagnosis("model", "fail", str(error))
    return Diagnosis("model", "ok" if proof.ok else "fail", proof.text)


def _git(harness: Harness, new: Path | None) -> Iterator[Diagnosis]:
    lost = " ".join(git_checks.lost_in_a_stash(harness))
    yield Diagnosis(
        "git", "fail" if lost else "ok", lost or "The rules and sensors stay when git takes their files away."
    )
    try:
        for tree, faults in git_checks.faults_in_worktrees(harness):
            name = "a new worktree" if tree == new else f"worktree {tree}"
            fine = "It has the rules and sensors, and may be written."
            yield Diagnosis(name, "warn" if faults else "ok", " ".join(faults[:5]) or fine)
    except InputError as error:
        yield Diagnosis("worktrees", "fail", str(error))


async def _agent(agent: str, project: Path, worktree: Path | None) -> Diagnosis:
    """Check that an agent is guarded. It is started only if the hook is wired into it."""
    name, wired, fix = f"agent {agent}", install.is_wired(project, agent), f"Run: snaffle install {agent}"
    if not shutil.which(agent):
        return Diagnosis(name, "warn" if wired else "ok", "It is not on the PATH, so it was not tried.")
    if not wired and install.was_installed(project, agent):
        return Diagnosis(name, "fail", f"It is not guarded: the hook is gone from {install.FILES[agent]}. {fix}")
    if not wired:
        return Diagnosis(name, "warn", f"It is not guarded in this project. {fix}")
    try:
        trial = await canary.try_agent(agent, project)
        if trial.denied and worktree and not (await canary.try_agent(agent, worktree)).denied:
            trust = " --trust" if agent == "codex" else ""
            return Diagnosis(name, "fail", f"It is guarded here, but not in a new worktree. {fix}{trust}")
    except (InputError, OSError, ValueError) as error:
        return Diagnosis(name, "fail", f"It could not be tried, so it may be unguarded: {error}")
    if trial.denied:
        where = " here and in a new worktree" if worktree else ""
        return Diagnosis(name, "ok", f"It is guarded: it tried `{CANARY}`{where}, and the hook denied that.")
    if trial.result is None:
        oldest = f"It should be version {VENDORS[agent].oldest} or later."
        return Diagnosis(name, "fail", f"It never tried the canary, so it may be unguarded. {oldest} {trial.said}")
    if trial.ran:
        return Diagnosis(name, "fail", f"It is not guarded: it ran `{CANARY}`. {install.WHY_SKIPPED[agent]}")
    broken = f"If the hook is broken, every call is denied. {fix}. Otherwise: {install.WHY_SKIPPED[agent]}"
    failure = f"the canary failed with {trial.result[-400:]!r}"
    return Diagnosis(name, "fail", f"It is not guarded by the rules: {failure}. {broken}")


def _model(name: str | None) -> Diagnosis:
    if not name:
        return Diagnosis(
            "model", "warn", 'None is chosen. Pass --model to each run, or set model = "…" in snaffle.toml.'
        )
    try:
        provider, model = check_model(name)
    except InputError as error:
        return Diagnosis("model", "fail", str(error))
    if provider == "local" and not find_spec("xllamacpp"):
        return Diagnosis("model", "fail", f"{name} needs an extra. {install_hint('local')}")
    on_disk = model.startswith(("/", ".", "~")) or model.lower().endswith(".gguf")
    if provider == "local" and on_disk and not Path(model).expanduser().exists():
        return Diagnosis("model", "fail", f"{name}: there is no such file or folder. Check the path.")
    untried = "It was not loaded or downloaded." if provider == "local" else "No request was sent."
    return Diagnosis("model", "ok", f"{name} has a known provider, and the key if it needs one. {untried}")


async def _sandbox(harness: Harness) -> AsyncIterator[Diagnosis]:
    try:
        backend = choose_backend(harness.settings.sandbox.backend)
    except InputError as error:
        backend = None
        yield Diagnosis("sandbox", "fail", str(error))
    for name in (name for name in BACKENDS if not backend or name != backend.name):
        try:
            choose_backend(name)
            yield Diagnosis("sandbox", "ok", f"{name} is available, and not in use.")
        except InputError as error:
            if backend:
                yield Diagnosis("sandbox", "warn" if name == BACKENDS[0] else "ok", f"Not in use: {error}")
    if backend:
        try:
            async for check in _inside(backend, harness):
                yield check
        except (SnaffleError, OSError) as error:
            yield Diagnosis("sandbox", "fail", f"{backend.name} can't run a command in this project. {error}")
    elif harness.sensors:
        yield Diagnosis("sensors", "warn", "Without a sandbox, their programs were not looked for.")


async def _inside(backend: Backend, harness: Harness) -> AsyncIterator[Diagnosis]:
    """Check the sandbox and the sensors in a view of the project, confined as a run would be."""
    require_consent(harness)
    policy, state = harness.policy, state_folder()
    state.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=state) as folder:
        workspace = Workspace.create(Path(folder, "work"), project=harness.root, copy_project=True, hidden=(state,))
        async with Sandbox(backend, workspace, confinement(harness, policy)) as sandbox:
            result = await sandbox.run("echo $((6 * 7)) > /tmp/doctor && cat /tmp/doctor")
            if result.stdout.strip() != "42":
                raise SnaffleError(f"Its status was {result.status}. {result.stderr.strip()}")
            yield Diagnosis("sandbox", "ok", f"{backend.name} is in use, and ran a command in a view of the project.")
            for weakness in backend.weaknesses:
                yield Diagnosis("sandbox", "warn", weakness)
            for sensor in harness.sensors:
                yield await _sensor(sandbox, sensor)


async def _sensor(sandbox: Sandbox, sensor: SensorSettings) -> Diagnosis:
    name, tests = f"sensor {sensor.name}", dict(_programs("\n".join(sensor.commands)))
    if lack := browser.lacking(sensor, sandbox.backend):
        return Diagnosis(name, "fail", lack)
    if sensor.rubric:
        return Diagnosis(name, "ok", "A model judges it, so it needs no program.")
    if missing := [program for program, test in tests.items() if (await sandbox.run(test)).status]:
        fix = "Install it in the project or on your PATH, or add its folder to scope.read."
        return Diagnosis(name, "fail", f"The sandbox has no {', '.join(missing)}. {fix}")
    return Diagnosis(
        name, "ok", f"The sandbox has {', '.join(tests)}." if tests else "It names no program to look for."
    )


def _programs(line: str) -> Iterator[tuple[str, str]]:
    """Each program of a line, with a shell test that it exists."""
    folder, path = ".", "".join(f"{setting}; " for setting in re.findall(r'\bPATH="[^"`(]*"', line))
    for program, *words in words_of(line):
        start = f"cd {shlex.quote(folder)} || exit; {path}"
        if program == "cd" and words and re.fullmatch(r"[\w./ -]+", words[0]):
            folder = posixpath.join(folder, words[0])
        if program in SHELL_WORDS or not re.fullmatch(r"[\w./+-]+", program):
            continue
        yield program, f"{start}command -v {program}"
        operands = " ".join(word for word in words if word == "-m" or not word.startswith(("--", "+")))
        for launcher, test in LAUNCHERS.items():
            if match := re.match(rf"(?:{launcher}) (?P<inner>\w[\w.-]*)( |$)", f"{program} {operands}"):
                yield match["inner"], start + test.format(program, match["inner"])
        if re.fullmatch(r"python[\d.]*|node|(ba)?sh", program) and re.fullmatch(r"[\w./][\w./-]*", "".join(words[:1])):
            yield words[0], f"{start}test -e {words[0]}"
