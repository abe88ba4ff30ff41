"""Asks for the approvals that `approve` calls for, be that the key of a step, of a `use`, of a tool or of a skill."""

from typing import Any

from skillpin.errors import SkillError
from skillpin.execution.ports import Ports
from skillpin.execution.questions import EXPIRED, ExpiredError, approval, expiring
from skillpin.execution.rejections import rejected_error
from skillpin.expressions.templates import Scope, as_text
from skillpin.flows.plan import PlannedStep
from skillpin.packs.effects import may_write
from skillpin.records import Json, StepRecord, error_record
from skillpin.values import fingerprint


async def approve_step(ports: Ports, planned: PlannedStep, scope: Scope, record: StepRecord, inputs: Any) -> None:
    """Ask the question of a step's `approve`. `inputs` are the step's, or a list with those of each item of a loop.

    The question of its skill is part of it, so that one yes does for both. A loop's items ask that for themselves.
    """
    assert planned.step.approve
    texts = [as_text(planned.step.approve.render(scope))]
    if planned.call.bound.skill.approve and not planned.step.for_each:
        texts.append(_question_of_skill(ports, planned, inputs))
    await _ask(ports, planned, record, "\n".join(dict.fromkeys(texts)), inputs)


async def approve_skill(ports: Ports, planned: PlannedStep, record: StepRecord) -> None:
    """Ask the question of a skill's `approve`, if it has one, about the record's inputs."""
    if planned.call.bound.skill.approve:
        await _ask(ports, planned, record, _question_of_skill(ports, planned, record.given), record.given)


def _question_of_skill(ports: Ports, planned: PlannedStep, inputs: Json) -> str:
    question = planned.call.bound.skill.approve
    assert question
    return as_text(question.render({"inputs": inputs, "run": {"id": ports.run_id, "started_at": ports.started_at}}))


async def _ask(ports: Ports, planned: PlannedStep, record: StepRecord, text: str, inputs: Any) -> None:
    """Return once a person has said yes. Raise `Paused` until there is an answer, and `SkillError` after a no.

    A yes holds for this step, this round of `repeat` and exactly these inputs. After a no, a resume asks anew.
    It does so too after an expiry, which raises `SkillError` unless it leaves the step to its fallback.
    """
    if has_expired(record):
        return
    state = record.state_or_empty
    refusals = state.get("refusals", 0)
    subject = f"{record.path} round {state['round'] + 1}" if state.get("round") else record.path
    key = f"{subject} approve {refusals} {fingerprint(inputs)}"
    skill = planned.call.bound.skill
    if skill.approve:  # After `resume --latest`, the step may use another skill than the one that was approved.
        key += f" {skill.pin.name}"
    question = approval(text, inputs)
    if planned.step.needs_other_approver or skill.needs_other_approver:
        question["approver"] = "other"
        key += " other"  # A yes from before `resume --latest` added `approver` may be the starter's.
    expires = min(filter(None, (planned.step.expires, skill.expires)), default=None)
    try:
        answer = await ports.recorder.ask(key, record, expiring(question, expires, ports.clock.now()))
    except ExpiredError as error:
        record.set_state(refusals=refusals + 1)
        _leave_to_fallback(ports, planned, record, error)
        return
    if not answer:
        record.set_state(refusals=refusals + 1)
        raise rejected_error(f"it was not approved: {text}", answer)


def has_expired(record: StepRecord) -> bool:
    """Return whether a question of the step has expired, so that only its fallback is left to run."""
    cause = record.state_or_empty.get("gave_up")
    return cause is not None and cause["code"] == EXPIRED


def _leave_to_fallback(ports: Ports, planned: PlannedStep, record: StepRecord, error: ExpiredError) -> None:
    """Have a step go on with its fallback, and make no attempt. Raise the error if there is none that may cover it."""
    is_whole_loop = planned.step.for_each and not record.path.endswith("]")
    if not planned.step.fallback or is_whole_loop:
        raise error
    if planned.fallback and may_write(planned.fallback.bound.reached_effects):
        reason = f"{planned.fallback.bound.pin} may write, and nobody has approved that"
        raise SkillError(f"{error.message} (the fallback was not used: {reason})", EXPIRED, error.data, retry=False)
    record.set_state(gave_up=error_record(error, record.path, ports.secrets))
