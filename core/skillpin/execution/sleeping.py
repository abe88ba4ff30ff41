"""Durable sleep: a step below its function, whose record holds the time at which it ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skillpin import limits
from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution import own_steps
from skillpin.execution.ports import Frame, Recorder
from skillpin.flows.plan import BoundSkill
from skillpin.records import StepRecord
from skillpin.state import StepState
from skillpin.yaml.durations import HINT, parse_duration

if TYPE_CHECKING:
    from skillpin.execution.context_backend import Steps

__tracebackhide__ = True

NAME = "sleep"


def seconds_to_wait(duration: str | float) -> float:
    """Return the seconds of a sleep or a deadline. A negative number counts as none. Raises `SkillError`."""
    is_number = isinstance(duration, int | float) and not isinstance(duration, bool)
    seconds = max(float(duration), 0) if is_number else parse_duration(duration)
    if seconds is None:
        raise SkillError(f'"{duration}" is not a length of time. {HINT}', "bad-input", retry=False)
    if not seconds <= limits.WAIT_SECONDS:
        raise SkillError(f"cannot wait for {duration}: the most is ten years", "bad-input", retry=False)
    return seconds


async def sleep(
    path: str, seconds: float, state: StepState, *, steps: Steps, bound: BoundSkill, owner: StepRecord, frame: Frame
) -> StepRecord:
    """Return the record of a sleep once it is over, or raise `Paused`. `owner` is the record of its function."""
    ports = steps.ports
    record = ports.recorder.recall(path)
    is_reused = ports.offer is not None and ports.offer.terms(path, owner.uses, {}) is not None
    if ports.is_trial or ports.replay or is_reused or (record and record.status == "succeeded"):
        return await own_steps.run(own_steps.OwnStep(path, NAME, "none", _nothing, state), steps, bound, owner, frame)

    if not record:
        now = ports.clock.now()
        record = StepRecord(path, owner.uses, owner.digest, now, attempts=1, inputs=b"{}", given={})
        record.set_state(**state)
        record.set_state(role=own_steps.ROLE, effects="none", wakes=now + seconds)
        record.status = "running"
        await ports.recorder.save(record)

    record.inputs = b"{}"  # A record that is recalled has its inputs only as a value.
    wakes = record.state_or_empty.get("wakes", 0)
    try:
        await ports.recorder.sleep(path, wakes, is_short=wakes <= record.started + limits.SHORT_SLEEP_SECONDS)
    except Paused as pause:
        await steps.end(record, frame, pause)
        raise
    record.value, record.outputs = {"result": None}, b'{"result":null}'
    await steps.end(record, frame)
    return record


def give_up(recorder: Recorder, path: str) -> None:
    """Mark a sleep as cancelled, so that it wakes nothing."""
    recorder.drop_sleep(path)
    record = recorder.recall(path)
    if record and not record.ended:
        record.status = "cancelled"
        recorder.add_to_next_save([record])


async def _nothing() -> None:
    """Stand for a sleep that is not waited for."""
