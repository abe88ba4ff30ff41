"""Reads the environment variables that configure tracing."""

import os

_ASK_FOR_TRACES = ("EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT", "TRACES_EXPORTER")


def otel_variable(name: str, default: str = "") -> str:
    """Return the variable `OTEL_<name>` in lower case, or the default if it is unset or blank."""
    return os.environ.get(f"OTEL_{name}", "").strip().lower() or default


def is_wanted() -> bool:
    """Return whether OpenTelemetry's standard variables ask for traces."""
    if otel_variable("TRACES_EXPORTER") == "none" or otel_variable("SDK_DISABLED") == "true":
        return False
    return any(map(otel_variable, _ASK_FOR_TRACES))


def has_payloads() -> bool:
    """Return whether spans may hold the data of a run."""
    return os.environ.get("SKILLPIN_PAYLOADS", "").lower() in ("1", "true")
