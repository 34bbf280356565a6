"""What the store knows of a run besides its events: when each came, what the machine did, and what was cut short."""

from dataclasses import dataclass

from snaffle.trace import Event


@dataclass(frozen=True)
class Step:
    number: int
    event: Event
    started: float | None
    """None when the start was not seen, as with an external agent's tool call."""
    ended: float


@dataclass(frozen=True)
class Sample:
    """What the sandbox and the machine used since the sample before. Sizes are in bytes."""

    time: float
    cpu: float
    """The cores that the sandbox kept busy."""
    memory: int
    """The sandbox's peak memory."""
    memory_limit: int
    written: int
    """What the sandbox has written to disk since it started."""
    disk_free: int
    machine_cpu: float
    """The busy share of the cores that snaffle may use."""
    machine_memory_free: int
    gpu_memory: int | None = None
    gpu_memory_total: int | None = None


@dataclass(frozen=True)
class Stop:
    """Something that was cut short: a command at a limit, a model call, or the run itself."""

    kind: str
    """out_of_memory, process_limit, time_limit, model_error, provider, wait, interrupted (by a person) or died."""
    text: str
    time: float
    started: float | None = None
    """When the model call began, if it was one."""
