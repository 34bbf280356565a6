"""Sends one signal of one run, made from its record. The same message always gives the same ids and times."""

import logging
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from snaffle.errors import SnaffleError
from snaffle.store import Store
from snaffle.telemetry import metrics, spans
from snaffle.telemetry.export_range import ExportRange

BATCH = 256


class Exporter:
    """Sends runs over OTLP. The library reads the endpoint and its options from the standard variables."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._scope = InstrumentationScope("snaffle", version("snaffle"))
        ours = Resource.create({SERVICE_NAME: "snaffle", SERVICE_VERSION: version("snaffle")})
        self._resource = ours.merge(OTELResourceDetector().detect())
        self._traces, self._metrics, self._logs = OTLPSpanExporter(), OTLPMetricExporter(), OTLPLogExporter()

    def send(self, message: Mapping[str, Any]) -> None:
        if not (part := ExportRange.load(self._store, message)):
            return
        # The library tells why an export failed only in its log.
        library, complaints = logging.getLogger("opentelemetry"), _Complaints()
        library.addHandler(complaints)
        try:
            if not self._export(message["signal"], part):
                raise SnaffleError(complaints.first or "the receiver did not take it")
        finally:
            library.removeHandler(complaints)

    def _export(self, signal: str, part: ExportRange) -> bool:
        if signal == "metrics":
            return self._metrics.export(metrics.of(part, self._resource, self._scope)).name == "SUCCESS"
        make, exporter = (spans.of, self._traces) if signal == "traces" else (spans.logs_of, self._logs)
        made: list[Any] = make(part, self._resource, self._scope)
        batches = (made[start : start + BATCH] for start in range(0, len(made), BATCH))
        return all(exporter.export(batch).name == "SUCCESS" for batch in batches)


class _Complaints(logging.Handler):
    first = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.first = self.first or record.getMessage()
