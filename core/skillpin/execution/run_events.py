"""Builds the events of one run, and emits them to the project's observers."""

import os
import time
from collections.abc import Callable
from typing import cast

from skillpin.execution.observers import Observers
from skillpin.journal.reader import StoredRun
from skillpin.journal.step_tree import timestamp
from skillpin.masking.secrets import Secrets
from skillpin.records import Event, StepRecord
from skillpin.state import Error, EventData, Question

_MAX_PAYLOAD = 16_000  # Characters of a step's inputs, or of its outputs.


class RunEvents:
    """Emits the events of one run. Without `observers`, or if none is watching, it does nothing.

    Args:
        receive: A further receiver of the events.
        now: The clock.
        are_copies: Whether the observers of an engine's worker have these events.
    """

    def __init__(
        self,
        run_id: str,
        secrets: Secrets,
        observers: Observers | None = None,
        *,
        receive: Callable[[Event], object] | None = None,
        now: Callable[[], float] = time.time,
        are_copies: bool = False,
    ) -> None:
        self._now = now
        self._are_copies = are_copies
        self._run_id = run_id
        self._secrets = secrets
        self._receivers: list[Callable[[Event], object]] = [receive] if receive else []
        follower = observers.follower.get() if observers else None
        if follower:
            self._receivers.append(follower)
        if observers and observers.are_watching:
            self._receivers.append(observers.emit)
        self.is_observed = bool(self._receivers)
        self._has_payloads = self.is_observed and os.environ.get("SKILLPIN_PAYLOADS", "").lower() in ("1", "true")

    def run_started(self, run: StoredRun, *, is_new: bool = False) -> None:
        """Emit that the run has started, or has been resumed. A stored run that `is_new` started when it was stored."""
        if not self.is_observed:
            return
        data: EventData = {
            "status": "running",
            "flow": run.flow,
            "caller": run.caller,
            "started_at": timestamp(run.started),
            "is_resumed": bool(run.program) and not is_new,
        }
        self.emit("run", None, data, min(run.started, self._now()) if is_new else None)

    def run_stopped(self, status: str, error: Error | None = None) -> None:
        """Emit that the run has ended, paused or been interrupted."""
        self.emit("run", None, {"status": status, "error": error})

    def question_asked(self, record: StepRecord, question: Question) -> None:
        """Emit that a step waits for an answer."""
        self.emit("question", record, cast(EventData, question.copy()))

    def step_changed(self, record: StepRecord, at: float | None = None) -> None:
        """Emit a step's status. `at` is the time of the change, if that is not now."""
        state = record.state_or_empty
        data: EventData = {
            "status": record.status,
            "attempts": record.attempts,
            "error": state["tries"][-1]["error"] if record.status == "retrying" else record.error,
            "total": state.get("total"),
            "digest": record.digest,
            "attempt": record.last_attempt(),
        }
        if "reused_from" in state:
            data["reused_from"] = state["reused_from"]
        if "role" in state:
            data["role"] = state["role"]
            for key in ("model", "tokens", "cost", "attributes"):
                if key in state:
                    data[key] = state[key]
        if self._has_payloads and record.ended:
            if record.inputs:
                data["inputs"] = self._payload(record.inputs)
            if record.outputs:
                data["outputs"] = self._payload(record.outputs)
        self.emit("step", record, data, at)

    def emit(self, event_type: str, record: StepRecord | None, data: EventData, at: float | None = None) -> None:
        """Emit an event about a step or, without a `record`, about the run. It may be called from any thread."""
        if not self.is_observed:
            return
        event = Event(
            type=event_type,
            time=at or self._now(),
            run_id=self._run_id,
            step=record.path if record else None,
            pin=record.uses if record else None,
            data=data,
            is_copy=self._are_copies,
        )
        for receive in self._receivers:
            receive(event)

    def _payload(self, text: bytes) -> str:
        masked: str = self._secrets.mask(text.decode())
        return masked[:_MAX_PAYLOAD]
