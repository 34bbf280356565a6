"""The memory as an MCP server. What its client has read can't be seen from here, so no write of its is trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from snaffle.errors import InputError, SnaffleError
from snaffle.harness import Harness
from snaffle.memory import form
from snaffle.memory.entry import MOUNT, MemoryEntry
from snaffle.memory.memory import UNCHECKED, Memory
from snaffle.memory.write_policy import Author
from snaffle.oversight import Requester
from snaffle.store import Store
from snaffle.vendors import VENDORS
from snaffle.verdict import Verdict

GUIDE = (
    "This project's memory, shared by its agents. Call recall with the task before you start. "
    "When you learn something lasting that the project's files don't say, write it down."
)
MOST_LISTED = 200
READING = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITING = ToolAnnotations(destructive_hint=False, open_world_hint=False)


def memory_server(store: Store, project: Path, agent: str) -> MCPServer:
    server = MCPServer("snaffle", instructions=GUIDE, version=version("snaffle"), log_level="WARNING")

    @contextmanager
    def opened() -> Iterator[Memory]:
        """The memory for one call. The harness is loaded each time, since it may change during a session."""
        try:
            harness = Harness.load(project)
            if not harness.settings.memory.enabled:
                raise InputError("Memory is turned off in this project's snaffle.toml.")
            yield Memory(store, harness, agent)
        except SnaffleError as error:
            raise ToolError(str(error)) from error

    @server.tool(annotations=READING, structured_output=False)
    def recall(task: str) -> str:
        """Give the checked memories that bear on a task."""
        with opened() as memory:
            return memory.recall(task, how_to_search="use search") or "Nothing is remembered about that."

    @server.tool(annotations=READING, structured_output=False)
    def search(query: str) -> str:
        """Find memories by their words, the best first, unchecked ones too."""
        with opened() as memory:
            found = memory.search(query)
            return _warned("\n".join(map(form.as_item, found)) or "Nothing matches.", found)

    @server.tool("list", annotations=READING, structured_output=False)
    def list_paths(path: str = "") -> str:
        """List the newest memories, or those in one folder: instructions, facts, skills, corrections or episodes."""
        with opened() as memory:
            found = memory.entries(_within(path), MOST_LISTED)
            return _warned("\n".join(each.path for each in found) or "There are none.", found)

    @server.tool(annotations=READING, structured_output=False)
    def read(path: str) -> str:
        """Read one memory, with its source and date."""
        with opened() as memory:
            entry = memory.read(_within(path))
            return _warned(form.as_file(entry), [entry])

    @server.tool(annotations=WRITING, structured_output=False)
    def write(path: str, content: str, context: Context) -> str:
        """Remember one fact as facts/NAME.md, a method as skills/NAME.md (its first line says when to use it), or a
        short-lived note as episodes/NAME.md. instructions/AGENTS.md proposes a new text for that file. No secrets.
        To correct a fact, write to its path, or name it in front matter: `replaces: facts/OLD.md`."""
        with opened() as memory:
            return _told(memory.gate.write(_within(path), content, _author(context, memory)))

    @server.tool(structured_output=False)
    def forget(path: str, context: Context) -> str:
        """Delete a memory for good, with its history."""
        with opened() as memory:
            return _told(memory.gate.forget(_within(path), _author(context, memory)))

    return server


def _author(context: Context, memory: Memory) -> Author:
    client = context.session.client_params
    name = next((agent for agent in VENDORS if client and agent in client.client_info.name.lower()), "an MCP client")
    return Author(name, False, Requester.under(memory.harness, name))


def _within(path: str) -> str:
    return path.removeprefix(f"{MOUNT}/")


def _warned(text: str, entries: list[MemoryEntry]) -> str:
    return text if all(each.checked for each in entries) else f"{UNCHECKED}\n\n{text}"


def _told(verdict: Verdict) -> str:
    if verdict.action == "deny":
        raise ToolError(verdict.reason)
    return verdict.reason
