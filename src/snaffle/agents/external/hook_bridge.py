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

PATH_KEYS = ("file_path", "path")


class HookBridge:
    """The gateway's listener for one start of a vendor's program."""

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
            reply = await self._before(event, fields) if event.kind == "before" else await self._after(event)
        return json.dumps(reply) if reply else ""

    async def before_call(self, request: Request) -> None:
        """Before a model call, record the tool calls that no hook saw to their end, such as a misspelt one."""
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

    async def _before(self, event: HookEvent, fields: Fields) -> Fields | None:
        session, calls = self._session, self._calls(event)
        caller = fields.get("agent_type")  # The sub-agent that makes the call, if one does.
        guard = guard_for(session, next((each for each in session.harness.subagents if each.name == caller), None))
        admitted, contexts, reply = [], [], None
        for call in calls:
            try:
                judged = await guard.before_call(call)
            except WaitingError:
                session.journal.note(Note(WAITING, "\n".join(f"{c.tool} {json.dumps(c.input)}" for c in calls)))
                raise
            if judged.verdict.action != "allow":
                return self._refuse(event, calls, denial(judged.verdict))
            if judged.call != call:
                reply = self._replacement(event, fields, judged.call) if len(calls) == 1 else None
                if not reply:
                    return self._refuse(event, calls, _rewritten(judged.call))
            admitted.append(judged.call)
            contexts.append(judged.context)
        self._running[event.id], self._contexts[event.id] = admitted, contexts
        return reply

    def _refuse(self, event: HookEvent, calls: list[Call], reason: str) -> Fields | None:
        self._closed.add(event.id)
        for call in calls:
            self._session.journal.note(ToolResult(call, error=reason, failed=True))
        return protocol.permission(event.agent, "deny", reason)

    def _replacement(self, event: HookEvent, fields: Fields, call: Call) -> Fields | None:
        """The reply that has the agent make a rewritten call, if it would make exactly the one that was judged."""
        if not re.fullmatch(self._program.rewritable_tools, str(fields.get("tool_name"))):
            return None
        updated = dict(call.input)
        if call.tool == "Bash" and isinstance(command := updated.get("command"), str):
            updated["command"] = command.removeprefix(_cd(self._folder(event)))  # The agent is there already.
        try:
            rewritten = protocol.read_event(event.agent, fields | {"tool_input": updated})
        except ProtocolError:
            return None
        if self._calls(rewritten) != [call]:
            return None
        for key in ("command", *PATH_KEYS):
            if isinstance(value := updated.get(key), str):
                updated[key] = self._session.sandbox.inward(value)
        said = {"hookEventName": event.name, "permissionDecision": "allow", "updatedInput": updated}
        return {"hookSpecificOutput": said}

    async def _after(self, event: HookEvent) -> Fields | None:
        session = self._session
        undone = (await session.sandbox.tidy()).strip()
        remarks = [*self._contexts.pop(event.id, ()), undone]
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
        """An event's calls, as if made from the project's top folder, where the guard takes every call to start."""
        folder = self._folder(event)

        def placed(tool: str, given: Fields) -> Fields:
            if tool == "Bash":
                return given | {"command": _cd(folder) + str(given.get("command", ""))}
            if not folder:
                return given
            paths = {key: path for key in PATH_KEYS if isinstance(path := given.get(key), str)}
            return given | {key: f"{folder}/{path}" for key, path in paths.items() if not path.startswith(("/", "~"))}

        return [Call(tool, placed(tool, given), event.id) for tool, given in event.calls]

    def _folder(self, event: HookEvent) -> str:
        """The folder in which an event's calls start. Empty for the project's top folder."""
        project = self._session.sandbox.workspace.path
        folder = os.path.normpath(project / event.cwd)
        return "" if folder == str(project) else folder


def _cd(folder: str) -> str:
    return f"cd {shlex.quote(folder)} && " if folder else ""


def _rewritten(call: Call) -> str:
    """What a model is told when its agent can't be handed a hook's rewritten call."""
    return f"Not run: a hook has changed this call. Make it again, as: {call.tool} {json.dumps(call.input)}"
