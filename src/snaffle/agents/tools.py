"""The agent's tools. Every call passes the guard, and then runs in the sandbox."""

import shlex
from bisect import bisect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from itertools import accumulate
from pathlib import Path, PurePosixPath

from snaffle.agents.editing import edited
from snaffle.agents.mcp import Servers
from snaffle.agents.memory_tools import MemoryFiles
from snaffle.agents.nested_instructions import NestedInstructions
from snaffle.agents.result_check import watched
from snaffle.agents.session import PAGES, Outcome, Session
from snaffle.agents.subagent_limits import guard_for, is_granted
from snaffle.agents.tool_specs import DETAILS, SPECS, TYPES
from snaffle.harness import Subagent
from snaffle.models import ToolSpec
from snaffle.models.model import UNREADABLE_ARGUMENTS
from snaffle.text import counted
from snaffle.trace import Call, ToolResult
from snaffle.verdict import Verdict

MCP = "mcp__"
READ_ON = ". Read on with offset.]"
LONGEST_COMMAND = 1800
"""The seconds that a model may ask for, unless the user has set sandbox.seconds."""


def denial(verdict: Verdict) -> str:
    """What a model is told of a call that the guard stopped."""
    nobody = " This needs a person's approval, and nobody is here to give it." if verdict.action == "ask" else ""
    return f"Denied: {verdict.reason}{nobody}"


class Toolbox:
    def __init__(
        self,
        session: Session,
        subagent: Subagent | None,
        servers: Servers,
        delegate: Callable[[Subagent, str], Awaitable[Outcome]],
    ) -> None:
        harness = session.harness
        self._session = session
        self._sandbox = session.sandbox
        self._servers = servers
        self._delegate = delegate
        self._nested = NestedInstructions(harness)
        self._subagent, self._guard = subagent, guard_for(session, subagent)
        self.memory = MemoryFiles.of(session, subagent)
        absent = {"Skill": not harness.skills, "Agent": subagent or not harness.subagents}
        self.names: dict[str, ToolSpec] = {}
        self._has_jobs = False
        limits = harness.settings.sandbox
        self._longest = limits.seconds if "seconds" in limits.model_fields_set else LONGEST_COMMAND
        self._offer(self._detailed(spec) for spec in SPECS if not absent.get(spec.name))

    @property
    def specs(self) -> list[ToolSpec]:
        return list(self.names.values())

    async def connect(self) -> None:
        self._offer(await self._servers.specs())

    async def call(self, call: Call, *, whole: bool = False) -> ToolResult:
        """Guard a call, make it, and return what the model is to see. With `whole`, long output is not cut."""
        session, memory, asked = self._session, self.memory, call
        call = replace(call, input={name: _whole_number(value) for name, value in call.input.items()})
        if mistake := self._mistake(call):
            return self.refuse(call, mistake)
        call = memory.resolve(call) if memory else call
        served = memory.as_served(call) if memory else None
        before = await self._guard.before_call(served or call)
        if before.verdict.action != "allow":
            return self.refuse(asked, denial(before.verdict))
        if not served:
            call = before.call
            if mistake := self._mistake(call):
                return self.refuse(asked, f"A hook rewrote the call wrongly. {mistake}")
        self._has_jobs |= call.tool == "Bash" and bool(call.input.get("run_in_background"))
        if call.tool == "Agent":
            result = await watched(session, session.journal.note(await self._agent(call)))
        elif call.tool.startswith(MCP):
            result = await watched(session, await session.journal.step(ToolResult, lambda: self._servers.call(call)))
        else:
            execute = memory.execute if memory and served else self._execute
            result = await session.journal.step(ToolResult, lambda: execute(call))
        remarks = [before.context, *await self._guard.after_call(replace(result, call=served or call))]
        if not served:
            remarks += self._nested.due(result)
        if memory:
            remarks += await memory.hints(result)
        output = result.output if whole or call.tool in ("Skill", "Read") else await self._paged(result.output)
        error = "\n".join(filter(None, [await self._paged(result.error), *remarks]))
        return replace(result, call=asked, output=output, error=error)

    def refuse(self, call: Call, reason: str) -> ToolResult:
        return self._session.journal.note(ToolResult(call, error=reason.strip(), failed=True))

    def waits(self, call: Call) -> bool:
        """Whether a call waits for a background job, which may rightly look the same many times."""
        return self._has_jobs and call.tool == "Bash" and "sleep " in str(call.input.get("command"))

    def _detailed(self, spec: ToolSpec) -> ToolSpec:
        if not self._session.model.profile.takes_advice:
            return spec
        usual = self._session.harness.settings.sandbox.seconds
        details = DETAILS.get(spec.name, "").format(usual=usual, longest=self._longest)
        return replace(spec, description=f"{spec.description} {details}".strip())

    def _offer(self, specs: Iterable[ToolSpec]) -> None:
        descriptions = self._session.harness.settings.tools.descriptions
        for spec in specs:
            if is_granted(self._subagent, spec.name):
                self.names[spec.name] = replace(spec, description=descriptions.get(spec.name, spec.description))

    def _mistake(self, call: Call) -> str:
        if call.tool not in self.names:
            return f"There is no tool {call.tool}. Use one of {', '.join(self.names)}."
        shape = self.names[call.tool].parameters
        if call.input.keys() == {UNREADABLE_ARGUMENTS} and UNREADABLE_ARGUMENTS not in shape.get("properties", ()):
            return f"The arguments of {call.tool} are not a valid JSON object. Make the call again."
        if call.tool.startswith(MCP):  # A server checks its own arguments, against a schema that can say far more.
            return ""
        for name, kind in shape["properties"].items():
            value = call.input.get(name)
            if TYPES.get(type(value)) != kind["type"] and (value is not None or name in shape["required"]):
                return f"{call.tool} needs {name}, as a JSON {kind['type']}."
        return ""

    async def _paged(self, text: str) -> str:
        """The text, cut to the model's room.

        All of it then goes to a file, which the model can read a page at a time.
        """
        if len(text) <= self._session.room:
            return text
        content = text.encode(errors="replace")
        path = f"{PAGES}/{sha256(content).hexdigest()[:8]}.txt"
        with suppress(OSError):
            await self._sandbox.write(path, content)
        return f"{self._session.clip(text)}\n[All of it is in {path}. Use Read with offset, or Grep.]"

    async def _execute(self, call: Call) -> ToolResult:
        known = self.names[call.tool].parameters["properties"]
        arguments = {name: value for name, value in call.input.items() if name in known and value is not None}
        try:
            if call.tool == "Bash":
                return await self._bash(call)
            output = await getattr(self, f"_{call.tool.lower()}")(**arguments)
            return ToolResult(call, output, cut=len(output) > self._session.room or output.endswith(READ_ON))
        except (OSError, ValueError) as error:
            return ToolResult(call, error=str(error), failed=True)

    async def _bash(self, call: Call) -> ToolResult:
        command, timeout = call.input["command"], call.input.get("timeout") or 0
        if call.input.get("run_in_background"):
            command = _in_background(command, f"{PAGES}/job-{len(self._session.journal.events)}.log")
        result = await self._sandbox.run(command, seconds=min(timeout, self._longest) if timeout > 0 else None)
        remarks = [result.stderr.rstrip("\n")]
        if result.truncated:
            remarks.append("The output passed the limit and was cut.")
        if result.timed_out:
            remarks.append("The command timed out. Give it a longer timeout, or run it in the background.")
        elif result.status:
            remarks.append(f"Exit status {result.status}")
        return ToolResult(call, result.stdout, "\n".join(filter(None, remarks)), result.timed_out or result.status != 0)

    async def _read(self, file_path: str, offset: int = 1, limit: int = 2000) -> str:
        content = await self._sandbox.read(file_path)
        if b"\0" in content[:8192]:
            raise ValueError(f"{file_path} is not text. It has {len(content):,} bytes; look into it with a command.")
        # Lines end where grep and compilers say that they do, and not at a form feed.
        lines = [line.decode(errors="replace") for line in content.splitlines(keepends=True)]
        start = max(offset - 1, 0)
        if start and start >= len(lines):
            raise ValueError(f"{file_path} has only {counted(len(lines), 'line')}.")
        wanted = [self._session.clip(line) for line in lines[start : start + max(limit, 1)]]
        fitting = bisect(list(accumulate(map(len, wanted))), self._session.room) or 1
        page, end = "".join(wanted[:fitting]), start + fitting
        return page if end >= len(lines) else f"{page}[Lines {start + 1} to {end} of {len(lines)}{READ_ON}"

    async def _write(self, file_path: str, content: str) -> str:
        await self._sandbox.write(file_path, content.encode())
        return f"Wrote {file_path}."

    async def _edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        content = await self._sandbox.read(file_path)
        await self._sandbox.write(file_path, edited(content, file_path, old_string, new_string, replace_all))
        return f"Edited {file_path}."

    async def _grep(self, pattern: str, path: str = ".", glob: str = "") -> str:
        found = await self._sandbox.grep(pattern, path)
        if glob:
            files = set(await self._sandbox.glob(glob if "/" in glob else f"**/{glob}", path)) | {path}
            found = [line for line in found if line.partition(":")[0] in files or line.startswith("[more ")]
        return "\n".join(found)

    async def _glob(self, pattern: str, path: str = ".") -> str:
        return "\n".join(await self._sandbox.glob(pattern, path))

    async def _skill(self, skill: str) -> str:
        skills = {each.name: each for each in self._session.harness.skills}
        if skill not in skills:
            raise ValueError(f"There is no skill {skill}. Use one of {', '.join(skills)}.")
        folder = Path(PurePosixPath(skills[skill].path).parent).expanduser()
        return f"{skills[skill].body}\n\nThis skill's files are in {folder}."

    async def _agent(self, call: Call) -> ToolResult:
        subagents = {each.name: each for each in self._session.harness.subagents}
        if (name := call.input["subagent_type"]) not in subagents:
            return ToolResult(call, error=f"There is no sub-agent {name}. Use {', '.join(subagents)}.", failed=True)
        outcome = await self._delegate(subagents[name], call.input["prompt"])
        return ToolResult(call, outcome.output, outcome.problem, bool(outcome.problem))


def _whole_number(value: object) -> object:
    """30 for 30.0, which is how Gemini sends an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _in_background(command: str, log: str) -> str:
    """A line that starts the command in a process group of its own. The log ends with its exit status."""
    job = f'bash -c {shlex.quote(command)}; echo "[The job ended with status $?]"'
    said = f"Started as process $!. Its output goes to {log}. To stop it: kill -- -$!"
    return f'mkdir -p {PAGES}; set -m; ({job}) </dev/null >{log} 2>&1 & echo "{said}"'
