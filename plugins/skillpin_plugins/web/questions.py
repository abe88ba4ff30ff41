"""The questions of runs as the page shows them: those that wait for a person, and what has become of the others."""

import sys
from functools import lru_cache

from pydantic import BaseModel

import skillpin
from skillpin.state import Answer, Question
from skillpin_plugins.server import access
from skillpin_plugins.server.service import Service
from skillpin_plugins.web.forms import form_of
from skillpin_plugins.web.previews import Preview, preview
from skillpin_plugins.web.replies import Json

PAGE_SIZE = 50
ANSWER_TITLE = "Your answer"
_MAX_REJECTIONS = 5  # The latest that a card shows.
_SHARE_OF_RUN_INPUTS = 0.05  # Of a whole preview, since each card of a page has them.


class QuestionQuery(BaseModel):
    """A question of a run."""

    id: str
    question: str


def open_questions(project: skillpin.Project) -> list[tuple[skillpin.Run, Question]]:
    """Return every open question with its run, the oldest run first."""
    # In this order, a run that pauses meanwhile is met twice, and not missed.
    statuses = ("running", "interrupted", "paused")
    runs = {run.id: run for status in statuses for run in project.runs(sys.maxsize, status=status)}
    oldest_first = sorted(runs.values(), key=lambda run: run.started_at)
    return [(run, question) for run in oldest_first for question in run.questions]


def describe_answer(answer: Answer) -> Json:
    """Return an answer with its question, who gave it, and when."""
    return {
        "step": answer["step"],
        "question": answer["question"],
        "by": answer["by"],
        "at": answer["at"],
        "reason": answer.get("reason"),
        "answer": preview(answer["answer"]),
        "is_approval": access.is_approval(answer),
    }


class Cards:
    """Describes questions for the current user. The methods block."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._project = service.project
        self._run_inputs = lru_cache(maxsize=4 * PAGE_SIZE)(self._read_run_inputs)

    def describe(self, run: skillpin.Run, question: Question) -> Json:
        """Return an open question. An approval has the `inputs` that a yes holds for."""
        is_approval = access.is_approval(question)
        return {
            "id": question["id"],
            "step": question["step"],
            "question": question["question"],
            "expires_at": question.get("expires_at"),
            "run": run.id,
            "flow": run.flow,
            "started_at": run.started_at,
            "user": (run.caller or {}).get("user"),
            "run_inputs": self._run_inputs(run.id, run.started_at),
            "rejections": [describe_answer(answer) for answer in _rejections(run, question)[-_MAX_REJECTIONS:]],
            "form": form_of(question["schema"], ANSWER_TITLE),
            "inputs": preview(question["inputs"]) if is_approval else None,
            "may_answer": self._may_answer(run, question),
            "is_barred": access.is_barred(run, question),
        }

    def outcome(self, query: QuestionQuery) -> Json:
        """Return whether a question `is_open`, its `answer` if it has one, and the `status` of its run."""
        try:
            run = self._project.get_run(query.id, whole=False)
        except skillpin.CheckError as error:
            if error.faults[0].code != "unknown-run":
                raise
            return {"is_open": False, "answer": None, "status": None}
        answer = next((answer for answer in run.answers if answer["id"] == query.question), None)
        return {
            "is_open": any(question["id"] == query.question for question in run.questions),
            "answer": describe_answer(answer) if answer else None,
            "status": run.status,
        }

    def _may_answer(self, run: skillpin.Run, question: Question) -> bool:
        if not access.current_user().name:  # Without `access`, whoever can open the web view is the owner.
            return True
        return self._service.has_role_to_answer(run, question)

    def _read_run_inputs(self, run_id: str, started_at: str) -> Preview | None:
        """Return a run's inputs, which never change. `started_at` tells it from an earlier run with the same id."""
        try:
            inputs = self._project.get_run(run_id, whole=False).inputs
        except skillpin.CheckError:  # It has just been dropped.
            return None
        return preview(self._project.mask(inputs), share=_SHARE_OF_RUN_INPUTS) if inputs else None


def _rejections(run: skillpin.Run, question: Question) -> list[Answer]:
    """Return the earlier rejections of the step that asks, oldest first."""
    of_step = (answer for answer in run.answers if answer["step"] == question["step"])
    return [answer for answer in of_step if access.is_approval(answer) and answer["answer"] is False]
