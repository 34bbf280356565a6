"""What was sent to a model and what came back, in the forms of OpenAI's, Anthropic's and LangChain's clients."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from snaffle.trace import Call


@dataclass(frozen=True)
class ToolDescription:
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""

    @property
    def argument_names(self) -> list[str] | None:
        """The names of its arguments, or None if it takes any."""
        known = "properties" in self.parameters and not self.parameters.get("additionalProperties")
        return list(self.parameters["properties"]) if known else None

    @property
    def defaults(self) -> dict[str, Any]:
        properties = self.parameters.get("properties", {}).items()
        return {name: each["default"] for name, each in properties if isinstance(each, dict) and "default" in each}


def tools_in(given: Any) -> list[ToolDescription]:
    tools = []
    for each in _listed(given):
        tool = _field(each, "function") or each
        if name := _field(tool, "name"):
            schema = _field(tool, "parameters", "input_schema", "parameters_json_schema", "params_json_schema")
            tools.append(ToolDescription(str(name), str(_field(tool, "description") or ""), dict(schema or {})))
    return tools


def system_prompt(arguments: Mapping[str, Any]) -> str:
    """The system prompt among a client's arguments."""
    messages = (message for value in arguments.values() for message in _listed(value))
    parts = [_field(each, "content") for each in messages if _field(each, "role", "type") in ("system", "developer")]
    parts += [each[1] for each in _listed(arguments.get("input")) if isinstance(each, tuple) and each[0] == "system"]
    return "\n\n".join(filter(None, map(_text, [arguments.get("system"), arguments.get("instructions"), *parts])))


def said_in(reply: Any) -> Any:
    """A reply's text, or the reply itself if its form is not known."""
    message = _message(reply)
    if _has(message, "content") or _has(message, "tool_calls"):
        return _text(_field(message, "content"))
    output = _field(reply, "output")
    return "".join(_text(_field(item, "content")) for item in output) if isinstance(output, list) else reply


def calls_in(reply: Any) -> list[Call]:
    message = _message(reply)
    blocks = [*_listed(_field(message, "content")), *_listed(_field(message, "output"))]
    asked = [each for each in blocks if _field(each, "type") in ("tool_use", "function_call")]
    return as_calls(_listed(_field(message, "tool_calls")) or asked)


def as_calls(items: Iterable[Any]) -> list[Call]:
    calls = []
    for item in items:
        function = _field(item, "function") or item
        arguments = _field(function, "arguments", "args", "input")
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        name, call_id = _field(function, "name", "tool_name"), _field(item, "call_id", "tool_call_id", "id")
        calls.append(Call(str(name or ""), arguments if isinstance(arguments, dict) else {}, str(call_id or "")))
    return calls


def tokens_in(reply: Any) -> tuple[int, int]:
    """The tokens that went in and came out."""
    usage = _field(reply, "usage", "usage_metadata")
    # Anthropic leaves cached tokens out of its input tokens.
    parts = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    sent = _field(usage, "prompt_tokens") or sum(_field(usage, part) or 0 for part in parts)
    return sent, _field(usage, "output_tokens", "completion_tokens") or 0


def model_of(reply: Any) -> str:
    return str(_field(reply, "model") or _field(_field(reply, "response_metadata"), "model_name") or "")


def _message(reply: Any) -> Any:
    choices = _listed(_field(reply, "choices"))
    return _field(choices[0], "message") if choices else reply


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(each if isinstance(each, str) else str(_field(each, "text") or "") for each in _listed(content))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _has(holder: Any, name: str) -> bool:
    return name in holder if isinstance(holder, Mapping) else hasattr(holder, name)


def _field(holder: Any, *names: str) -> Any:
    values = (holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None) for name in names)
    return next(filter(None, values), None)
