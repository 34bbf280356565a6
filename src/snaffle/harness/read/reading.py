"""What the readers of each agent's files share: the files, and the parts found so far."""

from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from snaffle.harness.components import (
    Command,
    Example,
    Hook,
    Instruction,
    McpServer,
    Memory,
    Prompt,
    Script,
    Skill,
    Subagent,
)
from snaffle.harness.formats.documents import Document, nearest, read_json, read_toml
from snaffle.harness.formats.tables import Tables
from snaffle.harness.settings import Settings
from snaffle.harness.synced import SyncedEntry
from snaffle.rules import Rule


@dataclass
class Reading:
    files: Mapping[str, bytes]
    synced: Mapping[str, tuple[SyncedEntry, ...]] = field(default_factory=dict)
    """The entries that `snaffle sync` copied into settings files. They are read at their source."""
    settings: Settings = field(default_factory=Settings)
    instructions: dict[str, Instruction] = field(default_factory=dict)
    memory: list[Memory] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    skills: list[Skill] = field(default_factory=list)
    subagents: list[Subagent] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    scripts: list[Script] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    idle_hooks: list[Hook] = field(default_factory=list)
    mcp_servers: list[McpServer] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    added_folders: list[str] = field(default_factory=list)
    """Folders outside the project that an agent's settings let it write."""
    warnings: list[str] = field(default_factory=list)
    named_instructions: list[str] = field(default_factory=list)
    """Paths and globs that a settings file adds to the instructions."""
    wanted: set[str] = field(default_factory=set)
    """Paths and globs that some file refers to. `Harness.load` fetches them and reads again."""

    def warn(self, where: str, message: str) -> None:
        self.warnings.append(f"{where}: {message}")

    def want(self, path: str) -> bool:
        """Ask for a file to be fetched, and say whether it is here already."""
        self.wanted.add(path)
        return path in self.files

    def under(self, folders: Iterable[str], *suffixes: str) -> Iterator[tuple[str, str]]:
        """Each file's path, and its path from the folder."""
        for folder in folders:
            # The paths are sorted, and "0" is the character after "/".
            for path in self._paths[bisect(self._paths, f"{folder}/") : bisect(self._paths, f"{folder}0")]:
                if path.startswith(f"{folder}/") and path.endswith(suffixes or ""):
                    yield path, path.removeprefix(f"{folder}/")

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.files)

    def text(self, path: str) -> str:
        """A file of prose as text. A bad byte gives a warning, and the rest is kept."""
        text = self.files[path].decode("utf-8-sig", "replace")
        if text.count("\ufffd") > self.files[path].count("\ufffd".encode()) or "\0" in text:
            self.warn(path, "some characters could not be read. Save the file as UTF-8.")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def documents(self, paths: Iterable[str]) -> Iterator[Document]:
        for path in paths:
            if path in self.files:
                document = (read_toml if path.endswith(".toml") else read_json)(path, self.files[path])
                for key in document.repeated:
                    self.warn(document.at(key), f'"{key}" is given twice, and only the last counts. Merge the two.')
                for entry in self.synced.get(path, ()):
                    entry.withdraw(Tables(document.data))
                yield document

    def add_rule(self, action: str, text: str, source: str, exceptions: Iterable[str] = ()) -> None:
        self.add(Rule.parse(action, text, source, exceptions))

    def add(self, rule: Rule) -> None:
        text, source = rule.text, rule.source
        self.rules.append(rule)
        if rule.warning:
            self.warn(source, rule.warning)
        if hidden := next((character for character in text if not character.isprintable() and character > "~"), None):
            self.warn(source, f"{text} holds the invisible character U+{ord(hidden):04X}, so it may never match.")

    def report_unused(
        self, document: Document, keys: Iterable[str], used: Collection[str], harmless: Collection[str] = ()
    ) -> None:
        """Name the keys that snaffle does not act on, but for those that can't change what a run may do."""
        unused = [
            key for key in keys if key not in used and key not in harmless and not key.startswith(("$", "_", "/"))
        ]
        for key in unused[:]:
            if meant := nearest(key, used, cutoff=0.8):
                self.warn(document.at(key), f'"{key}" is not a known key, so it has no effect. Did you mean "{meant}"?')
                unused.remove(key)
        if unused:
            self.warn(document.at(unused[0]), f"kept, but not used by snaffle: {', '.join(unused)}.")
