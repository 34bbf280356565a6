"""Choosing tasks from a data set, and finding the problems that would keep them from running."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from hashlib import sha256
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from snaffle.bench import data
from snaffle.bench.benchmark import Benchmark
from snaffle.bench.case import Case
from snaffle.bench.folders import AGAIN, read_model
from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve.evaluation.split import split
from snaffle.run import Run
from snaffle.sandbox import Backend
from snaffle.sandbox.backends.container_engine import find_engine
from snaffle.sandbox.proxy import Host
from snaffle.store import Store
from snaffle.task import Task

Side = Literal["learn", "sealed"]


class SplitFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    learn: list[str] = []
    sealed: list[str] = []


class Selection(BaseModel):
    subset: str | None = None
    domains: list[str] = []
    most: int | None = None
    seed: int = 0
    share: float = 0.5
    """The share of the tasks that is sealed."""
    sides: dict[str, Side] = {}
    """If there are any: the only tasks to take."""
    engine: str = "auto"
    hosts: list[str] = []


@dataclass
class Survey:
    """The chosen tasks of a benchmark, with their problems and warnings."""

    benchmark: Benchmark
    source: Path
    selection: Selection
    found: int = 0
    """The number of chosen tasks, counting those that can't be read."""
    tasks: list[Task] = field(default_factory=list)
    folders: Mapping[str, Path] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def needs(self, backend: Backend) -> Iterator[str]:
        """What this machine lacks."""
        yield from self.benchmark.needs(self.tasks, backend)
        if contained := sum(task.environment.contained for task in self.tasks):
            try:
                find_engine(self.selection.engine)
            except InputError as error:
                yield f"Tasks that need a container: {contained}. {error} To try them without, pass --engine none."

    def require_fit(self, backend: Backend) -> None:
        if problems := [*self.problems, *self.needs(backend)]:
            more = f"\nFor the other {len(problems) - 5}, run: snaffle bench check {self.benchmark.name}"
            raise InputError("\n".join(problems[:5]) + (more if len(problems) > 5 else ""))

    def case(self, task: Task, run: Run, harness: Harness, backend: Backend, store: Store) -> Case:
        """A run to be scored. Its grader gets the user's sandbox settings, and none of the agent's scripts."""
        bare = replace(Harness.from_files({}, harness.root), settings=harness.settings)
        return Case(task, run, self.folders[task.id], backend, store, bare, (self.source,))

    def for_agents(self) -> list[Task]:
        """The tasks, with the hosts that hold their answers blocked."""
        blocked = [f"!{start}{home}" for home in self.benchmark.homes for start in ("", "*.")]
        return [
            _reaching(task, [*task.environment.network, *blocked]) if task.environment.network else task
            for task in self.tasks
        ]


def survey(benchmark: Benchmark, source: Path, selection: Selection) -> Survey:
    for host in selection.hosts:
        Host.parse(host)
    if not (folders := benchmark.find(data.locate(benchmark, source))):
        raise data.no_tasks(benchmark, source)
    result = Survey(benchmark, source, selection, folders=folders)
    shortfalls = _shortfalls(benchmark, list(folders), selection.subset)
    if source == data.fetched(benchmark):
        result.problems += shortfalls
    else:  # The user's own folder may hold only a part on purpose.
        result.warnings += shortfalls
    readable, unreadable = [], 0
    for id in _named(list(folders), selection):
        try:
            readable.append(benchmark.read(id, folders[id]))
        except InputError as error:
            unreadable += 1
            result.problems.append(f"{id}: {error}")
    chosen = _sample(readable, selection)
    result.found = len(chosen) + unreadable
    for task in chosen:
        try:
            result.problems += [f"{task.id}: {obstacle}" for obstacle in benchmark.obstacles(task)]
            result.tasks.append(_placed(benchmark, task, selection))
        except InputError as error:
            result.problems.append(f"{task.id}: {error}")
    if not selection.sides:
        result.tasks = split(result.tasks, selection.seed, selection.share)
    result.warnings += _limits(benchmark, result.tasks)
    return result


def read_sides(file: Path) -> dict[str, Side]:
    fix = 'Write it as {"learn": [ID, …], "sealed": [ID, …]}.'
    if not file.is_file():
        raise InputError(f"{file} does not exist. {fix}")
    given = read_model(file, SplitFile, fix)
    if twice := sorted({*given.learn} & {*given.sealed}):
        raise InputError(f'{file}: "{twice[0]}" is both a learn task and a sealed one. Keep it on one side.')
    if not given.learn:
        raise InputError(f"{file} names no task to learn from. {fix}")
    return {**dict.fromkeys(given.learn, "learn"), **dict.fromkeys(given.sealed, "sealed")}


def _shortfalls(benchmark: Benchmark, ids: Sequence[str], subset: str | None) -> Iterator[str]:
    counts = Counter(id.partition("/")[0] for id in ids) + Counter({"": len(ids)})
    for name, size in benchmark.sizes.items():
        if 0 < counts[name] < size and (not name or subset in (None, name)):
            yield f"{name or benchmark.name} has {counts[name]:,} of its {size:,} tasks. {AGAIN}"


def _named(ids: list[str], selection: Selection) -> list[str]:
    if missing := sorted(selection.sides.keys() - set(ids)):
        raise InputError(f'The split file names "{missing[0]}", which is no task here. An id looks like "{ids[0]}".')
    subsets = {id: id.partition("/")[0].lower() for id in ids if "/" in id}
    if selection.subset and selection.subset not in subsets.values():
        raise data.unknown("subset", selection.subset, subsets.values())
    inside = (id for id in ids if selection.subset in (None, subsets.get(id)))
    return [id for id in inside if id in selection.sides or not selection.sides]


def _sample(tasks: Sequence[Task], selection: Selection) -> list[Task]:
    """Tasks taken evenly over the domains, and at random within each."""
    domains = defaultdict(list)
    for task in sorted(tasks, key=lambda task: sha256(f"sample {selection.seed} {task.id}".encode()).digest()):
        domains[task.domain].append(task)
    for name in selection.domains:
        if name not in domains:
            raise data.unknown("domain", name, domains)
    in_turn = zip_longest(*(each for name, each in domains.items() if name in (selection.domains or domains)))
    return sorted([*filter(None, chain.from_iterable(in_turn))][: selection.most], key=lambda task: task.id)


def _placed(benchmark: Benchmark, task: Task, selection: Selection) -> Task:
    """The task on this machine. It can narrow the hosts that the user allows, and never widen them."""
    if selection.engine == "none" and task.environment.contained:
        task = benchmark.uncontained(task)
    wanted, allowed = task.environment.network, selection.hosts
    hosts = allowed if wanted is None else [host for host in wanted if any(fnmatchcase(host, each) for each in allowed)]
    task = replace(
        task, split=selection.sides.get(task.id), environment=replace(task.environment, engine=selection.engine)
    )
    return _reaching(task, hosts)


def _reaching(task: Task, hosts: Sequence[str]) -> Task:
    return replace(task, environment=replace(task.environment, network=tuple(hosts)))


def _limits(benchmark: Benchmark, tasks: Sequence[Task]) -> Iterator[str]:
    if offline := sum(bool(task.extra.get("web")) and not task.environment.network for task in tasks):
        yield f"Tasks that expect a network and have none: {offline}. Their scores can't be compared. See --allow-host."
    for warning, count in Counter(each for task in tasks for each in benchmark.limits(task)).items():
        yield f"{count} of the {len(tasks)} tasks: {warning}."
