"""Writes counts as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..counts import Counts
from ..timeline import UNITS, is_in_doubt

_MOST_MODULES = 30
_MOST_SKIPPED = 10
_BAR = 20
# An underscore between letters is never emphasis, and `my_module` should stay easy to read in a terminal.
_MARKUP = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(counts: Counts, skipped: Sequence[str] = []) -> str:
    blocks = ["# Log report", _summary(counts)]
    if counts["errors"]:
        blocks += ["## Errors by module", *_modules(counts), "## Errors over time", *_times(counts)]
    if counts["unparsed"]:
        rows = [(_text(line["path"]), line["line"], _text(line["text"])) for line in counts["unparsed"]]
        blocks += ["## First unparsed lines", _table("| File | Line | Text |\n|---|--:|---|", rows)]
    notes = list(counts["notes"])
    if skipped:
        more = f" and {len(skipped) - _MOST_SKIPPED:,} more" if len(skipped) > _MOST_SKIPPED else ""
        notes.append(f"Not read, as they are not log files by name: {', '.join(skipped[:_MOST_SKIPPED])}{more}.")
    if notes:
        blocks += ["## Notes", "\n".join(f"- {_text(note)}" for note in notes)]
    return "\n\n".join(blocks) + "\n"


def _summary(counts: Counts) -> str:
    lines, parsed = counts["lines"], counts["parsed"]
    if not lines:
        return "The log is empty."
    share = parsed * 1000 // lines / 10  # Rounded down, so that 100% means all.
    return f"**{_number(counts['errors'], 'error')}** in {_number(lines, 'line')}, {parsed:,} parsed ({share:g}%)."


def _modules(counts: Counts) -> Iterator[str]:
    ranked = sorted(counts["by_module"].items(), key=lambda item: (-item[1], item[0]))
    yield _table("| Module | Errors |\n|---|--:|", [(_text(name), errors) for name, errors in ranked[:_MOST_MODULES]])
    if rest := ranked[_MOST_MODULES:]:
        yield f"And {_number(sum(errors for _, errors in rest), 'error')} in {_number(len(rest), 'more module')}."


def _times(counts: Counts) -> Iterator[str]:
    periods = counts["by_time"]
    if most := max(periods.values(), default=0):
        length = min(map(len, periods))
        rows = [(_period(period), errors, "█" * -(-errors * _BAR // most)) for period, errors in periods.items()]
        yield _table(f"| {UNITS.get(length, 'Period')} | Errors | |\n|---|--:|---|", rows)
    if any(map(is_in_doubt, periods)):
        yield "Dates with slashes keep the log's own order: it does not show which number is the month."
    if untimed := counts["errors"] - sum(periods.values()):
        yield f"{_number(untimed, 'error')} had no time that could be read."


def _period(period: str) -> str:
    text = period + ":00" if UNITS.get(len(period)) == "Hour" else period
    return _text(" ".join(text.removeprefix("????-??-?? ").split()))


def _table(head: str, rows: Iterable[Sequence[str | int]]) -> str:
    cells = ([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows)
    return "\n".join([head, *(f"| {' | '.join(row)} |" for row in cells)])


def _number(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _text(text: str) -> str:
    """Shows as itself, on one line: no markup, HTML, link or terminal command."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return _MARKUP.sub(r"\\\g<0>", visible).translate(_ENTITIES)
