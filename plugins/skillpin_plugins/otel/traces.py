"""Decides which trace a run is in, and runs each skill within its attempt's span.

Spans are made later, from events, on an observer's thread. So their ids are derived from the run and not drawn at
random: a skill can then name its attempt's span before that span exists.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk import tracing

if TYPE_CHECKING:
    from skillpin_plugins.otel.exporter import Exporter

__tracebackhide__ = True

_LOG = logging.getLogger("skillpin.otel")


@cache
def exporter() -> Exporter | None:
    """Return the one exporter of this process, starting it on first use. If it cannot start, warn and return None."""
    try:
        from skillpin_plugins.otel.exporter import Exporter

        started = Exporter()
    except ImportError:
        _LOG.warning("The OTEL_* variables ask for traces, which need an extra: pip install 'skillpin[otel]'")
        return None
    except Exception as error:
        _LOG.warning("There will be no traces. Check the OTEL_* variables: %s", error)
        return None
    tracing.export_to(started.export)
    return started


async def trace_call(call: skillpin.SkillCall, call_next: skillpin.CallNext) -> Any:
    """Call a skill within its attempt's span. This middleware is used only once the exporter has started."""
    sampler = exporter()
    assert sampler
    place = call.attempt.place
    trace = Trace.of(place["run"]["id"], place["run"]["started_at"], call.attempt.caller, sampler)
    with tracing.attempt_span(call.attempt, trace.carrier(trace.span_id(place["step"], place["started"]))):
        return await call_next(call)


@dataclass(frozen=True)
class Trace:
    """The trace of one run.

    Attributes:
        id: The trace's id, in hexadecimal.
        parent: The id of the caller's span, if the run has a traced caller.
        is_sampled: Whether its spans are to be exported.
        state: The caller's `tracestate`.
        run_key: The run's id and start. The start tells apart runs that were given the same id.
    """

    id: str
    parent: str | None
    is_sampled: bool
    state: str | None
    run_key: tuple[str, str]

    @classmethod
    def of(cls, run_id: str, started_at: str, caller: Mapping[str, Any] | None, sampler: Exporter) -> Trace:
        """Return the trace of a run: its caller's, or else one of its own."""
        run_key = (run_id, started_at)
        carrier = tracing.incoming(caller or {})
        if carrier:
            _, trace_id, parent, _ = carrier["traceparent"].split("-")
        else:
            trace_id = _hash(run_key)[:32]
            parent = None
        is_sampled = sampler.is_sampled(trace_id, carrier)
        return cls(trace_id, parent, is_sampled=is_sampled, state=carrier.get("tracestate"), run_key=run_key)

    def span_id(self, *key: object) -> str:
        """Return the id of the run's span with this key. An attempt's key is its step's path and its start time."""
        return _hash((self.run_key, key))[:16]

    def carrier(self, span_id: str) -> dict[str, str]:
        """Return the carrier that names a span of this trace."""
        carrier = {"traceparent": f"00-{self.id}-{span_id}-{self.is_sampled:02x}"}
        if self.state:
            carrier["tracestate"] = self.state
        return carrier


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
