"""The back end for Linux: namespaces, with the view mounted at the project's own path."""

import shutil
import subprocess
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from snaffle.errors import InputError
from snaffle.sandbox.backends.protocol import RUNNER, Launch, LaunchPlan
from snaffle.sandbox.toolchains import PYTHON
from snaffle.workspace.copy import Workspace

ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
KERNEL = ("--proc", "/proc", "--dev", "/dev")
INSIDE = "/.runner.py"
PINS = "/.pins"
# bubblewrap slows down with the square of its mounts. What is past this is undone after each command.
MAX_FROZEN = 200

_TAKES_OVERLAYS: dict[int, bool] = {}


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    overlays: bool
    sizes: bool
    scratch: tuple[str, ...] = ()
    """More folders that start empty."""
    name = "bubblewrap"
    own_network = True

    @classmethod
    def probe(cls) -> Self:
        program = shutil.which("bwrap")
        if not program:
            raise InputError("bubblewrap is not installed. On Linux, install it, as with `apt install bubblewrap`.")

        refusal = partial(_refusal, program)
        size = ("--size", "4096", "--tmpfs", "/tmp")
        if not refusal(*size, "--overlay-src", str(RUNNER.parent), "--tmp-overlay", "/tmp"):
            return cls(program, overlays=True, sizes=True)
        if reason := refusal():
            raise InputError(f"bubblewrap can't start ({reason}). Allow unprivileged user namespaces for {program}.")
        return cls(program, overlays=False, sizes=not refusal(*size))

    @property
    def weaknesses(self) -> tuple[str, ...]:
        found = []
        if not self.overlays:
            found.append("Mounted folders such as .venv are read-only: this bubblewrap can't make overlays.")
        if not self.sizes:
            found.append("/tmp and the home folder have no size limit: this bubblewrap is too old to set one.")
        return tuple(found)

    def launch(self, plan: LaunchPlan) -> Launch:
        workspace = plan.workspace
        project, view, mounted = workspace.top, workspace.view.tree, workspace.manifest.mounted
        home = Path.home()
        if home.is_relative_to(project) or home == home.parent:
            home = Path("/.home")
        empty = ["--size", str(plan.memory_mb * 2**20), "--tmpfs"] if self.sizes else ["--tmpfs"]

        mounts = {Path(folder): empty for folder in ("/tmp", "/var/tmp", str(home), *self.scratch)}
        mounts |= {path: ["--ro-bind-try", str(path)] for path in plan.readable}
        mounts[project] = ["--bind", str(view.root)]
        frozen = [name for name in plan.frozen if name not in mounted][:MAX_FROZEN]
        mounts |= {project / name: ["--ro-bind", str(view.root / name)] for name in frozen}
        for name in mounted:
            if (source := project / name).is_dir():
                view.make_folder(name)
                mounts[source] = ["--ro-bind", str(source)] if name in plan.frozen else self._mount(workspace, name)
        for name, source in workspace.manifest.mounts.items():
            view.make_folder(workspace.prefix + name)
            mounts[workspace.path / name] = ["--ro-bind", str(source)]
        for path in set(plan.masked) - {project}:
            mounts[path] = empty if path.is_dir() else ["--ro-bind", "/dev/null"]

        command = [self.program, *ISOLATION, *KERNEL, "--ro-bind", str(RUNNER), INSIDE]
        command += _pins(view.root, frozen)
        for path in sorted(mounts):  # A folder comes before what is mounted in it.
            command += [*mounts[path], str(path)]
        # Even without capabilities, root could write the kernel's settings.
        command += ["--remount-ro", "/proc", "--remount-ro", "/", str(PYTHON), "-I", "-S", INSIDE]
        return Launch(command, workspace.path, {"HOME": str(home), "TMPDIR": "/tmp", **plan.env})

    def _mount(self, workspace: Workspace, name: str) -> list[str]:
        """The options for a mounted folder.

        Writes go to an overlay; without one, data is read-only, so none is lost.
        """
        overlay, source = workspace.view.overlay, str(workspace.top / name)
        if self.overlays and _takes_overlays(self.program, workspace.folder):
            work = workspace.folder / "overlay" / uuid.uuid4().hex
            work.mkdir(parents=True)
            overlay.upper.root.mkdir(exist_ok=True)
            overlay.upper.make_folder(name)
            return ["--overlay-src", source, "--overlay", str(overlay.upper.root / name), str(work)]
        if self.overlays and overlay.kinds[name] != "data":
            return ["--overlay-src", source, "--tmp-overlay"]
        return ["--ro-bind", source]


def _takes_overlays(program: str, folder: Path) -> bool:
    """Whether a folder's file system can hold an overlay's changes. NFS can't, and nor can another overlay."""
    if (device := folder.stat().st_dev) not in _TAKES_OVERLAYS:
        parts = [folder / "overlay" / uuid.uuid4().hex for _ in range(2)]
        for part in parts:
            part.mkdir(parents=True)
        overlay = ("--overlay-src", str(RUNNER.parent), "--overlay", *map(str, parts), "/tmp")
        _TAKES_OVERLAYS[device] = not _refusal(program, *overlay)
    return _TAKES_OVERLAYS[device]


def _refusal(program: str, *options: str) -> str:
    """Try bubblewrap with these options, and return its error message, if any."""
    command = [program, *ISOLATION, "--ro-bind", "/", "/", *KERNEL, *options, "/bin/sh", "-c", ":"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else ""


def _pins(view: Path, frozen: list[str]) -> list[str]:
    """Keep the folders above frozen paths from being renamed, which would free those paths.

    A mount point can't be renamed, even if the mount is elsewhere and covered. A mount in place would do too, but
    would stop `git mv` into and out of the folder.
    """
    folders = sorted({folder for name in frozen for folder in Path(name).parents}, reverse=True)
    covers = [word for folder in folders for word in ("--tmpfs", str(PINS / folder))]
    return ["--ro-bind", str(view), PINS, *covers, "--remount-ro", PINS] if len(folders) > 1 else []
