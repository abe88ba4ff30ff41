"""The cache, as a run in this process uses it. It reads and writes the disk in a thread, and never fails a step."""

import asyncio
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from skillpin.disk.state_folder import StateFolder
from skillpin.execution.ports import CacheLookup, Frame
from skillpin.execution.step_recorder import StepRecorder
from skillpin.file_store.run_files import RunFiles
from skillpin.flows.plan import BoundSkill, PlannedStep
from skillpin.masking.secrets import Secrets
from skillpin.records import Json, StepRecord

if TYPE_CHECKING:
    from skillpin.cache.results import CachedResults

_LOG = logging.getLogger("skillpin.cache")


class LocalCache:
    """The `Cache` of one run, on the project's state folder."""

    def __init__(self, state_folder: StateFolder, recorder: StepRecorder, secrets: Secrets, files: RunFiles) -> None:
        self._files = files
        self._state_folder = state_folder
        self._recorder = recorder
        self._secrets = secrets
        self._reported: set[str] = set()  # The pins whose trouble has been logged.

    async def find(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> CacheLookup:
        """Return the key for the record's inputs, with the result that is kept under it, if any."""
        if planned.call.bound.unskippable_middleware:
            return {}
        try:
            return await asyncio.to_thread(_look_up, self._results(planned, record))
        except Exception as error:
            self._report(planned, error)
            return {}

    async def keep(self, planned: PlannedStep, record: StepRecord, frame: Frame, key: str | None) -> None:
        """Store the record's outputs, unless something at or below the step rules that out."""
        if planned.call.bound.unskippable_middleware:
            return
        below = list(self._recorder.recall_below(f"{record.path}."))
        if not all(map(_is_clean, [record, *below])) or self._recorder.has_asked_below(record.path):
            return
        inner = _texts_read_by(below, planned.call.bound)
        data = [record.given, record.value, list(inner)]
        if self._secrets.mask(data) != data:
            return
        results, run_id = self._results(planned, record), self._recorder.run_id
        try:
            await asyncio.to_thread(
                results.keep, record.value, run_id=run_id, started=record.started, key_before=key, inner=inner
            )
        except Exception as error:
            self._report(planned, error)

    def _results(self, planned: PlannedStep, record: StepRecord) -> "CachedResults":
        from skillpin.cache.results import CachedResults

        bound, lifetime = planned.call.bound, planned.policy.cache or 0
        return CachedResults(
            self._state_folder,
            bound,
            record.given,
            options=planned.step.options,
            lifetime=lifetime,
            run_files=self._files,
        )

    def _report(self, planned: PlannedStep, error: Exception) -> None:
        pin = planned.call.bound.pin
        if pin not in self._reported:
            self._reported.add(pin)
            _LOG.warning("%s runs without the cache: %s", pin, self._secrets.mask(str(error)))


def _look_up(results: "CachedResults") -> CacheLookup:
    key = results.key()
    entry = results.find(key)
    if not entry:
        return {"key": key}
    return {"key": key, "run": entry["run"], "outputs": entry["outputs"], "paths": list(entry["files"])}


def _is_clean(record: StepRecord) -> bool:
    """Return whether a step leaves no doubt about a result that it had a part in.

    A warning would be lost on later runs. What a rerun has copied is of any age, and may rest on an answer.
    """
    state = record.state_or_empty
    if record.warnings or state.get("no_cache") or state.get("masked") or "copy_of" in state:
        return False
    is_failed_work = "role" in state and record.status == "failed"  # Such as a model's turn that was tried again.
    return is_failed_work or record.status not in ("failed", "degraded", "cancelled")


def _texts_read_by(below: Iterable[StepRecord], bound: BoundSkill) -> set[str]:
    """Return the texts that may be paths, among the inputs of those inner steps that read."""
    from skillpin.cache.paths import texts_in

    readers = {each.pin for each in bound.reachable if each.reached_effects != "none"}
    texts: set[str] = set()
    for record in below:
        inputs: Json | None = record.given
        if inputs and record.uses in readers and "role" not in record.state_or_empty:
            texts |= texts_in(inputs)
        texts.update(record.state_or_empty.get("paths", ()))
    return texts
