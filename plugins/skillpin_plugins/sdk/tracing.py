"""Carries a run's trace to other code and other programs. A carrier is a dict with W3C's `traceparent`, or empty."""

from __future__ import annotations

import inspect
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from skillpin_plugins.otel.traces import Trace, exporter, incoming

if TYPE_CHECKING:
    import skillpin

__all__ = ["around", "carrier_of", "export", "from_environment", "incoming", "is_on", "relay", "within"]
__tracebackhide__ = True

Json = dict[str, Any]


def is_on() -> bool:
    return bool(exporter())


def carrier_of(attempt: skillpin.Attempt) -> dict[str, str]:
    """Names the attempt's span. With traces off it is the caller's own, so that their trace stays whole."""
    if not (sampler := exporter()):
        return incoming(attempt.caller)
    place = attempt.place
    trace = Trace.of(place["run"]["id"], place["run"]["started_at"], attempt.caller, sampler)
    return trace.carrier(trace.span(place["step"], place["started"]))


def from_environment() -> dict[str, str]:
    return incoming({name.lower(): os.environ.get(name) for name in ("TRACEPARENT", "TRACESTATE")})


@contextmanager
def within(carrier: Mapping[str, str]) -> Iterator[None]:
    """Spans that are started in this block are children of the carrier's."""
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    before = context.attach(TraceContextTextMapPropagator().extract(carrier, context.get_current()))
    try:
        yield
    finally:
        context.detach(before)


def around(call: Callable[[Json, skillpin.Attempt], Any]) -> Callable[[Json, skillpin.Attempt], Any]:
    """An implementation's `call`, made within its attempt's span."""

    async def finish(result: Awaitable[Any], attempt: skillpin.Attempt) -> Any:
        with within(carrier_of(attempt)):
            return await result

    async def call_async(inputs: Json, attempt: skillpin.Attempt) -> Any:
        return await finish(call(inputs, attempt), attempt)

    def call_plain(inputs: Json, attempt: skillpin.Attempt) -> Any:
        with within(carrier_of(attempt)):
            result = call(inputs, attempt)
        return finish(result, attempt) if inspect.isawaitable(result) else result

    return call if not is_on() else call_async if inspect.iscoroutinefunction(call) else call_plain


@cache
def relay(send: Callable[[Json], object]) -> bool:
    """For a worker, which may be killed at any time: its spans go to `send` at once. False if it has no SDK."""
    with suppress(ImportError):
        from skillpin_plugins.otel import sdk

        sdk.relay(send)
        return True
    return False


def export(span: Json) -> None:
    """One that a worker has relayed."""
    if outlet := exporter():
        outlet.export(span)
