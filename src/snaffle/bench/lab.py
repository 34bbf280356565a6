"""LAB: legal work, judged criterion by criterion. A task passes only if every one does."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar

from pydantic import BaseModel, BeforeValidator, Field

from snaffle.bench.benchmark import Source
from snaffle.bench.case import Case, Score
from snaffle.bench.folders import AGAIN, Files, damage, files_in, named, read_model
from snaffle.bench.office import OUTPUT, OfficeBenchmark, office_task, output_of, read_output
from snaffle.errors import InputError
from snaffle.task import Task

FILE = "task.json"
MISSING = "(This file is missing.)"
MATCHING = """Some work was to include a file, and no file has its name. You get JSON with that name and the start of \
each file that is left. Reply with JSON alone: {"file": the name of the one that is meant as that file, or null}"""
PREVIEW = 1000


class EvaluationOptions(BaseModel):
    include_docx_redlines: bool = False


class Criterion(BaseModel):
    id: Annotated[str, BeforeValidator(str)]
    title: str
    match_criteria: str = Field(min_length=1)
    deliverables: list[str] | None = None
    evaluation_options: EvaluationOptions | None = None


class LabTask(BaseModel):
    title: str
    instructions: str = Field(min_length=1)
    criteria: list[Criterion] = Field(min_length=1)
    deliverables: dict[str, str] | None = None
    docs_dir: str | None = None

    @property
    def expected(self) -> list[str]:
        judged = (name for criterion in self.criteria for name in criterion.deliverables or ())
        return list(dict.fromkeys([*(self.deliverables or ()), *judged]))


class FileMatch(BaseModel):
    file: str | None


class Lab(OfficeBenchmark):
    source = Source("https://github.com/harveyai/harvey-labs", "1dd81403b2fbb60596f7aea3fcecafad7bf73143")
    judges = ("anthropic:claude-sonnet-4-6", "openai:gpt-5.5")
    sizes: ClassVar = {"": 2010}

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._top = Path()
        self._stores: dict[Path, str] = {}

    def find(self, data: Path) -> Mapping[str, Path]:
        self._top = data.resolve()
        top = data / "tasks" if (data / "tasks").is_dir() else data
        found = {}
        for folder, folders, files in os.walk(top):
            inner = [name for name in folders if name.lower() != "documents" and not name.startswith(".")]
            # Documents with nothing beside them are a task that is half there.
            if FILE in map(str.lower, files) or (folders and not inner and named(Path(folder), "documents").is_dir()):
                found[Path(folder).relative_to(top).as_posix().strip(".") or self._top.name] = Path(folder)
            folders[:] = sorted(inner)
        return found

    def read(self, id: str, folder: Path) -> Task:
        file = named(folder, FILE)
        spec = read_model(file, LabTask)
        documents = (folder / spec.docs_dir).resolve() if spec.docs_dir else named(folder, "documents")
        if spec.docs_dir and not documents.is_relative_to(self._top):
            raise InputError(f"{file}: docs_dir leads out of the data set, to {documents}. Give all of it as --data.")
        if not documents.is_dir() or not any(documents.iterdir()):
            raise InputError(f"{documents} is missing or empty. {AGAIN}")
        wanted = "".join(
            f"\n- {OUTPUT}{name}" + ("" if about == name else f": {about}")
            for name, about in (spec.deliverables or {}).items()
        )
        return office_task(
            id,
            f"{spec.instructions.strip()}\n\nThe documents are in documents/. Write your work to {OUTPUT}{wanted}",
            Files({}) if spec.docs_dir else Files.under(documents, "documents/"),
            {"documents": str(documents)} if spec.docs_dir else {},
            domain=id.partition("/")[0].lower(),
            grade_files=Files({FILE: file}),
        )

    def obstacles(self, task: Task) -> Iterator[str]:
        yield from super().obstacles(task)
        for store in map(Path, task.environment.mounts.values()):
            if store not in self._stores:
                self._stores[store] = next(filter(None, map(_unfit_to_share, files_in(store))), "")
            if self._stores[store]:
                yield self._stores[store]

    async def score(self, case: Case) -> Score:
        assert case.judge
        spec, delivered = read_model(named(case.folder, FILE), LabTask), list(output_of(case.run))
        if not delivered:
            return Score(value=0, share=0)
        matched = await _matched(case, spec.expected, delivered)
        rulings, notes = [], set[str]()
        for criterion in spec.criteria:
            if criterion.deliverables:
                names = {name: matched.get(name) for name in criterion.deliverables}
            else:
                names = {name: name for name in delivered}
            redlines = criterion.evaluation_options and criterion.evaluation_options.include_docx_redlines
            documents = await read_output(case, delivered, *(["--redlines"] if redlines else []))
            files = {name: documents[found].text if found else MISSING for name, found in names.items()}
            notes |= {each.problem for each in documents.values() if each.problem}
            about = {"task": spec.title, "title": criterion.title}
            rulings.append(await case.judge.rule(criterion.id, files, about, [criterion.match_criteria]))
        passed = sum(ruling.passed for ruling in rulings)
        return Score(value=passed == len(rulings), share=passed / len(rulings), rulings=rulings, notes=sorted(notes))


def match(expected: Sequence[str], delivered: Sequence[str]) -> dict[str, str]:
    """Match expected files to delivered ones: by name; else by extension, and then by shared words."""
    by_name = {PurePosixPath(path).name: path for path in reversed(delivered)} | {path: path for path in delivered}
    matched = {name: by_name[name] for name in expected if name in by_name}
    for wanted in (PurePosixPath(name) for name in expected if name not in matched):
        unused = (PurePosixPath(path) for path in delivered if path not in matched.values())
        alike = [path for path in unused if path.suffix.lower() == wanted.suffix.lower() and path.stem != "output"]
        shared = {str(path): len(_words(path) & _words(wanted)) for path in alike}
        if len(shared) == 1 or any(shared.values()):
            matched[str(wanted)] = max(shared, key=shared.__getitem__)
    return matched


async def _matched(case: Case, expected: Sequence[str], delivered: Sequence[str]) -> dict[str, str]:
    """The delivered file for each expected one. What the names don't settle, the judge does."""
    assert case.judge
    matched = match(expected, delivered)
    for name in expected:
        if name not in matched and (unused := [path for path in delivered if path not in matched.values()]):
            starts = {path: each.text[:PREVIEW] for path, each in (await read_output(case, unused)).items()}
            answer = await case.judge.ask(f"finding {name}", MATCHING, {"wanted": name, "left": starts}, FileMatch)
            if answer.file and answer.file in unused:
                matched[name] = answer.file
    return matched


def _words(path: PurePosixPath) -> set[str]:
    return set(re.findall(r"[^\W_]+", path.stem.lower()))


def _unfit_to_share(path: Path) -> str:
    if path.name.lower() == FILE:
        return f"Its docs_dir holds {path}, which the agent must not see. Move the documents to a folder of their own."
    return damage(path, whole=True)
