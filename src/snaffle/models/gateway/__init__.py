"""An outside agent's only way to a model, and the three API dialects that it speaks."""

from snaffle.models.gateway.chat import Chat
from snaffle.models.gateway.dialect import Dialect
from snaffle.models.gateway.messages import Messages
from snaffle.models.gateway.responses import Responses

MESSAGES, RESPONSES, CHAT = Messages(), Responses(), Chat()
DIALECTS: dict[str, Dialect] = {dialect.path: dialect for dialect in (MESSAGES, RESPONSES, CHAT)}
"""The dialects, by the path that each is served at."""
HOOK_PATH = "/hook"

__all__ = ["CHAT", "DIALECTS", "HOOK_PATH", "MESSAGES", "RESPONSES", "Dialect"]
