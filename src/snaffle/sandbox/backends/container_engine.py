"""Docker or Podman, through the commands and options that both document."""

import shutil
import subprocess
import threading
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path

from snaffle.errors import InputError, SandboxError
from snaffle.task import Environment

ENGINES = ("docker", "podman")
PROBE_SECONDS = 30
SECONDS = 3600
ABSENT = ("no such file", "could not find the file", "could not be found")


@dataclass(frozen=True)
class ContainerEngine:
    program: str
    _ready: set[str] = field(default_factory=set, compare=False)
    _locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock), compare=False)

    def __call__(self, *arguments: str, seconds: float = SECONDS) -> str:
        command, said = [self.program, *arguments], f"{Path(self.program).name} {arguments[0]}"
        try:
            done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=seconds)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"`{said}` did not finish: {error}") from None
        if done.returncode:
            raise SandboxError(f"`{said}` failed: {done.stderr.decode(errors='replace').strip()[-1000:]}")
        return done.stdout.decode(errors="replace").strip()

    def image(self, environment: Environment) -> str:
        """Pull or build a task's image, and return its name. A Dockerfile is built once in each process."""
        name = environment.image or f"snaffle-build:{sha256(environment.build.encode()).hexdigest()[:16]}"
        with self._locks[name]:
            if name not in self._ready:
                if not environment.image:
                    self("build", "--tag", name, environment.build)
                elif not self.has(name):
                    self("pull", name)
                self._ready.add(name)
        return name

    def has(self, image: str) -> bool:
        try:
            return bool(self("image", "inspect", "--format", "{{.Id}}", image))
        except SandboxError:
            return False

    def workdir(self, image: str) -> str:
        return self("image", "inspect", "--format", "{{.Config.WorkingDir}}", image)

    def copy_out(self, image: str, folder: str, target: Path) -> None:
        """Copy a folder of an image to `target`, if the image has it."""
        name = f"snaffle-copy-{uuid.uuid4().hex[:16]}"
        self("create", "--name", name, image, "sh")
        try:
            self("cp", f"{name}:{folder}/.", str(target))
        except SandboxError as error:
            if not any(words in str(error).lower() for words in ABSENT):
                raise
        finally:
            self("rm", "--force", "--volumes", name)


@cache
def find_engine(name: str = "auto") -> ContainerEngine:
    """The named engine, or for `auto` the first one that answers."""
    reasons = []
    for candidate in ENGINES if name == "auto" else [name]:
        if not (program := shutil.which(candidate)):
            reasons.append(f"{candidate} is not installed")
            continue
        engine = ContainerEngine(program)
        try:
            engine("version", seconds=PROBE_SECONDS)
        except SandboxError as error:
            reasons.append(" ".join(str(error).split()))
        else:
            return engine
    raise InputError(f"No container engine answers ({'; '.join(reasons)}). Install or start Docker or Podman.")
