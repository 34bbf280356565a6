"""A task: an instruction, its files, and what scores it."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

TEXT_KEYS = ("id", "instruction", "check", "grade", "expected", "domain", "split", "project_commit")
FILE_KEYS = ("files", "uncommitted", "grade_files")


@dataclass(frozen=True)
class Environment:
    """What a task needs besides its files."""

    image: str = ""
    build: str = ""
    """With no `image`: a folder with a Dockerfile."""
    engine: str = "auto"
    user: str = ""
    """Who runs the commands in a container."""
    workdir: str = ""
    """Where tools see the workspace. Default: at the project's own path, or in the image's work folder."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """`${NAME}` and `${NAME:-default}` stand for a variable that `scope.env` passes on."""
    mounts: Mapping[str, str] = field(default_factory=dict)
    """Folders of the workspace that show a folder of this machine, read-only, in place of a copy."""
    python: bool = False
    """Whether `python3` is snaffle's own, with its libraries."""
    network: tuple[str, ...] | None = None
    """The hosts to reach, in place of `scope.network`."""
    minutes: float | None = None
    memory_mb: int | None = None
    cpus: float | None = None

    @property
    def contained(self) -> bool:
        """Whether the task runs in a container."""
        return bool(self.image or self.build)


@dataclass(frozen=True)
class Step:
    """One instruction of a task that has several."""

    instruction: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The files to lay in the workspace before it."""
    setup: str = ""
    """A command to run once those files are there."""


@dataclass(frozen=True)
class Task:
    instruction: str
    id: str = "task"
    files: Mapping[str, bytes] | None = None
    """The starting workspace. None means a view of the project."""
    check: str | None = None
    grade: str | None = field(default=None, repr=False)
    grade_files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    domain: str = "general"
    split: Literal["learn", "sealed"] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)
    project_commit: str = ""
    """With no `files`: the view shows the project at this commit, without its later history."""
    uncommitted: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)
    """Files laid on that commit. None deletes."""
    environment: Environment = field(default_factory=Environment, repr=False)
    steps: tuple[Step, ...] = field(default=(), repr=False)
    """Where there are any, the agent is given these in turn, and `instruction` tells the improver of them all."""
    expected: str | None = field(default=None, repr=False)
    """The right answer. With no `grade`, the agent's answer is compared with it."""
    hidden_paths: tuple[str, ...] = field(default=(), repr=False)
    """Files and folders of the project that its runs don't see, such as an installed copy of the solution."""

    @property
    def graded(self) -> bool:
        """Whether a run of it can be scored."""
        return bool(self.grade or self.expected)

    def blind(self) -> "Task":
        """The task without anything that no model may see."""
        return replace(self, grade=None, expected=None, grade_files={}, extra={})

    def fields(self) -> dict[str, Any]:
        """The task as an object of a JSON Lines file."""
        texts = {key: getattr(self, key) for key in TEXT_KEYS if getattr(self, key)}
        given = [key for key in FILE_KEYS if getattr(self, key) or (key == "files" and self.files is not None)]
        files = {key: {path: _written(data) for path, data in getattr(self, key).items()} for key in given}
        image = {"image": self.environment.image} if self.environment.image else {}
        hidden = {"hidden_paths": list(self.hidden_paths)} if self.hidden_paths else {}
        return {**texts, **image, **hidden, **self.extra, **files}


def _written(content: bytes | None) -> str | dict[str, str] | None:
    if content is None:
        return None
    text = content.decode(errors="replace")
    return text if text.encode() == content and "\0" not in text else {"base64": b64encode(content).decode()}
