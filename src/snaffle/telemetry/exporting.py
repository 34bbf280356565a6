"""Decides what of a run is exported, by the standard OTEL_ variables and `[telemetry]`, and puts it in the outbox."""

import logging
import os
from functools import cache
from hashlib import sha256
from importlib.util import find_spec

from sqlalchemy import select, update

from snaffle.errors import InputError, StoreError, install_hint
from snaffle.harness.settings import TelemetrySettings
from snaffle.store import Store, archive
from snaffle.store.tables import runs
from snaffle.telemetry.outbox import Destination, Outbox

log = logging.getLogger(__name__)

SIGNALS = ("traces", "metrics", "logs")
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
EXTRA = f"OTLP export needs an extra. {install_hint('telemetry')}"


def export(store: Store, run: str, settings: TelemetrySettings) -> None:
    """Export what a run that has ended has gained since its last export. A failure is only a warning."""
    try:
        if outbox := receiver(store):
            enqueue(outbox, run, settings)
            outbox.start_sender()
    except (InputError, StoreError) as error:
        _warn(str(error))


def receiver(store: Store) -> Outbox | None:
    """The outbox for the OTLP receiver. None unless the user has named an endpoint, since there is no default."""
    if not (wanted := endpoints()):
        return None
    try:
        found = find_spec("opentelemetry.exporter.otlp.proto.http") and find_spec("opentelemetry.sdk")
    except ImportError:
        found = None
    if not found:
        raise InputError(EXTRA)
    return Outbox(store, Destination("otlp", " ".join(f"{signal}={address}" for signal, address in wanted.items())))


def endpoints() -> dict[str, str]:
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return {}
    found = {}
    for signal in SIGNALS:
        exporters = _variable(f"OTEL_{signal.upper()}_EXPORTER").lower() or "otlp"
        address = _of_signal(signal, "ENDPOINT")
        if address and "otlp" in map(str.strip, exporters.split(",")):
            if not address.lower().startswith(("http://", "https://")):
                raise InputError("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://.")
            if _of_signal(signal, "PROTOCOL").lower() not in ("", "http/protobuf"):
                raise InputError("snaffle speaks OTLP as http/protobuf. Set OTEL_EXPORTER_OTLP_PROTOCOL to that.")
            found[signal] = address
    return found


def trace_id(run: str) -> int:
    return int.from_bytes(sha256(run.encode(errors="replace")).digest()[:16])


def enqueue(outbox: Outbox, run: str, settings: TelemetrySettings, *, again: bool = False) -> None:
    """Add a message for each signal of a run's new steps or, with `again`, of all its steps."""
    content = settings.content or _variable(CONTENT).lower() in ("true", "span_only", "span_and_event")
    drawn = trace_id(run) % 2**64 < _share(settings) * 2**64
    with outbox.store.transaction(lock=run) as connection:
        row = connection.execute(select(runs.c.status, runs.c.ended, runs.c.exported).where(runs.c.id == run)).first()
        if not row or not row.ended:
            return
        # The run's own span counts as one more, so that one without any step is exported too, and once.
        exported, count = 0 if again else row.exported, archive.count(connection, run)
        if exported > count:
            return
        kept = drawn or row.status != "done"
        part = {"run": run, "first": max(exported - 1, 0), "end": count, "status": row.status, "ended": row.ended}
        for signal in endpoints():
            # Rates would be wrong without the runs that went well, or with a run counted twice.
            wanted = not (again and row.exported) if signal == "metrics" else kept
            if wanted:
                outbox.add(connection, part | {"signal": signal, "content": content, "kept": kept})
        connection.execute(update(runs).where(runs.c.id == run).values(exported=count + 1))


def _share(settings: TelemetrySettings) -> float:
    sampler, given = _variable("OTEL_TRACES_SAMPLER").lower(), _variable("OTEL_TRACES_SAMPLER_ARG")
    if settings.sample is not None:
        return settings.sample
    if sampler.endswith("traceidratio") and given:
        try:
            if 0 <= float(given) <= 1:
                return float(given)
        except ValueError:
            pass
        _warn("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1. Until it is, every run is exported.")
    return 0 if sampler.endswith("always_off") else 1


def _of_signal(signal: str, name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


@cache
def _warn(problem: str) -> None:
    log.warning("Warning: telemetry: %s", problem)
