"""JobBench: professional work, judged by weighted rubrics. A rubric earns its weight only if all its criteria pass."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from snaffle.bench.benchmark import Source
from snaffle.bench.case import Case, Score
from snaffle.bench.folders import AGAIN, Files, named, read_model, read_text, task_folders
from snaffle.bench.office import OUTPUT, DocumentText, OfficeBenchmark, office_task, output_of, read_output
from snaffle.errors import InputError
from snaffle.task import Task

FILE = "RUBRICS.json"
INPUTS = "task_folder"
MOST_CHARACTERS = 200_000
MOST_IMAGES = 8
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
DATABASES = (".db", ".sqlite", ".sqlite3")
"""The reader limits these by rows, not by characters."""
SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}
# JobBench's own words. It has no plurals, and no "chart".
VISUAL = re.compile(r"(?i)\b((scatter|bi)?plot|figure|diagram|histogram|heatmap|visuali[sz](e|ation)|q[- ]?q)\b")


class Rubric(BaseModel):
    rubric: str
    weight: float = Field(ge=0, allow_inf_nan=False)
    criterion: Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)] = []


class RubricFile(BaseModel):
    rubrics: list[Rubric] = Field(min_length=1, validation_alias=AliasChoices("rubrics", "evaluation_rubrics"))


class JobBench(OfficeBenchmark):
    source = Source("hf:JobBench/job-bench", "d43a66575635da0d3f6cb9a20976dc1a60f3ffc9")
    judges = ("openai:grok-4.3",)
    sizes: ClassVar = {"main": 65, "easy": 63}

    def find(self, data: Path) -> Mapping[str, Path]:
        """The tasks by id. Names repeat between the subsets, so an id starts with its subset."""
        found = task_folders(data, lambda names: INPUTS in names or FILE.lower() in names)
        return {_id(folder.absolute()): folder for folder in found.values()}

    def read(self, id: str, folder: Path) -> Task:
        file, inputs = named(folder, FILE), named(folder, INPUTS)
        spec = read_model(file, RubricFile)
        if not sum(rubric.weight for rubric in spec.rubrics):
            raise InputError(f"{file}: the weights add up to zero. {AGAIN}")
        if not (instruction := read_text(named(inputs, "TASK_INSTRUCTIONS.txt")).strip()):
            raise InputError(f"{inputs / 'TASK_INSTRUCTIONS.txt'} is empty. {AGAIN}")
        return office_task(
            id,
            f"{instruction}\n\nThe inputs are in {INPUTS}/. Only what you write to {OUTPUT} is collected.",
            Files.under(inputs, f"{INPUTS}/"),
            domain=id.split("/")[1].lower(),
            grade_files=Files({FILE: file}),
            extra={"web": any(named(folder, "files_required_to_search").glob("*"))},
        )

    async def score(self, case: Case) -> Score:
        assert case.judge
        spec, delivered = read_model(named(case.folder, FILE), RubricFile), output_of(case.run)
        if not delivered:
            return Score(value=0, share=0)
        pictures = {
            name: data for name, data in sorted(delivered.items()) if name.lower().endswith(PICTURES) and _kind(data)
        }
        names = [name for name in delivered if name not in pictures]
        documents = await read_output(case, names, "--recalculate", "--images")
        files = {
            name: each.text if name.lower().endswith(DATABASES) else each.text[:MOST_CHARACTERS]
            for name, each in documents.items()
        }
        files |= dict.fromkeys(pictures, "(An image.)")
        images = _images(pictures.values(), documents)
        rulings = []
        for number, rubric in enumerate(spec.rubrics, 1):
            criteria = rubric.criterion or [rubric.rubric]
            shown = images if VISUAL.search(" ".join([rubric.rubric, *criteria])) else []
            rulings.append(await case.judge.rule(f"rubric {number}", files, {"rubric": rubric.rubric}, criteria, shown))
        earned = sum(rubric.weight for rubric, ruling in zip(spec.rubrics, rulings, strict=True) if ruling.passed)
        notes = [each.problem for each in documents.values() if each.problem]
        uncomputed = (name for name, text in files.items() if "(not computed)" in text)
        notes += [
            f"{OUTPUT}{name} has formulas with no value. Install LibreOffice to compute them" for name in uncomputed
        ]
        return Score(
            value=round(earned / sum(rubric.weight for rubric in spec.rubrics), 4),
            share=sum(ruling.passed for ruling in rulings) / len(rulings),
            rulings=rulings,
            notes=notes,
        )


def _kind(image: bytes) -> str:
    return next((kind for start, kind in SIGNATURES.items() if image.startswith(start)), "")


def _images(pictures: Iterable[bytes], documents: Mapping[str, DocumentText]) -> list[tuple[str, bytes]]:
    """The first images that differ: the image files, then those in Word files, then those in notebooks."""
    holders = sorted(documents, key=lambda name: (name.lower().endswith(".ipynb"), name))
    found = dict.fromkeys([*pictures, *(image for name in holders for image in documents[name].images)])
    return [(_kind(image), image) for image in found if _kind(image)][:MOST_IMAGES]


def _id(folder: Path) -> str:
    easy = folder.parent.parent.name.lower() in ("easy", "dataset_easy")
    return f"{'easy' if easy else 'main'}/{folder.parent.name}/{folder.name}"
