"""Emits the events of a run that an engine drives, from copies of steps that were recorded elsewhere."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from skillpin.execution.run_events import RunEvents
from skillpin.journal.rows import StepRow
from skillpin.journal.step_rows import decode_step
from skillpin.records import Json, Run, StepRecord

_LOG = logging.getLogger("skillpin.engine")


class RemoteProgress:
    """Emits each change of a run once, although one copy may repeat what the one before it had."""

    def __init__(self, events: RunEvents) -> None:
        self._events = events
        self._seen: set[object] = set()
        self._reported: dict[str, float] = {}  # By path, the time of the last progress.
        self._begun: set[str] = set()  # The paths of the steps that have had an event.

    def update(self, run: Run, steps: list[StepRow], progress: Iterable[Json]) -> None:
        """Emit what is new about a run, these steps and their progress. Log the steps that no worker can run."""
        if self._events.is_observed:
            self.emit_steps(steps, progress)
        for question in run.questions:
            if self._is_new(question["id"]):
                self._events.question_asked(StepRecord(question["step"], run.flow, digest="", started=0), question)
        for step in steps:
            if step.warnings and "no-worker" in step.warnings:
                name = step.path.partition("[")[0]  # The items of a loop share one warning.
                for warning in decode_step(step).warnings:
                    self.warn(f'Step "{name}": {warning["message"]}')

    def warn(self, text: str) -> None:
        """Log a warning, unless it has been logged for this run."""
        if self._is_new(text):
            _LOG.warning("%s", text)

    def emit_steps(self, steps: list[StepRow], progress: Iterable[Json] = ()) -> None:
        """Emit what is new, in the order of time. A step first seen when it has ended is also shown beginning."""
        changes: list[tuple[float, StepRecord | Json]] = []
        for record in (decode_step(step) for step in steps if self._is_new(_progress_of(step))):
            if record.ended and record.attempts and record.path not in self._begun:
                changes.append((record.started, replace(record, status="running", ended=None, error=None)))
            changes.append((record.ended or record.began, record))
            self._begun.add(record.path)
        changes += [(report["time"], report) for report in progress]
        for at, change in sorted(changes, key=lambda change: change[0]):
            if isinstance(change, StepRecord):
                self._events.step_changed(change, at)
            elif at > self._reported.get(change["step"], 0):
                self._reported[change["step"]] = at
                reporter = StepRecord(change["step"], change["pin"], digest="", started=0)
                self._events.emit("progress", reporter, change["data"], at)

    def _is_new(self, fact: object) -> bool:
        is_new = fact not in self._seen
        self._seen.add(fact)
        return is_new


def _progress_of(step: StepRow) -> tuple[object, ...]:
    """Return the fields whose change is worth an event."""
    return step.path, step.status, step.attempts, step.started, step.ended
