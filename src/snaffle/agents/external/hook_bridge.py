"""Answers an outside agent's hooks with the native agent's guard, and records its calls as that agent's are."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import chain, takewhile

from snaffle.agents.external.program import AgentError, Program
from snaffle.agents.external.resuming import WAITING
from snaffle.agents.nested_instructions import NestedInstructions
from snaffle.agents.session import Session
from snaffle.agents.subagent_limits import guard_for
from snaffle.agents.tools import denial
from snaffle.models import Request
from snaffle.oversight import WaitingError
from snaffle.rules import protocol
from snaffle.rules.protocol import Fields, HookEvent, ProtocolError
from snaffle.trace import Call, Judgement, Note, Reply, ToolResult
from snaffle.verdict import Verdict


class HookBridge:
    def __init__(self, session: Session, program: Program, nested: NestedInstructions) -> None:
        self._session, self._program, self._nested = session, program, nested
        self._turn = asyncio.Lock()
        self._hooked = False
        self._running: dict[str, list[Call]] = {}
        self._contexts: dict[str, list[str]] = {}
        self._ended: dict[str, list[ToolResult]] = {}
        """Results that wait to hear whether they failed."""
        self._closed: set[str] = set()

    async def hook(self, message: bytes, recorded: Callable[[str], Awaitable[None]]) -> str:
        try:
            fields = json.loads(self._session.sandbox.outward(message.decode()))
            event = protocol.read_event(self._program.vendor.name, fields)
        except (ProtocolError, ValueError, RecursionError) as error:
            reason = f"The hook's input {error if isinstance(error, ProtocolError) else 'is not JSON'}."
            self._session.journal.note(Judgement(Verdict("deny", reason, "malformed call")))
            return json.dumps(protocol.permission(self._program.vendor.name, "deny", reason))
        self._hooked = True
        if event.kind not in ("before", "after"):
            return ""
        await recorded(event.id)
        async with self._turn:
            reply = await (
                self._before(event, fields.get("agent_type")) if event.kind == "before" else self._after(event)
            )
        return json.dumps(reply) if reply else ""

    async def before_call(self, request: Request) -> None:
        """Calls that no hook saw to their end, such as a misspelt one, show in what the model is told of them."""
        if not self._hooked:
            raise AgentError(
                f"{self._program.vendor.title} did not run snaffle's hook, so it was stopped before its first call."
            )
        async with self._turn:
            for told in reversed([*takewhile(lambda each: not isinstance(each, Reply), reversed(request.messages))]):
                if isinstance(told, ToolResult) and told.call.id not in self._closed:
                    self._close(told)
            self.flush()

    def flush(self) -> None:
        """Record the results that the model was never told of."""
        ended, self._ended = self._ended, {}
        for result in chain(*ended.values()):
            self._session.journal.note(result)

    def _close(self, told: ToolResult) -> None:
        sign, key = self._program.failed_call, told.call.id
        failed = told.failed or bool(sign and re.match(sign, told.output))
        self._closed.add(key)
        unseen = [ToolResult(call, told.output) for call in self._running.get(key, [told.call])]
        for result in self._ended.pop(key, unseen):
            self._session.journal.note(replace(result, failed=failed))

    async def _before(self, event: HookEvent, caller: object) -> Fields | None:
        """`caller` names the sub-agent that makes the call, if one does."""
        session, calls, contexts = self._session, self._calls(event), []
        guard = guard_for(session, next((each for each in session.harness.subagents if each.name == caller), None))
        for call in calls:
            try:
                judged = await guard.before_call(call)
            except WaitingError:
                session.journal.note(Note(WAITING, "\n".join(f"{c.tool} {json.dumps(c.input)}" for c in calls)))
                raise
            if judged.verdict.action != "allow" or judged.call != call:
                reason = denial(judged.verdict) if judged.verdict.action != "allow" else _rewritten(judged.call)
                self._closed.add(event.id)
                for each in calls:
                    session.journal.note(ToolResult(each, error=reason, failed=True))
                return protocol.permission(event.agent, "deny", reason)
            contexts.append(judged.context)
        self._running[event.id], self._contexts[event.id] = calls, contexts
        return None

    async def _after(self, event: HookEvent) -> Fields | None:
        session = self._session
        remarks = [*self._contexts.pop(event.id, ()), undone := (await session.sandbox.tidy()).strip()]
        error = "\n".join(filter(None, (event.error, undone)))
        for call in self._running.pop(event.id, None) or self._calls(event):
            result = ToolResult(call, event.text, error, event.failed)
            if self._program.failed_call and call.tool == "Bash":
                self._ended.setdefault(event.id, []).append(result)
            else:
                self._closed.add(event.id)
                session.journal.note(result)
            remarks += [*await session.guard.after_call(result), *self._nested.due(result)]
        return protocol.feedback(event, "\n".join(filter(None, remarks)))

    def _calls(self, event: HookEvent) -> list[Call]:
        """As if made from the project's top folder, which is where the guard takes every call to start."""
        project = str(self._session.sandbox.workspace.path)
        folder = os.path.normpath(os.path.join(project, event.cwd))  # noqa: PTH118

        def placed(tool: str, given: Fields) -> Fields:
            if tool == "Bash":
                command = str(given.get("command", ""))
                return given | {"command": command if folder == project else f"cd {shlex.quote(folder)} && {command}"}
            paths = {key: path for key in ("file_path", "path") if isinstance(path := given.get(key), str)}
            moved = {key: f"{folder}/{path}" for key, path in paths.items() if not path.startswith(("/", "~"))}
            return given if folder == project else given | moved

        return [Call(tool, placed(tool, given), event.id) for tool, given in event.calls]


def _rewritten(call: Call) -> str:
    """Not every agent lets a hook change a call, so the model is asked to."""
    return f"Not run: a hook has changed this call. Make it again, as: {call.tool} {json.dumps(call.input)}"
