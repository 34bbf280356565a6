"""The instructions as git had them when a conversation began, and whether its agent read them."""

import re
from bisect import bisect_right
from functools import lru_cache

from snaffle.errors import SandboxError
from snaffle.git import ask, git
from snaffle.harness import Harness
from snaffle.harness.read.codex import DOC_BYTES
from snaffle.learn.conversation import Conversation
from snaffle.learn.edits import CLAUDE_FILES
from snaffle.vendors import VENDORS


class InstructionVersions:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._logs: dict[str, list[tuple[float, str]]] = {}
        self._content = lru_cache(maxsize=32)(self._show)

    def at(self, conversation: Conversation, path: str) -> bytes | None:
        """A file's content when the conversation began, or None. An untracked file counts from its last change."""
        real = self._harness.origin.real(path)
        if not (log := self._log(real)):
            file = (self._harness.root / real) if not real.startswith("~") else self._harness.origin.home / real[2:]
            saved = path in self._harness.files and file.exists() and file.stat().st_mtime <= conversation.started
            return self._harness.files[path] if saved else None
        if re.fullmatch(r"[0-9a-f]{40,64}", conversation.commit) and (
            content := self._content(conversation.commit, real)
        ):
            return content
        known = bisect_right(log, (conversation.started, "g"))
        return self._content(log[known - 1][1], real) if known else None

    def is_tracked(self, path: str) -> bool:
        return bool(self._log(self._harness.origin.real(path)))

    def seen_by(self, conversation: Conversation, path: str) -> bytes | None:
        """The file's text then, if this conversation's agent loaded it at its start."""
        part = next((each for each in self._harness.instructions if each.path == path), None)
        content = self.at(conversation, path)
        if not content or conversation.agent not in VENDORS:
            return content
        if path.startswith("~"):
            return content if conversation.agent in path else None
        loaded = self._loaded(conversation)
        if path in loaded or (part and set(part.copies) & set(loaded)):
            return content[:DOC_BYTES] if conversation.agent == "codex" else content  # Codex cuts it silently.
        if path.startswith(".claude/rules/"):
            return content if conversation.agent == "claude" else None
        imported = conversation.agent == "claude" and any(
            re.search(rb"@(?:\./|\.\./)?" + re.escape(path.encode()), text) for text in loaded.values()
        )
        return content if imported else None

    def offered(self, conversation: Conversation, path: str) -> bool:
        """Whether the conversation's agent had the skill, sub-agent or server that this file holds."""
        vendor = VENDORS.get(conversation.agent)
        if not vendor or not (vendor.reads(path) or path.startswith(vendor.skill_folders)):
            return False
        log = self._log(self._harness.origin.real(path))
        return log[0][0] <= conversation.started if log else self.at(conversation, path) is not None

    def _loaded(self, conversation: Conversation) -> dict[str, bytes]:
        """The instruction files that the agent loaded: those of the first group in which any file existed."""
        claude = (*CLAUDE_FILES, "CLAUDE.local.md")
        groups = {
            "claude": (claude, ("AGENTS.md",)),
            "codex": (("AGENTS.override.md",), ("AGENTS.md",)),
        }.get(conversation.agent, (("AGENTS.md",), ("CLAUDE.md",)))
        for group in groups:
            if found := {path: content for path in group if (content := self.at(conversation, path))}:
                return found
        return {}

    def _log(self, path: str) -> list[tuple[float, str]]:
        """The commits that changed the file on this branch, the oldest first."""
        if path not in self._logs:
            listing = ask(
                self._harness.root, "--literal-pathspecs", "log", "--first-parent", "--format=%ct %H", "--", path
            )
            rows = (line.split() for line in reversed(listing.splitlines()))
            self._logs[path] = sorted(((float(time), commit) for time, commit in rows), key=lambda row: row[0])
        return self._logs[path]

    def _show(self, commit: str, path: str) -> bytes | None:
        try:
            return git(self._harness.root, "cat-file", "blob", f"{commit}:./{path}")
        except SandboxError:
            return None
