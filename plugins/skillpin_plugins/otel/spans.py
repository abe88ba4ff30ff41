"""Makes spans of events: a run holds steps, a step its attempts or items, and an attempt whatever ran below it.

A span is sent when it ends, and a pause ends it. So each resume of a run has spans of its own, which are children of
the run's first span.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import skillpin
from skillpin.state import ErrorDetails, EventData
from skillpin_plugins.otel import settings, traces
from skillpin_plugins.sdk.tracing import SpanData

_LAST_PART_OF_PATH = re.compile(r"(\[\d+\]|\.[^.\[]*|^[^.\[]*)$")
_INDEX_OR_FINGERPRINT = re.compile(r"\[\d+\]|-[0-9a-f]{16}(-\d+)?$")
_OPERATION = "gen_ai.operation.name"
# The keys of a step's last event that become attributes of its span.
_ATTRIBUTES = {
    "digest": "skillpin.digest",
    "total": "skillpin.items",
    "role": "skillpin.role",
    "model": "gen_ai.response.model",
    "cost": "skillpin.cost",
    "inputs": "skillpin.inputs",
    "outputs": "skillpin.outputs",
}


class SpanObserver:
    """Follows the events of all runs, and exports the spans of those that are sampled."""

    def __init__(self) -> None:
        self._runs: dict[str | None, _RunSpans] = {}  # The runs under way, by id.

    def observe(self, event: skillpin.Event) -> None:
        """Open and close spans as the event requires."""
        if event.type == "handover":  # What is open is sent by the process that closes it.
            self._runs.pop(event.run_id, None)
            for fields in event.data["earlier"]:
                self.observe(skillpin.Event(**fields))
        elif event.type == "step" and event.run_id in self._runs:
            self._runs[event.run_id].observe_step(event)
        elif event.type == "run" and event.data["status"] == "running":
            self._open_run(event)
        elif event.type == "run" and event.run_id in self._runs:
            self._runs.pop(event.run_id).close(event)

    def _open_run(self, event: skillpin.Event) -> None:
        data = event.data
        exporter = traces.exporter()
        if not exporter:
            return
        trace = traces.Trace.of(event.run_id or "", data["started_at"], data["caller"], exporter)
        if not trace.is_sampled:
            return
        attributes = {"skillpin.run.id": event.run_id, "skillpin.flow": data["flow"]}
        first_id = trace.span_id()
        if data["is_resumed"]:
            span = _Span(trace.span_id(event.time), first_id, f"resume {data['flow']}", event.time, attributes)
        else:
            span = _Span(first_id, trace.parent, f"run {data['flow']}", event.time, attributes)
            if (data["caller"] or {}).get("via"):
                span.kind = "SERVER"
        self._runs[event.run_id] = _RunSpans(trace, span)


@dataclass
class _Span:
    """A span that is open. `started` is seconds since 1970. That of a step holds the span of its current `attempt`."""

    id: str
    parent: str | None
    name: str
    started: float
    attributes: dict[str, Any]
    kind: str = "INTERNAL"
    attempt: "_Span | None" = None


@dataclass
class _RunSpans:
    """The open spans of one run: its own, and by path those of the steps under way."""

    trace: traces.Trace
    span: _Span
    steps: dict[str, _Span] = field(default_factory=dict)

    def observe_step(self, event: skillpin.Event) -> None:
        """Open and close the spans of a step and of its attempt."""
        path = event.step or ""
        data = event.data
        status = data["status"]
        if status == "skipped" and path not in self.steps:
            return
        step = self.steps.get(path) or self._open_step(path, event)
        if "role" not in data:  # Work that a kind records, such as a model's turn, has no spans for attempts.
            self._follow_attempt(path, event)
        if status not in ("running", "retrying"):
            _add_outcome(step, data)
            self._send(self.steps.pop(path), event.time, status, data["error"])

    def close(self, event: skillpin.Event) -> None:
        """Close the run's span, and all that are still open below it."""
        status = event.data["status"]
        self._close_below("", event.time, "interrupted" if status == "interrupted" else "cancelled")
        self._send(self.span, event.time, status, event.data["error"])

    def _open_step(self, path: str, event: skillpin.Event) -> _Span:
        data = event.data
        parent = self._parent_of(path)
        attributes = {
            "skillpin.run.id": event.run_id,
            "skillpin.step": path,
            "skillpin.pin": event.pin,
            "skillpin.digest": data["digest"],
        }
        if agent := data.get("attributes", {}).get("gen_ai.agent.name"):  # It is a turn of the attempt above it.
            provider = data["attributes"]["gen_ai.provider.name"]
            parent.attributes |= {
                _OPERATION: "invoke_agent",
                "gen_ai.agent.name": agent,
                "gen_ai.provider.name": provider,
            }
        elif parent.attributes.get(_OPERATION) == "invoke_agent" and _span_name(path) == "step call":
            attributes |= {_OPERATION: "execute_tool", "gen_ai.tool.name": (event.pin or "").partition("@")[0]}
        started = max(data["attempt"]["started"], parent.started) if data["attempt"] else event.time
        name = data.get("role") or _span_name(path)
        self.steps[path] = _Span(self.trace.span_id("step", path, event.time), parent.id, name, started, attributes)
        return self.steps[path]

    def _parent_of(self, path: str) -> _Span:
        """Return the innermost open span above a step."""
        while True:
            path = _LAST_PART_OF_PATH.sub("", path, count=1)
            if not path:
                return self.span
            if path in self.steps:
                return self.steps[path].attempt or self.steps[path]

    def _follow_attempt(self, path: str, event: skillpin.Event) -> None:
        step = self.steps[path]
        attempt = event.data["attempt"]
        if not attempt:
            return
        started = attempt["started"]
        is_running = not attempt["ended"] and event.data["status"] == "running"
        if step.attempt and (not is_running or step.attempt.started != started):
            self._close_attempt(path, step.attempt, event)
            step.attempt = None
        if is_running and not step.attempt:
            attributes = {key: value for key, value in step.attributes.items() if key.startswith("skillpin.")}
            attributes["skillpin.attempt"] = event.data["attempts"]
            span_id = self.trace.span_id(path, started)
            step.attempt = _Span(span_id, step.id, f"attempt {event.pin}", started, attributes)

    def _close_attempt(self, path: str, span: _Span, event: skillpin.Event) -> None:
        attempt = event.data["attempt"]
        error = event.data["error"]
        ended = None
        # If the event is about a later attempt, then this one was cut off and nothing is known of its end.
        if attempt and attempt["started"] == span.started:
            error = attempt["error"] or error
            ended = attempt["ended"]
            if attempt["failed_checks"]:
                span.attributes["skillpin.failed_checks"] = attempt["failed_checks"]
        if error:
            status = "failed"
        elif ended:
            status = "succeeded"
        elif event.data["status"] == "paused":
            status = "paused"
        else:
            status = "cancelled"
        if status != "succeeded":
            self._close_below(f"{path}.", event.time, "cancelled")
        self._send(span, ended or event.time, status, error)

    def _close_below(self, prefix: str, ended: float, status: str) -> None:
        """Close the spans of the steps whose paths start with `prefix`. Steps that are cut off emit no event."""
        for path in list(self.steps):
            if path.startswith(prefix):
                step = self.steps.pop(path)
                if step.attempt:
                    self._send(step.attempt, ended, status, None)
                self._send(step, ended, status, None)

    def _send(self, span: _Span, ended: float, status: str, error: ErrorDetails | None) -> None:
        data = SpanData(
            trace=self.trace.id,
            state=self.trace.state,
            id=span.id,
            parent=span.parent,
            name=span.name,
            kind=span.kind,
            attributes={**span.attributes, "skillpin.status": status},
            started=int(span.started * 1e9),
            ended=int(ended * 1e9),
        )
        if error and status == "failed":
            data["attributes"]["error.type"] = error["code"]
            data["error"] = error["message"] if settings.has_payloads() else error["code"]  # A message may quote data.
        exporter = traces.exporter()
        if exporter:
            exporter.export(data)


def _span_name(path: str) -> str:
    """Name the span of a step or an item. Indexes and fingerprints are left out, so that like spans can be added up."""
    last_part = re.split("[./]", path)[-1]
    noun = "item" if path.endswith("]") else "step"
    return f"{noun} {_INDEX_OR_FINGERPRINT.sub('', last_part)}"


def _add_outcome(step: _Span, data: EventData) -> None:
    """Add to a step's span what its last event says."""
    for key, attribute in _ATTRIBUTES.items():
        if data.get(key) is not None:
            step.attributes[attribute] = data.get(key)
    for side, count in data.get("tokens", {}).items():
        name = "cache_read.input" if side == "cached" else side
        step.attributes[f"gen_ai.usage.{name}_tokens"] = count
    step.attributes |= data.get("attributes", {})
    model = step.attributes.get("gen_ai.request.model") or data.get("model")
    if model:  # It is named as OpenTelemetry's conventions for generative AI say.
        operation = step.attributes.setdefault(_OPERATION, "chat")
        step.name = f"{operation} {model}"
        step.kind = "CLIENT"
