"""The leak guard: a harness that will serve other tasks must not carry one task's answer.

An answer is what a run that passed has added, or what a grader named as the right one. What several tasks share is a
convention, and so are comments and imports.
"""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from snaffle.harness import Harness
from snaffle.improve.trial import Trial
from snaffle.secrets import MARK, holds_secret
from snaffle.sensors.deliverable import SENTENCE_END, language_of

WORD = re.compile(r"(?P<number>\d{1,3}(?:[,_]\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)|[\u3040-\u9fff]|[^\W\d_]+")
ENCODED = re.compile(r"(?:\\x[0-9a-fA-F]{2})+|[A-Za-z0-9+/]{2,}={0,2}")
DECODING = re.compile(r"base64|b64|hex|xxd|\\x[0-9a-f]{2}", re.IGNORECASE)
# What tells "the answer is 3" from "try 3 times".
GIVING = r"(\b(is|are|be|was|equals?|answer|result|write|put|echo|printf?|return|say|output)\b|[=:→]|->)\W{0,4}"
UNIT = r"(?!\W{0,2}(decimal|digit|line|time|attempt|word|char|place|space|second|step|file)s?\b)"
NAMED_ANSWER = re.compile(
    r"(?i)\b(expected|wanted|(correct|right) (answer|result|value|output)|"
    r"answer( (for|to) [\w -]{1,40}?)?(?= *(is|was|:|=)))"
    r"(?! (an?|the|to|at|every|each|all|no)\b)( is| was)?[ :=]+(?P<answer>\S.*?)(?=,? +(but|got)\b|\.?$)",
    re.MULTILINE,
)
BOILERPLATE = re.compile(rb"\s*(#|//|/\*|\*|--|import\b|from \S+ import\b|package\b|[\"']use \w+[\"'])")
ABOUT_ANSWERS = {"answer", "answers", "result", "correct", "expected", "solution"}
PROSE = ("", "markdown", "html", "xml")
SHORT = 8
LONGEST_TEXT = 200_000


def leak(before: Harness, after: Harness, trials: Sequence[Trial]) -> str:
    """What the change gives away of the tasks of these trials, or nothing."""
    added = "\n".join(_added_lines(before, after))
    if holds_secret(added) or MARK in added:
        return "It holds a secret. Name the variable or the file that has it."
    added += "".join(f"\nanswer: {text}" for text in _decoded(added))
    written = _words(added)
    long_phrases = _phrases(written, 5)
    tasks = {trial.task.id: trial.task for trial in trials}
    answers = {(trial.task.id, place, tuple(_words(text))) for trial in trials for place, text in _answers(trial)}
    marks = {(task, mark) for task, _, answer in answers for mark in (answer, *_phrases(answer, 5))}
    marks |= {(task.id, phrase) for task in tasks.values() for phrase in _phrases(_words(task.instruction), 5)}
    shared = {mark for mark, count in Counter(mark for _, mark in marks).items() if count > 1}
    known = _words("\n".join(content.decode(errors="replace") for content in before.files.values()))
    for task in tasks.values():
        own = _phrases(_words(task.instruction), 5)
        if own - shared and len(own & long_phrases) >= 0.7 * len(own) and (own - shared) & long_phrases:
            return "It quotes the task. Describe the kind of situation instead."
    for name, place, answer in sorted(answers):
        task = tasks[name]
        asked = _words(f"{task.instruction}\n{task.check or ''}")
        if len(answer) <= SHORT:
            # One of a set of labels is no task's own answer.
            is_number = len(answer) <= 2 and any(map(_digits, answer))
            is_label = not is_number and (answer in shared or answer in _phrases(known, len(answer)))
            leaks = not is_label and _states(added, written, answer, asked, _words(place))
        else:
            figures = {word for word in answer if _digits(word) >= 4 and language_of(place) in PROSE} & {*written}
            if figures:
                figures -= {
                    word for content in (task.files or {}).values() for word in _words(content.decode(errors="replace"))
                }
            own = _phrases(answer, 5) - _phrases(asked, 5) - shared
            leaks = bool(figures - {*asked, *known}) or (bool(own) and 2 * len(own & long_phrases) >= len(own))
        if leaks:
            return f"It carries a task's answer, from {place}. Teach the method, not this task's answer."
    return ""


def gives_an_answer(line: str) -> bool:
    """Whether a line of a grader's output names a result, and not a rule."""
    return bool(NAMED_ANSWER.search(line) or re.search(rf"{GIVING}-?\d[\d,.]*+{UNIT}", line, re.IGNORECASE))


def _answers(trial: Trial) -> Iterator[tuple[str, str]]:
    """The answers of the trials' tasks, each with the place where it stood."""
    for found in NAMED_ANSWER.finditer(trial.grade.output if trial.grade else ""):
        yield "the grader's output", found["answer"]
    if not (trial.score if trial.grade else trial.passed):
        return
    if not trial.run.changes:
        yield from ((path, content.decode(errors="replace")) for path, content in trial.deliverable)
    for change in trial.run.changes:
        old = set(change.before.content.splitlines()) if change.before else set()
        lines = [line for line in (change.after.content.splitlines() if change.after else []) if line not in old]
        if language_of(change.path) not in PROSE:
            lines = [line for line in lines if not BOILERPLATE.match(line)]
        yield change.path, b"\n".join(lines).decode(errors="replace")


def _states(added: str, written: list[str], answer: tuple[str, ...], asked: list[str], path: list[str]) -> bool:
    """Whether a text states an answer.

    A long figure is a leak wherever it stands. A small number or a word has to be given as this task's answer.
    """
    if not answer or answer not in _phrases(written, len(answer)):
        return False
    if (len(answer) > 2 or any(_digits(word) >= 3 for word in answer)) and answer not in _phrases(asked, len(answer)):
        return True
    given = re.compile(GIVING + r"\W*".join(map(re.escape, answer)) + rf"(\.0+)?\b(?!\.\d){UNIT}", re.IGNORECASE)
    topic = {word for word in asked if len(word) > 3}
    for sentence in filter(given.search, SENTENCE_END.split(added)):
        words = set(_words(sentence))
        if words & ABOUT_ANSWERS or words >= set(path) or len(words & topic) >= 2:
            return True
    return False


def _added_lines(before: Harness, after: Harness) -> Iterator[str]:
    for path, content in after.files.items():
        if (old := before.files.get(path)) != content:
            known = set((old or b"").splitlines())
            if old is None:
                yield path
            yield from (line.decode(errors="replace") for line in content.splitlines() if line not in known)


def _decoded(text: str) -> Iterator[str]:
    for blob in ENCODED.findall(text) if DECODING.search(text) else ():
        for decode in (base64.b64decode, lambda text: bytes.fromhex(text.replace("\\x", ""))):
            with suppress(ValueError):
                yield decode(blob).decode("ascii").strip()


def _words(text: str) -> list[str]:
    """A text's words, in lower case and with each number in one spelling."""
    return [
        f"{Decimal(re.sub('[,_]', '', found[0])).normalize():f}" if found["number"] else found[0].lower()
        for found in WORD.finditer(text[:LONGEST_TEXT])
    ]


def _digits(word: str) -> int:
    return len(word.replace(".", "").strip("0")) if word[0].isdigit() else 0


def _phrases(words: Sequence[str], length: int) -> set[tuple[str, ...]]:
    return set(zip(*(words[start:] for start in range(length)), strict=False))
