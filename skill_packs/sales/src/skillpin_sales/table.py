"""The rows of a CSV file or a workbook, one at a time, with their cells still text."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skillpin import SkillError

from . import delimited
from .cells import plain, unguarded
from .header import Header, find_header
from .shapes import Columns
from .sheets import Record, Sheet
from .text import WESTERN, Text

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_TOTALS = r"totals?|sum|summe|gesamt(?:summe)?|合计|总计|合計|總計"
GRAND_TOTAL = re.compile(rf"(?:grand )?(?:{_TOTALS}):?", re.IGNORECASE)
_ANY_TOTAL = re.compile(rf"\b(?:sub-?)?(?:{_TOTALS})\b|(?:小计|小計|合计|合計|汇总)\b", re.IGNORECASE)
_CUT_NUMBER = re.compile(r"[^.,]*\d,\d{2,3}(?:\.\d+)?\W*")


@dataclass(frozen=True)
class Source:
    """A file, its `name` for messages, and what the user has said about reading it."""

    path: str
    name: str
    encoding: str | None
    columns: Columns | None
    sheet: str | None = None
    code_page: str = WESTERN
    may_be_workbook: bool = False


class Row(NamedTuple):
    line: int
    text: str
    date: str
    region: str
    amount: str
    currency: str
    is_total: bool
    is_shifted: bool
    """Its cells are not under their headers."""
    is_number: bool
    """A workbook stores its amount as a number, so the decimal mark is a point."""


class Table:
    """The sales in a file. `text` is None for a workbook, and `unread_sheets` is empty for a CSV file."""

    def __init__(self, source: Source) -> None:
        self.name = source.name
        self.text: Text | None = None
        if _is_workbook(source):
            from . import workbook  # Its library is slow to import.

            sheets = workbook.sheets(Path(source.path).read_bytes(), source.name, source.sheet)
        else:
            self.text = Text(source.path, source.name, source.encoding, source.code_page)
            sheets = delimited.cuts(self.text, source.name)
        self.header = self._find_header(sheets, source.columns or {})
        self.unread_sheets = [sheet.title for sheet in sheets if sheet.title != self.header.sheet.title]

    def rows(self) -> Iterator[Row]:
        """Give all below the header, but for empty ones and the header again."""
        for record in self.header.sheet.below(self.header.line):
            if any(record.cells) and record.cells != self.header.cells:
                yield self._row(record)

    def _find_header(self, sheets: list[Sheet], columns: Columns) -> Header:
        try:
            header = find_header(self.name, sheets, {role: str(header) for role, header in columns.items()})
        except SkillError:
            if self.text:  # A wrong encoding would be the real cause.
                self.text.check(*(record.text for record in sheets[0].top()[:3]))
            raise
        if self.text:
            self.text.check(*(header.cells[place] for place in header.places.values()))
        return header

    def _row(self, record: Record) -> Row:
        date = plain(self._cell(record, "date"))
        region = unguarded(self._cell(record, "region"))
        amount = plain(self._cell(record, "amount"))
        currency = unguarded(self._cell(record, "currency"))
        if self.text:
            self.text.check(date, region, amount, currency)
        has_date = any(map(str.isdigit, date)) and not _ANY_TOTAL.search(date)
        return Row(
            line=record.line,
            text=record.text,
            date=date,
            region=" ".join(region.split()),
            amount=amount,
            currency=currency,
            is_total=not has_date and any(map(_ANY_TOTAL.search, (date, region, record.cells[0]))),
            is_shifted=self.text is not None and self._is_shifted(record.cells),
            is_number=self.header.places["amount"] in record.numbers,
        )

    def _cell(self, record: Record, role: str) -> str:
        place = self.header.places.get(role)
        return "" if place is None or place >= len(record.cells) else record.cells[place]

    def _is_shifted(self, cells: list[str]) -> bool:
        names, place = self.header.cells, self.header.places["amount"]
        if any(cells[len(names) :]):
            return True
        # An unquoted 1,234.50 can also spill into a column that has no name, or push an empty cell off the end.
        has_room = len(cells) > len(names) or not any(names[place + 1 : place + 2])
        may_be_cut = has_room and self.header.sheet.separator == "," and len(cells) > place + 1
        return may_be_cut and bool(_CUT_NUMBER.fullmatch(",".join(cells[place : place + 2])))


def _is_workbook(source: Source) -> bool:
    name = source.name
    if not os.path.isfile(source.path):
        raise SkillError(f"there is no file {name}. Give the path of a CSV file.", "NOT_FOUND", retry=False)
    try:
        with open(source.path, "rb") as file:
            start = file.read(4)
    except OSError as error:
        raise SkillError(f"cannot read {name}: {error.strerror}. Check its permissions.", "FILE_ERROR") from None
    if start in (_ZIP, _OLD_OFFICE) and not source.may_be_workbook:
        message = f"{name} is a workbook or an archive. Save the sheet as CSV, or use sales/report@2.0.0."
        raise SkillError(message, "BAD_CSV", retry=False)
    if start == _OLD_OFFICE:
        message = f"{name} is an .xls workbook, or one with a password. Save it as .xlsx, without a password."
        raise SkillError(message, "BAD_WORKBOOK", retry=False)
    return start == _ZIP


def region_key(region: str) -> str:
    """Give the same text for every spelling of one region."""
    return unicodedata.normalize("NFKC", region).casefold().rstrip(".")
