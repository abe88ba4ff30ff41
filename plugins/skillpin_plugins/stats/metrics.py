"""What one server has run, for Prometheus."""

import re
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response

import skillpin

MOST_VALUES = 200
_OTHER = "(other)"
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60, 120, 300, 900, 3600)
_RUN_ENDS = ("succeeded", "failed", "cancelled", "paused", "interrupted")
_CALL_ENDS = ("succeeded", "degraded", "failed")


@dataclass
class _Run:
    """`steps` has when each step under way began, and `counted` the start of its last attempt that was counted."""

    flow: str
    started: float
    steps: dict[str, float] = field(default_factory=dict)
    counted: dict[str, float] = field(default_factory=dict)


class Metrics:
    """`observe` is called from one thread, and `respond` from any."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._values: dict[str, set[str]] = {"flow": set(), "skill": set(), "model": set()}
        self._under_way: dict[str | None, _Run] = {}
        self._runs = self._counter("runs", "Runs that ended or stopped.", "flow", "status")
        self._calls = self._counter("calls", "Steps, items and calls that ended.", "skill", "status")
        self._retries = self._counter("retries", "Failed attempts that are tried again.", "skill")
        self._checks = self._counter("failed_checks", "Checks that did not hold.", "skill")
        self._tokens = self._counter("tokens", "Tokens of model calls.", "skill", "model", "direction")
        self._cost = self._counter("cost", "The cost of model calls whose price is known.", "skill", "model")
        self._run_seconds = self._histogram("run", "The time of a run since it started or last went on.", "flow")
        self._call_seconds = self._histogram("call", "The time of a call, with its retries.", "skill")
        running = Gauge("skillpin_running", "Runs under way.", registry=self._registry)
        running.set_function(lambda: len(self._under_way))
        ProcessCollector(registry=self._registry)

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"skillpin_{name}", about, labels, registry=self._registry)

    def _histogram(self, name: str, about: str, label: str) -> Histogram:
        return Histogram(f"skillpin_{name}_seconds", about, [label], registry=self._registry, buckets=_SECONDS)

    def respond(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": content_type})

    def observe(self, event: skillpin.Event) -> None:
        if event.type == "run":
            self._of_run(event)
        elif event.type == "step" and event.data["total"] is None and (run := self._under_way.get(event.run_id)):
            skill = self._bounded("skill", event.pin or "")
            if "tokens" in event.data:
                self._of_model(skill, event)
            elif "role" not in event.data:
                self._of_call(run, skill, event)

    def _of_run(self, event: skillpin.Event) -> None:
        status = event.data["status"]
        if status == "running":
            flow = self._bounded("flow", event.data["flow"])
            self._under_way[event.run_id] = _Run(flow, event.time)
            for each in _RUN_ENDS:  # A series that starts at 1 shows no increase.
                self._runs.labels(flow, each)
        elif run := self._under_way.pop(event.run_id, None):
            self._runs.labels(run.flow, status).inc()
            if status in ("succeeded", "failed"):
                self._run_seconds.labels(run.flow).observe(event.time - run.started)

    def _of_call(self, run: _Run, skill: str, event: skillpin.Event) -> None:
        step, status, attempt = event.step or "", event.data["status"], event.data["attempt"]
        if attempt:
            started = run.steps.setdefault(step, max(attempt["started"], run.started))
            if attempt["ended"] and attempt["ended"] >= run.started and run.counted.get(step) != attempt["started"]:
                run.counted[step] = attempt["started"]
                self._checks.labels(skill).inc(len(attempt["failed_checks"]))
                self._retries.labels(skill).inc(status == "retrying")
            if status in _CALL_ENDS:
                for each in _CALL_ENDS:
                    self._calls.labels(skill, each).inc(each == status)
                self._call_seconds.labels(skill).observe(event.time - started)
        if status not in ("running", "retrying"):
            run.steps.pop(step, None)
            run.counted.pop(step, None)

    def _of_model(self, skill: str, event: skillpin.Event) -> None:
        model = str(event.data.get("model"))  # It may be a server's own word, and so anything.
        model = self._bounded("model", model) if re.fullmatch(r"[\w.:/@+-]{1,100}", model) else _OTHER
        for direction in ("input", "output"):
            self._tokens.labels(skill, model, direction).inc(event.data["tokens"][direction])
        if event.data.get("cost") is not None:
            self._cost.labels(skill, model).inc(event.data["cost"])

    def _bounded(self, label: str, value: str) -> str:
        known = self._values[label]
        if len(known) < MOST_VALUES:
            known.add(value)
        return value if value in known else _OTHER
