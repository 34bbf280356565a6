"""Where a provider takes requests in the gateway's dialects, and with which key."""

import os
import re
from dataclasses import dataclass, field

MESSAGES_PATH, RESPONSES_PATH, CHAT_PATH = "/v1/messages", "/v1/responses", "/v1/chat/completions"
OLLAMA_URL = "http://localhost:11434/v1"
OPENAI_URL = "https://api.openai.com/v1"
SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"
SUBSCRIBER = "claude"
"""The one agent that a subscription's token is meant for."""
# Chat completions refuse these models, or refuse them tools while they reason.
NEEDS_RESPONSES = re.compile(
    r"(openai/)?(gpt-5\.([4-9]|\d\d)|gpt-[6-9]|(gpt-5|o\d)\S*-(pro|codex|deep-research)|codex-)"
)


@dataclass(frozen=True)
class Endpoint:
    base: str
    """The URL that stands for `/v1`."""
    paths: tuple[str, ...]
    """The paths of the dialects that it speaks, the best first."""
    model: str
    headers: dict[str, str] = field(repr=False)
    subscription: bool = False

    @property
    def is_vendors_model(self) -> bool:
        """Whether the model is Anthropic's or OpenAI's own, even behind a proxy. Any other may be self-hosted."""
        return bool(re.match(r"claude-|gpt-\d|o\d|codex-", self.model))

    def url(self, path: str) -> str:
        return self.base.rstrip("/") + path.removeprefix("/v1")


def endpoint(provider: str, model: str) -> Endpoint | None:
    """A provider's endpoint, or None if it is reached through Pydantic AI alone."""
    given = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    if provider == "anthropic":
        base = given.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com").rstrip("/") + "/v1"
        if key := given.get("ANTHROPIC_API_KEY"):
            return Endpoint(base, (MESSAGES_PATH,), model, {"x-api-key": key})
        return Endpoint(base, (MESSAGES_PATH,), model, _bearer(given.get(SUBSCRIPTION)), subscription=True)
    if provider in ("openai", "openai-chat", "openai-responses"):
        base = given.get("OPENAI_BASE_URL", OPENAI_URL)
        account = {"openai-organization": given.get("OPENAI_ORG_ID"), "openai-project": given.get("OPENAI_PROJECT_ID")}
        headers = _bearer(given.get("OPENAI_API_KEY")) | {name: value for name, value in account.items() if value}
        return Endpoint(base, _openai_paths(provider, model, base), model, headers)
    if provider == "ollama":
        base = given.get("OLLAMA_BASE_URL", OLLAMA_URL).rstrip("/")
        base = base if base.endswith("/v1") else f"{base}/v1"
        return Endpoint(base, (CHAT_PATH,), model, _bearer(given.get("OLLAMA_API_KEY")))
    return None


def _openai_paths(provider: str, model: str, base: str) -> tuple[str, ...]:
    """The dialects that a server speaks. Those other than OpenAI's own share only chat completions."""
    if provider == "openai-chat":
        return (CHAT_PATH,)
    if provider == "openai-responses" or NEEDS_RESPONSES.match(model):
        return (RESPONSES_PATH,)
    return (RESPONSES_PATH, CHAT_PATH) if re.match(r"https://(\w+\.)?api\.openai\.com(/|$)", base) else (CHAT_PATH,)


def _bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}
