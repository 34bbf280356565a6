"""Another vendor's agent: its program runs in the sandbox, and reaches its model and its guard through the gateway."""

import json
import shlex
from contextlib import suppress
from functools import lru_cache

from snaffle.agents.external import installed
from snaffle.agents.external.client import hook_command
from snaffle.agents.external.hook_bridge import HookBridge
from snaffle.agents.external.launch import GatewayLaunch
from snaffle.agents.external.program import AgentError, Brief, Invocation, Link
from snaffle.agents.external.programs import PROGRAMS
from snaffle.agents.nested_instructions import NestedInstructions
from snaffle.agents.prompt import FROM_NOTE, NO_NOTE, opening, system_prompt
from snaffle.agents.session import Outcome, Session
from snaffle.errors import InputError
from snaffle.harness import Harness
from snaffle.harness.export import export
from snaffle.models.gateway.dialect import Json
from snaffle.models.providers import endpoint_of
from snaffle.sandbox import Result
from snaffle.trace import Note, Prompt, Reply

# A person may be reading a question. Sensors and the user's hooks have limits of their own.
HOOK_SECONDS = dict.fromkeys(("prompt", "before", "after"), 7 * 24 * 3600)
GRACE_SECONDS = 30


class VendorAgent:
    def __init__(self, session: Session, sample: int = 0) -> None:
        self._session, self._sample = session, sample
        self._program = program = PROGRAMS[session.harness.settings.agent]
        self._title = program.vendor.title
        self._nested = NestedInstructions(session.harness)
        self._brief: Brief | None = None
        self._task = ""
        self._endpoint = endpoint_of(session.model.inner)
        paths = self._endpoint.paths if self._endpoint else ()
        shared = [each for path in paths for each in program.dialects if each.path == path]
        self._relayed = bool(shared)
        self._dialect = shared[0] if shared else program.dialects[0]

    async def work(self, prompt: str) -> Outcome:
        session, again = self._session, self._brief is not None
        try:
            self._require_fit_model()
            start = await installed.ready(session, self._program.vendor)
            if not self._brief:
                self._brief, prompt = await self._open(prompt)
                self._task = prompt
            while not (outcome := await self._turn(start, self._brief, prompt, again)):
                session.journal.note(Note("handoff", "the agent goes on in a fresh context"))
                prompt, again = f"{self._task}\n\n{FROM_NOTE}\n\n{NO_NOTE}", False
            return outcome
        except (InputError, AgentError) as error:
            session.journal.note(Note("stopped", str(error)))
            raise

    def _require_fit_model(self) -> None:
        model = self._session.model.inner
        if self._session.harness.settings.small_model or (not self._endpoint and not model.profile.tool_calls):
            raise InputError(
                f"{model.name} is too small for tool calls, so it can't drive {self._title}. "
                "Use --agent native, or a larger model."
            )

    async def _open(self, task: str) -> tuple[Brief, str]:
        session, harness = self._session, self._session.harness
        closing, prompt = await opening(session, task)
        examples = "\n\n".join(f"An example.\nTask: {each.task}\nReply: {each.reply}" for each in harness.examples)
        # The agent lists skills and sub-agents itself.
        instructions = system_prompt(harness, (), "", f"{examples}\n\n{closing}")
        session.journal.note(Prompt(instructions, "system"))
        files = _files(harness, self._program.vendor.name)
        return Brief(instructions, files, session.sandbox.workspace.files, harness.settings.sandbox.seconds), prompt

    async def _turn(self, start: str, brief: Brief, prompt: str, again: bool) -> Outcome | None:
        """Run the program once. None if it gave up on a full context, after some work."""
        session, program = self._session, self._program
        session.journal.note(Prompt(prompt))
        launch = await GatewayLaunch.prepare(session, self._sample, self._title)
        link = self._link(launch.url, launch.key)
        host, port = launch.socket.getsockname()
        setup = program.headless(link) + program.confined(link, brief)
        setup += program.hooked(hook_command(host, port, launch.key), HOOK_SECONDS)
        if again:
            setup += Invocation(program.again)
        bridge, line = HookBridge(session, program, self._nested), f"{start} {shlex.join(setup.arguments)}"
        try:
            result, replies = await launch.run(line, prompt, setup, bridge, brief.seconds + GRACE_SECONDS)
        finally:
            bridge.flush()
        if replies and replies[-1].overflow and (again or any(reply.calls for reply in replies)):
            return None
        return self._outcome(result, replies[-1] if replies else None)

    def _link(self, url: str, key: str) -> Link:
        model, settings = self._session.model, self._session.harness.settings
        if not (self._endpoint and self._relayed):
            # For a model that it knows, an agent would use features of that model's API which no translation carries.
            return Link(url, self._dialect, model.name, key, context=model.context)
        known = self._program.knows_models and self._endpoint.is_vendors_model and not settings.budget.context
        return Link(
            url,
            self._dialect,
            self._endpoint.model,
            key,
            subscription=self._endpoint.subscription,
            context=None if known else model.context,
            effort=settings.reasoning_effort,
            max_tokens=settings.max_reply_tokens,
        )

    def _outcome(self, result: Result, last: Reply | None) -> Outcome:
        program, events = self._program, _events(result.stdout)
        failure, answer = program.failure(events), program.answer(events)
        if last and last.stopped in ("refused", "filtered"):
            raise AgentError(f"{self._title} did not finish: {last.unfinished}. {last.text[:500]}".strip())
        if failure:
            raise AgentError(f"{self._title} failed: {failure[:2000]}")
        if result.status or answer is None:
            cause = result.stderr.strip()[-2000:] or "it gave no reason"
            raise AgentError(f"{self._title} died before it finished, with status {result.status}: {cause}")
        if last and last.unfinished:  # An agent takes any reply without a call for the last one.
            return Outcome(answer, f"Your turn ended early: {last.unfinished}.", finished=False)
        return Outcome(answer)


@lru_cache(8)
def _files(harness: Harness, agent: str) -> dict[str, bytes]:
    """The files from which an agent gets its skills, sub-agents and MCP servers."""
    if not (harness.skills or harness.subagents or harness.mcp_servers):
        return {}
    exported = export(harness, agent, guards=False, personal=True)
    return {
        path: content for path, content in {**harness.files, **exported.files}.items() if path not in exported.removed
    }


def _events(output: str) -> list[Json]:
    events = []
    for line in output.split("\n"):
        with suppress(ValueError):
            events.append(json.loads(line))
    return [event for event in events if isinstance(event, dict)]
