"""HTTP to a provider, with every way that it can fail as a FailedCallError."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp

from snaffle.models.failures import FailedCallError, read_failure

SILENCE_SECONDS = 600


def open_session(*, own_server: bool = False) -> aiohttp.ClientSession:
    """An HTTP session. A server of snaffle's own needs no proxy, and may think in silence for as long as it likes."""
    timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=None if own_server else SILENCE_SECONDS)
    return aiohttp.ClientSession(timeout=timeout, trust_env=not own_server)


async def post(
    session: aiohttp.ClientSession, url: str, headers: Mapping[str, str], body: Mapping[str, Any]
) -> aiohttp.ClientResponse:
    """An answer with status 200, whose body is still to be read with `chunks`."""
    with _failing(url):
        headers = {**headers, "content-type": "application/json"}
        response = await session.post(url, headers=headers, data=json.dumps(body), allow_redirects=False)
        if response.status == 200:
            return response
        async with response:
            text, retry_after = await response.text(errors="replace"), None
    with suppress(KeyError, ValueError):
        retry_after = float(response.headers["Retry-After"])
    raise read_failure(response.status, text, retry_after)


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """The body as it comes. One that breaks off just ends, and its reader finds it incomplete."""
    async with response:
        with suppress(aiohttp.ClientError, TimeoutError):
            async for chunk in response.content.iter_any():
                yield chunk


@contextmanager
def _failing(url: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientConnectorError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
        raise FailedCallError("unreachable", f"{url} can't be reached") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise FailedCallError("down", str(error) or "it timed out") from error
