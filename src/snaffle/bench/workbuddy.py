"""WorkBuddy-Bench: Harbor tasks, most of which WorkBuddy's own package scores."""

import asyncio
import io
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Any, ClassVar

from snaffle.archives import tarfile
from snaffle.bench import fetching, vision_judge
from snaffle.bench.benchmark import Source
from snaffle.bench.case import Case, Score, ScoringError
from snaffle.bench.folders import AGAIN, Files
from snaffle.bench.harbor import Harbor
from snaffle.bench.harbor_config import Config
from snaffle.bench.verifier import (
    LOGS,
    SOLUTION,
    TESTS,
    download,
    reward_journal,
    run_solution,
    solution_of,
    upload,
    verify,
    where_it_ended,
)
from snaffle.errors import InputError
from snaffle.sandbox import Backend, Sandbox
from snaffle.store import Journal, state_folder
from snaffle.task import MAX_BYTES, Task
from snaffle.trace import Note

PYTHON = "SNAFFLE_WORKBUDDY_PYTHON"
PACKAGE = "git+https://github.com/Tencent/workbuddy-bench@b516950be5b56eb3be406c2f76ee1c5111dcb57f"
BRIDGE = Path(__file__).with_name("workbuddy_bridge.py")
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1"}
WEB_SETTINGS = {"WEB_BENCH_LLM_JUDGE_MODE": "full", "WEB_BENCH_LLM_TIMEOUT_SEC": "1200"}
LONGEST_LINE = 2**26


class WorkBuddy(Harbor):
    attempts = 3
    time_factor = 2
    sizes: ClassVar = {"code": 80, "web": 70, "office": 50, "sec": 60}
    notice = (
        "WorkBuddy-Bench is under Tencent's own licence, which says that it is not intended for use in the "
        "European Union. Read it at https://github.com/Tencent/workbuddy-bench."
    )

    def source_of(self, subset: str | None) -> Source:
        archives = (f"wb-bench-{name}-v1.0.tar.gz" for name in ([subset] if subset else self.sizes))
        return Source("hf:tencent/workbuddy-bench", "main", ("SHA256SUMS", *archives))

    def prepare(self, data: Path, own: Path) -> Path:
        archives = sorted(data.glob("wb-bench-*.tar.gz"))
        for archive in archives:
            fetching.unpack(archive, data / "SHA256SUMS", own / archive.name.removesuffix(".tar.gz"))
        return own if archives else data

    def find(self, data: Path) -> Mapping[str, Path]:
        return {f"{self._subset(folder)}/{folder.name}": folder for folder in super().find(data).values()}

    def domain(self, id: str, config: Config) -> str:
        given = config.metadata.get("role") if id.startswith("code/") else None
        return str(given or config.metadata.get("category") or id.partition("/")[0])

    def read(self, id: str, folder: Path) -> Task:
        task = super().read(id, folder)
        if not _is_composite(task):
            return task
        # Importing the plugin may have left its bytecode there, and that is no change of the task.
        found = Files.under(_root(folder) / "shared", "shared/").paths
        shared = {name: path for name, path in found.items() if "__pycache__" not in path.parts}
        assert isinstance(task.grade_files, Files)
        return replace(task, grade_files=Files(task.grade_files.paths | shared))

    def missing_verifiers(self, task: Task) -> Iterator[str]:
        root = _root(task.extra["folder"])
        if not _is_composite(task):
            yield from super().missing_verifiers(task)
            return
        needed = (root / "dataset.toml", root / "shared/verifier/plugin.py")
        yield from (f"{path} is missing. {AGAIN}" for path in needed if not path.is_file())

    def needs(self, tasks: Sequence[Task], backend: Backend) -> Iterator[str]:
        yield from super().needs(tasks, backend)
        if any(map(_is_composite, tasks)) and not _can_verify():
            folder = shlex.quote(str(_environment()))
            yield (
                f"WorkBuddy's verifier is not installed. Run `uv venv --python 3.12 {folder} && uv pip install "
                f"--python {folder} {PACKAGE}`, or set {PYTHON} to a Python that has it."
            )
        if any(map(_is_web, tasks)) and (unset := vision_judge.unset_variables()):
            yield f"The web tasks need a vision judge. Set {', '.join(unset)}, or leave them out with --subset."

    def uncontained(self, task: Task) -> Task:
        """The task with its workspace unpacked, as its image would."""
        task, packed = super().uncontained(task), task.extra["folder"] / "environment/workspace.tar.gz"
        if not packed.is_file():
            return task
        return replace(task, files=_contents(packed), environment=replace(task.environment, workdir="/workspace"))

    async def before_closing(self, case: Case, sandbox: Sandbox) -> None:
        if not _is_composite(case.task):
            await super().before_closing(case, sandbox)

    async def score(self, case: Case) -> Score:
        if not _is_composite(case.task):
            return await verify(case)
        if not _has_judge(case.task):
            return await _score_run(case, {})

        async def judged() -> Note:
            return Note("score", (await vision_judge.with_judge(case, _score_run)).model_dump_json())

        # Recorded, so that a resumed job does not pay the judge again.
        return Score.model_validate_json((await Journal(case.store, reward_journal(case)).step(Note, judged)).text)

    async def score_solution(self, case: Case) -> Score | None:
        if not (_is_composite(case.task) and solution_of(case, None)):
            return await super().score_solution(case)
        if _has_judge(case.task):
            return await vision_judge.with_judge(case, _score_solution)
        return await _score_solution(case, {})

    def average(self, attempts: Sequence[Score]) -> float:
        """The mean of the attempts. One that broke the collection of tests must not shrink the total."""
        most = max((score.tests[1] for score in attempts if score.tests), default=0)
        return fmean(score.tests[0] / most if score.tests and most else score.value for score in attempts)

    def _subset(self, folder: Path) -> str:
        words = (word for above in folder.absolute().parents[1:3] for word in above.name.lower().split("-"))
        return next((word for word in words if word in self.sizes), folder.absolute().parent.parent.name)


def _root(folder: Path) -> Path:
    return folder.absolute().parent.parent


def _is_composite(task: Task) -> bool:
    return not task.id.startswith("sec/")


def _is_web(task: Task) -> bool:
    return task.id.startswith("web/")


def _has_judge(task: Task) -> bool:
    return not task.id.startswith("code/") and not vision_judge.unset_variables()


async def _score_run(case: Case, judge: dict[str, str]) -> Score:
    async with where_it_ended(case, case.run, case.task.extra["config"].verifier) as sandbox:
        return await _composite_score(case, sandbox, judge)


async def _score_solution(case: Case, judge: dict[str, str]) -> Score:
    async with case.sandbox(case.task, None, (TESTS, LOGS, SOLUTION)) as sandbox:
        notes = await run_solution(case, sandbox, None)
        score = await _composite_score(case, sandbox, judge)
    return score.model_copy(update={"notes": [*notes, *score.notes]})


async def _composite_score(case: Case, sandbox: Sandbox, judge: dict[str, str]) -> Score:
    with tempfile.TemporaryDirectory() as trial:
        await _serve(case, sandbox, Path(trial), judge)
        return _score(Path(trial, "verifier/score.json"))


def _environment() -> Path:
    return state_folder() / "bench/workbuddy/verifier"


def _python() -> str:
    own = _environment() / "bin/python"
    return os.environ.get(PYTHON) or (str(own) if own.exists() else sys.executable)


def _can_verify() -> bool:
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('workbuddy_bench'))"
    try:
        return not subprocess.run([_python(), "-c", probe], capture_output=True, cwd="/").returncode
    except OSError:
        return False


def _contents(packed: Path) -> dict[str, bytes]:
    try:
        with tarfile.open(packed) as archive:
            members = {PurePosixPath(each.name): each for each in archive if each.isfile()}
            if sum(each.size for each in members.values()) > MAX_BYTES:
                raise InputError(f"{packed} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
            wanted = (path for path in members if not {"/", "..", ".git"} & {*path.parts})
            return {str(path): file.read() for path in wanted if (file := archive.extractfile(members[path]))}
    except (tarfile.TarError, EOFError, OSError) as error:
        raise InputError(f"{packed} is cut short or damaged ({error}). {AGAIN}") from None


async def _serve(case: Case, sandbox: Sandbox, trial: Path, judge: dict[str, str]) -> None:
    """Run the verifier in a Python of its own, and do what it asks of its environment in the sandbox."""
    passed = ("PATH", "PYTHONPATH", *case.harness.settings.scope.env)
    env = {name: value for name, value in os.environ.items() if name in passed or name.startswith("WORKBUDDY_")}
    # The verifier hands its variables on to the sandbox, so it must never have the judge's real ones.
    env = {name: value for name, value in env.items() if name not in vision_judge.VARIABLES} | judge
    seconds = case.task.extra["config"].verifier.timeout_sec
    if _is_web(case.task):
        env |= WEB_SETTINGS
    with (trial / "log").open("w+b") as log:
        bridge = await asyncio.create_subprocess_exec(
            *(_python(), "-B", "-P", str(BRIDGE), str(case.folder.absolute()), str(trial)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=trial,
            env=env | QUIET | {"HOME": str(trial)},
            limit=LONGEST_LINE,
        )
        assert bridge.stdin and bridge.stdout
        try:
            async with asyncio.timeout(seconds):
                async for line in bridge.stdout:
                    bridge.stdin.write(json.dumps(await _answer(sandbox, seconds, **json.loads(line))).encode() + b"\n")
                await bridge.wait()
        except TimeoutError:
            raise ScoringError(f"WorkBuddy's verifier did not end within {seconds:g} seconds.") from None
        finally:
            if bridge.returncode is None:
                bridge.kill()
                await bridge.wait()
    if bridge.returncode:
        raise ScoringError(f"WorkBuddy's verifier broke: {(trial / 'log').read_text(errors='replace')[-300:].strip()}")


async def _answer(sandbox: Sandbox, longest: float, call: str, **given: Any) -> dict[str, object]:
    try:
        if call == "exec":
            command = f"cd {shlex.quote(given['cwd'] or '.')} || exit\n{given['command']}"
            result = await sandbox.run(command, env=given["env"] or {}, seconds=given["seconds"] or longest)
            return {"stdout": result.stdout, "stderr": result.stderr, "return_code": result.status}
        source, target = Path(given["source"]), Path(given["target"])
        if call == "upload_dir":
            await upload(sandbox, Files.under(source), str(target))
        elif call == "upload_file":
            await upload(sandbox, {target.name: source.read_bytes()}, str(target.parent))
        elif call == "download_file":
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(await sandbox.read(source))
        else:
            with tarfile.open(fileobj=io.BytesIO(await download(sandbox, str(source), ["."]))) as archive:
                archive.extractall(target, filter="data")
    except (OSError, tarfile.TarError, ScoringError) as error:
        return {"error": str(error)}
    return {}


def _score(file: Path) -> Score:
    try:
        written = json.loads(file.read_bytes())
        numbers = {name: value for name, value in written.items() if type(value) in (int, float)}
    except (OSError, ValueError, AttributeError):
        numbers = {}
    name = next((name for name in ("reward", "overall", "test_pass_rate") if name in numbers), None)
    tests = (numbers.get("tests_passed", 0), numbers["tests_total"]) if numbers.get("tests_total") else None
    if name is None and not tests:
        return Score(value=0, notes=["verifier/score.json holds no score, which WorkBuddy counts as 0"])
    ratio = tests[0] / tests[1] if tests else None
    if not 0 <= (value := numbers[name] if name else ratio or 0) <= 1:
        raise ScoringError(f"verifier/score.json gives {value:g}, and a score lies between 0 and 1.")
    return Score(value=value, tests=tests if ratio is not None and abs(ratio - value) < 1e-3 else None)
