"""Draws the sales of each week, by region.

The picture is an SVG, whose labels stay text. Whatever shows it supplies the fonts, so Chinese needs none here.
"""

from collections.abc import Collection
from datetime import date, timedelta
from decimal import Decimal

import pygal
from pygal.style import Style

from skillpin import File

from .markdown import width_of
from .tally import Tally, cents
from .words import Words

_MOST_WEEKS = 52
_MOST_LABELS = 13
_LONGEST_LABEL = 24
# Okabe and Ito's, which the colour-blind can tell apart, and grey for the other regions.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_FONT = "system-ui, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
_STYLE = Style(
    colors=_COLOURS,
    background="white",
    guide_stroke_color="#cccccc",
    major_guide_stroke_color="#cccccc",
    opacity=1,
    font_family=_FONT,
    label_font_size=12,
    major_label_font_size=12,
)


def draw(tally: Tally, words: Words) -> File:
    mondays = _mondays(tally)
    title = words.say("Sales by week and region")
    if any(monday < mondays[0] for monday in tally.weeks):
        title = words.say("Sales by week and region, in the last {weeks} weeks", weeks=_MOST_WEEKS)
    unit = f" ({tally.money_name})" if tally.money_name else ""
    chart = pygal.StackedBar(
        title=title,
        x_title=words.say("Week from Monday"),
        y_title=_label(words.say("Sales") + unit),
        x_labels=[str(monday) for monday in mondays],
        x_labels_major_every=len(mondays) // _MOST_LABELS + 1,
        show_minor_x_labels=False,
        x_label_rotation=30,
        truncate_label=-1,
        legend_at_bottom=True,
        legend_at_bottom_columns=4,
        truncate_legend=-1,
        value_formatter=lambda amount: f"{amount:,.2f}".removesuffix(".00"),
        no_data_text=words.say("There are no sales."),
        margin_bottom=48,  # For the legend's second row.
        width=960,
        height=540,
        style=_STYLE,
        js=[],  # By default it loads a script from the web.
        no_prefix=True,
    )
    for name, regions in _series(tally, mondays, words):
        chart.add(name, [_sum(tally, monday, regions) for monday in mondays])
    return File.from_bytes(_repeatable_svg(chart), name="sales.svg")


def _mondays(tally: Tally) -> list[date]:
    if not tally.weeks:
        return []
    last = max(tally.weeks)
    weeks = min((last - min(tally.weeks)).days // 7 + 1, _MOST_WEEKS)
    return [last - timedelta(weeks=back) for back in reversed(range(weeks))]


def _series(tally: Tally, mondays: list[date], words: Words) -> list[tuple[str, set[str]]]:
    """Give a label to each of the largest regions, and one to the rest."""
    shown = {region for monday in mondays for region in tally.weeks.get(monday, ())}
    ranked = sorted(shown, key=lambda region: (-abs(tally.regions[region]), region))
    if len(ranked) <= len(_COLOURS):
        return [(_label(region), {region}) for region in ranked]
    named = len(_COLOURS) - 1
    largest = [(_label(region), {region}) for region in ranked[:named]]
    return [*largest, (words.say("Other regions"), set(ranked[named:]))]


def _sum(tally: Tally, monday: date, regions: Collection[str]) -> float:
    amounts = [amount for region, amount in tally.weeks.get(monday, {}).items() if region in regions]
    return float(cents(sum(amounts, Decimal())))


def _label(text: str) -> str:
    """Make a text fit the legend, and XML, which has no control characters."""
    label = "".join(filter(str.isprintable, text[: _LONGEST_LABEL + 1])).strip()
    while width_of(label) > _LONGEST_LABEL:
        label = label[:-2] + "…"
    return label


def _repeatable_svg(chart: pygal.Graph) -> bytes:
    """Render without the random id, the day's date and the unused script that would make equal charts differ."""
    chart.uuid = "sales"
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            if callable(child.tag) or child.tag == "script":  # A comment's tag is a function.
                parent.remove(child)
    return bytes(pygal.etree.etree.tostring(root, encoding="utf-8"))
