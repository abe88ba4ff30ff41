"""Runs the body of a `ctx.step` as a step below its function, or finds its result elsewhere."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from skillpin.errors import SkillError
from skillpin.execution.contract import freeze_result, refuse_secrets
from skillpin.execution.ports import Frame, Ports
from skillpin.flows.plan import BoundSkill
from skillpin.packs.effects import Effects
from skillpin.records import Json, StepRecord
from skillpin.state import StepState
from skillpin.values import fingerprint

if TYPE_CHECKING:
    from skillpin.execution.context_backend import Steps

__tracebackhide__ = True

ROLE = "step"
_MAX_NAME_IN_PATH = 40


class OwnStep(NamedTuple):
    """A `ctx.step` that is about to be run. `state` is for its record."""

    path: str
    name: str
    effects: Effects
    work: Callable[[], Awaitable[Any]]
    state: StepState


def stem_of(name: str) -> str:
    """Return the last part of the path of the first step of this name."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "_", name)[:_MAX_NAME_IN_PATH]
    return f"{ROLE}-{readable}-{fingerprint(name)}"


def is_own_step(state: StepState) -> bool:
    """Return whether this is the state of a `ctx.step`."""
    return state.get("role") == ROLE and "effects" in state


async def run(step: OwnStep, steps: Steps, bound: BoundSkill, owner: StepRecord, frame: Frame) -> StepRecord:
    """Return the step's record once it has ended. `owner` is the record of the function that has the step."""
    ports = steps.ports
    record = ports.recorder.recall(step.path)
    if not record:
        state: StepState = {**step.state, "role": ROLE, "effects": step.effects}
        record = StepRecord(step.path, owner.uses, owner.digest, ports.clock.now(), inputs=b"{}", given={}, state=state)
    elif record.status == "succeeded" or (
        record.status == "failed" and record.state_or_empty["epoch"] >= frame.parent_attempt
    ):
        return record

    record.error = record.ended = None
    record.inputs = b"{}"  # A record that is recalled has its inputs only as a value.
    record.status = "running"
    if "captured" in step.state:
        record.set_state(captured=step.state["captured"])
    try:
        outputs = _result_from_elsewhere(step, record, ports)
        if outputs is None:
            record.attempts += 1
            ports.recorder.note(record)
            outputs = {"result": await step.work()}
        record.value, record.outputs = freeze_result(outputs, f'step "{step.name}"')
        refuse_secrets(bound, record.outputs, ports.secrets)
    except Exception as error:
        record.value = record.outputs = None
        failure = SkillError.from_exception(error)
        failure.raised = failure.raised or error
        await steps.end(record, frame, failure)
    else:
        await steps.end(record, frame)
    return record


def _result_from_elsewhere(step: OwnStep, record: StepRecord, ports: Ports) -> Json | None:
    """Return the outputs that a replay, a rerun or an example has for the step, or None if it is to run."""
    if ports.replay:
        return ports.replay.result_of_step(step.path, step.effects)
    if ports.offer and ports.offer.terms(step.path, record.uses, {}):
        earlier = ports.offer.result(step.path)
        record.set_state(**earlier.state_or_empty)
        outputs: Json = earlier.value
        return outputs
    mock = ports.mock.of_step(step.name, step.effects) if ports.mock else None
    if mock is None:
        return None
    if "error" in mock:
        raise SkillError("the example says that this step fails", mock["error"], retry=False)
    return {"result": (mock.get("outputs") or {}).get("result")}
