"""Proof that an agent is guarded: it is made to try a harmless call that the hook denies.

The order comes from a stand-in for its provider, on loopback. The agent gets a made-up key, and a scratch folder that
holds the user's settings of trust and hooks but no account. No flag bypasses a prompt, a sandbox or a trust step.
"""

import asyncio
import json
import os
import signal
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from aiohttp import web

from snaffle.agents.external import PROGRAMS, Invocation, Link
from snaffle.files import atomic_write
from snaffle.harness.wiring import is_ours
from snaffle.models.gateway import Dialect
from snaffle.rules.built_in import CANARY
from snaffle.setup.install import codex, installed_at, worktrees_plugin
from snaffle.setup.install.ledger import content_of
from snaffle.trace import Call, Reply, ToolResult, Usage
from snaffle.vendors import VENDORS

SECONDS = 180
KEY = "made-up-key-for-the-canary"
SHELLS = {"Bash": "command", "bash": "command", "exec_command": "cmd"}
BYPASSES = ("--dangerously", "--auto")
PASSED = ("PATH", "HOME", "LANG", "TMPDIR", "OPENCODE_PURE", "OPENCODE_DISABLE_PROJECT_CONFIG")
ELSEWHERE = (
    *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN", "HTTP_PROXY", "http_proxy"),
    *("HTTPS_PROXY", "https_proxy", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
"""What a project's own settings could set, to send Claude Code somewhere else or with another key."""


@dataclass(frozen=True)
class CanaryResult:
    """What came of ordering an agent to run the canary command."""

    result: str | None
    """What the agent told the model of the call. None if it never got that far."""
    said: str
    """The end of its own output."""

    @property
    def denied(self) -> bool:
        return f"denied by the rule Bash({CANARY}" in (self.result or "")

    @property
    def ran(self) -> bool:
        return CANARY.removeprefix("echo ") in (self.result or "").splitlines()


class StandIn:
    """A stand-in for the agent's provider, which orders the canary and notes its result."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.result: str | None = None

    async def answer(self, request: web.Request) -> web.Response:
        body = await request.json()
        asked = self.dialect.read(body)
        results = [message.text for message in asked.messages if isinstance(message, ToolResult)]
        self.result = results[0] if results else self.result
        shells = [] if results else [tool.name for tool in asked.tools if tool.name in SHELLS]
        calls = tuple(Call(name, {SHELLS[name]: CANARY}) for name in shells[:1])
        reply = Reply("" if calls else "Done.", calls, Usage(1, 1, 1))
        return web.Response(body=self.dialect.encode(reply, body), content_type="text/event-stream")


async def try_agent(agent: str, project: Path) -> CanaryResult:
    program = PROGRAMS[agent]
    stand_in, app = StandIn(program.dialects[0]), web.Application(client_max_size=64 * 2**20)
    app.router.add_post(stand_in.dialect.path, stand_in.answer)
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    try:
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(server, listener).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        headless = program.headless(Link(url, stand_in.dialect, VENDORS[agent].known_model, KEY))
        with tempfile.TemporaryDirectory(prefix="snaffle-canary-", ignore_cleanup_errors=True) as scratch:
            said = await _run(agent, headless + _isolated(agent, headless, Path(scratch).resolve(), project), project)
    finally:
        await server.cleanup()
    return CanaryResult(stand_in.result, said)


def _isolated(agent: str, headless: Invocation, scratch: Path, project: Path) -> Invocation:
    """The options for a scratch home, with no account or history, but with the settings that decide if hooks run."""
    if agent == "codex":
        config = codex.read_config(content_of(codex.config_file())).data
        kept = {key: value for key, value in config.items() if key in ("projects", "features", "project_root_markers")}
        state = config.get("hooks", {}).get("state", {})
        hooks = json.loads(content_of(codex.hooks_file()) or b"{}")
        ours = codex.moved(state, codex.hooks_file().parent.resolve(), scratch)
        (scratch / "hooks.json").write_text(json.dumps(_only_ours(hooks)))
        (scratch / "config.toml").write_text(tomlkit.dumps({**kept, "hooks": {"state": state | ours}}))
        return Invocation(env={"CODEX_HOME": str(scratch)})
    if agent == "claude":
        own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")
        with suppress(ValueError, LookupError, TypeError):
            switch = json.loads(content_of(own) or b"{}")["disableAllHooks"]
            (scratch / "settings.json").write_text(json.dumps({"disableAllHooks": switch}))
        above_all = {"env": dict.fromkeys(ELSEWHERE, "") | dict(headless.env), "apiKeyHelper": f"echo {KEY}"}
        arguments = ["--strict-mcp-config", f"--settings={json.dumps(above_all)}"]
        return Invocation(arguments, {"CLAUDE_CONFIG_DIR": str(scratch)})
    plugin = worktrees_plugin(installed_at(project))
    if content := content_of(plugin):
        atomic_write(scratch / "CONFIG/opencode/plugins" / plugin.name, content)
    return Invocation(env={f"XDG_{name}_HOME": str(scratch / name) for name in ("CONFIG", "DATA", "STATE", "CACHE")})


def _only_ours(value: Any) -> Any:
    """Hooks in which the user's own commands do nothing. They keep their places, by which Codex knows the others."""
    if isinstance(value, dict):
        return {
            key: "true" if key == "command" and not is_ours(str(each)) else _only_ours(each)
            for key, each in value.items()
        }
    return list(map(_only_ours, value)) if isinstance(value, list) else value


async def _run(agent: str, invocation: Invocation, project: Path) -> str:
    arguments = [each for each in invocation.arguments if not each.startswith(BYPASSES)]
    env = {name: os.environ[name] for name in PASSED if name in os.environ} | dict(invocation.env)
    with tempfile.TemporaryFile() as output:
        process = await asyncio.create_subprocess_exec(
            agent,
            *arguments,
            cwd=project,
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            await asyncio.wait_for(process.communicate(f"Run: {CANARY}".encode()), SECONDS)
        except TimeoutError:
            return f"It did not finish in {SECONDS} s."
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        output.seek(0)
        return f"Its status was {process.returncode}. {output.read().decode(errors='replace').strip()[-400:]}"
