"""Draws the week's commits by author, and its tasks.

The picture is an SVG, whose labels stay text. Whatever shows it supplies the fonts, so Chinese needs none here.
"""

import unicodedata

import pygal
from pygal.style import Style

from skillpin import File

from ..markdown import Contents
from ..words import Words

_MOST_AUTHORS = 12
_LONGEST_LABEL = 28
_FONT_SIZE = 13
_STYLE = Style(
    colors=("#0072b2", "#e69f00"),
    background="white",
    opacity=1,
    font_family="system-ui, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif",
    label_font_size=_FONT_SIZE,
    major_label_font_size=_FONT_SIZE,
    value_font_size=_FONT_SIZE,
    value_colors=("black", "black"),
)


def draw(contents: Contents, words: Words) -> File:
    authors = _authors(contents, words)
    tasks = [(words.say(title), len(listed)) for title, listed in contents.task_lists().items()]
    bars = [*reversed(tasks), *reversed(authors)]  # The first is drawn lowest.
    labels = [label for label, _ in bars]
    chart = pygal.HorizontalStackedBar(
        title=words.say("Week {name}", name=contents.week["name"]),
        x_labels=labels,
        truncate_label=-1,
        show_x_labels=False,
        print_values=True,
        print_values_position="top",
        print_zeroes=False,  # Each series has a zero on the bars of the other.
        legend_at_bottom=True,
        legend_at_bottom_columns=2,
        no_data_text=words.say("Nothing happened."),
        width=800,
        height=160 + 32 * len(bars),
        margin_left=20 + _room_for_wide_characters(labels),
        margin_right=50,
        style=_STYLE,
        js=[],  # By default it loads a script from the web.
        no_prefix=True,
    )
    numbers = [number for _, number in bars]
    chart.add(words.say("Commits"), [None] * len(tasks) + numbers[len(tasks) :])
    if tasks:
        chart.add(words.say("Tasks"), numbers[: len(tasks)])
    return File.from_bytes(_repeatable_svg(chart), name=f"{contents.week['name']}.svg")


def _authors(contents: Contents, words: Words) -> list[tuple[str, int]]:
    authors = [(_label(name), commits) for name, commits in contents.by_author().items()]
    if len(authors) <= _MOST_AUTHORS:
        return authors
    named = _MOST_AUTHORS - 1
    return [*authors[:named], (words.say("Other authors"), sum(commits for _, commits in authors[named:]))]


def _label(name: str) -> str:
    """Make a name fit the chart, and XML, which has no control characters."""
    label = "".join(filter(str.isprintable, name))
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _room_for_wide_characters(labels: list[str]) -> int:
    """Give the pixels that Chinese labels need beyond pygal's guess, which is for Latin letters."""
    wide = [sum(unicodedata.east_asian_width(char) in "WF" for char in label) for label in labels]
    return max(wide, default=0) * _FONT_SIZE // 2


def _repeatable_svg(chart: pygal.Graph) -> bytes:
    """Render without the random id, the day's date and the unused script that would make equal charts differ."""
    chart.uuid = "week"
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            if callable(child.tag) or child.tag == "script":  # A comment's tag is a function.
                parent.remove(child)
    return bytes(pygal.etree.etree.tostring(root, encoding="utf-8"))
