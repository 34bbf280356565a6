"""Where the transcripts lie, and which of them belong to a project. Nothing here writes."""

import logging
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from snaffle.git import ask
from snaffle.text import storable
from snaffle.transcripts import opencode
from snaffle.transcripts.claude import ClaudeReader
from snaffle.transcripts.codex import CodexReader
from snaffle.transcripts.lines import MALFORMED, Record, records
from snaffle.transcripts.transcript import Transcript

log = logging.getLogger(__name__)

HEAD_LINES = 200
LONGEST_FOLDER_NAME = 200
"""Claude Code shortens a longer one."""


@dataclass(frozen=True)
class Places:
    """The folders in which a project was worked on."""

    roots: tuple[str, ...]
    """The project first, then the same folder in each other worktree."""
    remote: str = ""

    @classmethod
    def of(cls, project: Path) -> "Places":
        below = ask(project, "rev-parse", "--show-prefix")
        trees = re.findall(r"(?m)^worktree (.+)$", ask(project, "worktree", "list", "--porcelain"))
        roots = dict.fromkeys([str(project), *(str(Path(tree, below)) for tree in trees)])
        return cls(tuple(roots), "" if below else ask(project, "config", "remote.origin.url"))

    def root_of(self, folder: str) -> str:
        """The root that holds this folder, or nothing."""
        for name in (folder, os.path.realpath(storable(folder))) if folder else ():
            if found := [root for root in self.roots if f"{name}/".startswith(f"{root.rstrip('/')}/")]:
                return max(found, key=len)
        return ""

    def hold(self, folder: str, remote: str = "") -> bool:
        """Whether a folder is the project's. A removed worktree is still known by its repository's address."""
        return bool(
            self.root_of(folder) or (remote and remote == self.remote and not os.path.lexists(storable(folder)))
        )

    def moved_from(self, folder: str, file: Path) -> bool:
        """Whether Claude Code's file is filed under the project, though it names a folder that is gone."""
        return _folder_name(self.roots[0]) in file.parts and not os.path.lexists(storable(folder))


@dataclass(frozen=True)
class TranscriptSource:
    key: str
    """The file, followed by the session where it holds several."""
    stamp: str
    """It changes whenever the transcript does."""
    modified: float
    read: Callable[[], Transcript | None]
    """None for what belongs to another project, or is no transcript. It may raise OSError."""
    folder: str = ""
    """The folder that the user named, if it was found there."""


def searched() -> dict[str, list[Path]]:
    """The folders in which each agent keeps its transcripts."""
    home = Path.home()
    moved = [Path(each.strip()) for each in os.environ.get("CLAUDE_CONFIG_DIR", "").split(",") if each.strip()]
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    return {
        "Claude Code": [folder / "projects" for folder in moved or [home / ".claude", home / ".config/claude"]],
        "Codex": [codex / "sessions", codex / "archived_sessions"],
        "OpenCode": [Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share").absolute() / "opencode"],
    }


def find_sources(places: Places, folders: Sequence[Path] = ()) -> list[TranscriptSource]:
    """The agents' transcripts and all those in `folders`, the oldest first: an original before one that resumes it."""
    claude, codex, (data,) = searched().values()
    starts = tuple(map(_folder_name, places.roots))
    own = [folder for projects in claude for folder in projects.glob("*") if folder.name.startswith(starts)]
    found = [_line_sources(folder, places) for folder in (*own, *codex)]
    found += [_opencode_sources(list(data.glob("opencode*.db")), [data / "storage"], places)]
    for folder in folders:
        stores = [each.parent for each in folder.rglob("session") if each.with_name("message").is_dir()]
        found += [_line_sources(folder, None), _exports(folder)]
        found += [_opencode_sources(list(folder.rglob("opencode*.db")), stores, None, str(folder))]
    by_key: dict[str, TranscriptSource] = {}
    for source in chain.from_iterable(found):
        by_key.setdefault(source.key, source)
    return sorted(by_key.values(), key=lambda source: (bool(source.folder), source.modified, source.key))


def _folder_name(root: str) -> str:
    """How the name of Claude Code's folder for a project starts."""
    return re.sub(r"[^A-Za-z0-9]", "-", root)[:LONGEST_FOLDER_NAME]


def _files(folder: Path, suffix: str) -> Iterator[tuple[str, str, float]]:
    """Each plain file's path, stamp and time of change."""
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names if name.endswith(suffix)):
            try:
                status = os.stat(path)  # noqa: PTH116 (pathlib would be most of a pass that finds nothing new)
            except OSError:  # A link to nothing, or a transcript that its agent has just deleted.
                continue
            if stat.S_ISREG(status.st_mode):
                yield path, f"{status.st_size} {status.st_mtime_ns}", status.st_mtime


def _line_sources(folder: Path, places: Places | None) -> Iterator[TranscriptSource]:
    for path, stamp, modified in _files(folder, ".jsonl"):
        yield TranscriptSource(path, stamp, modified, partial(_read_lines, path, places), "" if places else str(folder))


def _exports(folder: Path) -> Iterator[TranscriptSource]:
    for path, stamp, modified in _files(folder, ".json"):
        yield TranscriptSource(path, stamp, modified, partial(opencode.read_export, Path(path)), str(folder))


def _read_lines(path: str, places: Places | None) -> Transcript | None:
    """Read a file of JSON lines. Its start names the agent and the folder, so another project's is not read on."""
    lines, head = records(Path(path)), []
    for line in islice(lines, HEAD_LINES):
        head.append(line)
        if line and line.get("type") in ("user", "assistant") and "message" in line:
            cwd = str(line.get("cwd", ""))
            ours = not places or places.hold(cwd) or places.moved_from(cwd, Path(path))
            return ClaudeReader().read(chain(head, lines)) if ours else None
        if line and line.get("type") == "session_meta" and isinstance(meta := line.get("payload"), dict):
            remote = meta["git"].get("repository_url", "") if isinstance(meta.get("git"), dict) else ""
            ours = not places or places.hold(str(meta.get("cwd", "")), remote)
            return CodexReader().read(chain(head, lines)) if ours else None
        if line and line.get("type") == "message" and "role" in line:
            transcript = CodexReader().read(chain(head, lines))
            return transcript if not places or places.hold(transcript.cwd) else None
    return None


def _opencode_sources(
    databases: list[Path], stores: list[Path], places: Places | None, folder: str = ""
) -> Iterator[TranscriptSource]:
    def source(
        file: Path, session: Record, stamp: str, messages: Callable[[], Iterator[opencode.Message]]
    ) -> TranscriptSource:
        folder_then = str(session["directory"])
        return TranscriptSource(
            f"{file}#{session['id']}",
            stamp,
            session["time"]["updated"] / 1000,
            lambda: opencode.read_opencode(session, messages()) if not places or places.hold(folder_then) else None,
            folder,
        )

    for file in databases:
        try:
            for row in opencode.sessions_in_database(file):
                messages = partial(opencode.messages_in_database, file, row["id"])
                yield source(file, row, f"{row['time']['updated']} {row['changed']}", messages)
        except (OSError, *MALFORMED) as error:
            log.warning("Warning: %s is left out, since %s.", file, error)
    for storage in stores:
        for path, stamp, _ in _files(storage / "session", ".json"):
            try:
                messages = partial(opencode.messages_in_storage, storage, Path(path).stem)
                yield source(storage, opencode.read_json(Path(path)) or {}, stamp, messages)
            except (OSError, *MALFORMED):
                log.warning("Warning: %s is left out, since it can't be read.", path)
