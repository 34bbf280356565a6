"""A run's memory: recall for its prompt, files under /memory for its tools, and what it leaves behind."""

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from hashlib import sha256

from snaffle.agents.editing import edited
from snaffle.agents.session import Session
from snaffle.errors import InputError
from snaffle.harness import Subagent
from snaffle.memory import Author, Memory, MemoryEntry, form, procedural, tokenize
from snaffle.memory.entry import MOUNT, SHARED, mounted
from snaffle.memory.episodes import correction_path
from snaffle.memory.memory import UNCHECKED
from snaffle.oversight import Request, WaitingError
from snaffle.trace import Call, Judgement, Note, ToolResult
from snaffle.verdict import Verdict
from snaffle.workspace.diff import file_diff

GUIDE = (
    f"Your memory lies in {MOUNT}, for every file tool but not for Bash. Grep there searches by words. "
    f"When you learn something lasting that the project's files don't say, write it to {MOUNT}/facts/NAME.md, "
    f"one fact a file, or a method to {MOUNT}/skills/NAME.md, whose first line says when to use it."
)
SERVED_AS = {"Read": "read", "Write": "write", "Edit": "write", "Grep": "search", "Glob": "list"}
MOST_LISTED = 1000
MOST_FOUND = 20
MOST_WRITES = 100


class MemoryFiles:
    def __init__(self, session: Session, agent: str) -> None:
        self._session = session
        self._memory = Memory(session.journal.store, session.harness, agent)
        self._writes = 0

    @classmethod
    def of(cls, session: Session, subagent: Subagent | None = None) -> "MemoryFiles | None":
        """The run's memory. A job has none: what one of its runs remembered would change the next."""
        on = session.harness.settings.memory.enabled and session.attended
        return cls(session, subagent.name if subagent else SHARED) if on else None

    async def recall(self, task: str) -> str:
        session = self._session
        settings = session.harness.settings
        # An outside agent manages its own context, and to ask its size is to import the provider's client.
        native = settings.agent == "native"
        small = native and not session.model.profile.takes_advice
        guided = native and settings.tools.action == "calls" and not small

        async def look() -> Note:
            tokens = settings.memory.recall_tokens
            tokens = min(tokens, session.model.context // 10) if native else tokens
            how = f"use Grep on {MOUNT}" if guided else ""
            return Note("recalled", self._memory.recall(task, how_to_search=how, tokens=tokens, episodes=not small))

        recalled = (await session.journal.step(Note, look)).text
        return f"{GUIDE}\n\n{recalled}".strip() if guided else recalled

    async def hints(self, result: ToolResult) -> list[str]:
        """Pointers to a correction, for a command that fails as one did in an earlier run."""
        if result.call.tool != "Bash" or not result.failed or not self._session.model.profile.takes_advice:
            return []

        async def look() -> Note:
            entry = self._memory.repository.get(correction_path(result.text))
            if entry and not entry.checked:
                return Note("recalled", f"An earlier run got past this error. See {MOUNT}/{entry.path} (unchecked).")
            return Note("recalled", f"From memory:\n{entry.text}" if entry else "")

        return [(await self._session.journal.step(Note, look)).text]

    def resolve(self, call: Call) -> Call:
        """Turn a call on an instruction file under /memory into one on the project's file, which its rules cover."""
        folder, _, name = (mounted(call) or "").partition("/")
        if folder == form.INSTRUCTIONS and name and "file_path" in call.input:
            return replace(call, input=call.input | {"file_path": name})
        return call

    def as_served(self, call: Call) -> Call | None:
        """The same call as `snaffle mcp` names it, so that one rule or hook covers every agent."""
        if (path := mounted(call)) is None:
            return None
        rest = {name: value for name, value in call.input.items() if name != "file_path"}
        verb = "forget" if call.tool == "Write" and not rest["content"].strip() else SERVED_AS[call.tool]
        if verb in ("write", "forget"):
            self._writes += 1
        return Call(f"mcp__snaffle__{verb}", rest | {"path": path}, call.id)

    async def execute(self, call: Call) -> ToolResult:
        path, given = mounted(call) or "", call.input
        try:
            if call.tool in ("Write", "Edit"):
                said = self._change(call, path)
                if said.action == "allow":
                    return ToolResult(call, said.reason)
                return ToolResult(call, error=said.reason, failed=said.action == "deny")
            if call.tool == "Read":
                entries = [self._memory.read(path)]
                start = max(given.get("offset") or 1, 1) - 1
                lines = form.as_file(entries[0]).splitlines()[start:][: given.get("limit")]
            elif call.tool == "Glob":
                entries = self._glob(given["pattern"], path)
                lines = [f"{MOUNT}/{each.path}" for each in entries]
            else:
                entries = self._grep(given["pattern"], path)
                lines = [line for each in entries for line in _lines_on(given["pattern"], each)]
        except (InputError, ValueError) as error:
            return ToolResult(call, error=str(error), failed=True)
        return ToolResult(call, "\n".join(lines), "" if all(each.checked for each in entries) else UNCHECKED)

    def _change(self, call: Call, path: str) -> Verdict:
        session, given, gate = self._session, call.input, self._memory.gate
        if self._writes > MOST_WRITES:
            raise InputError(f"A run may change its memory {MOST_WRITES} times. Go on without it.")
        assert session.oversight
        trusted = not procedural.has_read_untrusted(session.harness, session.journal.events)
        author = Author(f"run {session.journal.run[:8]}", trusted, session.oversight.requester, session.journal.run)
        if call.tool == "Write":
            return gate.write(path, given["content"], author) if given["content"].strip() else gate.forget(path, author)
        old = self._memory.read(path)
        text = edited(old.text.encode(), path, given["old_string"], given["new_string"], bool(given.get("replace_all")))
        # The rest of the text is no more trusted than it was.
        return gate.write(path, text.decode(), replace(author, trusted=trusted and old.checked))

    def _glob(self, pattern: str, path: str) -> list[MemoryEntry]:
        pattern = pattern.removeprefix(f"{MOUNT}/") if pattern.startswith("/") else f"{path}/{pattern}".lstrip("/")
        entries = self._memory.entries(pattern.partition("*")[0].rpartition("/")[0], MOST_LISTED)
        return [each for each in entries if fnmatchcase(each.path, pattern.replace("**/", "*"))]

    def _grep(self, pattern: str, path: str) -> list[MemoryEntry]:
        memory, wanted = self._memory, set(tokenize.telling_terms(pattern))
        found = memory.search(pattern, MOST_FOUND * 5) if tokenize.terms(pattern) else memory.entries(path, MOST_FOUND)
        found += [each for each in memory.instructions() if wanted.intersection(tokenize.terms(each.text))]
        return [each for each in found if not path or f"{each.path}/".startswith(f"{path}/")][:MOST_FOUND]


async def settle_instructions(session: Session) -> str:
    """Have a person approve a change to the instructions by a run that has read untrusted content.

    Raises WaitingError until they answer. What they refuse is taken out of the workspace, and the result says so.
    """
    if not session.oversight or not procedural.has_read_untrusted(session.harness, session.journal.events):
        return ""
    verdict = (await session.journal.step(Judgement, partial(_settle, session))).verdict
    return "" if verdict.action == "allow" else verdict.reason


async def _settle(session: Session) -> Judgement:
    oversight, workspace = session.oversight, session.sandbox.workspace
    assert oversight
    if not (changes := procedural.instruction_changes(session.harness, workspace.changes())):
        return Judgement(Verdict("allow", "No instruction changed."))
    diff = "".join(file_diff(each.path, each.before, each.after) for each in changes)
    paths = ", ".join(each.path for each in changes)
    content = {"run": oversight.run, "diff": sha256(diff.encode(errors="replace")).hexdigest()}
    reason = f"The run has read untrusted content, and it changes what later runs obey: {paths}."
    decision = oversight.overseer.submit(
        Request(
            "memory", content, diff.rstrip("\n"), reason, oversight.requester, "high", procedural.ACTION, oversight.run
        )
    )
    if decision.action == "ask":
        raise WaitingError(decision)
    if decision.action == "allow":
        return Judgement(decision)
    workspace.apply({each.path: each.before for each in changes})
    return Judgement(Verdict("degrade", f"The changes to {paths} were left out. {decision.reason}", decision.source))


def _lines_on(pattern: str, entry: MemoryEntry) -> list[str]:
    wanted = set(tokenize.telling_terms(pattern))
    lines = dict(enumerate(entry.text.splitlines(), 1 if entry.folder == form.INSTRUCTIONS else form.HEADER_LINES + 1))
    numbers = [number for number, line in lines.items() if wanted.intersection(tokenize.terms(line))]
    return [f"{MOUNT}/{entry.path}:{number}:{lines[number]}" for number in numbers or list(lines)[:1]]
