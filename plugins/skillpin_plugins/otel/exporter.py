"""Sends spans to a collector through OpenTelemetry's SDK, which no other module of this plugin imports."""

import atexit
import logging
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from skillpin_plugins.otel.settings import otel_variable
from skillpin_plugins.sdk.tracer_provider import SkillTracerProvider
from skillpin_plugins.sdk.tracing import SpanData

_FLUSH_TIMEOUT = 3  # Seconds that an exiting process waits for the collector to take another batch.
_QUEUE_SIZE = 65_536  # The SDK's 2,048 would lose much of one quick loop.
_exporting: ContextVar[SpanData | None] = ContextVar("skillpin_span", default=None)


class Exporter:
    """Sends spans where the `OTEL_*` variables say, and makes its provider the global one for skills' own spans."""

    def __init__(self) -> None:
        names = otel_variable("TRACES_EXPORTER", "otlp").split(",")
        self._destinations = [_CountingExporter(_load_exporter(name.strip())) for name in names]
        resource = Resource.create({"service.name": "skillpin", **OTELResourceDetector().detect().attributes})
        self._provider = SkillTracerProvider(resource=resource, id_generator=_IdGenerator(), shutdown_on_exit=False)
        queue_size = None if otel_variable("BSP_MAX_QUEUE_SIZE") else _QUEUE_SIZE
        for destination in self._destinations:
            self._provider.add_span_processor(BatchSpanProcessor(destination, queue_size))
        self._get_tracer = cache(self._provider.get_tracer)
        self._provider.set_as_global()
        # The SDK's own shutdown may take 30 s, so it runs on a thread that can be abandoned. No thread can be started
        # once Python is exiting, so this one starts now and waits.
        self._is_exiting = threading.Event()
        self._shutdown = threading.Thread(target=self._shut_down_at_exit, name="skillpin-traces", daemon=True)
        self._shutdown.start()
        atexit.register(self._flush)

    def is_sampled(self, trace_id: str, carrier: Mapping[str, str]) -> bool:
        """Ask the configured sampler about a run. `carrier` is that of its caller."""
        parent = TraceContextTextMapPropagator().extract(carrier, Context())
        result = self._provider.sampler.should_sample(parent, int(trace_id, 16), "run")
        return result.decision is Decision.RECORD_AND_SAMPLE

    def export(self, data: SpanData) -> None:
        """Queue a span that has ended."""
        parent = trace.NonRecordingSpan(_span_context(data["trace"], data["parent"] or "0", data["state"]))
        links = [
            trace.Link(_span_context(trace_id, span_id), attributes)
            for trace_id, span_id, attributes in data.get("links", ())
        ]
        token = _exporting.set(data)
        try:
            span = self._get_tracer(data.get("scope", "skillpin")).start_span(
                data["name"],
                context=trace.set_span_in_context(parent, Context()),
                kind=trace.SpanKind[data["kind"]],
                attributes=data["attributes"],
                links=links,
                start_time=data["started"],
            )
        finally:
            _exporting.reset(token)
        for name, attributes, timestamp in data.get("events", ()):
            span.add_event(name, attributes, timestamp)
        if data.get("error") is not None:
            span.set_status(trace.StatusCode.ERROR, data["error"] or None)
        span.end(data["ended"])

    def _shut_down_at_exit(self) -> None:
        self._is_exiting.wait()
        self._provider.shutdown()

    def _flush(self) -> None:
        """Wait for the queued spans to be sent, for as long as the collector keeps taking them."""
        self._is_exiting.set()
        delivered_before = None
        while self._shutdown.is_alive():
            delivered = sum(destination.delivered for destination in self._destinations)
            if delivered == delivered_before:
                message = "Some spans are lost: the collector did not take them in time."
                logging.getLogger("skillpin.otel").warning(message)
                return
            delivered_before = delivered
            self._shutdown.join(_FLUSH_TIMEOUT)


class _IdGenerator(RandomIdGenerator):
    """Gives a span that is being exported the ids that it already has, since the SDK has no argument for them."""

    def generate_span_id(self) -> int:
        """Return the id of the span that is being exported, or else a random one."""
        data = _exporting.get()
        return int(data["id"], 16) if data else super().generate_span_id()

    def generate_trace_id(self) -> int:
        """Return the trace id of the span that is being exported, or else a random one."""
        data = _exporting.get()
        return int(data["trace"], 16) if data else super().generate_trace_id()


class _CountingExporter(SpanExporter):
    """Wraps an exporter, and counts in `delivered` the batches that it has sent."""

    def __init__(self, inner: SpanExporter) -> None:
        self.delivered = 0
        self._inner = inner

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Send one batch."""
        result = self._inner.export(spans)
        if result is SpanExportResult.SUCCESS:
            self.delivered += 1
        return result

    def shutdown(self) -> None:
        """Shut the wrapped exporter down."""
        self._inner.shutdown()


def _load_exporter(name: str) -> SpanExporter:
    """Create an exporter that `OTEL_TRACES_EXPORTER` names. Raises `ImportError` if the extra `otel` is missing."""
    if name == "otlp":
        default_protocol = otel_variable("EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        protocol = otel_variable("EXPORTER_OTLP_TRACES_PROTOCOL", default_protocol)
        if protocol not in ("http/protobuf", "grpc"):
            raise ValueError(f'the protocol is "{protocol}", and must be http/protobuf or grpc')
        name = f"otlp_proto_{protocol.partition('/')[0]}"
    point = next(iter(entry_points(group="opentelemetry_traces_exporter", name=name)), None)
    if point:
        exporter: SpanExporter = point.load()()
        return exporter
    if name == "otlp_proto_http":
        raise ImportError(name)
    remedy = ": pip install opentelemetry-exporter-otlp-proto-grpc" if name == "otlp_proto_grpc" else ""
    raise ValueError(f'the exporter "{name}" is not installed{remedy}')


def _span_context(trace_id: str, span_id: str, state: str | None = None) -> trace.SpanContext:
    return trace.SpanContext(
        int(trace_id, 16),
        int(span_id, 16),
        is_remote=False,
        trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED),
        trace_state=trace.TraceState.from_header([state]) if state else None,
    )
