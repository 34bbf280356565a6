"""Why a step failed or was slow, and whether that lay with the model, the harness, the machine or a user."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from snaffle.store import Sample, Stop
from snaffle.trace import Event, Judgement, Reply, ToolResult

Blame = Literal["model", "harness", "machine", "user"]

SLOW_SECONDS = 5
NEARLY_NONE = 64 * 2**20
"""With fewer bytes of memory or disk free, the machine has run out."""
NEARLY_ALL = 0.9
BLAMES: dict[str, Blame] = {"time_limit": "harness", "model_error": "model", "provider": "model", "interrupted": "user"}
ADVICE = {
    "out_of_memory": "To allow more, raise memory_mb under [sandbox].",
    "time_limit": "To allow more, raise seconds under [sandbox], or the sensor's or the hook's own limit.",
}


@dataclass(frozen=True)
class Cause:
    kind: str
    blame: Blame
    text: str
    """Figures and fixed words. Only for a failed model call does it quote anybody: the provider."""


def of_stop(stop: Stop, samples: Sequence[Sample]) -> Cause:
    """Why something was cut short."""
    text = stop.text if stop.started else f"{stop.text[:1].upper()}{stop.text[1:].removesuffix('.')}."
    if stop.kind == "out_of_memory" and samples:
        text += f" The sandbox held {size(max(each.memory for each in samples))}."
    elif stop.kind == "time_limit" and (load := _of_load(samples)):
        if load.kind == "busy_machine":
            return Cause(stop.kind, "machine", f"{text} {load.text}")
        text += f" {load.text}"
    return Cause(stop.kind, BLAMES.get(stop.kind, "machine"), f"{text} {ADVICE.get(stop.kind, '')}".strip())


def of_step(event: Event, seconds: float, samples: Sequence[Sample], *, local: bool) -> Cause | None:
    """Why a step failed or was slow, from the samples that cover it. A `local` model runs on the same machine."""
    match event:
        case Reply(overflow=True):
            return Cause("context_full", "model", "The conversation no longer fits the model's context.")
        case Reply(cut_off=True):
            return Cause("cut_off", "model", "The reply reached the model's limit of length.")
        case Reply() if seconds >= SLOW_SECONDS:
            if local:
                return _of_gpu(samples) or _of_shortage(samples) or _slow_model(event, seconds)
            return _slow_model(event, seconds)
        case ToolResult(failed=True):
            return _of_shortage(samples) or Cause("call_failed", "model", "The call failed, and no limit stopped it.")
        case Judgement() if event.verdict.action in ("deny", "degrade"):
            objection = Cause("objection", "model", f"{event.verdict.source or 'A check'} objected.")
            return _of_shortage(samples) or objection
        case ToolResult() | Judgement() if seconds >= SLOW_SECONDS and not _by_a_person(event):
            load = _of_shortage(samples) or _of_load(samples)
            if load and load.blame == "model" and isinstance(event, Judgement):  # The model chose no sensor.
                return Cause(load.kind, "harness", load.text)
            return load
    return None


def size(count: int) -> str:
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / 2**20:,.0f} MB"


def _by_a_person(event: Event) -> bool:
    return isinstance(event, Judgement) and event.verdict.kind == "person"


def _slow_model(reply: Reply, seconds: float) -> Cause:
    tokens = f"{reply.usage.input_tokens:,} tokens in and {reply.usage.output_tokens:,} out"
    return Cause("slow_model", "model", f"The model took {seconds:.1f} s, for {tokens}.")


def _of_gpu(samples: Sequence[Sample]) -> Cause | None:
    for each in samples:
        if each.gpu_memory and each.gpu_memory_total and each.gpu_memory >= 0.97 * each.gpu_memory_total:
            return Cause("gpu_full", "machine", f"The GPU's memory was full, at {size(each.gpu_memory)}.")
    return None


def _of_shortage(samples: Sequence[Sample]) -> Cause | None:
    for each in samples:
        if each.disk_free < NEARLY_NONE:
            return Cause("disk_full", "machine", f"The disk had only {size(each.disk_free)} free.")
        if each.machine_memory_free < NEARLY_NONE:
            return Cause(
                "machine_memory", "machine", f"The machine had only {size(each.machine_memory_free)} of memory free."
            )
    return None


def _of_load(samples: Sequence[Sample]) -> Cause | None:
    if not samples:
        return None
    own, machine = fmean(each.cpu for each in samples), fmean(each.machine_cpu for each in samples)
    if own < 0.05:
        return Cause("waiting", "model", "The command used almost no CPU: it was waiting for something.")
    if own < 0.6 and machine >= NEARLY_ALL:
        text = f"The machine's CPU was {machine:.0%} busy, and the sandbox got {own:.2f} of a core."
        return Cause("busy_machine", "machine", text)
    return Cause("computing", "model", f"The command was computing, on {own:.1f} cores.")
