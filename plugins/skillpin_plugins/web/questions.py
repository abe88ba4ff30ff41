"""The questions that wait for a person."""

import sys

import skillpin
from skillpin.state import Question
from skillpin_plugins.server.access import is_approval
from skillpin_plugins.web.forms import form_of
from skillpin_plugins.web.previews import preview
from skillpin_plugins.web.replies import Json

PAGE_SIZE = 50


def open_questions(project: skillpin.Project) -> list[tuple[skillpin.Run, Question]]:
    """Return every open question with its run, the oldest run first."""
    # In this order, a run that pauses meanwhile is met twice, and not missed.
    statuses = ("running", "interrupted", "paused")
    runs = {run.id: run for status in statuses for run in project.runs(sys.maxsize, status=status)}
    oldest_first = sorted(runs.values(), key=lambda run: run.started_at)
    return [(run, question) for run in oldest_first for question in run.questions]


def describe(run: skillpin.Run, question: Question) -> Json:
    """Return a question as the page shows it. An approval has the `inputs` that a yes holds for."""
    return {
        "id": question["id"],
        "step": question["step"],
        "question": question["question"],
        "expires_at": question.get("expires_at"),
        "run": run.id,
        "flow": run.flow,
        "started_at": run.started_at,
        "form": form_of(question["schema"]),
        "inputs": preview(question["inputs"]) if is_approval(question) else None,
        "needs_other": "approver" in question,
        "user": (run.caller or {}).get("user"),
    }
