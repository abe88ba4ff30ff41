"""Traces. Unless the environment asks for them, this plugin has no hook and imports nothing of OpenTelemetry."""

import skillpin
from skillpin_plugins.otel import traces

if traces.is_wanted():
    from skillpin_plugins.otel.spans import Spans

    _spans = Spans()

    @skillpin.hookimpl
    def skillpin_kinds() -> None:
        """As a project opens, so that no run waits for the imports, and a warning comes first."""
        traces.exporter()

    @skillpin.hookimpl
    def skillpin_observe(event: skillpin.Event) -> None:
        _spans.observe(event)
