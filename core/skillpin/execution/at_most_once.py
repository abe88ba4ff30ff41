"""Keeps an `at_most_once` step from repeating its side effect, unless a person agrees to that."""

from skillpin.execution.ports import Recorder
from skillpin.execution.questions import approval
from skillpin.execution.rejected import RejectedWork
from skillpin.execution.rejections import rejected_error
from skillpin.execution.retry import UNACCEPTED_CODES
from skillpin.flows.plan import PlannedStep
from skillpin.records import StepRecord
from skillpin.values import is_same


async def ask_to_run_again(record: StepRecord, recorder: Recorder) -> None:
    """Ask whether a step that is in doubt may run again. Raise `SkillError` after a no."""
    state = record.state_or_empty
    error = state["tries"][-1]["error"]
    if error and error["code"] in UNACCEPTED_CODES:
        what = f"has had its effect, but its result was not accepted: [{error['code']}] {error['message']}"
    else:
        what = "was cut off, and may have had its effect"

    key = f"{record.path} again {state.get('starts')} {state.get('base')}"
    answer = await recorder.ask(key, record, approval(f'Step "{record.path}" {what}. Run it again?', record.given))
    if not answer:
        record.set_state(starts=state.get("starts", 0) + 1)  # A new key, so that a resume asks anew.
        raise rejected_error("it may have had its effect, and was not to be run again", answer)


async def find_result_to_keep(
    planned: PlannedStep, record: StepRecord, rejected: RejectedWork, recorder: Recorder
) -> StepRecord | None:
    """Return the step's counterpart in a rejected attempt, if its result is to stand. With None, the step may run.

    If running it would repeat something that is `at_most_once`, a person is asked first. A no raises `SkillError`.
    """
    bound = planned.call.bound
    is_once = planned.policy.at_most_once
    calls_once = not bound.plan and bound.requires and bound.reaches_at_most_once
    if not is_once and not calls_once:
        return None
    earlier = rejected.counterpart(record)
    if not earlier:
        return None
    if is_once and earlier.status == "succeeded" and is_same(earlier.given, record.given):
        return earlier

    refusals = record.state_or_empty.get("refusals", 0)
    text = f'Step "{record.path}" has run before, as "{earlier.path}", in an attempt that a check rejected.'
    question = approval(f"{text} Run it again?", record.given)
    answer = await recorder.ask(f"{record.path} anew {refusals}", record, question)
    if not answer:
        record.set_state(refusals=refusals + 1)
        raise rejected_error("it has run before, and was not to be run again", answer)
    return None
