"""Any task set in Harbor's format. The deliverable is the state of the files, and the task's own script scores it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import yaml

from snaffle.bench import dockerfile
from snaffle.bench.benchmark import Benchmark
from snaffle.bench.case import Case, Score
from snaffle.bench.dockerfile import WORKDIR
from snaffle.bench.folders import AGAIN, Files, damage, named, read_model, read_text, task_folders
from snaffle.bench.harbor_config import Config
from snaffle.bench.verifier import LOGS, TESTS, sees_processes, verify, verify_live, verify_solution
from snaffle.errors import InputError
from snaffle.sandbox import Backend, Sandbox
from snaffle.task import IMAGE, Environment, Step, Task

CANARIES = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+", re.IGNORECASE)
DOWNLOADING = re.compile(r"^[^#\n]*\b(apt-get|apt|apk|pip3?|uvx?|npm|npx|curl|wget)\s", re.MULTILINE)
COMPOSE = ("docker-compose.yaml", "docker-compose.yml")


class Harbor(Benchmark):
    homes = (*Benchmark.homes, "harborframework.com", "tbench.ai")
    scratch = (TESTS, LOGS)
    time_factor: ClassVar[float] = 1
    """Multiplies the time limits that tasks state."""

    def find(self, data: Path) -> Mapping[str, Path]:
        return task_folders(data, _is_task)

    def read(self, id: str, folder: Path) -> Task:
        file, context = named(folder, "task.toml"), named(folder, "environment")
        config = read_model(file, Config)
        config.stretch(self.time_factor)
        about, built = config.environment, (context / "Dockerfile").is_file()
        if about.docker_image and not IMAGE.fullmatch(about.docker_image):
            raise InputError(f'{file}: docker_image is "{about.docker_image}". Name an image, such as python:3.12.')
        places = [_step_folder(folder, step.name) for step in config.steps]
        steps = tuple(map(_step, places))
        seconds = [(step and step.agent.timeout_sec) or config.agent.timeout_sec for step in config.stages]
        environment = Environment(
            image=about.docker_image,
            build=str(context.resolve()) if built else "",
            user=config.agent.user,
            workdir=about.workdir or ("" if built or about.docker_image else WORKDIR),
            variables=about.env,
            network=config.agent.network(about.hosts),
            minutes=sum(filter(None, seconds)) / 60 if all(seconds) else None,
            memory_mb=about.megabytes,
            cpus=about.cpus,
        )
        graders = {"task.toml": file}
        for tests in (named(place, "tests") for place in (folder, *places)):
            graders |= Files.under(tests, f"{tests.relative_to(folder).as_posix().lower()}/").paths
        scripts = (path for name, path in graders.items() if name.endswith("tests/test.sh"))
        return Task(
            "\n\n".join(f"Step {n}: {step.instruction}" for n, step in enumerate(steps, 1)) or _instruction(folder),
            id,
            Files({}) if built else Files.under(context),
            grade_files=Files(graders),
            domain=self.domain(id, config).strip().lower(),
            extra={
                "folder": folder,
                "config": config,
                "web": any(DOWNLOADING.search(path.read_text(errors="replace")) for path in scripts),
            },
            environment=environment,
            steps=steps,
        )

    def domain(self, id: str, config: Config) -> str:
        given = config.metadata.get("category") or config.metadata.get("domain")
        return given if isinstance(given, str) else id.rpartition("/")[0].rpartition("/")[2] or "general"

    def obstacles(self, task: Task) -> Iterator[str]:
        folder, config = task.extra["folder"], task.extra["config"]
        about, context = config.environment, named(folder, "environment")
        if not (context.is_dir() or about.docker_image):
            yield f"{context} is missing. {AGAIN}"
        yield from self.missing_verifiers(task)
        yield from filter(None, (damage(path) for path in folder.rglob("*") if path.is_file()))
        unsupported = {
            "Windows": about.os.lower() != "linux",
            "a GPU": about.gpus,
            "MCP servers of its own": about.mcp_servers,
            "Docker Compose": any(_needs_compose(context / name, task) for name in COMPOSE),
        }
        yield from (
            f"It needs {what}, which snaffle can't give a task." for what, needed in unsupported.items() if needed
        )

    def missing_verifiers(self, task: Task) -> Iterator[str]:
        config: Config = task.extra["config"]
        for step in config.stages:
            places = ["tests", *([f"steps/{step.name.lower()}/tests"] if step else [])]
            own = config.verifier_of(step).environment
            scripts = (f"{place}/{name}" for place in places for name in ("test.sh", "Dockerfile"))
            if not (any(name in task.grade_files for name in scripts) or (own and own.docker_image)):
                yield f"{task.extra['folder'] / places[-1] / 'test.sh'} is missing. {AGAIN}"

    def needs(self, tasks: Sequence[Task], backend: Backend) -> Iterator[str]:
        if backend.name != "bubblewrap" and not all(task.environment.contained for task in tasks):
            yield "Outside a container, a verifier needs bubblewrap for its /tests and /logs. Install bubblewrap."

    def uncontained(self, task: Task) -> Task:
        environment = task.environment
        made = dockerfile.follow(Path(environment.build), environment.workdir) if environment.build else None
        plain = replace(environment, image="", build="", workdir=environment.workdir or WORKDIR)
        if not made:
            return replace(task, environment=plain)
        warnings = ["Their Dockerfile has steps that only an engine can take, so programs or files may be missing"]
        return replace(
            task,
            files=made.files,
            environment=replace(plain, workdir=made.workdir, variables={**made.variables, **plain.variables}),
            extra={**task.extra, "warnings": warnings if made.incomplete else []},
        )

    def limits(self, task: Task) -> Iterator[str]:
        yield from super().limits(task)
        config: Config = task.extra["config"]
        yield from (f"snaffle ignores {key} in task.toml" for key in config.ignored(task.environment.contained))
        if task.steps:
            yield "Only the last step's verifier sees the processes that the agent started"
        if not (sees_processes(task) or config.verifier_of(config.stages[-1]).separate):
            yield "Their verifier runs as another user, so it does not see the processes that the agent started"

    async def before_closing(self, case: Case, sandbox: Sandbox) -> None:
        await verify_live(case, sandbox)

    async def score_solution(self, case: Case) -> Score | None:
        return await verify_solution(case)

    async def score(self, case: Case) -> Score:
        return await verify(case)


def _is_task(names: Collection[str]) -> bool:
    parts = sum(name in names for name in ("instruction.md", "environment", "tests", "solution"))
    return "task.toml" in names or (parts > 1 and ("instruction.md" in names or "environment" in names))


def _instruction(folder: Path) -> str:
    file = named(folder, "instruction.md")
    if not (text := CANARIES.sub("", read_text(file)).strip()):
        raise InputError(f"{file} is empty. {AGAIN}")
    return text


def _step_folder(folder: Path, name: str) -> Path:
    if name in ("", ".", "..") or "/" in name:
        raise InputError(f'{folder / "task.toml"}: a step is named "{name}". Give the name of a folder in steps/.')
    return folder / "steps" / name


def _step(folder: Path) -> Step:
    files = Files.under(folder / "workdir")
    return Step(_instruction(folder), files, "bash setup.sh" if "setup.sh" in files else "")


def _needs_compose(file: Path, task: Task) -> bool:
    """Whether a Compose file describes more than the agent's own container."""
    if not file.is_file():
        return False
    try:
        return len(yaml.safe_load(read_text(file))["services"]) > 1 or not task.environment.contained
    except (yaml.YAMLError, LookupError, TypeError, RecursionError):
        return True
