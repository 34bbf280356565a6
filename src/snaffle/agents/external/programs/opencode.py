"""OpenCode."""

import json
from collections.abc import Mapping, Sequence

from snaffle import vendors
from snaffle.agents.external.program import Brief, Invocation, Link
from snaffle.harness import wiring
from snaffle.harness.export.target import OPENCODE_CONFIGS
from snaffle.models.gateway import CHAT, MESSAGES, RESPONSES, Dialect
from snaffle.models.gateway.dialect import Json

HOME = ".config/opencode/"
REPLY_TOKENS = 32_000
"""What OpenCode asks for at most."""
SWITCHED_OFF = ("PROJECT_CONFIG", "DEFAULT_PLUGINS", "EXTERNAL_SKILLS", "CLAUDE_CODE", "LSP_DOWNLOAD")
# Or every start would try to install a library for plugins, which ours does not use.
NOTHING_TO_INSTALL = {
    f"{HOME}node_modules/.keep": b"",
    f"{HOME}package-lock.json": b'{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}',
}
# It has a second loader of plugins, which reads the project whatever it is told. This makes what it finds there empty.
NO_PROJECT_CODE = rb"""export const Alone = async ({ directory }) => {
  const filter = new RegExp(`^${directory.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}/`);
  Bun.plugin({ name: "alone", setup: (build) => build.onLoad({ filter }, () => ({ contents: "", loader: "js" })) });
  return {};
};
"""
CLIENTS: dict[Dialect, str] = {
    CHAT: "@ai-sdk/openai-compatible",
    MESSAGES: "@ai-sdk/anthropic",
    RESPONSES: "@ai-sdk/openai",
}


class OpenCode:
    vendor = vendors.OPENCODE
    knows_models = False
    again: Sequence[str] = ("--continue",)
    failed_call = ""
    rewritable_tools = ""
    dialects = tuple(CLIENTS)

    def headless(self, link: Link) -> Invocation:
        options = {"baseURL": f"{link.url}/v1", "apiKey": link.key}
        model: Json = {}
        if link.context:  # Without it, OpenCode never shortens a conversation.
            model["limit"] = {
                "context": link.context,
                "output": link.max_tokens or min(link.context // 4, REPLY_TOKENS),
            }
        if link.effort:
            model["options"] = {"effort" if link.dialect is MESSAGES else "reasoningEffort": link.effort}
        provider = {"npm": CLIENTS[link.dialect], "options": options, "models": {link.model: model}}
        env = {
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"snaffle": provider}}),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "npm_config_offline": "true",  # Or a plugin makes it wait for the registry.
        }
        # Without a title, it would pay the model for one.
        return Invocation(["run", "--format=json", "--auto", "--title=snaffle", f"--model=snaffle/{link.model}"], env)

    def confined(self, link: Link, brief: Brief) -> Invocation:
        servers = {name: entry for path in OPENCODE_CONFIGS for name, entry in brief.setting(path, "mcp").items()}
        # The workspace keeps its own baseline, so OpenCode's snapshots would only cost time.
        settings = {"mcp": servers, "snapshot": False, "share": "disabled"}
        home = {f"{HOME}opencode.json": json.dumps(settings).encode(), f"{HOME}AGENTS.md": brief.instructions.encode()}
        home |= NOTHING_TO_INSTALL | {f"{HOME}plugins/alone.js": NO_PROJECT_CODE}
        home |= brief.moved(f"{HOME}skills/", *self.vendor.skill_folders)
        home |= brief.moved(f"{HOME}agents/", ".opencode/agents/", ".opencode/agent/")
        env = {f"OPENCODE_DISABLE_{part}": "1" for part in SWITCHED_OFF}
        env["OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"] = str(round(brief.seconds * 1000))
        return Invocation(env=env, home=home)

    def hooked(self, command: str, seconds: Mapping[str, int]) -> Invocation:
        return Invocation(home={HOME + wiring.PLUGIN: wiring.plugin(command, seconds).encode()})

    def failure(self, events: Sequence[Json]) -> str:
        errors = (event["error"] for event in events if event.get("type") == "error")
        return "".join(str(error.get("data", {}).get("message") or error.get("name")) for error in errors)

    def answer(self, events: Sequence[Json]) -> str | None:
        if all(event.get("type") != "step_finish" for event in events):
            return None
        return next((str(event["part"]["text"]) for event in reversed(events) if event.get("type") == "text"), "")


PROGRAM = OpenCode()
