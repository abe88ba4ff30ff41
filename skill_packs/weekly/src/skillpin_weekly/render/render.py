"""Counts the commits, and writes the report as Markdown."""

from typing import Any, TypedDict

from ..markdown import Contents, summariser_notes, write
from ..shapes import Commit, Highlight, Week
from ..words import Words


class Report(TypedDict):
    markdown: str
    by_author: dict[str, int]
    notes: list[str]


def render(
    week: Week,
    commits: list[Commit],
    summaries: list[list[Highlight]],
    failures: list[dict[str, Any]],
    notes: list[str],
) -> Report:
    words = Words()
    contents = Contents(week, commits, summaries, [*notes, *summariser_notes(failures, words)])
    return {"markdown": write(contents, words), "by_author": contents.by_author(), "notes": contents.notes}
