"""Which trace a run is in. Ids are derived, so that an attempt can name its span before an observer has made it."""

from __future__ import annotations

import hashlib
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillpin_plugins.otel.sdk import Exporter

_ASKING = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER")
# By W3C Trace Context, a later version may have more fields.
_PARENT = re.compile(r"(?!ff|00.{54})[0-9a-f]{2}-((?!0{32})[0-9a-f]{32})-((?!0{16})[0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
_LOG = logging.getLogger("skillpin.otel")


def is_wanted() -> bool:
    said = {name: os.environ.get(name, "").strip().lower() for name in (*_ASKING, "OTEL_SDK_DISABLED")}
    return (
        any(map(said.get, _ASKING)) and said["OTEL_TRACES_EXPORTER"] != "none" and said["OTEL_SDK_DISABLED"] != "true"
    )


@cache
def exporter() -> Exporter | None:
    """The one of this process, as OpenTelemetry's own set-up is. None if there are to be no traces, or can be none."""
    if not is_wanted():
        return None
    try:
        from skillpin_plugins.otel.sdk import Exporter

        return Exporter()
    except ImportError:
        _LOG.warning("The OTEL_* variables ask for traces, which need an extra: pip install 'skillpin[otel]'")
    except Exception as error:
        _LOG.warning("There will be no traces. Check the OTEL_* variables: %s", error)
    return None


def incoming(given: Mapping[str, Any]) -> dict[str, str]:
    """The `traceparent` and `tracestate` among these, as far as they are valid."""
    parent, state = given.get("traceparent"), given.get("tracestate")
    if not isinstance(parent, str) or not (found := _PARENT.fullmatch(parent.strip())):
        return {}
    has_state = isinstance(state, str) and re.fullmatch(r"[!-~]([ -~]{0,510}[!-~])?", state)
    return {"traceparent": f"00-{found[1]}-{found[2]}-{found[3]}", **({"tracestate": str(state)} if has_state else {})}


@dataclass(frozen=True)
class Trace:
    """`parent` is the caller's span, if there is one. The start tells apart runs that were given the same id."""

    id: str
    parent: str | None
    is_sampled: bool
    state: str | None
    run: tuple[str, str]

    @classmethod
    def of(cls, run_id: str, started_at: str, caller: Mapping[str, Any] | None, sampler: Exporter) -> Trace:
        given, run = incoming(caller or {}), (run_id, started_at)
        trace, parent = given["traceparent"].split("-")[1:3] if given else (_hashed(run)[:32], None)
        return cls(trace, parent, sampler.is_sampled(trace, given), given.get("tracestate"), run)

    def span(self, *name: object) -> str:
        """The id of the span that goes by `name`. An attempt's is its step's path and the time that it started."""
        return _hashed((self.run, name))[:16]

    def carrier(self, span: str) -> dict[str, str]:
        parent = f"00-{self.id}-{span}-{self.is_sampled:02x}"
        return {"traceparent": parent, **({"tracestate": self.state} if self.state else {})}


def _hashed(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
