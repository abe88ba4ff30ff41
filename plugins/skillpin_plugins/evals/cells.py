"""Converts the text of a table's cell into a value of its field's type."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import skillpin
from skillpin_plugins.evals.cases import Json
from skillpin_plugins.sdk.typed_values import convert

EMPTY = object()
"""The value of a cell that gives none."""

# With the words of the commonest spreadsheet languages.
_TRUE = ["true", "yes", "y", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
_FALSE = ["false", "no", "n", "0", "falsch", "faux", "falso", "onwaar"]
_BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_MAX_NUMBER_LENGTH = 100
_WITH_MONTH_NAMES = ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})", re.ASCII)


def _number_pattern(mark: str, grouper: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouper}'\u2019 \u00a0\u202f]\d{{3}})+|\d*"
    return re.compile(rf"([-+]?)({whole})(?:[{mark}](\d+))?([eE][-+]?\d{{1,2}})?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # By decimal mark.


class CellError(Exception):
    """A cell cannot be read, or can be read in two ways."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy


class CellType:
    """The type of a column, given its field's schema without references.

    Attributes:
        is_numeric: Whether the field takes numbers and no text.
    """

    def __init__(self, schema: Json, *, is_required: bool = False) -> None:
        self._accepts = skillpin.compile_schema(schema).is_valid
        self._is_required = is_required
        branches = list(_branches(schema))
        self._choices = [choice for branch in branches for choice in branch.get("enum", ())]
        types = {name for branch in branches for name in _types(branch)} | set(map(_type_of, self._choices))
        self._types = types - {"null"}
        self._is_date = any(branch.get("format") == "date" for branch in branches)
        self.is_numeric = bool(self._types) and self._types <= {"integer", "number"}

    def read(self, text: str, mark: str | None) -> Any:
        """Return a cell's value, given the table's decimal mark if that is known. Raises `CellError`.

        A value that does not fit is returned too, for the check of the whole case to explain.
        """
        if not text:
            fitting = [value for value in ("", None) if self._is_required and self._accepts(value)]
            return fitting[0] if fitting else EMPTY
        if self._types == {"string"}:
            return self._read_text(text)
        if self._types == {"boolean"}:
            return _BOOLEANS.get(text.lower(), None if text == "null" else text)
        if self.is_numeric and (readings := _readings(text)):
            return self._choose(text, readings, mark)
        if "," in text and any(map(self._accepts, _readings(text).values())):
            remedy = "Write a number as 1234.5. For a text, give the field the type `string`, or use JSON lines."
            raise CellError(f'"{text}" may be a number or a text', remedy)
        if text.lower() in ("true", "false") and self._accepts(True):
            return text.lower() == "true"
        try:
            return convert(text, self._accepts, "the cell")
        except skillpin.CheckError as error:
            raise CellError(error.faults[0].message, error.faults[0].hint) from None

    def _read_text(self, text: str) -> str:
        if self._is_date:
            return _iso_date(text)
        matches = [choice for choice in self._choices if str(choice).casefold() == text.casefold()]
        return matches[0] if len(matches) == 1 else text

    def _choose(self, text: str, readings: dict[str, float], mark: str | None) -> float:
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if mark:
            return readings[mark]
        fitting = [value for value in readings.values() if self._accepts(value)]
        if len(fitting) == 1:
            return fitting[0]
        cause = f'"{text}" may be {readings["."]} or {readings[","]}'
        raise CellError(cause, "Leave out the separator of thousands, or add a decimal place.")


def decimal_mark(numbers: Iterable[str], *, default: str | None) -> str | None:
    """Return the decimal mark of a table with these numbers, or None if they do not show it.

    The `default` holds if no number has a comma.
    """
    marks: set[str] = set()
    for text in numbers:
        readings = _readings(text)
        if len(readings) == 1:
            marks.update(readings)
        if "," in text:
            default = None
    if not marks:
        return default
    return marks.pop() if len(marks) == 1 else None


def _readings(text: str) -> dict[str, float]:
    """Return the number that a text spells, for each decimal mark with which it spells one."""
    readings: dict[str, float] = {}
    for mark, pattern in _NUMBERS.items():
        found = pattern.fullmatch(text.replace("\u2212", "-")) if len(text) <= _MAX_NUMBER_LENGTH else None
        if found and (found[2] or found[3]):
            sign, whole, fraction, exponent = found.groups("")
            digits = sign + (re.sub(r"\D", "", whole) or "0")
            is_whole = not fraction.strip("0") and not exponent
            readings[mark] = int(digits) if is_whole else float(f"{digits}.{fraction}0{exponent}")
    return readings


def _iso_date(text: str) -> str:
    """Return a date as 2024-12-31. A text that is no date stays as it is."""
    for spelling in _WITH_MONTH_NAMES:
        with suppress(ValueError):
            return datetime.strptime(text, spelling).date().isoformat()
    found = _DATE.fullmatch(text)
    if not found:
        return text
    first, separator, second, third = found.groups()
    if len(first) == 4:
        orders = [(first, second, third)]
    elif len(third) != 4:
        return text
    elif separator == ".":
        orders = [(third, second, first)]
    else:
        orders = [(third, second, first), (third, first, second)]
    dates = set()
    for order in orders:
        with suppress(ValueError):
            dates.add(date(*map(int, order)).isoformat())
    if len(dates) > 1:
        raise CellError(f'"{text}" may be {" or ".join(sorted(dates))}', "Write dates as 2024-12-31.")
    return dates.pop() if dates else text


def _branches(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        for key in ("anyOf", "oneOf", "allOf"):
            for branch in schema.get(key, ()):
                yield from _branches(branch)


def _types(schema: Json) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _type_of(value: Any) -> str:
    names = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
    return names.get(type(value), "object")
