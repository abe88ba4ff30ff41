"""All that touches OpenTelemetry's SDK. A span that has ended goes about as JSON: see `Exporter.export`."""

import atexit
import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Json = dict[str, Any]

_LAST_WAIT = 3
_QUEUE = 65_536  # The SDK's 2,048 would lose much of one quick loop.
# Their spans would record the texts of errors, and start a trace for each ping.
_SILENCED = ("mcp-python-sdk", "a2a-python-sdk")
_given: ContextVar[Json | None] = ContextVar("skillpin_span", default=None)


class _Ids(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return int(span["id"], 16) if (span := _given.get()) else super().generate_span_id()

    def generate_trace_id(self) -> int:
        return int(span["trace"], 16) if (span := _given.get()) else super().generate_trace_id()


class _Provider(TracerProvider):
    def get_tracer(self, instrumenting_module_name: str, *more: Any, **options: Any) -> trace.Tracer:
        if instrumenting_module_name in _SILENCED:
            return trace.NoOpTracer()
        return super().get_tracer(instrumenting_module_name, *more, **options)

    def offer(self) -> None:
        """To skills' own code, unless the program has a provider of its own."""
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self)


class _Counting(SpanExporter):
    def __init__(self, inner: SpanExporter) -> None:
        self.delivered = 0
        self._inner = inner

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._inner.export(spans)
        self.delivered += result is SpanExportResult.SUCCESS
        return result

    def shutdown(self) -> None:
        self._inner.shutdown()


class Exporter:
    def __init__(self) -> None:
        self._outlets = [_Counting(_outlet(name)) for name in _variable("TRACES_EXPORTER", "otlp").split(",")]
        resource = Resource.create({"service.name": "skillpin", **OTELResourceDetector().detect().attributes})
        self._provider = _Provider(resource=resource, id_generator=_Ids(), shutdown_on_exit=False)
        for outlet in self._outlets:
            size = None if _variable("BSP_MAX_QUEUE_SIZE") else _QUEUE
            self._provider.add_span_processor(BatchSpanProcessor(outlet, size))
        self._tracer = cache(self._provider.get_tracer)
        self._provider.offer()
        # The SDK's own shutdown may take 30 s. A thread cannot be started once Python is ending, so it waits.
        self._is_ending = threading.Event()
        self._ending = threading.Thread(target=self._end, name="skillpin-traces", daemon=True)
        self._ending.start()
        atexit.register(self._flush)

    def is_sampled(self, trace_id: str, carrier: Mapping[str, str]) -> bool:
        parent = TraceContextTextMapPropagator().extract(carrier, Context())
        return (
            self._provider.sampler.should_sample(parent, int(trace_id, 16), "run").decision
            is Decision.RECORD_AND_SAMPLE
        )

    def export(self, span: Json) -> None:
        """It has the hexadecimal `trace`, `id` and `parent`, a `name`, `attributes`, and `started` and `ended` in ns.

        It may have a `scope`, a `kind`, a `state`, an `error` (a text, perhaps empty), `events` and `links`.
        """
        parent = trace.NonRecordingSpan(_context(span["trace"], span["parent"] or "0", span.get("state")))
        before = _given.set(span)
        try:
            made = self._tracer(span.get("scope", "skillpin")).start_span(
                span["name"],
                trace.set_span_in_context(parent, Context()),
                trace.SpanKind[span.get("kind", "INTERNAL")],
                span["attributes"],
                [trace.Link(_context(*ids), attributes) for *ids, attributes in span.get("links", ())],
                span["started"],
            )
        finally:
            _given.reset(before)
        for event in span.get("events", ()):
            made.add_event(*event)
        if span.get("error") is not None:
            made.set_status(trace.StatusCode.ERROR, span["error"] or None)
        made.end(span["ended"])

    def _end(self) -> None:
        self._is_ending.wait()
        self._provider.shutdown()

    def _flush(self) -> None:
        """For as long as the collector takes them."""
        self._is_ending.set()
        before = None
        while self._ending.is_alive() and before != (before := sum(each.delivered for each in self._outlets)):
            self._ending.join(_LAST_WAIT)
        if self._ending.is_alive():
            logging.getLogger("skillpin.otel").warning("Some spans are lost: the collector did not take them in time.")


def _variable(name: str, default: str = "") -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower() or default


def _outlet(name: str) -> SpanExporter:
    name = name.strip()
    if name == "otlp":
        protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", _variable("EXPORTER_OTLP_PROTOCOL", "http/protobuf"))
        if protocol not in ("http/protobuf", "grpc"):
            raise ValueError(f'the protocol is "{protocol}", and must be http/protobuf or grpc')
        name = f"otlp_proto_{protocol.partition('/')[0]}"
    for point in entry_points(group="opentelemetry_traces_exporter", name=name):
        return point.load()()  # type: ignore[no-any-return]
    if name == "otlp_proto_http":
        raise ImportError(name)
    remedy = ": pip install opentelemetry-exporter-otlp-proto-grpc" if name == "otlp_proto_grpc" else ""
    raise ValueError(f'the exporter "{name}" is not installed{remedy}')


def _context(trace_id: str, span_id: str, state: str | None = None) -> trace.SpanContext:
    states = trace.TraceState.from_header([state]) if state else None
    return trace.SpanContext(int(trace_id, 16), int(span_id, 16), False, trace.TraceFlags(1), states)


class _Relay(SpanProcessor):
    def __init__(self, send: Callable[[Json], object]) -> None:
        self._send = send

    def on_end(self, span: ReadableSpan) -> None:
        self._send(
            {
                "trace": f"{span.context.trace_id:x}",
                "id": f"{span.context.span_id:x}",
                "parent": span.parent and f"{span.parent.span_id:x}",
                "state": span.context.trace_state.to_header(),
                "name": span.name,
                "scope": span.instrumentation_scope.name if span.instrumentation_scope else "",
                "kind": span.kind.name,
                "attributes": dict(span.attributes or {}),
                "started": span.start_time,
                "ended": span.end_time,
                "error": None if span.status.is_ok else span.status.description or "",
                "events": [(each.name, dict(each.attributes or {}), each.timestamp) for each in span.events],
                "links": [
                    (f"{each.context.trace_id:x}", f"{each.context.span_id:x}", dict(each.attributes or {}))
                    for each in span.links
                ],
            }
        )


def relay(send: Callable[[Json], object]) -> None:
    """Have this process's spans sent on as they end, for another to export."""
    provider = _Provider(shutdown_on_exit=False)
    provider.add_span_processor(_Relay(send))
    provider.offer()
