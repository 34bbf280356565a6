"""Procedural memory: the files that later runs obey, and whether a run may change them unasked."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from snaffle.errors import InputError
from snaffle.harness import Harness, layout
from snaffle.harness.harness import read_sources
from snaffle.harness.read.instructions import matching
from snaffle.memory.entry import mounted
from snaffle.trace import Event, Judgement, Note, ToolResult
from snaffle.workspace.tree import Change

ACTION = "memory(instructions/)"
OTHER_AGENTS = ("GEMINI.md", "copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules")
NAMES = {name.lower() for name in (*layout.INSTRUCTION_NAMES, *layout.AGENT_FOLDERS, ".mcp.json", *OTHER_AGENTS)}
SERVER_TOOLS = "MCP tools"
"""The name of the note that holds what MCP servers say about their tools."""
BRING_NOTHING_IN = ("Write", "Edit", "Skill")


def instruction_files(harness: Harness) -> list[str]:
    paths = (path for each in harness.instructions for path in (each.path, *each.copies))
    return sorted(filter(layout.in_project, {*paths, *(each.path for each in harness.memory)}))


def has_read_untrusted(harness: Harness, trace: Iterable[Event]) -> bool:
    """Whether a run may have read more than its task, its harness and checked memories.

    An external agent always may have, since it reads more than its trace shows.
    """
    return harness.settings.agent != "native" or any(_is_untrusted(harness, event) for event in trace)


def instruction_changes(harness: Harness, changes: Sequence[Change]) -> list[Change]:
    """The changes that a later run would read as part of its harness, through an import or a link too."""
    if not changes:
        return []
    edited = {**harness.sources, **{change.path: change.after.content for change in changes if change.after}}
    wanted = {*harness.files, *read_sources(harness.sources, {}, harness.root).wanted}
    with suppress(InputError):  # Then the file that can't be read is among the changes that wait.
        wanted |= read_sources(edited, {}, harness.root).wanted
    wanted = {name.lower() for path in wanted for name in (path, harness.origin.real(path))}
    linked = tuple(f"{real.lower()}/" for real in harness.origin.links.values())
    named = set(matching(wanted, [change.path.lower() for change in changes]))

    def is_read(change: Change) -> bool:
        path = change.path.lower()
        is_link = change.after and change.after.mode == "link"
        above = is_link and any(each.startswith(f"{path}/") for each in wanted)
        return bool(path in named or NAMES.intersection(path.split("/")) or path.startswith(linked) or above)

    found = list(filter(is_read, changes))
    # What a new link leads to can't be told from the diff, so then a person sees every change.
    return list(changes) if any(each.after and each.after.mode == "link" for each in found) else found


def _is_untrusted(harness: Harness, event: Event) -> bool:
    if isinstance(event, Judgement):  # A hook or a sensor can quote any file.
        return bool(event.context) or event.verdict.action != "allow"
    if isinstance(event, Note):
        return event.name == SERVER_TOOLS
    if not isinstance(event, ToolResult) or event.call.tool in BRING_NOTHING_IN:
        return False
    if harness.settings.memory.enabled and mounted(event.call) is not None:  # What is unchecked comes with a warning.
        return bool(event.error) and not event.failed
    if event.call.tool == "Read":
        texts = (harness.files[path].decode(errors="replace") for path in instruction_files(harness))
        return bool(event.output) and not any(event.output in text for text in texts)
    return True
