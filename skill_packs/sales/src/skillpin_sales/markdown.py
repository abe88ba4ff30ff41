"""The report as Markdown. Its charts are made of characters, so they show wherever the text does."""

import re
from collections.abc import Iterator
from decimal import Decimal

from .tally import Tally, cents
from .text import WESTERN

_BAR = 20
_MOST_REJECTED = 20
# All that starts markup, an entity, a link or a formula in CommonMark or on GitHub.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def render(tally: Tally) -> str:
    parts = ["# Weekly sales", _summary(tally)]
    if tally.accepted:
        parts += ["## By week", _by_week(tally), "## By region", _by_region(tally)]
    if tally.rejected:
        shown = [
            [str(row["line"]), _text(row["reason"]), _text(row["text"])] for row in tally.rejected[:_MOST_REJECTED]
        ]
        parts += ["## Rejected rows", _table(["Line", "Reason", "Row"], "><<", shown)]
        if more := len(tally.rejected) - len(shown):
            parts.append(f"And {more:,} more, in the output `rejected`.")
    if notes := [f"- {note}" for note in _notes(tally)]:
        parts += ["## Notes", "\n".join(notes)]
    return "\n\n".join(parts) + "\n"


def _summary(tally: Tally) -> str:
    if not tally.accepted:
        return "There are no sales."
    total = f"{_money(tally.total)} {_text(tally.currency.name)}".strip()
    summary = f"Total: **{total}** from {_count(tally.accepted, 'sale')}, {tally.first} to {tally.last}."
    return summary + (f" It leaves out **{_count(len(tally.rejected), 'rejected row')}**." if tally.rejected else "")


def _by_week(tally: Tally) -> str:
    totals = {monday: sum(regions.values(), Decimal()) for monday, regions in sorted(tally.weeks.items())}
    largest = max(map(abs, totals.values()))
    rows, before = [], min(totals)
    for monday, amount in totals.items():
        if (empty := (monday - before).days // 7 - 1) > 0:
            rows.append([f"({_count(empty, 'week')} without sales)", "", ""])
        rows.append([str(monday), _money(amount), _bar(amount, largest)])
        before = monday
    return _table(["Week from Monday", "Sales", "Chart"], "<><", rows)


def _by_region(tally: Tally) -> str:
    monday, largest = max(tally.weeks), max(map(abs, tally.regions.values()))
    rows = [
        [_text(region), _money(tally.weeks[monday].get(region, Decimal())), _money(amount), _bar(amount, largest)]
        for region, amount in sorted(tally.regions.items(), key=lambda item: (-item[1], item[0]))
    ]
    return _table(["Region", f"Week from {monday}", "All weeks", "Chart of all weeks"], "<>><", rows)


def _notes(tally: Tally) -> Iterator[str]:
    header = tally.table.header
    for column in ("date", "region", "amount"):
        if (name := header.cells[header.places[column]]).casefold() != column:
            yield f'The {column} is from the column "{_text(name)}".'
    if tally.stated and cents(tally.stated[1]) != cents(tally.total):
        yield f"The file's own total, on line {tally.stated[0]}, differs: it is {_money(tally.stated[1])}."
    if tally.finer_than_cents:
        yield f"Fractions of a cent, in {_count(tally.finer_than_cents, 'row')}, were added up before rounding."
    if tally.table.encoding == WESTERN and not "".join(tally.regions).isascii():
        yield f"The file was read as Western text ({WESTERN}). If a region's name looks wrong, give its `encoding`."


def _table(names: list[str], sides: str, rows: list[list[str]]) -> str:
    """Padded, so that it reads as well in a terminal. `sides` has < or > for each column."""
    widths = [max(map(len, column)) for column in zip(names, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if side == "<" else ":") for side, width in zip(sides, widths, strict=True)]
    layout = " | ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "\n".join(f"| {layout.format(*row)} |" for row in [names, rule, *rows])


def _bar(amount: Decimal, largest: Decimal) -> str:
    """Lighter for a loss."""
    return ("█" if amount > 0 else "░") * max(1, round(abs(amount) / largest * _BAR)) if amount else ""


def _money(amount: Decimal) -> str:
    return f"{cents(amount):,}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _CONTROLS.sub(" ", text if len(text) <= 120 else text[:119] + "…"))
