"""Any program as the agent: the instruction on its stdin, the answer on its stdout."""

import re
from collections.abc import Sequence
from importlib import resources
from itertools import takewhile
from pathlib import Path

from snaffle.agents.external.launch import GatewayLaunch, provider_keys
from snaffle.agents.external.program import AgentError, Invocation
from snaffle.agents.session import Outcome, Session
from snaffle.errors import InputError
from snaffle.models import Request
from snaffle.sandbox import Result
from snaffle.store import Journal
from snaffle.text import shortened
from snaffle.trace import Note, Prompt, Reply, ToolResult

CANNOT_RUN = (126, 127)
# How Python, Node and Ruby say that the script, or a library of it, is not there.
NOT_THERE = re.compile(r"can't open file|No module named|Cannot find (module|package)|\(LoadError\)")


class CommandAgent:
    """The user's own program.

    It keeps no conversation, so feedback starts it again with the instruction and that text.
    """

    def __init__(self, session: Session, sample: int = 0) -> None:
        self._session, self._sample = session, sample
        self._command = session.harness.settings.agent.partition(":")[2]
        self._instruction = ""

    async def work(self, prompt: str) -> Outcome:
        session, journal = self._session, self._session.journal
        stdin = f"{self._instruction}\n\n{prompt}" if self._instruction else prompt
        self._instruction = self._instruction or prompt
        journal.note(Prompt(stdin))
        # A program reads its prompts through snaffle, whose source may lie outside its environment.
        session.sandbox.reconfine(read=[Path(str(resources.files("snaffle")))], withhold=provider_keys(session))
        launch = await GatewayLaunch.prepare(session, self._sample, f"`{self._command}`")
        setup = Invocation(env=self._environment(launch.url, launch.key))
        patience = session.harness.settings.sandbox.seconds
        try:
            result, replies = await launch.run(
                self._command, stdin, setup, Recorder(journal, stdin), patience, own_program=True
            )
            return self._outcome(result, replies)
        except (InputError, AgentError) as error:
            journal.note(Note("stopped", str(error)))
            raise

    def _environment(self, url: str, key: str) -> dict[str, str]:
        """The variables by which the providers' clients, and the frameworks on them, find their server."""
        return {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "GOOGLE_GEMINI_BASE_URL"), url),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), key),
            "SNAFFLE_MODEL": self._session.model.name,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",  # It would try to send its traces to OpenAI.
            "PYTHONDONTWRITEBYTECODE": "1",  # Or __pycache__ would be among the run's changes.
        }

    def _outcome(self, result: Result, replies: Sequence[Reply]) -> Outcome:
        said = shortened(result.stderr.strip())
        if result.status in CANNOT_RUN or (result.status and not replies and NOT_THERE.search(said)):
            missing = next(filter(NOT_THERE.search, said.splitlines()), said)
            raise InputError(
                f"The agent `{self._command}` can't start in the sandbox: {missing}\n"
                "It runs in the project's top folder. Put what it needs there or on the PATH, or add it to scope.read."
            )
        if result.status:
            raise AgentError(f"`{self._command}` failed with status {result.status}: {said or 'it gave no reason'}")
        if replies and (last := replies[-1]).unfinished and (last.stopped or last.overflow):
            raise AgentError(f"`{self._command}` did not finish: {last.unfinished}.")
        if result.truncated or not result.stdout.strip():
            amount = "too much" if result.truncated else "nothing"
            raise AgentError(f"`{self._command}` printed {amount}. It must print its answer on stdout. {said}".strip())
        return Outcome(result.stdout.strip())


class Recorder:
    """Puts in the trace what a program's requests show of its prompts and its tools' results."""

    def __init__(self, journal: Journal, instruction: str) -> None:
        self._journal = journal
        self._last = {"user": instruction}

    async def hook(self, message: bytes, recorded: object) -> str:
        return ""

    async def before_call(self, request: Request) -> None:
        messages = request.messages
        system = "\n\n".join(each.text for each in messages if isinstance(each, Prompt) and each.role == "system")
        new = takewhile(lambda each: not isinstance(each, Reply), reversed(messages))
        self._note(Prompt(system, "system"))
        for message in reversed(list(new)):
            if isinstance(message, ToolResult):
                self._journal.note(message)
            elif isinstance(message, Prompt) and message.role == "user":
                self._note(message)

    def _note(self, prompt: Prompt) -> None:
        if prompt.text and prompt.text != self._last.get(prompt.role):
            self._last[prompt.role] = prompt.text
            self._journal.note(prompt)
