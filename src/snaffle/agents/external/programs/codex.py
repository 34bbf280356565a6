"""Codex."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import tomlkit

from snaffle import vendors
from snaffle.agents.external.program import Brief, Invocation, Link
from snaffle.harness import wiring
from snaffle.harness.export.target import CODEX_CONFIG
from snaffle.models.gateway import RESPONSES
from snaffle.models.gateway.dialect import Json


class Codex:
    vendor = vendors.CODEX
    knows_models = True
    again: Sequence[str] = ("resume", "--last", "-")
    failed_call = r"(.*\n){0,2}(Process exited with code|Exit code:) [1-9-]|[\w ]*(failed|unsupported)"
    rewritable_tools = "Bash|mcp__.+"
    dialects = (RESPONSES,)

    def headless(self, link: Link) -> Invocation:
        settings: dict[str, object] = {
            "model": link.model,
            "model_provider": "snaffle",
            "model_providers.snaffle": {"name": "snaffle", "base_url": f"{link.url}/v1", "env_key": "GATEWAY_PASS"},
            "allow_login_shell": False,  # It would reset the PATH.
            "web_search": "disabled",
            "features.plugins": False,  # They clone a repository at the start.
            "analytics.enabled": False,
        }
        limits = {"model_context_window": link.context, "model_reasoning_effort": link.effort}
        settings |= {name: value for name, value in limits.items() if value}
        flags = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        return Invocation(["exec", *flags, *_overrides(settings)], {"GATEWAY_PASS": link.key})

    def confined(self, link: Link, brief: Brief) -> Invocation:
        # The project is not trusted, so its own settings, rules and hooks are not read.
        features = {
            "unified_exec_tty": False,  # What is typed into a terminal passes no hook.
            "omit_skill_descriptions": False,
            **dict.fromkeys(("apps", "image_generation", "enable_request_compression"), False),
        }
        settings = {
            "project_doc_max_bytes": 0,
            "features": features,
            "mcp_servers": brief.setting(CODEX_CONFIG, "mcp_servers"),
        }
        home = {CODEX_CONFIG: tomlkit.dumps(settings).encode(), ".codex/AGENTS.md": brief.instructions.encode()}
        # It finds a project's skills, trusted or not, and would list them twice.
        absent = replace(brief, files={path: file for path, file in brief.files.items() if path not in brief.present})
        home |= absent.moved(".codex/skills/", *self.vendor.skill_folders)
        return Invocation(home=home | brief.moved(".codex/agents/", ".codex/agents/"))

    def hooked(self, command: str, seconds: Mapping[str, int]) -> Invocation:
        hooks = {f"hooks.{event}": entry for event, entry in wiring.entries(self.vendor.name, command, seconds).items()}
        return Invocation(["--dangerously-bypass-hook-trust", *_overrides({"features.hooks": True, **hooks})])

    def failure(self, events: Sequence[Json]) -> str:
        return "".join(event["error"]["message"] for event in events if event.get("type") == "turn.failed")

    def answer(self, events: Sequence[Json]) -> str | None:
        if all(event.get("type") != "turn.completed" for event in events):
            return None
        items = (event.get("item", {}) for event in reversed(events))
        return next((str(item["text"]) for item in items if item.get("type") == "agent_message"), "")


def _overrides(settings: Mapping[str, object]) -> list[str]:
    """Settings on the command line, which no file outranks."""
    inline = tomlkit.array()  # Whatever it holds is written on one line.
    inline.extend(settings.values())
    return [f"--config={key}={tomlkit.item(value).as_string()}" for key, value in zip(settings, inline, strict=True)]


PROGRAM = Codex()
