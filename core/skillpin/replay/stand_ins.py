"""Lets a recorded result stand in for a step. Nothing here can reach the step's real implementation."""

from dataclasses import replace

from skillpin.errors import SkillError
from skillpin.execution.attempts import StepExecution
from skillpin.execution.context_backend import Steps
from skillpin.execution.contract import validate_outputs
from skillpin.execution.ports import Frame
from skillpin.expressions.templates import Scope
from skillpin.flows.plan import PlannedStep
from skillpin.packs.controls import Policy
from skillpin.packs.kinds import Attempt, Implementation
from skillpin.records import Json, StepError, StepRecord
from skillpin.replay.recording import last_generation, own_outcome

REJECTED_CODES = ("check-failed", "check-error")


def what_is_unrecorded(planned: PlannedStep, recorded: StepRecord) -> str | None:
    """Name the part of a step's work that its record lacks, and that today's checks or `until` would need."""
    if planned.step.repeat and recorded.state_or_empty.get("round"):
        return "its earlier rounds"
    if planned.call.bound.skill.approve and _was_kept(recorded):
        return "an approval, since it kept its result from a rejected attempt"
    error = own_outcome(recorded).error
    if error and error["code"] in REJECTED_CODES:
        return "the result that a check rejected"
    return None


def _was_kept(recorded: StepRecord) -> bool:
    return not recorded.attempts and "reused_from" not in recorded.state_or_empty


def fits_contract(planned: PlannedStep, recorded: StepRecord, steps: Steps) -> bool:
    """Return whether today's skill could have given the recorded outputs."""
    try:
        if recorded.value is not None:
            validate_outputs(planned.call.bound, recorded.value, steps.ports.secrets)
    except SkillError:
        return False
    return True


def copy_result(record: StepRecord, recorded: StepRecord) -> None:
    """End a step exactly as it ended then."""
    record.attempts += 1
    if recorded.error:
        raise StepError(recorded.error)
    record.status = recorded.status
    record.value = recorded.value
    record.warnings[:] = recorded.warnings


async def run_on_record(
    steps: Steps, planned: PlannedStep, scope: Scope, record: StepRecord, frame: Frame, *, recorded: StepRecord
) -> None:
    """Make one attempt in which the skill gives what it gave then. Today's checks and fallback follow as usual."""
    outputs, error = own_outcome(recorded)

    async def recorded_call(inputs: Json, attempt: Attempt) -> Json | None:
        if error:
            raise StepError(error)
        return outputs

    stand_in = replace(planned.call.bound, implementation=Implementation(recorded_call), plan=None, middleware=())
    once = replace(
        planned, step=replace(planned.step, repeat=None), call=replace(planned.call, bound=stand_in), policy=Policy()
    )
    record.set_state(take=last_generation(recorded))
    if error and recorded.value is not None:
        record.set_state(kept=recorded.value)  # For `fallback: keep`.
    if planned.step.repeat:
        scope = {**scope, "previous": None}
    await StepExecution(steps, once, scope, record, replace(frame, rejected=None)).run()
