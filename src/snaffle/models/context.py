"""The real context of a self-hosted model, which is often far smaller than its weights allow."""

import json
import logging
import re
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from snaffle.models.endpoint import Endpoint

log = logging.getLogger(__name__)

ASK_SECONDS, LOAD_SECONDS = 5, 300
OLLAMA_DEFAULT = 4096
CRAMPED = 16_000
# vLLM and SGLang; OpenRouter and Together; Groq; LiteLLM.
LISTED_AS = ("max_model_len", "context_length", "context_window", "max_input_tokens")


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, which would carry the key to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def served_context(endpoint: Endpoint, ollama: bool) -> int | None:
    """The tokens that the server takes in one conversation, or None if it does not say."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # Any server may answer, with anything.
        if ollama:
            return _of_ollama(endpoint)
        listed = _ask(endpoint, f"{endpoint.base.rstrip('/')}/models").get("data") or []
        # llama.cpp serves its one model under any name.
        named = listed if len(listed) == 1 else [each for each in listed if each["id"] in _names(endpoint)]
        entry = named[0] if named else {}
        if size := next(filter(None, map(entry.get, LISTED_AS)), None):
            return int(size)
        if entry.get("owned_by") == "llamacpp":
            return int(_ask(endpoint, f"{_root(endpoint)}/props")["default_generation_settings"]["n_ctx"]) or None
        if entry:
            return _of_lm_studio(endpoint) or _of_ollama(endpoint)
    return None


def _of_lm_studio(endpoint: Endpoint) -> int | None:
    about = _ask(endpoint, f"{_root(endpoint)}/api/v0/models/{endpoint.model}")
    return int(about.get("loaded_context_length", 0)) or None


def _of_ollama(endpoint: Endpoint) -> int | None:
    """The context that Ollama chose when it loaded the model. It cuts a longer prompt without a word."""
    root, model = _root(endpoint), {"model": endpoint.model}

    def loaded() -> int:
        running = _ask(endpoint, f"{root}/api/ps").get("models") or []
        return sum(each.get("context_length", 0) for each in running if each["name"] in _names(endpoint))

    if not (size := loaded()):
        if not (shown := _ask(endpoint, f"{root}/api/show", model)):
            return None
        if shown.get("remote_host") or endpoint.model.endswith("cloud"):
            return next((size for key, size in shown["model_info"].items() if key.endswith(".context_length")), None)
        _ask(
            endpoint, f"{root}/api/generate", model | {"stream": False}, LOAD_SECONDS
        )  # With no prompt, it only loads.
        chosen = re.search(r"num_ctx\s+(\d+)", shown.get("parameters", ""))
        size = loaded() or (int(chosen[1]) if chosen else OLLAMA_DEFAULT)
    if size < CRAMPED:
        fix = "To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH=32768."
        log.warning("Warning: Ollama gives %s a context of only %s tokens. %s", endpoint.model, f"{size:,}", fix)
    return size


def _names(endpoint: Endpoint) -> tuple[str, str]:
    return endpoint.model, f"{endpoint.model}:latest"


def _root(endpoint: Endpoint) -> str:
    return endpoint.base.rstrip("/").removesuffix("/v1")


def _ask(endpoint: Endpoint, url: str, body: dict[str, Any] | None = None, seconds: float = ASK_SECONDS) -> Any:
    """The server's JSON, or nothing. The first real call reports a server that can't be reached."""
    headers = endpoint.headers | {"content-type": "application/json"}
    try:
        request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers)
        with urllib.request.build_opener(_NoRedirect).open(request, timeout=seconds) as answer:
            return json.load(answer)
    except (OSError, ValueError, HTTPException):
        return {}
