"""The report as Markdown."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .shapes import Commit, Highlight, Task, Tasks, Week
from .words import Words

# What can start markup anywhere, what starts a link, and what starts a list at the head of a line.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]", re.IGNORECASE)
_NUMBERED = re.compile(r"^(\d+)(?=[.)](?: |$))")


@dataclass(frozen=True)
class Contents:
    """What a report tells. `tasks` is None if no tracker was read."""

    week: Week
    commits: list[Commit]
    summaries: list[list[Highlight]]
    notes: list[str]
    tasks: Tasks | None = None

    def by_author(self) -> dict[str, int]:
        return dict(Counter(commit["author"] for commit in self.commits).most_common())

    def task_lists(self) -> dict[str, list[Task]]:
        """Give each list of tasks under its title in English."""
        if self.tasks is None:
            return {}
        tasks = self.tasks
        return {"Tasks done": tasks["done"], "Tasks opened": tasks["opened"], "Tasks dropped": tasks["dropped"]}


def summariser_notes(failures: list[dict[str, Any]], words: Words) -> list[str]:
    """Tell of the batches that got no highlights, if there are any."""
    if not failures:
        return []
    commits = words.count(sum(len(failure["item"]) for failure in failures), "commit")
    codes = ", ".join(sorted({failure["error"]["code"] for failure in failures}))
    return [words.say("No highlights for {commits}: the summariser failed ({codes}).", commits=commits, codes=codes)]


def write(contents: Contents, words: Words) -> str:
    commits = contents.commits
    highlights = [_highlight(each, commits) for batch in contents.summaries for each in batch]
    lists = {
        "Notes": [_text(note) for note in contents.notes],
        "Highlights": list(dict.fromkeys(highlights)),
        **{title: [_task(task) for task in tasks] for title, tasks in contents.task_lists().items()},
        "Authors": [f"{_text(name)}: {words.count(number, 'commit')}" for name, number in contents.by_author().items()],
        "Commits": [f"{_hash(each)} {_text(each['subject'])} ({_text(each['author'])})" for each in commits],
    }
    sections = [f"## {words.say(title)}\n\n- " + "\n- ".join(lines) for title, lines in lists.items() if lines]
    title = words.say("Week {name}", name=contents.week["name"])
    return "\n\n".join([f"# {title}", *_totals(contents, words), *sections]) + "\n"


def _totals(contents: Contents, words: Words) -> list[str]:
    of_commits = words.say(
        "**{commits}** by {authors}, from {start} to {end}.",
        commits=words.count(len(contents.commits), "commit"),
        authors=words.count(len(contents.by_author()), "author"),
        start=_minute(contents.week["start"]),
        end=_minute(contents.week["end"]),
    )
    tasks = contents.tasks
    if tasks is None:
        return [of_commits]
    of_tasks = words.say(
        "Tasks: **{done:,} done**, {opened:,} opened, {dropped:,} dropped.",
        done=len(tasks["done"]),
        opened=len(tasks["opened"]),
        dropped=len(tasks["dropped"]),
    )
    return [of_commits, of_tasks]


def _minute(time: str) -> str:
    return datetime.fromisoformat(time).isoformat(" ", "minutes")


def _highlight(highlight: Highlight, commits: list[Commit]) -> str:
    hashes = ", ".join(_hash(commits[number - 1]) for number in sorted(set(highlight["changes"])))
    return f"{_text(highlight['text'])} ({hashes})"


def _task(task: Task) -> str:
    return f"`#{task['number']}` {_text(task['title'])}"


def _hash(commit: Commit) -> str:
    return f"`{commit['hash'][:10]}`"


def _text(text: str) -> str:
    """Make a text show as itself, on one line: no markup, HTML, link or terminal command."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in " ".join(text.split()))
    return _NUMBERED.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", line))
