"""The back end for a task that names an image or brings a Dockerfile: a container, with the view as its work folder."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from snaffle.errors import SandboxError
from snaffle.sandbox import toolchains
from snaffle.sandbox.backends.container_engine import ContainerEngine, find_engine
from snaffle.sandbox.backends.protocol import Launch, LaunchPlan
from snaffle.sandbox.processes import MAX_PROCESSES
from snaffle.task import Environment
from snaffle.workspace.copy import Workspace

FORWARDER = Path(__file__).parents[1] / "forwarder.py"
SOCKETS = "/.snaffle-door"
"""The mounted folder through which the proxy's listening socket is passed out."""
WORKDIR = "/workspace"
"""For an image that names none. The view can't be mounted over the root."""


@dataclass(frozen=True)
class Container:
    """A task's container.

    It lasts as long as its workspace, so a restarted sandbox or a resumed run finds its files.
    """

    environment: Environment
    after: str = ""
    """Start from what was kept under this name, and not from the task's image."""
    scratch: tuple[str, ...] = ()
    """Folders that start empty, and that every user may write."""
    name = "container"
    own_network = True
    weaknesses = ("A protected or out-of-scope file can be changed during a command; the change is undone after it.",)

    @property
    def engine(self) -> ContainerEngine:
        return find_engine(self.environment.engine)

    def image(self) -> str:
        return kept_image(self.after) if self.after else self.engine.image(self.environment)

    def workdir(self) -> Path:
        return Path((self.environment.workdir or self.engine.workdir(self.image())).rstrip("/") or WORKDIR)

    def fill(self, base: Path) -> None:
        """Copy the image's work folder into a baseline, since the view will be mounted over that folder."""
        self.engine.copy_out(self.image(), _kept_view(self.after) if self.after else str(self.workdir()), base)

    def keep(self, workspace: Workspace, name: str) -> None:
        """Save the container's files as an image. A commit leaves out what is mounted, so the view is copied in."""
        container = _name(workspace.folder)
        if not self.engine("ps", "--all", "--quiet", "--filter", f"name={container}"):  # The agent used no tool.
            self.engine("create", "--name", container, self.image(), "sh")
        self.engine("cp", f"{workspace.view.tree.root}/.", f"{container}:{_kept_view(name)}")
        self.engine("commit", container, kept_image(name))

    def discard(self, workspace: Workspace) -> None:
        for folder in (workspace.folder, workspace.folder / "twin"):
            with suppress(SandboxError):  # It was never made.
                self.engine("rm", "--force", "--volumes", _name(folder))

    def launch(self, plan: LaunchPlan) -> Launch:
        workspace, environment = plan.workspace, self.environment
        sockets = workspace.folder / "door"
        sockets.mkdir(exist_ok=True)
        # With nothing to refuse, the proxy is not needed, and nor is the Python that would listen for it.
        direct = environment.network == ("*",)
        options = ["--memory", f"{plan.memory_mb}m", "--pids-limit", str(MAX_PROCESSES)]
        if not direct:
            options += ["--network", "none"]
        if environment.cpus:
            options += ["--cpus", str(min(environment.cpus, os.cpu_count() or 1))]
        options += _bind(workspace.view.tree.root, workspace.top) + _bind(sockets, Path(SOCKETS), "readonly")
        for name, source in workspace.manifest.mounts.items():
            workspace.view.tree.make_folder(workspace.prefix + name)
            options += _bind(source, workspace.path / name, "readonly")
        for folder in self.scratch:
            options += ["--tmpfs", f"{folder}:rw,exec,mode=1777"]
        orders = {
            "engine": self.engine.program,
            "env": dict(os.environ),
            "name": _name(workspace.folder),
            "create": [*options, self.image(), "sh", "-c", "sleep infinity"],
            "user": environment.user,
            "sockets": None if direct else [str(sockets), SOCKETS],
        }
        file = plan.scratch / "orders.json"
        file.write_text(json.dumps(orders))
        # The image has its own programs, so what would find this machine's stays out.
        ours = toolchains.environment(workspace)
        env = {name: value for name, value in plan.env.items() if value != ours.get(name)}
        env = {name: value for name, value in env.items() if not (direct and name.lower().endswith("_proxy"))}
        # The view belongs to the user outside, which git would take for a stranger.
        env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
        return Launch([str(toolchains.PYTHON), "-I", "-S", str(FORWARDER), str(file)], workspace.path, env)


def kept_image(name: str) -> str:
    return f"snaffle-run:{name}"


def _kept_view(name: str) -> str:
    return f"/.snaffle-view-{name}"


def _name(folder: Path) -> str:
    return f"snaffle-{sha256(os.fsencode(folder)).hexdigest()[:16]}"


def _bind(source: Path, target: Path, *more: str) -> list[str]:
    """The option for a bind mount. Its value is a line of CSV, and a path may hold a comma."""
    fields = ("type=bind", f"source={source}", f"target={target}", *more)
    return ["--mount", ",".join('"' + each.replace('"', '""') + '"' if {*',"'} & {*each} else each for each in fields)]
