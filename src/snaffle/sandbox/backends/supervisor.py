"""Confine a command, wait for it or for snaffle to die, and then kill all that it started.

bubblewrap has a process namespace for that; the other back ends have this script. It stays outside the confinement.
"""

import ctypes
import json
import os
import shutil
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

LINUX = sys.platform == "linux"
PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 22, 36, 38
# By machine: its audit number, and the numbers of socket and socketpair.
SYSCALLS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}


def libc(function: str, *arguments: Any) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed")


def prctl(option: int, *arguments: int) -> None:
    libc("prctl", option, *map(ctypes.c_ulong, (*arguments, 0, 0, 0, 0)[:4]))


def refuse_unix_sockets() -> None:
    """Refuse Unix sockets by seccomp. Landlock allows any socket file, and Docker's or the session bus leads out."""
    machine, socket, socketpair = SYSCALLS[os.uname().machine]
    load, mask, equal, at_least, answer = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, refuse = 13, 14  # The last two steps.
    # Each step: the operation, where to go if true and if false (the next step unless named), and its operand.
    steps: list[tuple[int, int | None, int | None, int]] = [
        (load, None, None, 4),
        (equal, None, refuse, machine),
        (load, None, None, 0),
        (at_least, refuse, None, 0x40000000),  # The x32 calls.
        (equal, refuse, None, 425),  # io_uring can open sockets too.
        (equal, None, 8, socket),
        (load, None, None, 16),
        (equal, refuse, allow, 1),  # AF_UNIX
        (equal, None, allow, socketpair),
        (load, None, None, 24),
        (mask, None, None, 0xF),
        (equal, allow, None, 1),  # SOCK_STREAM. A datagram pair could still send to a socket file.
        (equal, allow, refuse, 5),  # SOCK_SEQPACKET
        (answer, None, None, 0x7FFF0000),
        (answer, None, None, 0x00050001),  # EPERM
    ]
    code = ctypes.create_string_buffer(
        b"".join(
            struct.pack("HBBI", operation, (yes or after) - after, (no or after) - after, operand)
            for after, (operation, yes, no, operand) in enumerate(steps, 1)
        )
    )
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl(PR_SET_SECCOMP, 2, ctypes.addressof(program))


def confine(read: list[str], write: list[str], ports: list[int]) -> None:
    import nono_py as nono

    rights = nono.CapabilitySet()
    for paths, mode in ((read, nono.AccessMode.READ), (write, nono.AccessMode.READ_WRITE)):
        for path in paths:
            with suppress(FileNotFoundError, PermissionError):
                (rights.allow_path if Path(path).is_dir() else rights.allow_file)(path, mode)
    rights.block_network()
    for port in ports:
        rights.allow_localhost_port(port)
    if not LINUX:
        nono.apply(rights)
        return
    nono.apply_seccomp(rights)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    refuse_unix_sockets()
    # With its capabilities, root could read the environment of snaffle itself, and the keys in it.
    libc("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def probe() -> None:
    """Fail if confinement does, and print what is weaker here."""
    import nono_py as nono

    if not LINUX:
        print("macOS is untested. There, a process that detaches at once may outlive the sandbox.", flush=True)
    elif not nono.detect_abi().has_network:
        sys.exit("this kernel's Landlock can't restrict the network")
    elif not nono.detect_abi().has_scoping:
        print("Before Linux 6.12, a command can signal your other processes, and so outlive the sandbox.", flush=True)
    confine([], [], [])


def supervise(child: int, parent: int) -> None:
    """Wait until the child or the parent has ended, then kill every descendant."""
    import psutil

    runner, me = psutil.Process(child), psutil.Process()
    seen: set[psutil.Process] = set()

    def watch() -> None:
        while os.getppid() == parent:
            if not LINUX:  # Orphans don't come back to us there, so remember them.
                seen.update(me.children(recursive=True))
            time.sleep(0.1)
        with suppress(psutil.Error):
            runner.kill()

    threading.Thread(target=watch, daemon=True).start()
    while os.wait()[0] != child:
        pass
    while left := {*me.children(recursive=True), *seen}:
        seen.clear()
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def main() -> None:
    orders = json.loads(sys.argv[1])
    sys.path += orders["path"]
    # nono's audit log, which we don't use, imports pydantic and would triple the time to start.
    sys.modules["nono_py.audit"] = ModuleType("audit")
    if orders.get("probe"):
        probe()
        return
    if LINUX:
        prctl(PR_SET_CHILD_SUBREAPER, 1)
    if not (child := os.fork()):
        if orders["rights"]:
            confine(**orders["rights"])
        os.execv(orders["command"][0], orders["command"])
    os.close(0)  # Or snaffle would not see the runner die.
    supervise(child, orders["parent"])
    if os.getppid() != orders["parent"]:
        shutil.rmtree(orders["scratch"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
