"""Writes the report with its tasks, in the configured language, and draws its chart."""

from typing import Any, TypedDict

from pydantic import Field

import skillpin

from ..markdown import Contents, summariser_notes, write
from ..shapes import Commit, Highlight, Tasks, Week
from ..words import Language, Words
from .chart import draw


class Config(skillpin.Config):
    language: Language = Field("en", description="The language of the report and of its chart.")


class Report(TypedDict):
    markdown: str
    chart: skillpin.File
    by_author: dict[str, int]
    notes: list[str]


def render(
    config: Config,
    week: Week,
    commits: list[Commit],
    summaries: list[list[Highlight]],
    failures: list[dict[str, Any]],
    notes: list[str],
    tasks: Tasks | None = None,
    tracker_error: dict[str, Any] | None = None,
) -> Report:
    words = Words(config.language)
    notes = [*map(words.translate, notes), *summariser_notes(failures, words)]
    if tracker_error:
        code, cause = tracker_error["code"], tracker_error["message"]
        notes.append(words.say("The tasks are missing ({code}): {cause}", code=code, cause=cause))
    contents = Contents(week, commits, summaries, notes, tasks)
    return {
        "markdown": write(contents, words),
        "chart": draw(contents, words),
        "by_author": contents.by_author(),
        "notes": notes,
    }
