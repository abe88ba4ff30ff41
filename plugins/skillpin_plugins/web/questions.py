"""The questions that wait for a person."""

import sys
from typing import Any

import skillpin
from skillpin_plugins.web.forms import form_of
from skillpin_plugins.web.previews import preview

Json = dict[str, Any]

PAGE = 50


def open_questions(project: skillpin.Project) -> list[tuple[skillpin.Run, Json]]:
    """Of every run, the oldest run first."""
    # A run that pauses meanwhile is met twice, and not missed.
    statuses = ("running", "interrupted", "paused")
    runs = {run.id: run for status in statuses for run in project.runs(sys.maxsize, status=status)}
    return [(run, each) for run in sorted(runs.values(), key=lambda run: run.started_at) for each in run.questions]


def described(run: skillpin.Run, question: Json) -> Json:
    """An approval has the `inputs` that a yes holds for."""
    return {
        **{key: question[key] for key in ("id", "step", "question")},
        "run": run.id,
        "flow": run.flow,
        "started_at": run.started_at,
        "form": form_of(question["schema"]),
        "inputs": preview(question["inputs"]) if "inputs" in question else None,
    }
