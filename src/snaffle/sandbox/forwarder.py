"""Stands in for the runner of a container, whose image may have no Python: each call becomes an `exec`.

It runs outside the container, as a script under a bare interpreter. When snaffle goes, it stops the container.
"""

import binascii
import errno
import json
import os
import posixpath
import re
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from snaffle.sandbox import runner
else:
    sys.path.append(str(Path(__file__).parent))
    import runner

GRACE_SECONDS = 3
FILE_SECONDS = 30
EXISTING = f'[ -e "$1" ] || exit {errno.ENOENT}; '
READ = f'{EXISTING}[ -d "$1" ] && exit {errno.EISDIR}; [ -f "$1" ] || exit {errno.EINVAL}; head -c "$2" < "$1"'
WRITE = f'[ -d "$1" ] && exit {errno.EISDIR}; mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'
SKIPPED = " -o ".join(f"-name {name}" for name in sorted(runner.SKIPPED))
LIST = f'{EXISTING}find -H "$1" -mindepth 1 \\( {SKIPPED} \\) -prune -o ! -type d -print0; true'
EXCLUDED = " ".join(f"--exclude-dir={name}" for name in sorted(runner.SKIPPED))
GREP = f'{EXISTING}grep -rnIHPs {EXCLUDED} -e "$2" -- "$1" | head -c "$3"'
# What a command makes in the view must stay snaffle's to read and undo, and the container's user's to change.
HAND_BACK = 'find . ! -user "${1%:*}" -exec chown -h "$1" {} +'
SHARE = "chmod -R a+rwX ."
LISTEN = """import socket, struct, sys
server, out = socket.socket(), socket.socket(socket.AF_UNIX)
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
server.bind(("127.0.0.1", int(sys.argv[2]))); server.listen(128); out.connect(sys.argv[1])
out.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", server.fileno()))])"""


class Forwarder:
    def __init__(self, file: Path, folder: str) -> None:
        self.orders, self.folder, self._variables = json.loads(file.read_bytes()), folder, file.with_name("variables")
        self.name, self._upkeep, self._owner = self.orders["name"], "", ""

    def start(self) -> None:
        if not self._engine("ps", "--all", "--quiet", "--filter", f"name={self.name}").strip():
            self._engine("create", "--name", self.name, *self.orders["create"])
        self._engine("start", self.name)
        user, self._owner = self._shell("id -u; stat -c %u:%g .").decode().split()
        if user != self._owner.partition(":")[0]:
            self._upkeep = HAND_BACK if user == "0" else f"{HAND_BACK}; {SHARE}"
        self.hand_back()

    def stop(self) -> None:
        subprocess.run([self.orders["engine"], "kill", self.name], env=self.orders["env"], stdin=subprocess.DEVNULL)

    def hand_back(self) -> None:
        if self._upkeep:
            self._engine(*self._exec("0"), "sh", "-c", f"{self._upkeep}; true", "sh", self._owner)

    def listen_inside(self, port: int) -> socket.socket:
        """A socket that listens on the container's loopback interface, passed out through a mounted folder."""
        outside, inside = self.orders["sockets"]
        os.chdir(outside)  # The path of a Unix socket must be short.
        Path("socket").unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as mailbox:
            mailbox.bind("socket")
            mailbox.listen()
            try:
                self._engine(*self._exec("0"), "python3", "-c", LISTEN, f"{inside}/socket", str(port))
            except OSError as error:
                raise OSError(f"allowed hosts need python3 in the image, and an engine on Linux ({error})") from None
            with mailbox.accept()[0] as line:
                return socket.socket(fileno=socket.recv_fds(line, 1, 1)[1][0])

    def run(self, command: str, stdin: str, env: dict[str, str], seconds: float, limit: int) -> dict[str, object]:
        # In a file, since other users can read a process's arguments. The file has no way to write a line break.
        self._variables.write_text("".join(f"{name}={value}\n" for name, value in env.items() if "\n" not in value))
        options = ["--env-file", str(self._variables)]
        options += [word for name, value in env.items() if "\n" in value for word in ("--env", f"{name}={value}")]
        # Ending the engine's client would not end the command, so the time is kept inside.
        inside = ["timeout", "-s", "KILL", f"{seconds:f}", "bash", "-c", command]
        line = shlex.join([self.orders["engine"], *self._exec(self.orders["user"], *options), *inside])
        started = time.monotonic()
        result = runner.run(f"exec {line}", stdin, self.orders["env"], seconds + GRACE_SECONDS, limit)
        if result["status"] and time.monotonic() - started >= seconds:
            result |= {"status": 124, "timed_out": True}
        self.hand_back()
        return result

    def read(self, path: str, limit: int) -> str:
        if len(data := self._shell(READ, path, str(limit + 1))) > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit // 2**20} MiB; read a part of it with a command")
        return binascii.b2a_base64(data).decode()

    def write(self, path: str, data: str) -> None:
        self._shell(WRITE, path, stdin=binascii.a2b_base64(data))
        self.hand_back()

    def glob(self, pattern: str, path: str, mounted: list[str], limit: int) -> list[str]:
        top = "/" + re.findall(r"^/((?:[^*?\[{]*/)?)", pattern)[0] if pattern.startswith("/") else path
        wanted = re.compile(runner.translate(pattern.removeprefix(top if top != path else "./")), re.S)
        listed = self._shell(LIST, posixpath.join(".", top)).decode(errors="replace")
        files = sorted(map(posixpath.normpath, listed.split("\0")[:-1]))
        return runner.take((each for each in files if wanted.fullmatch(posixpath.relpath(each, top))), limit)

    def grep(self, pattern: str, path: str, mounted: list[str], limit: int) -> list[str]:
        re.compile(pattern)
        lines = self._shell(GREP, path, pattern, str(2 * limit)).decode(errors="replace").splitlines()
        return runner.take((line.removeprefix("./")[: runner.MAX_LINE] for line in lines), limit)

    def answer(self, call: str, arguments: dict[str, Any], seconds: float) -> dict[str, object]:
        try:
            return {"value": getattr(self, call)(**arguments)}
        except OSError as error:
            return {"errno": error.errno, "error": error.strerror or str(error)}
        except (re.error, ValueError, subprocess.TimeoutExpired) as error:
            return {"errno": errno.EINVAL, "error": str(error)}

    def _exec(self, user: str, *options: str) -> list[str]:
        if user:
            options += ("--user", user)
        return ["exec", "--interactive", "--workdir", self.folder, *options, self.name]

    def _shell(self, script: str, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._engine(*self._exec(self.orders["user"]), "sh", "-c", script, "sh", *arguments, stdin=stdin)

    def _engine(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = [self.orders["engine"], *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, env=self.orders["env"], timeout=FILE_SECONDS)
        if not done.returncode:
            return done.stdout
        if said := done.stderr.decode(errors="replace").strip():
            raise OSError(errno.EIO, said)
        raise OSError(done.returncode, os.strerror(done.returncode))  # The scripts above exit with an errno.


def main() -> None:
    channel = socket.socket(fileno=0)
    requests = channel.makefile("rb")
    start = json.loads(requests.readline())
    container = Forwarder(Path(sys.argv[1]), start["folder"])
    try:
        container.start()
        if start["listen"] and container.orders["sockets"]:
            runner.hand_over(channel, container.listen_inside(start["listen"]))
        else:
            channel.sendall(b"\n")
        for request in map(json.loads, requests):
            channel.sendall(json.dumps(container.answer(**request)).encode() + b"\n")
    except OSError as error:
        sys.exit(error.strerror or str(error))
    finally:
        container.stop()


if __name__ == "__main__":
    main()
