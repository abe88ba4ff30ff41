"""A no to an approval, and the reason that was given for it."""

from dataclasses import dataclass
from typing import Any

from skillpin.errors import CheckError, SkillError
from skillpin.faults import Fault
from skillpin.journal.rows import QuestionRow
from skillpin.state import QuestionText
from skillpin.values import from_json

_MAX_REASON_LENGTH = 4000


@dataclass(frozen=True)
class Rejection:
    """A no that has a reason. It is false, like any other no."""

    reason: str

    def __bool__(self) -> bool:
        return False


def validate_reason(question: QuestionText, answer: Any, reason: str) -> str:
    """Return a reason as it is recorded. Raises `CheckError` unless the answer is a no to an approval."""
    if answer is not False or "inputs" not in question:
        hint = "The question stays open. Answer again without the reason."
        raise CheckError(Fault("bad-answer", "only a no to an approval takes a reason", hint))
    if len(reason) > _MAX_REASON_LENGTH:
        hint = "The question stays open. Answer again with a shorter one."
        raise CheckError(Fault("bad-answer", f"the reason has over {_MAX_REASON_LENGTH:,} characters", hint))
    return reason.encode(errors="backslashreplace").decode()


def reason_of(row: QuestionRow) -> str | None:
    """Return the reason with which a question was answered, if it has one."""
    reason: str | None = from_json(row.question).get("reason") if row.answer == "false" else None
    return reason


def answer_of(row: QuestionRow) -> Any:
    """Return the answer to a question that has one, as the step that asked is given it."""
    assert row.answer is not None
    reason = reason_of(row)
    return Rejection(reason) if reason else from_json(row.answer)


def rejected_error(message: str, answer: object) -> SkillError:
    """Return the error with which a step fails after a no."""
    if isinstance(answer, Rejection):
        message += f"\nReason: {answer.reason}"
    return SkillError(message, "rejected")
