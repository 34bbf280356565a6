"""Running a Harbor task's own `tests/test.sh` where the agent left off, and reading the reward that it writes."""

import io
import json
import logging
import math
import shlex
import tarfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from statistics import fmean

from snaffle.bench.case import Case, Score, ScoringError
from snaffle.bench.folders import Files, named
from snaffle.bench.harbor_config import Config, StepConfig, Verifier
from snaffle.run import Run
from snaffle.run.sandbox_config import filled_in
from snaffle.run.steps import step_of
from snaffle.sandbox import Sandbox
from snaffle.store import Journal
from snaffle.task import Task
from snaffle.trace import Note
from snaffle.workspace.tree import Entry

log = logging.getLogger(__name__)

TESTS, LOGS, SOLUTION = "/tests", "/logs/verifier", "/solution"
SOLUTION_SECONDS = 3600
# Succeeds if a process lives besides this shell, those above it, and the one that keeps a container up.
OTHER_PROCESSES = """ours=" 1 "; pid=$$
while [ "${pid:-0}" -gt 1 ]; do ours="$ours$pid "; read -r stat < /proc/$pid/stat; set -- ${stat##*) }; pid=$2; done
for file in /proc/[0-9]*/stat; do
  read -r stat < "$file" || continue
  case "$ours" in *" ${stat%% *} "*) continue;; esac
  case "${stat##*) }" in Z*) continue;; esac
  exit 0
done; exit 1"""
Rewards = dict[str, float]


async def verify(case: Case) -> Score:
    """A run's score: from the verifier that saw its processes, if one did, and otherwise from its files."""
    config: Config = case.task.extra["config"]

    async def rewards(number: int, step: StepConfig | None) -> Rewards:
        if number == len(config.stages) and (recorded := case.store.trace(reward_journal(case))):
            assert isinstance(recorded[0], Note)
            return dict(json.loads(recorded[0].text))
        run = Run.load(case.store, step_of(case.run.id, number)) or case.run
        async with where_it_ended(case, run, config.verifier_of(step)) as sandbox:
            return await _rewards(case, sandbox, step)

    return await _over_steps(config, rewards)


async def verify_live(case: Case, sandbox: Sandbox) -> None:
    """Run the verifier now if the agent left a process running, since a task may ask for a server."""
    config: Config = case.task.extra["config"]
    if (
        not sees_processes(case.task)
        or case.store.trace(reward_journal(case))
        or (await sandbox.run(OTHER_PROCESSES)).status
    ):
        return
    delivered = {change.path: change.after for change in sandbox.workspace.changes()}
    try:
        rewards = await _rewards(case, sandbox, config.stages[-1])
        Journal(case.store, reward_journal(case)).note(Note("rewards", json.dumps(rewards)))
    except (ScoringError, OSError) as error:
        log.warning("Warning: %s will be verified without the agent's processes: %s", case.task.id, error)
    finally:  # Editors see a run's files, so nothing of the verifier's may stay among them.
        sandbox.workspace.apply({change.path: change.before for change in sandbox.workspace.changes()} | delivered)


def sees_processes(task: Task) -> bool:
    """Whether the last verifier can run in the agent's own sandbox."""
    config: Config = task.extra["config"]
    verifier = config.verifier_of(config.stages[-1])
    return not verifier.separate and not (task.environment.contained and verifier.user != config.agent.user)


async def verify_solution(case: Case) -> Score | None:
    """The score of the task's own `solution/solve.sh`, run in place of an agent. None if it has none."""
    config: Config = case.task.extra["config"]
    if not all(solution_of(case, step) for step in config.stages):
        return None
    notes: list[str] = []
    async with case.sandbox(case.task, None, (TESTS, LOGS, SOLUTION)) as sandbox:

        async def rewards(number: int, step: StepConfig | None) -> Rewards:
            if step:
                prepared = case.task.steps[number - 1]
                sandbox.workspace.apply({path: Entry(content) for path, content in prepared.files.items()})
                await sandbox.run(prepared.setup)
            notes.extend(await run_solution(case, sandbox, step))
            return await _rewards(case, sandbox, step)

        try:
            score = await _over_steps(config, rewards)
        except ScoringError as error:
            raise ScoringError(" ".join([*notes, str(error)])) from None
    return score.model_copy(update={"notes": notes})


def solution_of(case: Case, step: StepConfig | None) -> Files | None:
    files = Files.under(named(case.folder / "steps" / step.name if step else case.folder, "solution"))
    return files if "solve.sh" in files else None


async def run_solution(case: Case, sandbox: Sandbox, step: StepConfig | None) -> list[str]:
    """Run a step's own solution, and say what went wrong with it."""
    await upload(sandbox, _for_unix(solution_of(case, step) or {}), SOLUTION)
    env = filled_in(case.task.extra["config"].solution.env, case.harness.settings.scope.env)
    seconds = 60 * (case.task.environment.minutes or 0) or SOLUTION_SECONDS
    result = await sandbox.run(f"{SOLUTION}/solve.sh 2>&1", env=env, seconds=seconds)
    return [f"solve.sh ended with status {result.status}: {_last_line(result.stdout)}"] if result.status else []


async def _over_steps(config: Config, rewards_of: Callable[[int, StepConfig | None], Awaitable[Rewards]]) -> Score:
    values = []
    for number, step in enumerate(config.stages, 1):
        rewards = await rewards_of(number, step)
        values.append(_main_reward(rewards))
        least = (step.min_reward if step else None) or {}
        thresholds = least if isinstance(least, dict) else {"reward": least}
        if any(rewards.get(name, -math.inf) < threshold for name, threshold in thresholds.items()):
            break  # Harbor would not have let the agent go on.
    return Score(value=values[-1] if config.multi_step_reward_strategy == "final" else fmean(values))


def reward_journal(case: Case) -> str:
    """The journal in which a run's rewards are recorded. It is not the run's own trace, since editors read that."""
    return f"{case.run.id}-grade"


@asynccontextmanager
async def where_it_ended(case: Case, run: Run, verifier: Verifier) -> AsyncIterator[Sandbox]:
    """A fresh sandbox with a run's files, and with empty folders for the tests and the reward."""
    task = replace(case.task, environment=replace(case.task.environment, user=verifier.user))
    async with case.sandbox(task, run, (TESTS, LOGS)) as sandbox:
        yield sandbox


async def upload(sandbox: Sandbox, files: Mapping[str, bytes], folder: str) -> None:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    await _unpack(sandbox, packed.getvalue(), folder)


async def download(sandbox: Sandbox, folder: str, paths: Sequence[str]) -> bytes:
    """A tar archive of those of the paths that exist."""
    file = f"/tmp/{uuid.uuid4().hex}.tar"
    await sandbox.run(shlex.join(["tar", "-cf", file, "-C", folder, "--", *paths]))
    try:
        return await sandbox.read(file)
    except OSError as error:
        raise ScoringError(f"{', '.join(paths)} can't be taken from {folder}: {error}") from None


async def _unpack(sandbox: Sandbox, archive: bytes, folder: str) -> None:
    file = f"/tmp/{uuid.uuid4().hex}.tar"
    await sandbox.write(file, archive)
    result = await sandbox.run(
        f"mkdir -p {shlex.quote(folder)} && tar -xmof {file} -C {shlex.quote(folder)} && rm {file}"
    )
    if result.status:
        raise ScoringError(f"Files can't be put in {folder}: {result.stderr.strip()[-300:]}")


async def _rewards(case: Case, sandbox: Sandbox, step: StepConfig | None) -> Rewards:
    config: Config = case.task.extra["config"]
    verifier = config.verifier_of(step)
    tops = ["tests/", *([f"steps/{step.name.lower()}/tests/"] if step else [])]
    graders = case.task.grade_files
    tests = {name.removeprefix(top): graders[name] for top in tops for name in graders if name.startswith(top)}
    if not verifier.separate:
        return await _test(case, sandbox, tests, verifier)
    declared = [*config.artifacts, *(step.artifacts if step else ())]
    sources = [str(sandbox.workspace.path / each.source) for each in declared] + ["/logs/artifacts"]
    artifacts = await download(sandbox, "/", [source.lstrip("/") for source in sources])
    task, own = case.task, verifier.environment
    environment = replace(
        task.environment, user=verifier.user, variables=own.env if own else task.environment.variables
    )
    built = next((top for top in reversed(tops) if f"{top}Dockerfile" in graders), None)
    image = own.docker_image if own else ""
    bundled = environment.contained and bool(built or image)  # The verifier's own image holds the tests.
    if bundled:
        build = str(case.folder.resolve() / built) if built else ""
        task, environment = replace(task, files={}), replace(environment, image=image, build=build, workdir="")
    scratch = (LOGS,) if bundled else (TESTS, LOGS)
    async with case.sandbox(replace(task, environment=environment), None, scratch) as apart:
        await _unpack(apart, artifacts, "/")
        return await _test(case, apart, {} if bundled else tests, verifier)


async def _test(case: Case, sandbox: Sandbox, tests: Mapping[str, bytes], verifier: Verifier) -> Rewards:
    # Whatever the agent left in these folders goes first.
    await sandbox.run(f"mkdir -p {LOGS}; find {LOGS} {TESTS if tests else ''} -mindepth 1 -delete")
    if tests:
        await upload(sandbox, _for_unix(tests), TESTS)
    env, seconds = filled_in(verifier.env, case.harness.settings.scope.env), verifier.timeout_sec
    result = await sandbox.run(f"{TESTS}/test.sh 2>&1", env=env, seconds=seconds)
    if result.timed_out:
        raise ScoringError(f"tests/test.sh did not end within {seconds:g} seconds.")
    rewards: Rewards = {}
    for name in ("reward.json", "reward.txt"):
        # Some verifiers write their details as JSON, and the reward itself only as text.
        if "reward" not in rewards and len(rewards) != 1:
            with suppress(FileNotFoundError):
                rewards |= _parsed(name, (await sandbox.read(f"{LOGS}/{name}")).decode("utf-8-sig", errors="replace"))
    if not rewards:
        raise ScoringError(f"tests/test.sh wrote no reward to {LOGS}. It said: {_last_line(result.stdout)}")
    return rewards


def _last_line(output: str) -> str:
    return repr(output.strip().rpartition("\n")[2][-300:])


def _for_unix(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files, with their script fit to run even after a checkout on Windows."""
    scripts = (name for name in ("test.sh", "solve.sh") if name in files)
    return {**files, **{name: files[name].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n") for name in scripts}}


def _parsed(name: str, text: str) -> Rewards:
    with suppress(ValueError, TypeError, RecursionError, OverflowError):
        written = json.loads(text) if name.endswith(".json") else float(text)
        given = written if isinstance(written, dict) else {"reward": written}
        rewards = {key: value for key, value in given.items() if key == "reward" or isinstance(value, int | float)}
        if rewards and all(map(math.isfinite, rewards.values())):
            return rewards
    raise ScoringError(f"{LOGS}/{name} holds no finite reward: {text[:200]!r}")


def _main_reward(rewards: Mapping[str, float]) -> float:
    if "reward" not in rewards and len(rewards) > 1:
        raise ScoringError(f'{LOGS}/reward.json has several rewards, and none is "reward": {", ".join(rewards)}.')
    if not 0 <= (value := rewards.get("reward", next(iter(rewards.values())))) <= 1:
        raise ScoringError(f"The reward is {value:g}, and a score lies between 0 and 1.")
    return float(value)
