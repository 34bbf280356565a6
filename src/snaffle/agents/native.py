"""snaffle's own agent: ask the model, act on its reply, and go on until it is done."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from snaffle.agents.action_modes import ActionMode, ConstrainedCalls, ToolCalls
from snaffle.agents.code_blocks import CodeBlocks
from snaffle.agents.mcp import Servers
from snaffle.agents.prompt import FROM_NOTE, GO_ON, NO_NOTE, WRITE_NOTE, first_messages
from snaffle.agents.session import Outcome, Session
from snaffle.agents.tools import Toolbox
from snaffle.errors import ModelError
from snaffle.harness import Subagent
from snaffle.models import Request
from snaffle.text import shortened
from snaffle.trace import Judgement, Message, Note, Prompt, Reply, ToolResult
from snaffle.verdict import Verdict

FULL = 0.8
CHARACTERS_A_TOKEN = 3
REMINDERS = 2
STUCK = Verdict("deny", "You are repeating yourself and getting nowhere. Try another way.", "stuck loop")
DURATION = re.compile(r"\d+\.\d+ ?m?s\b")


class NativeAgent:
    """One conversation. `work` can be called again with feedback; a fresh start is a new agent."""

    def __init__(
        self, session: Session, sample: int = 0, subagent: Subagent | None = None, servers: Servers | None = None
    ) -> None:
        self._session, self._sample, self._subagent = session, sample, subagent
        self._profile = session.model.profile
        self._opening: list[Message] = []
        self._messages: list[Message] = []
        self._done_before: set[str] = set()
        self._servers = servers or Servers(session)
        self._tools = Toolbox(session, subagent, self._servers, self._delegate)
        self._mode: ActionMode
        if session.harness.settings.tools.action == "code" and not subagent:
            self._mode = CodeBlocks(session, self._tools)
        elif self._profile.tool_calls:
            self._mode = ToolCalls(self._tools)
        else:
            self._mode = ConstrainedCalls(self._tools, checked=bool(session.task.check) and not subagent)

    async def work(self, prompt: str) -> Outcome:
        try:
            if self._opening:
                self._say(Prompt(prompt))
            else:
                await self._open(prompt)
            return await self._loop()
        finally:
            if not self._subagent:
                await self._servers.close()

    async def _open(self, task: str) -> None:
        await self._tools.connect()
        for message in await first_messages(self._session, task, self._mode, self._tools, self._subagent):
            self._say(message)
        self._opening = list(self._messages)

    async def _loop(self) -> Outcome:
        profile, known, repeats = self._profile, len(self._done_before), 0
        for _ in range(profile.steps) if profile.steps else itertools.count():
            reply = await self._next_reply()
            results, outcome = await self._mode.act(reply)
            self._messages += [reply, *results]
            repeats = 0 if self._is_progress(reply, results) else repeats + 1
            if outcome:
                stuck = not profile.takes_advice and len(self._done_before) == known
                return replace(outcome, stuck=stuck, finished=not reply.unfinished)
            if repeats >= profile.repeats:
                break
        self._session.journal.note(Judgement(STUCK))
        stuck = not profile.takes_advice or len(self._done_before) == known
        return Outcome(problem=STUCK.reason, stuck=stuck, finished=not reply.unfinished)

    async def _next_reply(self) -> Reply:
        """A reply to act on. One that is refused or filtered ends the run, and so do three with nothing in them."""
        reminders = 0
        while True:
            reply = await self._ask()
            if reply.stopped in ("refused", "filtered"):
                raise ModelError(f"The work is not finished: {reply.unfinished}. {reply.text[:500]}".strip())
            if not reply.unfinished or reply.calls or reply.cut_off or not self._profile.takes_advice:
                return reply
            reminders += 1
            if reminders > REMINDERS:
                raise ModelError(f"The work is not finished: {reply.unfinished}, {reminders} times in a row.")
            if reply.text.strip():
                self._messages.append(reply)
            self._say(Prompt(GO_ON.format(why=reply.unfinished)))

    async def _ask(self) -> Reply:
        if self._is_nearly_full():
            await self._start_fresh_context()
        while (reply := await self._session.model.ask(self._request(self._messages))).overflow:
            await self._start_fresh_context()
        return reply

    def _request(self, messages: Sequence[Message]) -> Request:
        settings = self._session.harness.settings
        # Providers refuse a conversation that holds an empty turn.
        said = [each for each in messages if not isinstance(each, Reply) or each.calls or each.text.strip()]
        request = self._mode.request(said, self._sample)
        return replace(request, effort=settings.reasoning_effort, max_tokens=settings.max_reply_tokens)

    def _is_nearly_full(self) -> bool:
        """Whether the context is nearly full, by the provider's last count and an estimate for what came after."""
        since = 0
        for message in reversed(self._messages):
            if isinstance(message, Reply) and message.usage.calls:
                return message.usage.tokens + since // CHARACTERS_A_TOKEN > FULL * self._session.model.context
            since += len(message.text)
        return False

    async def _start_fresh_context(self) -> None:
        """Have the model write a note, and go on with only the opening, the task and that note."""
        if len(self._messages) <= len(self._opening):
            raise ModelError("The task and the harness's always-on text do not fit in the model's context.")
        feedback = self._messages[-1:] if isinstance(self._messages[-1], Prompt) else []
        self._say(Prompt(WRITE_NOTE))
        for messages in (self._messages, list(map(_thinned, self._messages))):
            request = replace(self._request(messages), schema=None, opening="", stop=())
            if not (note := await self._session.model.ask(request)).overflow:
                break
        self._session.journal.note(Note("handoff", "the agent goes on in a fresh context"))
        self._messages = self._opening[:-1]
        parts = [self._opening[-1].text, FROM_NOTE, note.text.strip() or NO_NOTE]
        self._say(Prompt("\n\n".join([*parts, *(each.text for each in feedback)])))

    def _say(self, message: Prompt | Reply) -> None:
        self._messages.append(message)
        self._session.journal.note(message)

    def _is_progress(self, reply: Reply, results: Sequence[ToolResult]) -> bool:
        """Whether a step did or saw something new, or waited for a background job."""
        steps = {repr((done.call.tool, done.call.input, DURATION.sub("", done.text))) for done in results}
        steps = steps or {reply.text}
        new = not steps <= self._done_before
        self._done_before |= steps
        return new or any(map(self._tools.waits, reply.calls))

    async def _delegate(self, subagent: Subagent, task: str) -> Outcome:
        self._session.journal.note(Note("sub-agent", subagent.name))
        return await NativeAgent(self._session, self._sample, subagent, self._servers).work(task)


def _thinned(message: Message) -> Message:
    """The message with a tool's output cut short, for a conversation that has already run over."""
    if isinstance(message, ToolResult):
        return replace(message, output=shortened(message.output, 200), error=shortened(message.error, 200))
    return message
