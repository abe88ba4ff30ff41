"""Makes spans of events: a run holds steps, a step its attempts or items, and an attempt whatever ran below it.

A span is sent when it ends, and a pause ends it. So each time that a run is taken up has spans of its own, which hang
below the run's first.
"""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import skillpin
from skillpin_plugins.otel import traces

Json = dict[str, Any]

_LAST_PART = re.compile(r"(\[\d+\]|\.[^.\[]*|^[^.\[]*)$")
_ATTRIBUTES = {
    "digest": "skillpin.digest",
    "total": "skillpin.items",
    "role": "skillpin.role",
    "model": "gen_ai.response.model",
    "cost": "skillpin.cost",
    "inputs": "skillpin.inputs",
    "outputs": "skillpin.outputs",
}


@dataclass
class _Span:
    id: str
    parent: str | None
    name: str
    started: float
    attributes: Json
    kind: str = "INTERNAL"
    attempt: "_Span | None" = None


@dataclass
class _Run:
    trace: traces.Trace
    span: _Span
    steps: dict[str, _Span] = field(default_factory=dict)  # Those under way, by path.

    def observe(self, event: skillpin.Event) -> None:
        path, data = event.step or "", event.data
        status, attempt = data["status"], data["attempt"]
        if status == "skipped" and path not in self.steps:
            return
        step = self.steps.get(path) or self._open(path, event)
        if attempt and "role" not in data:
            is_going = not attempt["ended"] and status == "running"
            if step.attempt and (not is_going or step.attempt.started != attempt["started"]):
                self._close_attempt(path, event)
            if is_going and not step.attempt:
                facts = {**step.attributes, "skillpin.attempt": data["attempts"]}
                name, started = f"attempt {event.pin}", attempt["started"]
                step.attempt = _Span(self.trace.span(path, started), step.id, name, started, facts)
        if status not in ("running", "retrying"):
            step.attributes |= {name: data[key] for key, name in _ATTRIBUTES.items() if data.get(key) is not None}
            step.attributes |= {f"gen_ai.usage.{side}_tokens": count for side, count in data.get("tokens", {}).items()}
            if "model" in data:
                step.name, step.kind, step.attributes["gen_ai.operation.name"] = (
                    f"chat {data['model']}",
                    "CLIENT",
                    "chat",
                )
            self.send(self.steps.pop(path), event.time, status, data["error"])

    def _open(self, path: str, event: skillpin.Event) -> _Span:
        above, data = path, event.data
        while (above := _LAST_PART.sub("", above, count=1)) and above not in self.steps:
            pass
        parent = (self.steps[above].attempt or self.steps[above]) if above else self.span
        facts = {"skillpin.run.id": event.run_id, "skillpin.step": path, "skillpin.pin": event.pin}
        facts["skillpin.digest"] = data["digest"]
        started = max(data["attempt"]["started"], parent.started) if data["attempt"] else event.time
        # A name leaves out indexes and fingerprints, so that like spans can be added up.
        name = re.sub(r"\[\d+\]|-[0-9a-f]{16}(-\d+)?$", "", re.split("[./]", path)[-1])
        name = data.get("role") or f"{'item' if path.endswith(']') else 'step'} {name}"
        step = self.steps[path] = _Span(self.trace.span("step", path, event.time), parent.id, name, started, facts)
        return step

    def _close_attempt(self, path: str, event: skillpin.Event) -> None:
        step, told = self.steps[path], event.data["attempt"]
        assert step.attempt
        span, step.attempt = step.attempt, None
        if span.started != told["started"]:  # It was cut off, and has begun again.
            told = {"ended": None, "error": None, "failed_checks": []}
        error = told["error"] or event.data["error"]
        stopped = "paused" if event.data["status"] == "paused" else "cancelled"
        status = "failed" if error else "succeeded" if told["ended"] else stopped
        if status != "succeeded":
            self.close_below(f"{path}.", event.time, "cancelled")
        if told["failed_checks"]:
            span.attributes["skillpin.failed_checks"] = told["failed_checks"]
        self.send(span, told["ended"] or event.time, status, error)

    def close_below(self, prefix: str, ended: float, status: str) -> None:
        """Steps that are cut off have no event of their own."""
        for path in [path for path in self.steps if path.startswith(prefix)]:
            step = self.steps.pop(path)
            for span in filter(None, (step.attempt, step)):
                self.send(span, ended, status, None)

    def send(self, span: _Span, ended: float, status: str, error: Json | None) -> None:
        facts = {"trace": self.trace.id, "state": self.trace.state, "id": span.id, "parent": span.parent}
        facts |= {"name": span.name, "kind": span.kind}
        attributes = {**span.attributes, "skillpin.status": status}
        if error and status == "failed":
            attributes["error.type"] = error["code"]
            # A message may quote the data.
            facts["error"] = error["message" if _has_payloads() else "code"]
        if exporter := traces.exporter():
            times = {"started": int(span.started * 1e9), "ended": int(ended * 1e9)}
            exporter.export({**facts, **times, "attributes": attributes})


class Spans:
    def __init__(self) -> None:
        self._runs: dict[str | None, _Run] = {}

    def observe(self, event: skillpin.Event) -> None:
        data = event.data
        if event.type == "step" and event.run_id in self._runs:
            self._runs[event.run_id].observe(event)
        elif event.type == "run" and data["status"] == "running":
            self._open(event)
        elif event.type == "run" and (run := self._runs.pop(event.run_id, None)):
            run.close_below("", event.time, "interrupted" if data["status"] == "interrupted" else "cancelled")
            run.send(run.span, event.time, data["status"], data["error"])

    def _open(self, event: skillpin.Event) -> None:
        data, exporter = event.data, traces.exporter()
        trace = exporter and traces.Trace.of(event.run_id or "", data["started_at"], data["caller"], exporter)
        if trace and trace.is_sampled:
            first = trace.span()
            ids = (trace.span(event.time), first) if data["is_resumed"] else (first, trace.parent)
            name = f"{'resume' if data['is_resumed'] else 'run'} {data['flow']}"
            kind = "SERVER" if (data["caller"] or {}).get("via") and not data["is_resumed"] else "INTERNAL"
            facts = {"skillpin.run.id": event.run_id, "skillpin.flow": data["flow"]}
            self._runs[event.run_id] = _Run(trace, _Span(*ids, name, event.time, facts, kind))


def _has_payloads() -> bool:
    return os.environ.get("SKILLPIN_PAYLOADS", "").lower() in ("1", "true")
