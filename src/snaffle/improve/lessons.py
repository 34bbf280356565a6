"""Lessons: what earlier searches taught. A job's editors read them in its library, and the working agent never does."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.improve.edits.edit import PATTERNS, Candidate, Edit
from snaffle.improve.edits.validation import is_valid
from snaffle.improve.evaluation.split import fingerprint
from snaffle.improve.trial import Trial
from snaffle.memory import MemoryEntry, lesson_repository
from snaffle.memory.tokenize import telling_terms, terms
from snaffle.run.run import BYTES
from snaffle.store import Store
from snaffle.store.retention import KEPT_RUNS
from snaffle.task import Task
from snaffle.versioned import load_versioned

Effect = Literal["helped", "hurt", "no observed effect", "confounded"]

ALIKE = 0.8
MOST_IDLE = 10
MOST_AGAINST = 3
INDEX_CHARACTERS = 4000
LARGEST_FILE = 64 * 2**20


@dataclass(frozen=True)
class EditFinding:
    """What one change was seen to do."""

    component: str
    change: str
    difference: str
    effect: Effect


@dataclass(frozen=True)
class Lesson:
    __pydantic_config__ = BYTES

    cue: str
    lesson: str
    domain: str
    edits: tuple[Edit, ...]
    findings: tuple[EditFinding, ...] = ()
    runs: tuple[str, ...] = ()
    """The runs in which it helped."""
    against: tuple[str, ...] = ()
    """The runs in which it hurt."""
    idle: int = 0
    """How often it has been tried since it last helped."""
    tasks: frozenset[str] = frozenset()
    """Fingerprints of the tasks behind it, which can therefore not measure it."""
    retired: bool = False

    def __str__(self) -> str:
        return f"(confidence {self.confidence:.2f}) When: {self.cue} Do: {self.lesson}"

    @property
    def id(self) -> str:
        changes = sorted(repr((edit.files, edit.appended, edit.settings)) for edit in self.edits)
        changes += [repr(edit.replaced) for edit in self.edits if edit.replaced]
        return sha256(repr([self.domain, changes]).encode()).hexdigest()[:8]

    @property
    def confidence(self) -> float:
        return (len(self.runs) + 1) / (len(self.runs) + len(self.against) + 2)

    def diff(self, harness: Harness) -> str:
        """What its edits would change in a harness. Nothing, if the text that they change is gone."""
        try:
            return harness.diff(Candidate(harness).plus(self.edits).harness)
        except InputError:
            return ""

    def relevance(self, terms: set[str]) -> float:
        """The share of its cue that a task's words cover."""
        cue = telling_terms(self.cue)
        return len(terms.intersection(cue)) / max(len(cue), 1)

    def repeats(self, other: "Lesson") -> bool:
        """The same change, or a model's same advice in nearly the same words."""
        mine, theirs = (set(telling_terms(f"{each.cue} {each.lesson}")) for each in (self, other))
        written = any(edit.author != PATTERNS for edit in self.edits) and self.domain == other.domain
        return self.id == other.id or (written and len(mine & theirs) >= ALIKE * len(mine | theirs))

    def merged(self, other: "Lesson") -> "Lesson":
        """This lesson's words and edits, with the evidence of both, and the other's later standing."""
        runs, against = dict.fromkeys((*self.runs, *other.runs)), dict.fromkeys((*self.against, *other.against))
        evidence = replace(self, runs=tuple(runs), against=tuple(against), tasks=self.tasks | other.tasks)
        return replace(evidence, idle=other.idle, retired=other.retired)

    def tried(self, run: str, task: str, *, helped: bool, failed: bool) -> "Lesson":
        seen = replace(self, runs=(run,) if helped else (), against=(run,) if failed else (), tasks=frozenset([task]))
        lesson = self.merged(replace(seen, idle=0 if helped else self.idle + 1))
        outweighed = len(lesson.against) >= 2 * len(lesson.runs) + MOST_AGAINST
        return replace(lesson, retired=not helped and (outweighed or lesson.idle >= MOST_IDLE))


@dataclass(frozen=True)
class Advice:
    """A lesson in words."""

    cue: str
    lesson: str


class Library:
    """The lessons within one job."""

    def __init__(self, base: Candidate, lessons: Iterable[Lesson] = ()) -> None:
        self._base = base
        self._lessons = {lesson.id: lesson for lesson in lessons}
        self._before = dict(self._lessons)

    @property
    def lessons(self) -> list[Lesson]:
        return list(self._lessons.values())

    @property
    def changed(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson != self._before.get(lesson.id)]

    def recall(self, tasks: Sequence[Task]) -> list[Lesson]:
        """The lessons of these tasks' domains: the most relevant and best supported first, as many as fit."""
        words = set(terms(" ".join(text for task in tasks for text in (task.instruction, *(task.files or ())))))
        active = [each for each in self.lessons if not each.retired and each.domain in {task.domain for task in tasks}]
        active.sort(key=lambda each: (-each.confidence * (0.5 + each.relevance(words)), -len(each.edits)))
        recalled, room = [], INDEX_CHARACTERS
        for lesson in active:
            if len(str(lesson)) <= room:
                recalled.append(lesson)
                room -= len(str(lesson))
        return recalled

    def count(self, trial: Trial, *, helped: bool, hurt: bool) -> None:
        """Count a run for or against the lesson whose edits it ran under."""
        for lesson in self.lessons:
            if lesson.edits == trial.candidate.edits and lesson.domain == trial.task.domain:
                self._lessons[lesson.id] = lesson.tried(
                    trial.run.id, fingerprint(trial.task), helped=helped, failed=hurt
                )

    def add(
        self,
        advice: Advice,
        best: Candidate,
        findings: Sequence[EditFinding],
        runs: Sequence[Trial],
        seen: Sequence[Task],
    ) -> None:
        """A lesson for each domain of the `runs` in which the edits helped. No task that was `seen` can measure it."""
        for domain in dict.fromkeys(trial.task.domain for trial in runs):
            helped = tuple(trial.run.id for trial in runs if trial.task.domain == domain)
            tasks = frozenset(map(fingerprint, seen))
            new = Lesson(advice.cue, advice.lesson, domain, best.edits, tuple(findings), helped, tasks=tasks)
            known = next(filter(new.repeats, self.lessons), new)
            self._lessons[known.id] = known.merged(new)


LESSON = TypeAdapter(Lesson)


class LessonFile(BaseModel):
    version: Literal[1]
    lessons: list[Lesson]


class Lessons:
    """A project's lessons between jobs: in the memory store, and in a file to share."""

    def __init__(self, store: Store, project: Path) -> None:
        self._repository = lesson_repository(store, project)

    def all(self) -> list[Lesson]:
        """Every lesson, by domain, and the best supported first."""
        lessons = map(_read, self._repository.entries())
        return sorted(lessons, key=lambda each: (each.domain, each.retired, -each.confidence, each.id))

    def usable(self, base: Candidate, learn: Sequence[Task], sealed: Sequence[Task]) -> list[Lesson]:
        """The lessons that a job may try. One that was learnt from a task that is now sealed would be a leak."""
        domains, kept_back = {task.domain for task in learn}, set(map(fingerprint, sealed))
        stored = (each for each in self.all() if each.domain in domains and kept_back.isdisjoint(each.tasks))
        valid = (each for each in stored if is_valid(base, base, each.edits))
        return [each for each in valid if not _has(base, each.edits)]

    def find(self, prefix: str) -> Lesson:
        found = self._repository.entries(f"lessons/{prefix.lower()}")
        if len(found) != 1:
            many = "More than one" if found else "No"
            raise InputError(f'{many} lesson\'s id starts with "{prefix}". See: snaffle memory lessons')
        return _read(found[0])

    def add(self, lesson: Lesson) -> None:
        """Into what another job, or a person, has made of the same lesson meanwhile."""
        self._change(lesson, lambda stored: stored.merged(lesson))

    def edit(self, lesson: Lesson, *, cue: str | None, advice: str | None, retired: bool | None) -> None:
        def edited(stored: Lesson) -> Lesson:
            worded = replace(stored, cue=cue or stored.cue, lesson=advice or stored.lesson)
            return worded if retired is None else replace(worded, retired=retired, idle=0)

        self._change(lesson, edited)

    def forget(self, lesson: Lesson) -> None:
        self._repository.forget(f"lessons/{lesson.id}")

    def take_in(self, path: Path) -> list[Lesson]:
        """Add the lessons of an exported file, all or none. Whether each is retired here stays as it is."""
        lessons = _load(path)
        with self._repository.atomically():
            for lesson in lessons:
                self._take(next(filter(lesson.repeats, self.all()), lesson), lesson)
        return lessons

    def _take(self, known: Lesson, lesson: Lesson) -> None:
        self._change(known, lambda stored: stored.merged(replace(lesson, idle=stored.idle, retired=stored.retired)))

    def _change(self, lesson: Lesson, change: Callable[[Lesson], Lesson]) -> None:
        def written(entry: MemoryEntry | None) -> MemoryEntry:
            new = change(_read(entry) if entry else lesson)
            data = {"version": 1, "lesson": json.loads(LESSON.dump_json(new)), KEPT_RUNS: [*new.runs, *new.against]}
            return MemoryEntry(f"lessons/{lesson.id}", f"{new.cue} {new.lesson}", data, source="improve")

        self._repository.update(f"lessons/{lesson.id}", written)


def as_text(lessons: Sequence[Lesson]) -> str:
    return LessonFile(version=1, lessons=list(lessons)).model_dump_json(indent=2)


def from_text(text: str) -> list[Lesson]:
    return LessonFile.model_validate_json(text).lessons


def _read(entry: MemoryEntry) -> Lesson:
    return LESSON.validate_json(json.dumps(entry.data["lesson"]))


def _load(path: Path) -> list[Lesson]:
    fix = "Give a file that `snaffle memory lessons export` wrote, saved as UTF-8."
    return load_versioned(path, TypeAdapter(LessonFile), fix, max_bytes=LARGEST_FILE).lessons


def _has(base: Candidate, edits: Sequence[Edit]) -> bool:
    """Whether the harness holds these edits already."""
    files = base.harness.files
    appended = all(text in files.get(path, b"") for edit in edits for path, text in edit.appended.items())
    return appended and base.plus(replace(edit, appended={}) for edit in edits).harness == base.harness
