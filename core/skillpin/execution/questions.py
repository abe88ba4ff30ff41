"""The questions that the scheduler itself asks, and the deadlines of any question."""

from datetime import datetime
from typing import Any

from skillpin.errors import SkillError
from skillpin.journal.step_tree import timestamp
from skillpin.state import QuestionText

EXPIRED = "expired"


class ExpiredError(SkillError):
    """A question had no answer by its deadline. Its `data` tells it from every other question of the run."""

    def __init__(self, question_id: str, question: QuestionText) -> None:
        message = f"there was no answer by {question['expires_at']} to: {question['question']}"
        data = {"question": question_id, "expires_at": question["expires_at"]}
        super().__init__(message, EXPIRED, data, retry=False)


def expiring(question: QuestionText, seconds: float | None, now: float) -> QuestionText:
    """Return a question with a deadline so many seconds from now. With None, return it as it is."""
    if seconds is None:
        return question
    return {**question, "expires_at": timestamp(now + seconds)}


def deadline_of(question: QuestionText) -> float | None:
    """Return when a question expires, in seconds since 1970. Return None if it does not."""
    if "expires_at" not in question:
        return None
    return datetime.fromisoformat(question["expires_at"]).timestamp()


def approval(text: str, inputs: Any) -> QuestionText:
    """Return a yes-or-no question about running something with these inputs.

    Having `inputs` is what makes a question an approval, which a remote caller may not answer unless it is allowed to.
    """
    return {"question": text, "schema": {"type": "boolean"}, "inputs": inputs}
