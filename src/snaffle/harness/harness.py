"""The `Harness` value. Loading collects files from disk; everything after that happens in memory."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from snaffle.errors import InputError
from snaffle.harness import borrowed, defaults, layout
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
from snaffle.harness.formats.documents import nearest
from snaffle.harness.guards import scripts_run_by
from snaffle.harness.kept import KeptRules
from snaffle.harness.read.claude import read_claude
from snaffle.harness.read.codex import read_codex
from snaffle.harness.read.collect import MAX_FILE_BYTES, Collector
from snaffle.harness.read.instructions import read_instructions, without_copies
from snaffle.harness.read.opencode import read_opencode
from snaffle.harness.read.own import read_own
from snaffle.harness.read.prompts import expand, read_prompts
from snaffle.harness.read.reading import Reading
from snaffle.harness.settings import SensorSettings, Settings
from snaffle.harness.synced import SyncedEntry, SyncRecord
from snaffle.rules import Policy, Rule
from snaffle.rules.built_in import BuiltIn, find_state
from snaffle.secrets import learn_project
from snaffle.verdict import Verdict
from snaffle.workspace.diff import file_diff

Named = TypeVar("Named", Skill, Subagent, Command, McpServer)


@dataclass(frozen=True)
class Origin:
    """What loading learnt about the disk. An edited harness keeps it."""

    root: Path
    home: Path
    links: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    agent: str | None = None
    """The agent that the command line chose over the one in `snaffle.toml`."""
    state: Path | None = None

    def real(self, path: str) -> str:
        """The path with its symbolic links resolved, as git needs it."""
        start = path if self.links else ""
        while start and start not in self.links:
            start = start.rpartition("/")[0]
        return self.links[start] + path.removeprefix(start) if start else path


class File(NamedTuple):
    content: bytes
    mode: str


@dataclass(frozen=True, eq=False, repr=False)
class Harness:
    """All that surrounds the model in one project. It is immutable, and `id` is a hash of its files."""

    origin: Origin
    files: Mapping[str, bytes]
    sources: Mapping[str, bytes]
    """`files`, without the copies and the blocks of text that `snaffle sync` wrote."""
    settings: Settings
    instructions: tuple[Instruction, ...]
    memory: tuple[Memory, ...]
    prompts: tuple[Prompt, ...]
    examples: tuple[Example, ...]
    skills: tuple[Skill, ...]
    subagents: tuple[Subagent, ...]
    commands: tuple[Command, ...]
    scripts: tuple[Script, ...]
    hooks: tuple[Hook, ...]
    idle_hooks: tuple[Hook, ...]
    """Hooks that were read but that snaffle does not run. A warning says why."""
    mcp_servers: tuple[McpServer, ...]
    rules: tuple[Rule, ...]
    added_folders: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def load(cls, path: str | os.PathLike[str] = ".", state: Path | None = None) -> "Harness":
        """Read the harness of a project. `state` is the state folder, if it is not the usual one."""
        root, home = Path(path).resolve(), Path.home().resolve()
        if not root.is_dir():
            raise InputError(f"{path} is not a folder. Name the project's folder.")
        learn_project(root)
        disk = Collector(root, home)
        disk.collect(KeptRules(state or Path(find_state()), root))
        # Only reading shows which other files are referred to, and those may refer to more.
        while True:
            reading = _read(disk.files, Origin(root, home, disk.links))
            if not disk.fetch(reading.wanted):
                break
        return cls._of(disk.files, Origin(root, home, disk.links, tuple(disk.warnings), state=state), reading)

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], root: Path) -> "Harness":
        return cls._of(files, Origin(root, Path.home()))

    @classmethod
    def _of(cls, files: Mapping[str, bytes], origin: Origin, reading: Reading | None = None) -> "Harness":
        reading = reading or _read(files, origin)
        hooks = {(hook.event, hook.matcher, hook.command, str(hook.condition)): hook for hook in reading.hooks}
        return cls(
            origin=origin,
            files=MappingProxyType(dict(sorted(files.items()))),
            sources=MappingProxyType(reading.files),
            settings=reading.settings.model_copy(update={"agent": origin.agent}) if origin.agent else reading.settings,
            instructions=without_copies(reading.instructions.values()),
            memory=tuple(reading.memory),
            prompts=tuple(reading.prompts),
            examples=tuple(reading.examples),
            skills=_one_of_each(reading.skills, reading),
            subagents=_one_of_each(reading.subagents, reading),
            commands=_one_of_each(reading.commands, reading),
            scripts=tuple(reading.scripts),
            hooks=tuple(hooks.values()),
            idle_hooks=tuple(reading.idle_hooks),
            mcp_servers=_one_of_each(reading.mcp_servers, reading),
            rules=tuple(reading.rules),
            added_folders=tuple(reading.added_folders),
            warnings=tuple(dict.fromkeys((*origin.warnings, *reading.warnings))),
        )

    @property
    def root(self) -> Path:
        return self.origin.root

    @property
    def sensors(self) -> tuple[SensorSettings, ...]:
        return self.settings.sensors

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256((self.origin.agent or "").encode())
        for path, content in self.files.items():
            digest.update(b"%b\0%d\0" % (os.fsencode(path), len(content)))
            digest.update(content)
        return digest.hexdigest()

    @cached_property
    def policy(self) -> Policy:
        """The one source of the rules' verdicts, for `explain`, a run, the hook and the SDK alike."""
        return self.policy_for()

    def policy_for(
        self,
        root: Path | None = None,
        write: tuple[str, ...] | None = None,
        more: Iterable[Rule] = (),
        own_tree: bool = True,
    ) -> Policy:
        """The policy in another folder, under another write scope, or with more rules.

        Without `own_tree` the agent does not work on the user's files, so their git state plays no part.
        """
        root, rules = root or self.root, (*self.rules, *more)
        built_in = BuiltIn(
            own_files=defaults.own_files(root, self.origin.home, str(self.origin.state or find_state())),
            added_folders=(*self.added_folders, *defaults.NOTE_FOLDERS),
            lost_work=self.settings.permissions.lost_work if own_tree else "allow",
            own_tree=own_tree,
        )
        rules += defaults.built_in_rules()
        write = self.settings.scope.write if write is None else write
        return Policy(rules, root, self.origin.home, write, self.protected, built_in)

    @cached_property
    def protected(self) -> tuple[str, ...]:
        """What a run must not change: the files and folders that hold its guards, whether or not they exist yet."""
        held = (path for path in self.files if path.startswith(tuple(f"{folder}/" for folder in layout.GUARDS)))
        paths = {*layout.GUARDS, *held, *_guard_scripts((*self.hooks, *self.idle_hooks), self.sensors, self.root)}
        return tuple(sorted(filter(layout.in_project, paths | set(map(self.origin.real, paths)))))

    def decide(self, tool: str, input: Mapping[str, object], cwd: Path | None = None) -> Verdict:
        """The rules' verdict on a call. Relative paths start at `cwd`, by default the project."""
        return self.policy.decide(tool, input, cwd)

    def prompt(self, name: str) -> str:
        """The text of `.snaffle/prompts/NAME.md`."""
        texts = {prompt.name: prompt.text for prompt in self.prompts}
        if name not in texts:
            meant = nearest(name, texts, cutoff=0.6)
            fix = f'Did you mean "{meant}"?' if meant else f"Write it in {layout.PROMPTS}/{name}.md."
            raise InputError(f'The harness of {self.root} has no prompt "{name}". {fix}')
        return texts[name]

    def expand(self, prompt: str) -> str:
        """`/name arguments` as the text of that command or skill. Any other prompt stays as it is."""
        return expand(prompt, self.commands, self.skills)

    def with_agent(self, agent: str | None) -> "Harness":
        """The same files, run by another agent. An edit keeps the choice, and no diff shows it."""
        if agent in (None, self.settings.agent):
            return self
        settings = self.settings.model_copy(update={"agent": agent})
        return replace(self, origin=replace(self.origin, agent=agent), settings=settings)

    def edited(self, changes: Mapping[str, bytes | None]) -> "Harness":
        """The harness with these files of the project written or, for None, deleted."""
        files = dict(self.files)
        for path, content in changes.items():
            real = self.origin.real(path)
            if not layout.in_project(path) or not layout.in_project(real) or ".git" in real.lower().split("/"):
                raise InputError(f"{path}: an edit can change only the project's own files. Use a plain relative path.")
            if len(content or b"") > MAX_FILE_BYTES:
                raise InputError(f"{path}: the file is larger than {MAX_FILE_BYTES >> 20} MiB. Shorten it.")
            if content is not None and any(f.startswith(f"{path}/") or path.startswith(f"{f}/") for f in files):
                raise InputError(f"{path}: the same name would be both a file and a folder. Choose another.")
            # Every name of a linked file changes with it, as it would on disk.
            for name in {path, *(name for name in files if self.origin.real(name) == real)}:
                if content is None:
                    files.pop(name, None)
                else:
                    files[name] = content
        return self._of(files, self.origin)

    def diff(self, other: "Harness") -> str:
        """A patch from this harness to the other, for `git apply` in the project."""
        patches = {}
        for path in filter(layout.in_project, self.files.keys() | other.files.keys()):
            before, after = self.files.get(path), other.files.get(path)
            if before != after:
                # Files carry no mode here. A new script becomes runnable, and a changed one keeps the mode it has.
                mode = "executable" if (before or after or b"").startswith(b"#!") else "file"
                old, new = (None if content is None else File(content, mode) for content in (before, after))
                real = self.origin.real(path)
                patches[real] = file_diff(real, old, new)
        return "".join(patches[path] for path in sorted(patches))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Harness) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Harness {self.id[:12]} of {self.root}>"


def _read(files: Mapping[str, bytes], origin: Origin) -> Reading:
    warnings = []
    try:
        record = SyncRecord.read(files)
    except InputError as error:  # copies then count twice, which loses no rule
        record, warnings = SyncRecord(), [str(error)]
    sources = record.sources(files, origin.real, but=record.edited(files, origin.real))
    reading = read_sources(sources, record.entries, origin.root)
    borrowed.add_borrowed(reading, origin.root, lambda files: read_sources(files, {}, origin.root))
    reading.wanted.update(record.files, record.blocks)
    reading.warnings += warnings
    return reading


def read_sources(files: Mapping[str, bytes], synced: Mapping[str, tuple[SyncedEntry, ...]], root: Path) -> Reading:
    reading = Reading(dict(sorted(files.items())), synced)
    for read in (read_own, read_prompts, read_claude, read_codex, read_opencode, read_instructions):
        read(reading)
    reading.wanted.update(_guard_scripts(reading.hooks, reading.settings.sensors, root))
    return reading


def _guard_scripts(hooks: Iterable[Hook], sensors: Iterable[SensorSettings], root: Path) -> set[str]:
    commands = (*(hook.command for hook in hooks), *(sensor.run for sensor in sensors))
    return {path for command in commands for path in scripts_run_by(command, root)}


def _one_of_each(parts: list[Named], reading: Reading) -> tuple[Named, ...]:
    """The first of each name, the project's before the user's. A loser that differs is reported."""
    chosen: dict[str, Named] = {}
    for part in sorted(parts, key=lambda part: part.path.startswith(layout.USER)):
        first = chosen.setdefault(part.name, part)
        if replace(part, path=first.path) != first:
            reading.warn(part.path, f'"{part.name}" is also defined, differently, in {first.path}, which is used.')
    return tuple(chosen[name] for name in sorted(chosen))
