"""The records of an .xlsx workbook."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

import openpyxl

from skillpin import SkillError

from .amounts import currency_in
from .sheets import TOP_LINES, Record, Sheet

# They say that styles and the like would be lost on saving, and nothing is saved.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")

# In a number format, `[$€-407]` is a sign with its locale, and `_€` is a space as wide as that sign.
_SIGN_AND_LOCALE = re.compile(r"\[\$([^\]-]*)[^\]]*\]")
_SPACE_OR_QUOTE = re.compile(r'_.|["\\]')


def sheets(data: bytes, name: str, title: str | None) -> list[Sheet]:
    """Give the sheet with that title, or else all that are not hidden."""
    with _reading(name):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if title is None:
        return [_Worksheet(sheet, name) for sheet in visible]
    for sheet in book.worksheets:
        if sheet.title.strip().casefold() == title.strip().casefold():
            return [_Worksheet(sheet, name)]
    titles = ", ".join(repr(sheet.title) for sheet in visible)
    raise SkillError(f"{name} has no sheet {title!r}. Give one of {titles}.", "NOT_FOUND", retry=False)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        message = f"{name} is damaged, or is an archive that is no .xlsx workbook ({error}). Save it again as .xlsx."
        raise SkillError(message, "BAD_WORKBOOK", retry=False) from None


class _Worksheet:
    def __init__(self, sheet: Any, name: str) -> None:
        self.title: str = sheet.title
        self.separator = ""
        self._sheet = sheet
        self._name = name
        sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.

    def top(self) -> list[Record]:
        return list(islice(self.below(0), TOP_LINES))

    def below(self, line: int) -> Iterator[Record]:
        with _reading(self._name):
            for number, row in enumerate(self._sheet.iter_rows(min_row=line + 1), line + 1):
                cells = [_text(cell).strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                numbers = frozenset(place for place, cell in enumerate(row) if _is_number(cell.value))
                yield Record(number, ", ".join(cells), cells, numbers)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()[:10]
    if _is_number(value):
        digits = Decimal(f"{value:.15g}")  # As many as a spreadsheet shows. The rest is the noise of a float.
        return f"{digits:f} {_currency_of_format(cell.number_format)}"
    return str(value)


@lru_cache(maxsize=256)
def _currency_of_format(number_format: str) -> str:
    return currency_in(_SPACE_OR_QUOTE.sub("", _SIGN_AND_LOCALE.sub(r" \1 ", number_format)))
