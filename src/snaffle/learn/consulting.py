"""What a model adds: it reads corrections in any language, and gives checks to instructions in prose.

It is sent the user's words and the agent's calls, never a tool's output. What it answers is validated and backtested
like any other edit.
"""

import asyncio
import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from importlib import resources
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import tomlkit
from pydantic import BaseModel
from sqlalchemy import select

from snaffle import transcripts
from snaffle.errors import InputError, ModelError, OverBudgetError
from snaffle.harness import Harness
from snaffle.jobs.job import JobState
from snaffle.jobs.questions import Questioner
from snaffle.jobs.workers import Workers
from snaffle.learn import edits
from snaffle.learn.analysis import Analysis, analyse
from snaffle.learn.conversation import Action, Conversation
from snaffle.learn.history import AgentHistory
from snaffle.learn.instructions.audit import todays_statements
from snaffle.learn.instructions.statements import Ban, Duty, Statement
from snaffle.learn.tally import Detection, DetectorContext, brief
from snaffle.models import Meter, connect, last_json, require_price
from snaffle.rules import Rule
from snaffle.run import Runner
from snaffle.run.start import start_sandbox
from snaffle.secrets import redact
from snaffle.setup.project import Project
from snaffle.store.tables import runs
from snaffle.task import Task
from snaffle.text import counted
from snaffle.trace import Prompt

if TYPE_CHECKING:
    from snaffle.learn.learning import LearnOptions

log = logging.getLogger(__name__)

M = TypeVar("M", bound=BaseModel)
ROLE = "learner"
BATCH, LONGEST_LINE, MINUTES = 40, 240, 5
PROVIDERS = {"claude": "anthropic", "codex": "openai"}


class LessonAnswer(BaseModel):
    messages: list[int]
    line: str
    deny: list[str] = []


class LessonAnswers(BaseModel):
    lessons: list[LessonAnswer]


class CheckAnswer(BaseModel):
    id: int
    deny: list[str] = []
    run: str = ""
    moment: Literal["commit", "push", "pull request", "finish", ""] = ""


class CheckAnswers(BaseModel):
    checks: list[CheckAnswer]


@dataclass
class LastingCorrection:
    """A correction that holds for later work, and the messages that show it, by run and time."""

    deny: tuple[str, ...]
    messages: set[tuple[str, float]] = field(default_factory=set)


def analyse_with_model(history: AgentHistory, harness: Harness, options: "LearnOptions", folder: str) -> Analysis:
    reader = ModelReader(history, harness, options)
    statements, lessons = asyncio.run(reader.read())
    analysis = analyse(history, harness, folder, statements, lambda context: LastingCorrections(context, lessons))
    analysis.report.model_usage, analysis.report.warnings = vars(reader.meter.spent), reader.warnings
    log.info("Spent: %s.", reader.meter.spent)
    return analysis


class ModelReader:
    def __init__(self, history: AgentHistory, harness: Harness, options: "LearnOptions") -> None:
        self._history, self._harness, self._agent = history, harness, options.agent
        name = options.model or harness.settings.model or self._usual_model()
        self._model = connect(name, small=harness.settings.small_model, agent=options.agent or "native")
        require_price(self._model, options.budget)
        self.meter = Meter(options.budget, "job")
        job = JobState(sha256(f"learn {harness.root!a}".encode()).hexdigest()[:16], self.meter, Workers(1))
        self._questioner = Questioner(self._model, history.store, job, harness.root, ROLE)
        self.warnings: list[str] = []
        if options.agent:
            backend = start_sandbox(harness, options.no_sandbox)
            self._runner = job.enlist(Runner(self._model, backend, history.store))
        self._batch = BATCH if self._model.profile.context > 30_000 else BATCH // 4
        log.info("Sending your instructions and messages to %s. Budget: %s.", self._model.name, self.meter.ceilings)

    async def read(self) -> tuple[list[Statement], dict[str, LastingCorrection]]:
        """The checks and lasting corrections that the model finds. If the budget ends, those found so far."""
        statements: list[Statement] = []
        lessons: dict[str, LastingCorrection] = {}
        try:
            await self._read_instructions(statements)
            await self._read_corrections(lessons)
        except OverBudgetError as error:
            self._warn(f"The model did not read everything: {error} Run it again to go on, or raise --budget.")
        return statements, lessons

    async def _read_instructions(self, checked: list[Statement]) -> None:
        context = DetectorContext(self._harness, Project(self._harness.root))
        unchecked = (each for each, always_on in todays_statements(context, every=True) if always_on and not each.check)
        while batch := list(islice(unchecked, self._batch)):
            lines = [{"id": at, "text": brief(each.text, 600)} for at, each in enumerate(batch)]
            answer = await self._ask("instructions", {"lines": lines}, CheckAnswers)
            for check in (each for each in answer.checks if 0 <= each.id < len(batch)) if answer else ():
                statement = batch[check.id]
                if rules := _valid_rules(check.deny):
                    checked.append(replace(statement, check=Ban(rules)))
                elif check.moment and check.run.strip() and f"`{check.run}`" in statement.text:
                    checked.append(replace(statement, check=Duty(check.moment, "run", check.run)))

    async def _read_corrections(self, lessons: dict[str, LastingCorrection]) -> None:
        said = (each for conversation in self._history.conversations() for each in _answers(conversation))
        while batch := list(islice(said, self._batch)):
            messages = [{"id": at, "after": after, "said": text} for at, (_, _, after, text) in enumerate(batch)]
            answer = await self._ask("corrections", {"known": list(lessons), "messages": messages}, LessonAnswers)
            for lesson in answer.lessons if answer else ():
                cited = [batch[at] for at in lesson.messages if 0 <= at < len(batch)]
                line = " ".join(lesson.line.split())
                if cited and (line in lessons or _is_grounded(line, " ".join(text for *_, text in cited))):
                    lasting = lessons.setdefault(line, LastingCorrection(_valid_rules(lesson.deny)))
                    lasting.messages |= {(run, action.time) for run, action, _, _ in cited}

    async def _ask(self, topic: str, material: dict[str, Any], shape: type[M]) -> M | None:
        """Ask the model or the agent. The answer is recorded, so the same question is not paid for again."""
        prompt = (resources.files(__package__) / "prompts" / f"{topic}.md").read_text(encoding="utf-8")
        text = redact(json.dumps(material, ensure_ascii=False, indent=1), "likely")
        try:
            answer = await (self._ask_agent if self._agent else self._ask_model)(topic, prompt, text, shape)
        except ModelError as error:
            self._warn(f"Some {topic} were not read: {error}")
            return None
        if answer is None:
            self._warn(f"Some {topic} were not read, since the answer was not the JSON that was asked for.")
        return answer

    async def _ask_model(self, topic: str, prompt: str, text: str, shape: type[M]) -> M | None:
        answer = await self._questioner.ask(topic, shape, [Prompt(prompt, "system"), Prompt(text)], shared=1)
        return answer.value

    async def _ask_agent(self, topic: str, prompt: str, text: str, shape: type[M]) -> M | None:
        """Ask the user's agent, in an empty sandbox and with none of the project's harness."""
        settings = {"agent": self._agent, "budget": {"calls": 5}, "watch": {"deliverable": False, "tests": False}}
        settings["sandbox"] = self._harness.settings.sandbox.model_dump(exclude_none=True)
        harness = Harness.from_files({"snaffle.toml": tomlkit.dumps(settings).encode()}, self._harness.root)
        run = await self._runner.run(Task(f"{prompt}\nUse no tool.\n\n{text}", topic, {}), harness, role=ROLE)
        return last_json(run.output, shape)

    def _usual_model(self) -> str:
        """The model that the agent last used in this project."""
        query = select(runs.c.model).where(runs.c.project == str(self._harness.root), runs.c.agent == self._agent)
        query = query.where(runs.c.role == transcripts.ROLE, runs.c.model != "").order_by(runs.c.started.desc())
        with self._history.store.transaction() as connection:
            if self._agent in PROVIDERS and (model := connection.scalar(query)):
                return f"{PROVIDERS[self._agent]}:{model}"
        raise InputError(f"No model is known for {self._agent}. Pass --model PROVIDER:NAME too.")

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            log.warning("Warning: %s", text)


class LastingCorrections:
    def __init__(self, context: DetectorContext, lessons: dict[str, LastingCorrection]) -> None:
        self._context, self._lessons = context, lessons

    def see(self, conversation: Conversation) -> None:
        for run, action, after, text in _answers(conversation):
            for line in (line for line, each in self._lessons.items() if (run, action.time) in each.messages):
                said = Action("prompt", action.time, "", text)
                self._context.tallies[f"correction: {line}"].add(conversation, said, f"after: {after}")

    def found(self) -> list[Detection]:
        context, found = self._context, []
        for line, tally in context.under("correction: "):
            summary = f"You corrected the agent {counted(tally.count, 'time')} to this effect: {line}"
            finding = context.finding(f"correction: {line}", summary, "Put it in the instructions.", MINUTES)
            edit = edits.add_line(context.harness, tally.agent, f"Add a line: {brief(line, 70)}", line, summary)
            if edit and (deny := self._lessons[line].deny):
                edit = replace(
                    edit, component="instructions, guardrails", settings={"permissions": {"deny": list(deny)}}
                )
            found.append(Detection(finding.model_copy(update={"kind": "correction"}), edit))
        return found


def _answers(conversation: Conversation) -> Iterator[tuple[str, Action, str, str]]:
    """What the user said once the agent had acted: the run, the action, the call before it, and the words."""
    last = None
    for action in conversation.actions:
        if action.kind == "call":
            last = f"{'(refused) ' if action.outcome == 'refused' else ''}{brief(action.shown, 160)}"
            if action.outcome == "refused" and action.output != transcripts.NO_REASON:
                yield conversation.run, action, last, brief(action.output, 400)
        elif action.kind == "finish":
            last = last or "(an answer)"
        elif action.kind == "prompt" and last:
            yield conversation.run, action, last, brief(action.text, 400)


def _valid_rules(texts: Sequence[str]) -> tuple[str, ...]:
    """The deny rules that name a command or a path. One that would shut off a whole tool is dropped."""
    try:
        rules = [Rule.parse("deny", text) for text in texts[:8]]
    except InputError:
        return ()
    return tuple(
        rule.text
        for rule in rules
        if rule.tool in ("Bash", "Edit", "Read") and rule.pattern.strip("*/ ") and not rule.warning
    )


def _is_grounded(line: str, said: str) -> bool:
    """Whether a line is short, and holds no address, pipe or substitution that the user did not type."""
    risky = re.findall(r"\S*(?:://|\$\(|[|@<])\S*", line)
    return 0 < len(line) <= LONGEST_LINE and all(each.strip("`.,") in said for each in risky)
