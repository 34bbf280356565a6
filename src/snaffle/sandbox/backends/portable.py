"""The back ends that need no system package: Landlock or Seatbelt through nono, and none at all."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from snaffle.errors import InputError
from snaffle.sandbox.backends.protocol import RUNNER, Aliases, Launch, LaunchPlan
from snaffle.sandbox.toolchains import PYTHON
from snaffle.workspace.copy import Workspace
from snaffle.workspace.tree import Entry

SUPERVISOR = Path(__file__).with_name("supervisor.py")
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")

WEAKNESSES = (
    "The view is not at the project's own path. Paths are swapped in commands and their output, but not inside files.",
    "A protected or out-of-scope file can be changed during a command; the change is undone when the command ends,"
    " so a background process can get past a check for a moment.",
    "A command can change the permissions and times of your files outside the view, and see that they exist.",
    "A command can see the names and arguments of your other processes.",
    "Commands can't run servers: loopback ports, named Unix sockets and shared memory are refused.",
    "The port numbers of the proxy for scope.network and of an outside agent's gateway can be reached on any host.",
    "Mounted folders such as .venv are read-only.",
)


@dataclass(frozen=True)
class Portable:
    name: str
    weaknesses: tuple[str, ...]
    own_network = False

    @classmethod
    def probe(cls) -> Self:
        done = subprocess.run(_supervised(probe=True), capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            reason = (done.stderr.strip().splitlines() or ["no reason was given"])[-1]
            raise InputError(
                f"The portable sandbox can't start ({reason}). It needs Linux 6.7+ with Landlock, or macOS."
            )
        return cls("portable", (*WEAKNESSES, *done.stdout.splitlines()))

    @classmethod
    def unconfined(cls) -> Self:
        return cls("none", ("Nothing is confined: commands can read, change and reach all that you can.",))

    def launch(self, plan: LaunchPlan) -> Launch:
        workspace, scratch = plan.workspace, plan.scratch
        project, view = workspace.top, workspace.view.tree.root
        # A short name without spaces, which can stand unquoted in a command.
        link = scratch / "project"
        if not link.is_symlink():
            link.symlink_to(view)
            (scratch / "home").mkdir()
            (scratch / "tmp").mkdir()
        for path in workspace.manifest.mounted:
            entry = Entry(os.fsencode(project / path), "link")
            if not workspace.view.tree.holds(path, entry):
                workspace.view.tree.write(path, entry)

        closed = {
            path.resolve() for path in (*plan.masked, Path.home()) if path in plan.masked or path not in plan.readable
        }
        roots = {path.resolve() for path in (*plan.readable, *(project / path for path in workspace.manifest.mounted))}
        rights = {
            "read": [str(RUNNER), "/proc", *(str(part) for root in roots for part in _around(root, closed))],
            "write": [str(view), str(scratch / "home"), str(scratch / "tmp"), *DEVICES],
            "ports": plan.ports,
        }
        runner = [str(PYTHON), "-I", "-S", str(RUNNER)]
        command = _supervised(command=runner, scratch=str(scratch), rights=None if self.name == "none" else rights)

        unmoved = {str(path): str(path) for path in (*plan.readable, scratch)}
        inward = Aliases({"/tmp": f"{scratch}/tmp", **unmoved, str(project): str(link)})
        outward = Aliases({f"{scratch}/tmp": "/tmp", str(view): str(project), str(link): str(project)})
        env = {"HOME": f"{scratch}/home", "TMPDIR": f"{scratch}/tmp", "GIT_CEILING_DIRECTORIES": str(view.parent)}
        env |= plan.env
        sources = [*map(inward, _editable(workspace)), plan.env.get("PYTHONPATH", "")]
        if any(sources):
            env["PYTHONPATH"] = os.pathsep.join(filter(None, sources))
        return Launch(command, view / workspace.prefix, env, inward, outward)


def _supervised(**orders: object) -> list[str]:
    # With our own search path, it finds its libraries however snaffle was installed.
    orders |= {"parent": os.getpid(), "path": [folder for folder in sys.path if folder.startswith("/")]}
    return [str(PYTHON), "-I", "-S", str(SUPERVISOR), json.dumps(orders)]


def _around(path: Path, closed: set[Path]) -> Iterator[Path]:
    """The parts of a path that hold nothing closed.

    Landlock can only allow, so such a folder is allowed entry by entry.
    """
    if path in closed:
        return
    if not any(str(other).startswith(f"{path}/") for other in closed):
        yield path
        return
    with suppress(OSError):
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _around(child, closed)


def _editable(workspace: Workspace) -> Iterator[str]:
    """The source folders of editable installs.

    These name the real project, so the view's must come first on the path.
    """
    for folder in workspace.manifest.mounted:
        for file in (workspace.top / folder).glob("lib/python*/site-packages/*.pth"):
            for line in file.read_text(errors="replace").splitlines():
                if Path(line).is_relative_to(workspace.top):
                    yield line
                elif line.startswith("import __editable__"):
                    yield str(workspace.path)
