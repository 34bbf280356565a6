"""What every request passes before any route sees it: its origin, its token, its rate and its size."""

import re
import time
from collections import Counter
from itertools import accumulate
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from snaffle.errors import StoreError
from snaffle.server.tokens import Token, TokenError, Tokens

MIB = 2**20
MAX_BYTES, MAX_REPORT_BYTES = MIB, 8 * MIB
MAX_DEPTH = 64
NOT_BRACKETS = re.compile(rb'"(?>(?:[^"\\]++|\\.)*)"?|[^\[\]{}"]++', re.DOTALL)
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
CHALLENGE = {"WWW-Authenticate": "Bearer"}
NO_TOKEN = 'Send a token as "Authorization: Bearer TOKEN". To make one, run: snaffle serve token add'


class _StopError(Exception):
    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.response = JSONResponse({"detail": detail}, status, headers)


class ApiMiddleware:
    """Admits requests to the API. The token is in a header, not a cookie, so no other site can have it sent."""

    def __init__(self, app: ASGIApp, tokens: Tokens, rate: int) -> None:
        self.app, self.tokens, self.rate = app, tokens, rate
        self._requests: Counter[str] = Counter()
        self._counted_since = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "http" and scope["path"].startswith("/api/"):
            try:
                receive = await self._admit(Request(scope, receive))
            except _StopError as stop:
                return await stop.response(scope, receive, send_with_headers)
            except ClientDisconnect:
                return None
        return await self.app(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> Receive:
        if _is_cross_site(request.headers):
            raise _StopError(403, "The API takes no request from another site's page.")
        request.state.token = token = await self._token(request.headers)
        self._count(token)
        unread = [{"type": "http.request", "body": await _body(request)}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return receive

    async def _token(self, headers: Headers) -> Token:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise _StopError(401, NO_TOKEN, CHALLENGE)
        try:
            return await run_in_threadpool(self.tokens.verify, secret.strip())
        except TokenError as error:
            raise _StopError(401, str(error), CHALLENGE) from None
        except StoreError:
            raise _StopError(503, "The server's database does not answer. Try again later.") from None

    def _count(self, token: Token) -> None:
        if not self._requests or time.monotonic() - self._counted_since > 60:
            self._requests, self._counted_since = Counter(), time.monotonic()
        self._requests[token.id] += 1
        if self._requests[token.id] > self.rate:
            wait = {"Retry-After": str(int(self._counted_since + 61 - time.monotonic()))}
            raise _StopError(429, f"This token is past the limit of {self.rate:,} requests a minute.", wait)


def _is_cross_site(headers: Headers) -> bool:
    """Whether another site's page sent the request. Sec-Fetch-Site stays true behind a proxy that rewrites the host."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    try:
        return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
    except ValueError:
        return True


async def _body(request: Request) -> bytes:
    limit = MAX_REPORT_BYTES if request.scope["path"].endswith("/reports") else MAX_BYTES
    too_large = _StopError(413, f"The body is larger than the limit of {limit // MIB} MiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    if body.count(b"[") + body.count(b"{") > MAX_DEPTH and await run_in_threadpool(_is_too_deep, body):
        raise _StopError(400, f"The body is nested deeper than the limit of {MAX_DEPTH} levels.")
    return bytes(body)


def _is_too_deep(body: bytearray) -> bool:
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in NOT_BRACKETS.sub(b"", body))
    return any(depth > MAX_DEPTH for depth in depths)
