"""Decides what follows a failed attempt: another one after a wait, or the step's failure."""

from skillpin.errors import SkillError
from skillpin.execution import divergence
from skillpin.execution.ports import Ports
from skillpin.execution.step_files import UNSTORED
from skillpin.flows.plan import PlannedStep
from skillpin.packs.controls import Retry
from skillpin.records import StepRecord, error_record

# Neither another attempt nor a fallback may cover these errors.
FINAL_CODES = ("bad-input", "rejected", divergence.CODE)
# With these errors the skill has run to its end, and only its result is at fault.
UNACCEPTED_CODES = (
    "bad-output",
    "check-failed",
    "check-error",
    "secret-in-result",
    "limit",
    "engine-error",
    "empty-reply",
    UNSTORED,
)
_CUT_OFF_CODES = ("crashed", "timeout")
_MAX_LOST_WORKERS = 3
_JITTER = 0.2


def record_failure(planned: PlannedStep, record: StepRecord, error: SkillError, ports: Ports) -> bool:
    """Record a failed attempt, and return whether the step is to be tried again. If so, its state says when."""
    bound = planned.call.bound
    has_run = error.code in UNACCEPTED_CODES and ports.rules >= 2 and not bound.keeps_work
    may_have_had_effect = has_run or error.code in _CUT_OFF_CODES
    if bound.implementation and bound.implementation.codes:
        error.code = bound.implementation.codes.get(error.code, error.code)

    retry = planned.policy.retry or Retry()
    attempts = record.attempts - record.state_or_empty.get("base", 0)
    will_retry = attempts < retry.attempts and _is_retryable(error, retry)
    # The random number is drawn even if there is no retry: histories that an engine replays depend on that.
    wait = max(_backoff(retry, attempts, ports.clock.random()), error.wait)

    recorded = error_record(error, record.path, ports.secrets)
    record.log_attempt(ports.clock.now(), "failed", recorded, wait if will_retry else None)
    record.set_state(closed=record.attempts, feedback=recorded["message"], spent=0)
    if may_have_had_effect and planned.policy.at_most_once:
        record.set_state(doubt=True)
    if will_retry:
        record.status = "retrying"
        record.set_state(due=ports.clock.now() + wait)
    return will_retry


def record_lost_worker(planned: PlannedStep, record: StepRecord, ports: Ports) -> None:
    """Let an attempt whose worker was lost begin again. Raise `SkillError` if it may well be what kills its workers."""
    lost = record.state_or_empty.get("lost", 0) + 1
    if lost > _MAX_LOST_WORKERS and ports.rules >= 2:
        error = SkillError(f"its worker was lost {lost} times while it ran", "crashed", retry=False)
        record_failure(planned, record, error, ports)
        raise error
    record.log_attempt(None, "interrupted", None)
    record.set_state(doubt=True, lost=lost)


def _is_retryable(error: SkillError, retry: Retry) -> bool:
    if not error.retry or error.code in FINAL_CODES:
        return False
    return not retry.on or error.code in retry.on


def _backoff(retry: Retry, attempts: int, random: float) -> float:
    """Return the seconds to wait after so many attempts. They double each time, with some jitter."""
    doubled: float = retry.backoff * 2 ** min(attempts - 1, 64)
    return min(doubled * (1 + _JITTER * random), retry.max_backoff)
