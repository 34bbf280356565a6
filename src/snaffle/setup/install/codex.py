"""Codex's two steps of trust, which it keeps in the user's own `config.toml`: the project, and each hook."""

import asyncio
import json
import os
import shlex
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from snaffle.harness import wiring
from snaffle.harness.formats.tables import TomlFile
from snaffle.setup.install.ledger import content_of

KEY = "codex-trust"
SECONDS = 120
OFFLINE = {"features": {"plugins": False}, "analytics": {"enabled": False}}


def config_file() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"


def hooks_file() -> Path:
    return config_file().with_name("hooks.json")


def read_config(content: bytes | None) -> TomlFile:
    return TomlFile(str(config_file()), content or b"")


def in_bare_worktrees(hook: str) -> str:
    """A command for the user's own hooks. It starts the hook in a linked worktree of a project that is wired.

    Codex reads the main worktree's hooks only where the linked one has a `.codex` folder too.
    """
    script = (
        'top=$(git rev-parse --show-toplevel 2>/dev/null) && test -f "$top/.git" || exit 0; '
        "main=$(git rev-parse --path-format=absolute --git-common-dir)/..; "
        'for at in "$(git rev-parse --show-prefix)" ""; '
        f'do grep -qs {wiring.NAME} "$main/$at.codex/hooks.json" || continue; '
        f'test -d "$top/$at.codex" || exec {hook} --project "$top/$at"; break; done'
    )
    return shlex.join(["sh", "-c", script])


@dataclass(frozen=True)
class CodexTrust:
    """The addition to Codex's config that trusts a project and snaffle's hooks."""

    project: Path | None
    """None for the hooks among the user's own, which need no trust in a project."""
    hashes: Mapping[str, str]
    """The hash of each of snaffle's hooks, by Codex's key for it."""

    @property
    def file(self) -> Path:
        return config_file()

    def is_given(self) -> bool:
        content = content_of(self.file)
        return self.added(content) == content

    def added(self, content: bytes | None) -> bytes:
        config = read_config(content)
        wanted = {("hooks", "state", key, "trusted_hash"): value for key, value in self.hashes.items()}
        for trail, value in (dict.fromkeys(self._project, "trusted") | wanted).items():
            if config.get(trail) != value:
                config.set(trail, value)
        return config.content

    def removed(self, content: bytes, before: bytes | None, after: bytes | None) -> bytes | None:
        if after is None:
            return content
        config, old, new = map(read_config, (content, before, after))
        hooks = [("hooks", "state", key, "trusted_hash") for key in new.get(("hooks", "state")) or ()]
        for trail in (*self._project, *hooks):
            if old.get(trail) == new.get(trail) or new.get(trail) != config.get(trail):
                continue
            if old.get(trail) is not None:
                config.set(trail, old.get(trail))
                continue
            config.remove(trail)
            while (trail := trail[:-1]) and not config.get(trail):
                config.remove(trail)
        return config.content if config.data or before is not None else None

    @property
    def _project(self) -> list[tuple[str, ...]]:
        return [("projects", str(self.project), "trust_level")] if self.project else []


def trust_needed(project: Path, own_hooks: bytes) -> tuple[CodexTrust, CodexTrust] | None:
    """The trust for the project's hooks, and for those in `own_hooks`, the content of the user's own file.

    Only Codex knows how it hashes a hook. It is asked in a scratch home, where it has no account. None if it does not
    say, and then the user must take the steps in Codex itself.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home = Path(scratch).resolve()
        settings = OFFLINE | {"projects": {str(project): {"trust_level": "trusted"}}}
        (home / "config.toml").write_text(tomlkit.dumps(settings))
        (home / "hooks.json").write_bytes(own_hooks)
        try:
            (found,) = asyncio.run(_list_hooks(project, str(home)))["data"]
            ours = (hook for hook in found["hooks"] if wiring.is_ours(hook.get("command") or ""))
            hashes = {hook["key"]: hook["currentHash"] for hook in ours}
        except (OSError, ValueError, LookupError, TypeError):
            return None
    own = moved(hashes, home, hooks_file().parent.resolve())
    of_project = {key: value for key, value in hashes.items() if not key.startswith(f"{home}/")}
    return (CodexTrust(project, of_project), CodexTrust(None, own)) if of_project else None


def moved(by_key: Mapping[str, Any], home: Path, other: Path) -> dict[str, Any]:
    """The entries for the hooks in one of Codex's home folders, under the keys that they have in another."""
    return {key.replace(str(home), str(other), 1): value for key, value in by_key.items() if key.startswith(f"{home}/")}


async def _list_hooks(project: Path, home: str) -> Any:
    env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | {"CODEX_HOME": home}
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    server = await asyncio.create_subprocess_exec(
        "codex", "app-server", cwd=project, env=env, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
    )
    assert server.stdin and server.stdout
    calls = {"initialize": {"clientInfo": {"name": "snaffle", "version": "1"}}, "hooks/list": {"cwds": [str(project)]}}
    try:
        async with asyncio.timeout(SECONDS):
            for method, params in calls.items():
                server.stdin.write(json.dumps({"id": method, "method": method, "params": params}).encode() + b"\n")
                while (reply := json.loads(await server.stdout.readline())).get("id") != method:
                    pass
        return reply["result"]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        await server.wait()
