"""Posting JSON to a webhook. No error quotes its address, which is its password."""

import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException, InvalidURL
from typing import Any

from snaffle.errors import SnaffleError
from snaffle.telemetry.outbox import RefusedMessageError

TIMEOUT_SECONDS = 10
TEMPORARY = (408, 425, 429)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Follows no redirect, so that a message goes only to the address that the user gave."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(address: str, payload: Mapping[str, Any]) -> None:
    headers = {"Content-Type": "application/json", "User-Agent": "snaffle"}
    try:
        request = urllib.request.Request(address, json.dumps(payload).encode(), headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        kind = SnaffleError if error.code >= 500 or error.code in TEMPORARY else RefusedMessageError
        raise kind(f"it answered with status {error.code}") from None
    except (ValueError, InvalidURL):
        raise RefusedMessageError("its address can't be read") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise SnaffleError(f"it can't be reached ({getattr(cause, 'strerror', '') or type(cause).__name__})") from None
