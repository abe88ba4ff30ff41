"""Carries a run's trace to other code and other programs.

A carrier is a dict with the `traceparent` and the `tracestate` of W3C Trace Context. It is empty if there is no trace.

This module makes no spans. A plugin that does, as `otel` does, calls `attempt_span` and `export_to`. Without such a
plugin, the trace of a run's caller is still passed on. Workers import this module, so it must not need pluggy.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, NotRequired, TypedDict

if TYPE_CHECKING:
    import skillpin

__tracebackhide__ = True

Json = dict[str, Any]

# By W3C Trace Context, a later version than 00 may have more fields.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{54})[0-9a-f]{2}"
    r"-(?P<trace>(?!0{32})[0-9a-f]{32})"
    r"-(?P<span>(?!0{16})[0-9a-f]{16})"
    r"-(?P<flags>[0-9a-f]{2})(-.*)?"
)
_TRACESTATE = re.compile(r"[!-~]([ -~]{0,510}[!-~])?")


class SpanData(TypedDict):
    """A span that has ended, as JSON data.

    Attributes:
        trace: The id of its trace. All ids are hexadecimal.
        parent: The id of its parent, if it has one.
        state: The `tracestate` of its trace.
        scope: The name of the tracer that made it. By default that is "skillpin".
        kind: The name of its `SpanKind`.
        started: Nanoseconds since the epoch, as is `ended`.
        error: If it failed, the description, which may be empty.
        events: The name, the attributes and the time of each event.
        links: The trace's id, the span's id and the attributes of each link.
    """

    trace: str
    id: str
    parent: str | None
    state: str | None
    name: str
    scope: NotRequired[str]
    kind: str
    attributes: Json
    started: int
    ended: int
    error: NotRequired[str | None]
    events: NotRequired[list[tuple[str, Json, int]]]
    links: NotRequired[list[tuple[str, str, Json]]]


class _AttemptSpan(NamedTuple):
    """An attempt that is being traced, with the carrier of its span."""

    attempt: skillpin.Attempt
    carrier: dict[str, str]


_attempt_span: ContextVar[_AttemptSpan | None] = ContextVar("skillpin_attempt_span", default=None)
_exporters: list[Callable[[SpanData], object]] = []


def is_on() -> bool:
    """Return whether a plugin is tracing the current attempt."""
    return _attempt_span.get() is not None


def carrier_of(attempt: skillpin.Attempt) -> dict[str, str]:
    """Return the carrier that names the current attempt's span.

    With tracing off it names the span of the run's caller, so that the caller's trace stays whole.
    """
    current = _attempt_span.get()
    if current and current.attempt is attempt:
        return dict(current.carrier)
    return incoming(attempt.caller)


def incoming(given: Mapping[str, Any]) -> dict[str, str]:
    """Return the carrier among headers or other values, leaving out whatever is not valid."""
    traceparent = given.get("traceparent")
    match = _TRACEPARENT.fullmatch(traceparent.strip()) if isinstance(traceparent, str) else None
    if not match:
        return {}
    carrier = {"traceparent": f"00-{match['trace']}-{match['span']}-{match['flags']}"}
    tracestate = given.get("tracestate")
    if isinstance(tracestate, str) and _TRACESTATE.fullmatch(tracestate):
        carrier["tracestate"] = tracestate
    return carrier


def from_environment() -> dict[str, str]:
    """Return the carrier in the variables `TRACEPARENT` and `TRACESTATE`."""
    return incoming({name.lower(): os.environ.get(name) for name in ("TRACEPARENT", "TRACESTATE")})


@contextmanager
def within(carrier: Mapping[str, str]) -> Iterator[None]:
    """Make the spans that are started in this block children of the carrier's. It imports OpenTelemetry's API."""
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    token = context.attach(TraceContextTextMapPropagator().extract(carrier, context.get_current()))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def attempt_span(attempt: skillpin.Attempt, carrier: dict[str, str]) -> Iterator[None]:
    """Declare that, in this block, the attempt runs in the span that the carrier names. For a tracing middleware."""
    token = _attempt_span.set(_AttemptSpan(attempt, carrier))
    try:
        with within(carrier):
            yield
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context, which never had the value.
            _attempt_span.reset(token)


@cache
def relay(send: Callable[[SpanData], object]) -> bool:
    """Pass each span of this process to `send` as soon as it ends. For a worker, which may be killed at any time.

    Returns:
        False if OpenTelemetry's SDK is not installed here.
    """
    with suppress(ImportError):
        from skillpin_plugins.sdk.tracer_provider import install_relay

        install_relay(send)
        return True
    return False


def export_to(exporter: Callable[[SpanData], object]) -> None:
    """Have `export` call this function from now on. Like OpenTelemetry's own set-up, it holds for the whole process."""
    _exporters.append(exporter)


def export(span: SpanData) -> None:
    """Export a span that a worker has relayed."""
    for exporter in _exporters:
        exporter(span)
