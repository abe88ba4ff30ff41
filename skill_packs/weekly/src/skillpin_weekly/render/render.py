"""Counts the commits, and writes the report as Markdown."""

import re
from collections import Counter
from datetime import datetime
from typing import Any, TypedDict

from ..shapes import Commit, Highlight, Week

# What can start markup anywhere, what starts a link, and what starts a list at the head of a line.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]", re.IGNORECASE)
_NUMBERED = re.compile(r"^(\d+)(?=[.)](?: |$))")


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
    by_author = dict(Counter(commit["author"] for commit in commits).most_common())
    if failures:
        left, codes = sum(len(each["item"]) for each in failures), sorted({each["error"]["code"] for each in failures})
        notes = [*notes, f"No highlights for {_count(left, 'commit')}: the summariser failed ({', '.join(codes)})."]
    start, end = (datetime.fromisoformat(time).isoformat(" ", "minutes") for time in (week["start"], week["end"]))
    totals = f"**{_count(len(commits), 'commit')}** by {_count(len(by_author), 'author')}, from {start} to {end}."
    lists = {
        "Notes": [_text(note) for note in notes],
        "Highlights": list(dict.fromkeys(_highlight(each, commits) for batch in summaries for each in batch)),
        "Authors": [f"{_text(author)}: {_count(number, 'commit')}" for author, number in by_author.items()],
        "Commits": [f"{_hash(each)} {_text(each['subject'])} ({_text(each['author'])})" for each in commits],
    }
    sections = [f"## {title}\n\n- " + "\n- ".join(lines) for title, lines in lists.items() if lines]
    markdown = "\n\n".join([f"# Week {week['name']}", totals, *sections]) + "\n"
    return {"markdown": markdown, "by_author": by_author, "notes": notes}


def _highlight(highlight: Highlight, commits: list[Commit]) -> str:
    hashes = ", ".join(_hash(commits[number - 1]) for number in sorted(set(highlight["changes"])))
    return f"{_text(highlight['text'])} ({hashes})"


def _hash(commit: Commit) -> str:
    return f"`{commit['hash'][:10]}`"


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _text(text: str) -> str:
    """Shows as itself, on one line: no markup, HTML, link or terminal command."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in " ".join(text.split()))
    return _NUMBERED.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", line))
