"""Traces. Unless the environment asks for them, this plugin has no hook and imports nothing of OpenTelemetry."""

import skillpin
from skillpin_plugins.otel import settings

if settings.is_wanted():
    from skillpin_plugins.otel import traces
    from skillpin_plugins.otel.spans import SpanObserver

    _observer = SpanObserver()

    @skillpin.hookimpl
    def skillpin_project_opened() -> None:
        """Start the exporter now, so that no run waits for its imports and a warning about it comes first."""
        traces.exporter()

    @skillpin.hookimpl
    def skillpin_middleware() -> skillpin.Middleware | None:
        """Run every skill within the span of its attempt."""
        return skillpin.skippable(traces.trace_call) if traces.exporter() else None

    @skillpin.hookimpl
    def skillpin_observe(event: skillpin.Event) -> None:
        """Turn events into spans."""
        _observer.observe(event)
