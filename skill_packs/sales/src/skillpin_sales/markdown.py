"""The report as Markdown. Its bars are made of characters, so they show wherever the text does."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from .columns import ROLES
from .tally import Tally, cents
from .text import WESTERN
from .words import Words

_BAR = 20
_MOST_REJECTED = 20
_LONGEST_TEXT = 120
# All that starts markup, an entity, a link or a formula in CommonMark or on GitHub.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def render(tally: Tally, words: Words) -> str:
    return "\n\n".join(_Report(tally, words).blocks()) + "\n"


class _Report:
    def __init__(self, tally: Tally, words: Words) -> None:
        self._tally = tally
        self._say = words.say
        self._count = words.count
        # A report in English is padded by characters, as it was released, so that it replays the same.
        self._width = len if words.language == "en" else width_of

    def blocks(self) -> Iterator[str]:
        yield f"# {self._say('Weekly sales')}"
        yield self._summary()
        if self._tally.accepted:
            yield from (f"## {self._say('By week')}", self._by_week())
            yield from (f"## {self._say('By region')}", self._by_region())
        if self._tally.rejected:
            yield from (f"## {self._say('Rejected rows')}", *self._rejected())
        if notes := [f"- {note}" for note in self._notes()]:
            yield from (f"## {self._say('Notes')}", "\n".join(notes))

    def _summary(self) -> str:
        tally = self._tally
        if not tally.accepted:
            return self._say("There are no sales.")
        summary = self._say(
            "Total: **{total}** from {sales}, {first} to {last}.",
            total=f"{_money(tally.total)} {_text(tally.money_name)}".strip(),
            sales=self._count(tally.accepted, "sale"),
            first=tally.first,
            last=tally.last,
        )
        if tally.rejected:
            summary += self._say(" It leaves out **{rows}**.", rows=self._count(len(tally.rejected), "rejected row"))
        return summary

    def _by_week(self) -> str:
        totals = {monday: sum(regions.values(), Decimal()) for monday, regions in sorted(self._tally.weeks.items())}
        largest = max(map(abs, totals.values()))
        rows = []
        before = min(totals)
        for monday, amount in totals.items():
            if (empty := (monday - before).days // 7 - 1) > 0:
                rows.append([self._say("({weeks} without sales)", weeks=self._count(empty, "week")), "", ""])
            rows.append([str(monday), _money(amount), _bar(amount, largest)])
            before = monday
        return self._table([self._say(name) for name in ("Week from Monday", "Sales", "Chart")], "<><", rows)

    def _by_region(self) -> str:
        monday = max(self._tally.weeks)
        last_week = self._tally.weeks[monday]
        largest = max(map(abs, self._tally.regions.values()))
        rows = [
            [_text(region), _money(last_week.get(region, Decimal())), _money(amount), _bar(amount, largest)]
            for region, amount in sorted(self._tally.regions.items(), key=lambda item: (-item[1], item[0]))
        ]
        names = ("Region", "Week from {monday}", "All weeks", "Chart of all weeks")
        return self._table([self._say(name, monday=monday) for name in names], "<>><", rows)

    def _rejected(self) -> Iterator[str]:
        rejected = self._tally.rejected
        rows = [[str(row["line"]), _text(row["reason"]), _text(row["text"])] for row in rejected[:_MOST_REJECTED]]
        yield self._table([self._say(name) for name in ("Line", "Reason", "Row")], "><<", rows)
        if more := len(rejected) - len(rows):
            yield self._say("And {more:,} more, in the output `rejected`.", more=more)

    def _notes(self) -> Iterator[str]:
        tally, say = self._tally, self._say
        header, text = tally.table.header, tally.table.text
        if others := ", ".join(tally.table.unread_sheets):
            note = 'The sales are from the sheet "{title}". Not read: {others}.'
            yield say(note, title=_text(header.sheet.title), others=_text(others))
        for role in ROLES:
            name = header.cells[header.places[role]]
            if name.casefold() != say(role):
                yield say('The {role} is from the column "{header}".', role=say(role), header=_text(name))
        if tally.stated and cents(tally.stated[1]) != cents(tally.total):
            line, total = tally.stated
            yield say("The file's own total, on line {line}, differs: it is {total}.", line=line, total=_money(total))
        if tally.finer_than_cents:
            rows = self._count(tally.finer_than_cents, "row")
            yield say("Fractions of a cent, in {rows}, were added up before rounding.", rows=rows)
        if text and (text.is_assumed or text.encoding == WESTERN) and not "".join(tally.regions).isascii():
            encoding = say("Western text (cp1252)") if text.encoding == WESTERN else _text(text.encoding)
            note = "The file was read as {encoding}. If a region's name looks wrong, give its `encoding`."
            yield say(note, encoding=encoding)

    def _table(self, names: list[str], sides: str, rows: list[list[str]]) -> str:
        """Pad a table, so that it reads as well in a terminal. `sides` has < or > for each column."""
        widths = [max(map(self._width, column)) for column in zip(names, *rows, strict=True)]
        rule = ["-" * (width - 1) + ("-" if side == "<" else ":") for side, width in zip(sides, widths, strict=True)]
        lines = [" | ".join(map(self._padded, row, sides, widths)) for row in [names, rule, *rows]]
        return "\n".join(f"| {line} |" for line in lines)

    def _padded(self, cell: str, side: str, width: int) -> str:
        gap = " " * (width - self._width(cell))
        return cell + gap if side == "<" else gap + cell


def width_of(text: str) -> int:
    """Count the places that a text takes in a terminal, where a Chinese character takes two."""
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


def _bar(amount: Decimal, largest: Decimal) -> str:
    """Draw an amount's bar, lighter for a loss."""
    if not amount:
        return ""
    return ("█" if amount > 0 else "░") * max(1, round(abs(amount) / largest * _BAR))


def _money(amount: Decimal) -> str:
    return f"{cents(amount):,}"


def _text(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 1] + "…"
    return _MARKUP.sub(r"\\\g<0>", _CONTROLS.sub(" ", text))
