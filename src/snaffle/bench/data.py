"""Where a benchmark's data lies, and which job used it last."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from snaffle.bench.benchmark import Benchmark
from snaffle.bench.fetching import fetch
from snaffle.errors import InputError
from snaffle.files import atomic_write
from snaffle.store import state_folder
from snaffle.versioned import load_versioned


class BenchLocations(BaseModel):
    version: Literal[1] = 1
    data: Path | None = None
    job: Path | None = None


def set_up(benchmark: Benchmark, data: Path | None, subset: str | None = None) -> Path:
    if not data:
        if subset and subset not in benchmark.sizes:
            raise unknown("subset", subset, filter(None, benchmark.sizes))
        if not (source := benchmark.source_of(subset)):
            raise InputError(f"{benchmark.name} has no fixed source. Download a task set, and pass --data FOLDER.")
        data = fetched(benchmark)
        fetch(source, data)
    if not benchmark.find(locate(benchmark, data)):
        raise no_tasks(benchmark, data)
    remember(benchmark, data=data.resolve())
    return data.resolve()


def chosen(benchmark: Benchmark, data: Path | None) -> Path:
    if not (data := data or recall(benchmark).data):
        raise InputError(
            f"There is no data for {benchmark.name}. Run `snaffle bench setup {benchmark.name}`, or pass --data FOLDER."
        )
    return data.resolve()


def locate(benchmark: Benchmark, data: Path) -> Path:
    """The folder with the tasks, which may have to be unpacked first."""
    if not data.is_dir():
        raise InputError(f"{data} is not a folder. Run `snaffle bench setup {benchmark.name}`, or pass --data FOLDER.")
    name = sha256(bytes(data.resolve())).hexdigest()[:12]
    return benchmark.prepare(data.resolve(), _home(benchmark) / "unpacked" / name)


def fetched(benchmark: Benchmark) -> Path:
    return _home(benchmark) / "data"


def recall(benchmark: Benchmark) -> BenchLocations:
    file = _home(benchmark) / "setup.json"
    return load_versioned(file, TypeAdapter(BenchLocations), "Remove the file.") if file.exists() else BenchLocations()


def remember(benchmark: Benchmark, **places: Path) -> None:
    atomic_write(
        _home(benchmark) / "setup.json", recall(benchmark).model_copy(update=places).model_dump_json().encode()
    )


def no_tasks(benchmark: Benchmark, data: Path) -> InputError:
    return InputError(f"{data} holds no task of {benchmark.name}. Give the data set's top folder, or fetch it again.")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    return InputError(f'There is no {kind} "{name}". The known ones are: {", ".join(sorted(set(known))) or "none"}.')


def _home(benchmark: Benchmark) -> Path:
    return state_folder() / "bench" / benchmark.name
