"""The OpenTelemetry tracer provider that skills get, here or in a worker. Import it only when tracing is on."""

from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from skillpin_plugins.sdk.tracing import SpanData

# The spans of these libraries would record the texts of errors, and start a trace for each ping.
_SILENCED_TRACERS = ("mcp-python-sdk", "a2a-python-sdk")


class SkillTracerProvider(TracerProvider):
    """A provider that ignores the spans of the MCP and A2A libraries."""

    def get_tracer(self, instrumenting_module_name: str, *arguments: Any, **options: Any) -> trace.Tracer:
        """Return a tracer, which does nothing if its library is silenced."""
        if instrumenting_module_name in _SILENCED_TRACERS:
            return trace.NoOpTracer()
        return super().get_tracer(instrumenting_module_name, *arguments, **options)

    def set_as_global(self) -> None:
        """Become the provider that skills' own code gets, unless the program has set one."""
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self)


def install_relay(send: Callable[[SpanData], object]) -> None:
    """Pass each span of this process to `send` as it ends, for another process to export."""
    provider = SkillTracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(_Relay(send))
    provider.set_as_global()


class _Relay(SpanProcessor):
    """Passes spans on as JSON data."""

    def __init__(self, send: Callable[[SpanData], object]) -> None:
        self._send = send

    def on_end(self, span: ReadableSpan) -> None:
        """Send one span."""
        self._send(_span_data(span))


def _span_data(span: ReadableSpan) -> SpanData:
    error = None
    if not span.status.is_ok:
        error = span.status.description or ""
    return SpanData(
        trace=f"{span.context.trace_id:x}",
        id=f"{span.context.span_id:x}",
        parent=f"{span.parent.span_id:x}" if span.parent else None,
        state=span.context.trace_state.to_header(),
        name=span.name,
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
        kind=span.kind.name,
        attributes=dict(span.attributes or {}),
        started=span.start_time or 0,
        ended=span.end_time or 0,
        error=error,
        events=[(event.name, dict(event.attributes or {}), event.timestamp) for event in span.events],
        links=[
            (f"{link.context.trace_id:x}", f"{link.context.span_id:x}", dict(link.attributes or {}))
            for link in span.links
        ],
    )
