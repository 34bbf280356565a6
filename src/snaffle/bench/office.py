"""Tasks whose inputs and deliverables are office files, and reading what a run delivered."""

import json
import shlex
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from snaffle.bench.benchmark import Benchmark
from snaffle.bench.case import Case, ScoringError
from snaffle.bench.folders import Files, damage
from snaffle.errors import install_hint
from snaffle.run import Run
from snaffle.sandbox import Backend
from snaffle.task import Environment, Task

OUTPUT = "output/"
READER = ".tools/read_document.py"
SCRIPT = Path(__file__).with_name("read_document.py")
LIBRARIES = ("docx", "openpyxl", "pptx", "pypdf")
SECONDS = 300
TOOLS = (
    f"`python3 {READER} FILE` prints the text of an office file. To make one, use python-docx, openpyxl or python-pptx."
)


@dataclass(frozen=True)
class DocumentText:
    text: str
    """The text, or a line that says why the file can't be read."""
    problem: str = ""
    images: tuple[bytes, ...] = ()
    """The pictures in the file, if the reader was given `--images`."""


def office_task(id: str, instruction: str, files: Files, mounts: Mapping[str, str] = {}, **fields: Any) -> Task:
    """A task whose agent gets a reader and Python's office libraries, and is told of them."""
    environment = Environment(python=True, mounts=mounts)
    files = Files(files.paths | {READER: SCRIPT})
    return Task(f"{instruction}\n{TOOLS}", id, files, environment=environment, **fields)


class OfficeBenchmark(Benchmark):
    """A benchmark whose tasks come from `office_task`."""

    def obstacles(self, task: Task) -> Iterator[str]:
        paths = task.files.paths.values() if isinstance(task.files, Files) else ()
        return filter(None, (damage(path, whole=True) for path in paths))

    def needs(self, tasks: Sequence[Task], backend: Backend) -> Iterator[str]:
        if missing := [name for name in LIBRARIES if not find_spec(name)]:
            yield f"Office files need {', '.join(missing)}. {install_hint('bench')}"

    def has_work(self, task: Task, run: Run) -> bool:
        return bool(output_of(run))


def output_of(run: Run) -> dict[str, bytes]:
    """The files in the output folder, by their names in it."""
    made = {change.path: change.after.content for change in run.changes if change.after}
    return {path.removeprefix(OUTPUT): data for path, data in made.items() if path.startswith(OUTPUT) and data.strip()}


async def read_output(case: Case, names: Sequence[str], *options: str) -> dict[str, DocumentText]:
    """The text of delivered files, parsed in the sandbox since a model made them. `options` are the reader's."""
    if unread := [name for name in names if (name, *options) not in case.texts]:
        bare = Task("", files={READER: SCRIPT.read_bytes()}, environment=Environment(python=True, network=()))
        # Only the output is laid there, so the agent can't have changed the reader.
        run = replace(case.run, changes=tuple(each for each in case.run.changes if each.path.startswith(OUTPUT)))
        async with case.sandbox(bare, run) as sandbox:
            while unread:
                command = shlex.join(["python3", READER, "--json", *options, *(OUTPUT + name for name in unread)])
                result = await sandbox.run(f"{command} > .texts", seconds=SECONDS)
                if result.status == 1:
                    raise ScoringError(f"The reader of documents broke: {result.stderr[-300:].strip()}")
                lines = (await sandbox.read(".texts")).decode().split("\n")[:-1]
                if result.status:
                    lines.append(json.dumps({"error": "reading it takes too much time or memory"}))
                case.texts.update({(name, *options): line for name, line in zip(unread, lines, strict=False)})
                unread = unread[len(lines) :]
    return {name: _document(name, json.loads(case.texts[name, *options])) for name in names}


def _document(name: str, read: Mapping[str, Any]) -> DocumentText:
    if "text" in read:
        return DocumentText(read["text"], images=tuple(map(b64decode, read.get("images", ()))))
    return DocumentText(
        f"(This file can't be read: {read['error']}.)", f"{OUTPUT}{name} can't be read: {read['error']}"
    )
