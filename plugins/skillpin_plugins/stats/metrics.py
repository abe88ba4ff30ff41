"""Counts what one server has run, for Prometheus."""

import logging
import re
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response

import skillpin

MAX_LABEL_VALUES = 200  # For each label. Further values are counted together as `_OTHER`.
_OTHER = "(other)"
_MODEL_NAME = re.compile(r"[\w.:/@+-]{1,100}")
_BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60, 120, 300, 900, 3600)
_RUN_END_STATUSES = ("succeeded", "failed", "cancelled", "paused", "interrupted")
_CALL_END_STATUSES = ("succeeded", "degraded", "failed")
_COUNTED_TWICE = (
    "/metrics counts the runs that this server waits for, and a `serve --worker` counts them too. "
    "If you scrape workers, do not add this server's figures to theirs."
)
_LOG = logging.getLogger("skillpin.serve")


@dataclass
class _ActiveRun:
    """A run that this server is running.

    Attributes:
        flow: The label of its flow.
        started: When it was started or last resumed.
        step_starts: When each running step began, by its path.
        counted_attempts: For each running step, the start of its last attempt that was counted.
    """

    flow: str
    started: float
    step_starts: dict[str, float] = field(default_factory=dict)
    counted_attempts: dict[str, float] = field(default_factory=dict)


class Metrics:
    """Turns events into Prometheus metrics. `observe` is called from one thread, and `respond` from any."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._label_values: dict[str, set[str]] = {"flow": set(), "skill": set(), "model": set()}
        self._active_runs: dict[str | None, _ActiveRun] = {}
        self._has_copies = False  # Whether it has counted a run that an engine's worker drives.
        self._has_warned = False
        self._runs = self._counter("runs", "Runs that ended or stopped.", ["flow", "status"])
        self._calls = self._counter("calls", "Steps, items and calls that ended.", ["skill", "status"])
        self._retries = self._counter("retries", "Failed attempts that are tried again.", ["skill"])
        self._checks = self._counter("failed_checks", "Checks that did not hold.", ["skill"])
        self._tokens = self._counter("tokens", "Tokens of model calls.", ["skill", "model", "direction"])
        self._cost = self._counter("cost", "The cost of model calls whose price is known.", ["skill", "model"])
        self._run_seconds = self._histogram("run", "The time of a run since it started or last went on.", ["flow"])
        self._call_seconds = self._histogram("call", "The time of a call, with its retries.", ["skill"])
        running = Gauge("skillpin_running", "Runs under way.", registry=self._registry)
        running.set_function(lambda: len(self._active_runs))
        ProcessCollector(registry=self._registry)

    def respond(self, request: Request) -> Response:
        """Return the metrics, in the format that the request accepts."""
        if self._has_copies and not self._has_warned:
            self._has_warned = True
            _LOG.warning(_COUNTED_TWICE)
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": content_type})

    def observe(self, event: skillpin.Event) -> None:
        """Count an event. A loop is not counted, since its items are."""
        self._has_copies |= event.is_copy
        if event.type == "handover":
            self._take_over(event)
            return
        if event.type == "run":
            self._observe_run(event)
            return
        run = self._active_runs.get(event.run_id)
        if not run or event.type != "step" or event.data["total"] is not None:
            return
        skill = self._label_value("skill", event.pin or "")
        if "tokens" in event.data:
            self._observe_model_turn(skill, event)
        elif "role" not in event.data:  # Other work that a kind records is no call.
            self._observe_call(run, skill, event)

    def _counter(self, name: str, description: str, labels: list[str]) -> Counter:
        return Counter(f"skillpin_{name}", description, labels, registry=self._registry)

    def _histogram(self, name: str, description: str, labels: list[str]) -> Histogram:
        full_name = f"skillpin_{name}_seconds"
        return Histogram(full_name, description, labels, registry=self._registry, buckets=_BUCKET_SECONDS)

    def _take_over(self, handover: skillpin.Event) -> None:
        """Note what another worker has begun of a run, without counting it again. With nothing, the run has left."""
        self._active_runs.pop(handover.run_id, None)
        for event in (skillpin.Event(**fields) for fields in handover.data["earlier"]):
            if event.type == "run":
                self._observe_run(event)
            elif attempt := event.data["attempt"]:
                run, path = self._active_runs[event.run_id], event.step or ""
                run.step_starts.setdefault(path, max(attempt["started"], run.started))
                if attempt["ended"]:
                    run.counted_attempts[path] = attempt["started"]

    def _observe_run(self, event: skillpin.Event) -> None:
        status = event.data["status"]
        if status == "running":
            flow = self._label_value("flow", event.data["flow"])
            self._active_runs[event.run_id] = _ActiveRun(flow, started=event.time)
            for end_status in _RUN_END_STATUSES:  # Each series starts at 0. One that started at 1 would show no rise.
                self._runs.labels(flow, end_status)
            return
        run = self._active_runs.pop(event.run_id, None)
        if run:
            self._runs.labels(run.flow, status).inc()
            if status in ("succeeded", "failed"):
                self._run_seconds.labels(run.flow).observe(event.time - run.started)

    def _observe_call(self, run: _ActiveRun, skill: str, event: skillpin.Event) -> None:
        path = event.step or ""
        status = event.data["status"]
        attempt = event.data["attempt"]
        if attempt:
            started = run.step_starts.setdefault(path, max(attempt["started"], run.started))
            # Several events may describe one attempt, and it may have ended before this server resumed the run.
            has_ended_here = attempt["ended"] and attempt["ended"] >= run.started
            if has_ended_here and run.counted_attempts.get(path) != attempt["started"]:
                run.counted_attempts[path] = attempt["started"]
                self._checks.labels(skill).inc(len(attempt["failed_checks"]))
                self._retries.labels(skill).inc(status == "retrying")
            if status in _CALL_END_STATUSES:
                for end_status in _CALL_END_STATUSES:  # Adding 0 starts the series of the other statuses.
                    self._calls.labels(skill, end_status).inc(end_status == status)
                self._call_seconds.labels(skill).observe(event.time - started)
        if status not in ("running", "retrying"):
            run.step_starts.pop(path, None)
            run.counted_attempts.pop(path, None)

    def _observe_model_turn(self, skill: str, event: skillpin.Event) -> None:
        name = str(event.data.get("model"))  # A model's server may have given this name, so it can be anything.
        model = self._label_value("model", name) if _MODEL_NAME.fullmatch(name) else _OTHER
        tokens = event.data["tokens"]
        self._tokens.labels(skill, model, "input").inc(tokens["input"])
        self._tokens.labels(skill, model, "output").inc(tokens["output"])
        cost = event.data.get("cost")
        if cost is not None:
            self._cost.labels(skill, model).inc(cost)

    def _label_value(self, label: str, value: str) -> str:
        """Return the value, or `_OTHER` if it is new and the label has too many."""
        known = self._label_values[label]
        if len(known) < MAX_LABEL_VALUES:
            known.add(value)
        return value if value in known else _OTHER
