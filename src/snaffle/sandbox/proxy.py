"""The one way out of a sandbox: an HTTP proxy that connects only to the hosts in `scope.network`."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import Self
from urllib.parse import urlsplit

from snaffle.errors import InputError

CONNECT_SECONDS = 30
MAX_CONNECTIONS = 256
LOOPBACK = ("localhost", "127.0.0.1", "::1")
LISTEN_HOST = "127.0.0.2"
"""Where snaffle itself listens in a sandbox, which stays direct even if 127.0.0.1 means this machine's servers."""
HOP_HEADERS = ("host:", "connection:", "proxy-connection:", "proxy-authorization:", "keep-alive:")


class HostRefusedError(Exception):
    pass


@dataclass(frozen=True)
class Host:
    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            address = urlsplit(f"//{text}")
            if address.hostname and address.netloc == text and "@" not in text and " " not in text:
                return cls(address.hostname.rstrip("."), address.port)
        raise InputError(
            f'scope.network: "{text}" is not a host. Write example.com, *.example.com or example.com:8443.'
        )

    def names(self, name: str, port: int) -> bool:
        return fnmatchcase(name, self.name) and self.port in (None, port)

    def may_be(self, address: str) -> bool:
        """Whether this host may resolve to an address. A name's owner must not be able to point it at this machine."""
        ip = ipaddress.ip_address(address)
        ip = getattr(ip, "ipv4_mapped", None) or ip
        if ip.is_loopback or ip.is_link_local or ip.is_unspecified:
            return self.name == address or (self.name == "localhost" and ip.is_loopback)
        return ip.is_global or "*" not in self.name


class Proxy:
    def __init__(self, hosts: Iterable[str]) -> None:
        """A host that starts with `!` is refused, whatever else names it."""
        hosts = list(hosts)
        self.hosts = tuple(Host.parse(host) for host in hosts if not host.startswith("!"))
        self._blocked = tuple(Host.parse(host[1:]) for host in hosts if host.startswith("!"))
        self._tasks: set[asyncio.Task[None]] = set()
        self._listener: socket.socket | None = None

    def environment(self, port: int) -> dict[str, str]:
        url = f"http://127.0.0.1:{port}"
        # Unless it is allowed by name, loopback means the sandbox's own servers.
        direct = ",".join(name for name in (*LOOPBACK, LISTEN_HOST) if all(host.name != name for host in self.hosts))
        env = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
        return {**env, **{name.upper(): value for name, value in env.items()}, "NODE_USE_ENV_PROXY": "1"}

    def serve(self, listener: socket.socket) -> None:
        """Take over a listening socket."""
        listener.setblocking(False)
        self._listener = listener
        asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def close(self) -> None:
        if self._listener:
            asyncio.get_running_loop().remove_reader(self._listener)
            self._listener.close()
            self._listener = None
        for task in self._tasks:
            task.cancel()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            client = listener.accept()[0]
            if len(self._tasks) >= MAX_CONNECTIONS:
                client.close()
                return
            task = asyncio.create_task(self._handle(client))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _handle(self, client: socket.socket) -> None:
        with ExitStack() as stack, suppress(OSError, EOFError, asyncio.LimitOverrunError):
            reader, writer = await asyncio.open_connection(sock=client)
            stack.callback(writer.close)
            try:
                name, port, request = _parse(await reader.readuntil(b"\r\n\r\n"))
                far_reader, far_writer = await asyncio.wait_for(self._connect(name, port), CONNECT_SECONDS)
            except ValueError:
                writer.write(_response(HTTPStatus.BAD_REQUEST, "This proxy takes CONNECT and http:// requests."))
            except HostRefusedError as error:
                writer.write(_response(HTTPStatus.FORBIDDEN, str(error)))
            except OSError as error:
                writer.write(_response(HTTPStatus.BAD_GATEWAY, f"The host can't be reached: {error}"))
            else:
                stack.callback(far_writer.close)
                if request:
                    far_writer.write(request)
                else:
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))

    async def _connect(self, name: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if any(host.names(name, port) for host in self._blocked):
            raise HostRefusedError(f"{name} is blocked. Work without it.")
        # Before any look-up, since a DNS query alone can carry data out.
        if not (hosts := [host for host in self.hosts if host.names(name, port)]):
            raise HostRefusedError(
                f"{name}:{port} is not in scope.network. Work without it, or ask the user to add it."
            )
        failure: Exception = HostRefusedError(f"{name} leads to a local address. Name that address in scope.network.")
        for *_, (address, *_) in await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM):
            if any(host.may_be(str(address)) for host in hosts):
                try:
                    return await asyncio.open_connection(str(address), port)
                except OSError as error:
                    failure = error
        raise failure


def _parse(head: bytes) -> tuple[str, int, bytes]:
    """The host, the port, and the request to send there: none for a tunnel."""
    line, *headers = head.decode("latin-1").split("\r\n")[:-2]
    method, target, version = line.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or (method != "CONNECT" and url.scheme != "http"):
        raise ValueError(target)
    name = url.hostname.rstrip(".")
    if method == "CONNECT":
        return name, url.port or 443, b""
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    kept = [header for header in headers if not header.lower().startswith(HOP_HEADERS)]
    lines = [f"{method} {path} {version}", f"Host: {url.netloc.rpartition('@')[2]}", "Connection: close", *kept, "", ""]
    return name, url.port or 80, "\r\n".join(lines).encode("latin-1")


def _response(status: HTTPStatus, reason: str) -> bytes:
    body = f"snaffle: {reason}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except (OSError, RuntimeError):
        writer.close()
