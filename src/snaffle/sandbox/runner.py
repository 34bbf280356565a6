"""The one process that lives in a sandbox. It answers each JSON line on its standard input, a socket.

It runs as a script under a bare interpreter, so it imports only the standard library.
"""

# pathlib would slow the start and every search.
# ruff: noqa: PTH101, PTH103, PTH111, PTH112, PTH116, PTH118, PTH120

import binascii
import errno
import json
import os
import re
import select
import signal
import socket
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

CHUNK = 2**16
SKIPPED = {".git", ".venv", "node_modules", ".tox", ".nox"}
SKIPPED |= {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
MAX_LINE = 2000


class Output:
    """Keeps the start and the end of a stream, since a failure is usually told last."""

    def __init__(self, limit: int) -> None:
        self.half, self.head, self.tail, self.size = limit // 2, bytearray(), bytearray(), 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self.half - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[: max(0, len(self.tail) - self.half)]

    def lost(self) -> int:
        return self.size - len(self.head) - len(self.tail)

    def text(self) -> str:
        gap = f"\n[{self.lost()} bytes left out]\n".encode() if self.lost() else b""
        return (self.head + gap + self.tail).decode(errors="replace")


def run(command: str, stdin: str, env: dict[str, str], seconds: float, limit: int) -> dict[str, object]:
    (out, out_end), (err, err_end) = os.pipe(), os.pipe()
    try:
        process = subprocess.Popen(
            ["bash", "-c", command],
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=out_end,
            stderr=err_end,
            env=env,
            start_new_session=True,
        )
    except (OSError, ValueError):
        os.close(out)
        os.close(err)
        raise
    finally:
        os.close(out_end)
        os.close(err_end)
    if stdin:
        background(lambda: feed(process, stdin.encode(errors="replace")))

    # The end of the shell counts, not the end of its output, which a background child may hold open.
    ended = watch(process)
    outputs = {out: Output(limit), err: Output(limit)}
    streams = [out, err]
    deadline = time.monotonic() + seconds
    timed_out = False
    while True:
        ready = select.select([ended, *streams], [], [], max(0, deadline - time.monotonic()))[0]
        if ended in ready:
            break
        if timed_out := time.monotonic() >= deadline:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            break
        for stream in ready:
            if data := os.read(stream, CHUNK):
                outputs[stream].add(data)
            else:
                streams.remove(stream)
    status = process.wait()
    if status < 0:  # A signal, reported as a shell does.
        status = 128 - status
    os.close(ended)
    for stream, output in outputs.items():
        finish(stream, output)
    return {
        "status": 124 if timed_out else status,
        "stdout": outputs[out].text(),
        "stderr": outputs[err].text(),
        "timed_out": timed_out,
        "truncated": any(output.lost() for output in outputs.values()),
    }


def background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def feed(process: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(data)


def watch(process: "subprocess.Popen[bytes]") -> int:
    """A descriptor that becomes readable when the process ends."""
    with suppress(AttributeError, OSError):
        return os.pidfd_open(process.pid)
    ended, end = os.pipe()

    def wait() -> None:
        process.wait()
        os.close(end)

    background(wait)
    return ended


def finish(stream: int, output: Output) -> None:
    """Take what the pipe holds now. Later output is read and dropped, so that a background server lives on."""
    for _ in range(17):  # A pipe holds at most 16 chunks.
        if not select.select([stream], [], [], 0)[0]:
            break
        if not (data := os.read(stream, CHUNK)):
            os.close(stream)
            return
        output.add(data)

    def drain() -> None:
        while os.read(stream, CHUNK):
            pass
        os.close(stream)

    background(drain)


def open_file(path: str, flags: int) -> int:
    """Open a regular file. A pipe or a device might never end."""
    file = os.open(path, flags | os.O_NONBLOCK, 0o666)
    if not stat.S_ISREG(mode := os.fstat(file).st_mode):
        os.close(file)
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, "Is a directory")
        raise OSError(errno.EINVAL, "Not a regular file")
    return file


def read(path: str, limit: int) -> str:
    with open(path, "rb", opener=open_file) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit // 2**20} MiB; read a part of it with a command")
        return binascii.b2a_base64(file.read()).decode()


def write(path: str, data: str) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb", opener=open_file) as file:
        file.write(binascii.a2b_base64(data))


def files(top: str, mounted: list[str]) -> Iterator[str]:
    if not stat.S_ISDIR(os.stat(top).st_mode):
        yield os.path.normpath(top)
        return
    os.scandir(top).close()  # os.walk would pass over a refusal in silence.
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(
            name for name in folders if name not in SKIPPED and os.path.normpath(f"{folder}/{name}") not in mounted
        )
        yield from (os.path.normpath(f"{folder}/{name}") for name in sorted(names))


def glob(pattern: str, path: str, mounted: list[str], limit: int) -> list[str]:
    # The folders before the first wildcard are entered even if a search would skip them.
    fixed, rest = re.findall(r"^((?:[^*?\[{]*/)?)(.*)", pattern, re.S)[0]
    os.stat(path)
    if not os.path.isdir(top := os.path.join(path, fixed)):
        return []
    wanted = re.compile(translate(rest), re.S)
    return take(iter(sorted(f for f in files(top, mounted) if wanted.fullmatch(os.path.relpath(f, top)))), limit)


def translate(pattern: str) -> str:
    def piece(match: re.Match[str]) -> str:
        text = match[0]
        if len(text) > 2 and text[0] == "{":
            return "(?:" + "|".join(map(translate, text[1:-1].split(","))) + ")"
        if len(text) > 2 and text[0] == "[":
            return text.replace("[!", "[^", 1)
        return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(text) or re.escape(text)

    return re.sub(r"\*\*/?|\{[^{}]+\}|\[[^\]]+\]|.", piece, pattern, flags=re.S)


def grep(pattern: str, path: str, mounted: list[str], limit: int) -> list[str]:
    wanted = re.compile(pattern)

    def matches() -> Iterator[str]:
        for name in files(path, mounted):
            with suppress(OSError), open(name, "rb", opener=open_file) as file:
                if b"\0" in file.peek(8192):
                    continue
                for number, raw in enumerate(file, 1):
                    if wanted.search(line := raw.decode(errors="replace").rstrip("\r\n")):
                        yield f"{name}:{number}:{line[:MAX_LINE]}"

    return take(matches(), limit)


def take(lines: Iterator[str], limit: int) -> list[str]:
    taken: list[str] = []
    for line in lines:
        limit -= len(line) + 1
        if limit < 0:
            return [*taken, "[more were left out; narrow the search]"]
        taken.append(line)
    return taken


class OutOfTime(Exception):
    pass


def out_of_time(*_: object) -> None:
    raise OutOfTime


CALLS: dict[str, Callable[..., object]] = {"run": run, "read": read, "write": write, "glob": glob, "grep": grep}


def answer(call: str, arguments: dict[str, object], seconds: float) -> dict[str, object]:
    try:
        try:
            if call != "run":
                arguments["path"] = os.path.expanduser(str(arguments["path"]))
                signal.setitimer(signal.ITIMER_REAL, seconds)
            return {"value": CALLS[call](**arguments)}
        finally:
            if call != "run":  # A launched command must not stop the clock of another call.
                signal.setitimer(signal.ITIMER_REAL, 0)
    except OSError as error:
        return {"errno": error.errno, "error": error.strerror or str(error)}
    except re.error as error:
        return {"errno": errno.EINVAL, "error": f"The pattern is not valid ({error})"}
    except ValueError as error:
        return {"errno": errno.EINVAL, "error": str(error)}
    except OutOfTime:
        return {"errno": errno.ETIMEDOUT, "error": f"Stopped after {seconds:g} seconds"}


def listen(port: int = 0, host: str = "127.0.0.1") -> socket.socket:
    """A listening socket in the sandbox's own network, on which snaffle accepts from outside."""
    return socket.create_server((host, port))


def launch(files: dict[str, str], **arguments: object) -> socket.socket:
    """Run a command beside the other calls. Its answer comes on the socket."""
    ours, theirs = socket.socketpair()

    def work() -> None:
        with ours:
            try:
                for name, data in files.items():
                    path = os.path.expanduser(f"~/{name}")
                    write(path, data)
                    if binascii.a2b_base64(data[:4]).startswith(b"#!"):
                        os.chmod(path, 0o755)
                reply = answer("run", arguments, 0)
            except OSError as error:
                reply = {"error": str(error)}
            ours.sendall(json.dumps(reply).encode())

    background(work)
    return theirs


SOCKETS: dict[str, Callable[..., socket.socket]] = {"listen": listen, "launch": launch}


def hand_over(channel: socket.socket, handed: socket.socket) -> None:
    with handed:
        socket.send_fds(channel, [b"\n"], [handed.fileno()])


def main() -> None:
    signal.signal(signal.SIGALRM, out_of_time)
    channel = socket.socket(fileno=0)
    requests = channel.makefile("rb")
    start = json.loads(requests.readline())
    os.chdir(start["folder"])
    os.environ.update(start["env"])
    if start["listen"]:
        hand_over(channel, listen(start["listen"]))
    else:
        channel.sendall(b"\n")
    for request in map(json.loads, requests):
        if request["call"] in SOCKETS:
            hand_over(channel, SOCKETS[request["call"]](**request["arguments"]))
        else:
            channel.sendall(json.dumps(answer(**request)).encode() + b"\n")


if __name__ == "__main__":
    main()
