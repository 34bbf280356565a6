"""Collects a harness's files from the disk. The readers then work in memory."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from snaffle.errors import InputError
from snaffle.harness import borrowed, layout
from snaffle.harness.formats.gitignore import ignore_spec
from snaffle.harness.kept import FIX, KeptRules
from snaffle.harness.read.instructions import glob_regex
from snaffle.secrets import is_secret_file, is_secret_name

MAX_FILE_BYTES = 5 * 2**20
MAX_TOTAL_BYTES = 256 * 2**20
MAX_FILES = 20_000
MAX_FOLDERS = 20_000
NEVER_WALKED = frozenset({".git", ".hg", "node_modules", ".venv", "venv", "__pycache__"})
USER_FOLDERS = tuple(f"{name}/" for name in (*layout.CODEX_AGENTS, *layout.PLUGINS) if name.startswith(layout.USER))
FOLDERS = (
    (layout.TOPICS, (".md", ".mdc")),
    ((*layout.SUBAGENTS, *layout.COMMANDS), (".md",)),
    (layout.CODEX_AGENTS, (".toml",)),
    (layout.CODEX_RULES, (".rules",)),
    ((*layout.PLUGINS, *layout.HOOK_SCRIPTS, layout.OWN), ("",)),
)


class Collector:
    def __init__(self, root: Path, home: Path) -> None:
        self.root, self.home = root, home
        self.files: dict[str, bytes] = {}
        self.links: dict[str, str] = {}
        """Where a file or folder that is reached through a symbolic link really lies."""
        self.warnings: list[str] = []
        self._listing: list[str] = []
        self._tried: set[str] = set()
        self._folders: dict[Path, Path] = {}
        self._bytes = 0

    def collect(self, kept: KeptRules) -> None:
        """Read the files whose places are fixed. Rules come first, so that no limit can crowd them out."""
        for folder in layout.AGENT_FOLDERS:
            self._real(folder)  # noted even when it is empty, for the files that an edit adds
        for name in (*layout.CONFIGS, ".mcp.json"):
            self._add(name, guard=True)
        for name in layout.INSTRUCTIONS:
            self._add(name)
        self._add_claude_servers()
        for folders, suffixes in FOLDERS:
            for folder in folders:
                for name in self._walk(folder):
                    if name.endswith(suffixes):
                        self._add(name, guard=folder in layout.CODEX_RULES)
        for folder in layout.SKILLS:
            self._add_skills(folder)
        self._listing = list(self._project_files())
        for name in self._listing:
            if name.rpartition("/")[2] in layout.INSTRUCTION_NAMES:
                self._add(name)
        self._check_case()
        self._add_from_above()
        self._add_kept(kept)

    def fetch(self, wanted: Iterable[str]) -> bool:
        """Read the paths and globs that other files refer to. Says whether that found anything new."""
        count = len(self.files)
        for name in sorted(set(wanted) - self._tried):
            self._tried.add(name)
            if "*" not in name and "?" not in name:
                self._add(name)
                continue
            folder = name.replace("?", "*").partition("*")[0].rpartition("/")[0]
            for match in filter(glob_regex(name).fullmatch, self._walk(folder) if folder else self._listing):
                self._add(match)
        return len(self.files) > count

    def _path(self, name: str) -> Path:
        if name.startswith(layout.USER):
            return self.home / name.removeprefix(layout.USER)
        return self.root / name.removeprefix(borrowed.ABOVE)

    def _real(self, name: str) -> Path:
        path = self._path(name)
        indirect = os.path.islink(path) or path.name == ".."  # noqa: PTH114 (never raises)
        real = Path(os.path.realpath(path)) if indirect else self._resolved(path)
        if real != path and layout.in_project(name):
            self.links[name] = os.path.relpath(real, self.root)
        return real

    def _resolved(self, path: Path) -> Path:
        """The real path of a file that is no link itself. Each folder is resolved once."""
        if path.parent not in self._folders:
            self._folders[path.parent] = Path(os.path.realpath(path.parent))
        return self._folders[path.parent] / path.name

    def _add(self, name: str, guard: bool = False, within: Path | None = None) -> None:
        if name in self.files or (name.startswith(layout.USER) and self.root == self.home):
            return
        if os.path.lexists(self._path(name)) and (problem := self._read(name, guard, within)):
            if guard and self._path(name).exists():
                raise InputError(f"{name} {problem}. snaffle does not go on without the rules that it may hold.")
            self.warnings.append(f"{name}: this {problem}, so it is left out.")

    def _read(self, name: str, guard: bool, within: Path | None) -> str | None:
        """Read one file, or say why not."""
        real = self._real(name)
        # A cloned repository must not pull a key file into the prompt, through an import or a link.
        inside = real.is_relative_to(self.root) or real.is_relative_to(within or self.root)
        if not (inside or guard or real.suffix in (".md", ".mdc") or name.startswith(USER_FOLDERS)):
            return "lies outside the project and is not Markdown"
        if not guard and is_secret_name(real.name) and is_secret_file(str(real)):
            return "may hold secrets"
        try:
            if not real.exists():
                return "is a link to something that does not exist"
            if not real.is_file():
                return "is not a regular file" if guard else None
            size = real.stat().st_size
            if size > MAX_FILE_BYTES:
                return f"is larger than {MAX_FILE_BYTES >> 20} MiB"
            if len(self.files) >= MAX_FILES or self._bytes + size > MAX_TOTAL_BYTES:
                limit = f"{MAX_FILES:,} files or {MAX_TOTAL_BYTES >> 20} MiB"
                raise InputError(f"{name}: the harness is over {limit}. Move data out of its folders.")
            self.files[name] = real.read_bytes()
        except OSError as error:
            return f"can't be read ({error.strerror})"
        self._bytes += size
        return None

    def _walk(self, folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
        """Every file below one of the harness's own folders, through links but not round a loop of them."""
        path = self._path(folder)
        if not os.path.lexists(path) or (real := self._real(folder)) in above or self.root.is_relative_to(real):
            return
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            self.warnings.append(f"{folder}: this folder can't be read ({error.strerror}), so it is left out.")
            return
        for entry in entries:
            name = f"{folder}/{entry.name}"
            if entry.name in NEVER_WALKED or entry.name == ".DS_Store":
                continue
            if os.path.isdir(entry):  # noqa: PTH112 (never raises)
                yield from self._walk(name, (*above, real))
            elif os.path.exists(entry):  # noqa: PTH110
                yield name
            else:
                self._real(name)  # for a copy that sync may write through it
                self.warnings.append(f"{name}: this is a link to something that does not exist, so it is left out.")

    def _add_skills(self, folder: str) -> None:
        names = [name for name in self._walk(folder) if not name.startswith(f"{folder}/.")]
        skills = {name.removesuffix("/SKILL.md") for name in names if name.endswith("/SKILL.md")}
        homes = {skill: self._real(skill) for skill in skills}
        for name in names:
            owner = name
            while owner and owner not in skills:
                owner = owner.rpartition("/")[0]
            if owner:
                self._add(name, within=homes[owner])
            elif name.lower().endswith("/skill.md") or (name.endswith(".md") and name.rpartition("/")[0] == folder):
                self.warnings.append(f"{name}: this is not a skill, which is a folder that holds a SKILL.md.")

    def _add_claude_servers(self) -> None:
        """Take the MCP servers alone: the rest of that file is account data, and changes with every session."""
        try:
            state = json.loads(self._path(layout.CLAUDE_STATE).read_bytes())
            local = state.get("projects", {}).get(str(self.root), {})
            if servers := state.get("mcpServers", {}) | local.get("mcpServers", {}):
                self.files[layout.CLAUDE_STATE] = json.dumps({"mcpServers": servers}, indent=2).encode()
        except FileNotFoundError:
            pass
        except (OSError, ValueError, AttributeError, TypeError):
            self.warnings.append(f"{layout.CLAUDE_STATE}: this can't be read, so its MCP servers are left out.")

    def _project_files(self) -> Iterator[str]:
        """The files in folders that git does not ignore. An ignored file counts: CLAUDE.local.md usually is one."""
        pending = [("", [("", _ignored(self.root / ".git/info/exclude"))])]
        for count, (folder, ignores) in enumerate(pending):  # grows as it goes, so shallow folders come first
            if count == MAX_FOLDERS:
                self.warnings.append(f"{folder}: no nested instructions were sought past {MAX_FOLDERS:,} folders.")
                return
            _, folders, files = next(os.walk(self.root / folder), ("", [], []))
            if folder and "pyvenv.cfg" in files:
                continue
            if ".gitignore" in files:
                ignores = [(folder, _ignored(self.root / folder / ".gitignore")), *ignores]
            yield from (folder + name for name in sorted(files))
            for name in sorted(set(folders) - NEVER_WALKED - layout.AGENT_FOLDERS - {"~"}):
                child = f"{folder}{name}/"
                verdicts = (spec.check_file(child.removeprefix(base)).include for base, spec in ignores)
                if not next((v for v in verdicts if v is not None), False) and not (self.root / child).is_symlink():
                    pending.append((child, ignores))

    def _check_case(self) -> None:
        known = {name.lower(): name for name in (*layout.CONFIGS, *layout.INSTRUCTIONS, ".mcp.json")}
        folders = (name for name in layout.AGENT_FOLDERS if os.path.isdir(self.root / name))  # noqa: PTH112
        beside = [
            f"{folder}/{name}" for folder in folders for name in next(os.walk(self.root / folder), ("", [], []))[2]
        ]
        for name in (*self._listing, *sorted(beside)):
            if (meant := known.get(name.lower())) and not os.path.lexists(self.root / meant):
                self.warnings.append(f"{name}: this is not read, since letter case counts. Rename it to {meant}.")

    def _add_kept(self, kept: KeptRules) -> None:
        taken = kept.taken_away()
        self.files |= {borrowed.KEPT + name: content for name, content in (kept.of_main_worktree() | taken).items()}
        for name in taken:
            self.warnings.append(f"{name}: this was removed or replaced, as git does, so its last rules hold. {FIX}")

    def _add_from_above(self) -> None:
        """Add the rules and instructions of the folders above a package of a monorepo."""
        for up in borrowed.folders_above(self.root, self.home):
            guards = list(borrowed.rule_files(self.root / up))
            for name in (*guards, *layout.INSTRUCTION_NAMES):
                self._add(borrowed.ABOVE + up + name, guard=name in guards)


def _ignored(path: Path) -> GitIgnoreSpec:
    with suppress(OSError):
        if path.is_file():
            return ignore_spec(path.read_text("utf-8-sig", "replace").splitlines())
    return ignore_spec([])
