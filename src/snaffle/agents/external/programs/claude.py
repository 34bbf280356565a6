"""Claude Code."""

import json
from collections.abc import Mapping, Sequence

from snaffle import vendors
from snaffle.agents.external.program import Brief, Invocation, Link
from snaffle.harness import wiring
from snaffle.models.gateway import MESSAGES
from snaffle.models.gateway.dialect import Json

# Not web search, which runs at the provider, nor what leaves the workspace or outlasts the run.
TOOLS = "Bash,Read,Write,Edit,NotebookEdit,Skill,Agent,WebFetch"
MODELS = ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL")


class Claude:
    vendor = vendors.CLAUDE
    knows_models = True
    again: Sequence[str] = ("--continue",)
    failed_call = ""
    rewritable_tools = ".+"
    dialects = (MESSAGES,)

    def headless(self, link: Link) -> Invocation:
        env = {
            "ANTHROPIC_BASE_URL": link.url,
            "CLAUDE_CODE_OAUTH_TOKEN" if link.subscription else "ANTHROPIC_API_KEY": link.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
            "IS_SANDBOX": "1",  # Or it refuses to run as root.
        }
        limits = {
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": link.context,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": link.context,  # For a model that it knows, from 100,000 up.
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": link.max_tokens,
            "CLAUDE_CODE_EFFORT_LEVEL": "low" if link.effort in ("none", "minimal") else link.effort,
        }
        env |= {name: str(value) for name, value in limits.items() if value}
        events = ("--output-format", "stream-json", "--verbose")
        return Invocation(["-p", *events, "--dangerously-skip-permissions", f"--model={link.model}"], env)

    def confined(self, link: Link, brief: Brief) -> Invocation:
        home = {".claude/CLAUDE.md": brief.instructions.encode()}
        home |= brief.moved(".claude/skills/", ".claude/skills/") | brief.moved(".claude/agents/", ".claude/agents/")
        home[".claude.json"] = json.dumps({"mcpServers": brief.setting(".mcp.json", "mcpServers")}).encode()
        home[".claude/settings.json"] = b'{"skipWebFetchPreflight": true}'  # scope.network decides, not its vendor.
        limit = str(round(brief.seconds * 1000))
        env = {"BASH_DEFAULT_TIMEOUT_MS": limit, "BASH_MAX_TIMEOUT_MS": limit, "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
        return Invocation(["--setting-sources=user", f"--tools={TOOLS}"], env | dict.fromkeys(MODELS, link.model), home)

    def hooked(self, command: str, seconds: Mapping[str, int]) -> Invocation:
        # On the command line, these outrank any file that the agent may write.
        settings = {"hooks": wiring.entries(self.vendor.name, command, seconds), "disableAllHooks": False}
        return Invocation([f"--settings={json.dumps(settings)}"])

    def failure(self, events: Sequence[Json]) -> str:
        return "".join(str(event.get("result") or event.get("errors")) for event in events if event.get("is_error"))

    def answer(self, events: Sequence[Json]) -> str | None:
        return next((str(each.get("result", "")) for each in reversed(events) if each.get("type") == "result"), None)


PROGRAM = Claude()
