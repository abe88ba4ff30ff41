"""The rows of a CSV file, one at a time, with their cells still text."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from skillpin import SkillError

from .header import TOP_LINES, find_header
from .shapes import Columns
from .text import find_encoding

_TOTALS = r"totals?|sum|summe|gesamt(?:summe)?|合计|总计"
GRAND_TOTAL = re.compile(rf"(?:grand )?(?:{_TOTALS}):?", re.IGNORECASE)
_ANY_TOTAL = re.compile(rf"\b(?:sub-?)?(?:{_TOTALS}|小计)\b", re.IGNORECASE)
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\x1a]")
# How a cell is kept as text in a spreadsheet.
_AS_TEXT = re.compile(r"""^="(.*)"$|^'(?=[\d(+=-])""")
# Full-width digits and signs. NFKC would also turn the footnote of 5¹ into a digit.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_CUT_NUMBER = re.compile(r"[^.,]*\d,\d{2,3}(?:\.\d+)?\W*")


class Row(NamedTuple):
    """`is_shifted` says that its cells are not under their headers."""

    line: int
    text: str
    date: str
    region: str
    amount: str
    currency: str
    is_total: bool
    is_shifted: bool


class Table:
    def __init__(self, path: str, encoding: str | None, columns: Columns | None) -> None:
        self.path = path
        self.encoding = find_encoding(path, encoding)
        headers = {column: str(header) for column, header in (columns or {}).items()}
        self.header = find_header(path, list(islice(self._lines(), TOP_LINES)), headers)

    def rows(self) -> Iterator[Row]:
        """All below the header, but for empty ones and the header again."""
        places = [self.header.places.get(column) for column in ("date", "region", "amount", "currency")]
        for line, text, cells in self._records():
            if not any(cells) or cells == self.header.cells:
                continue
            date, region, amount, currency = [
                "" if place is None or place >= len(cells) else _unguarded(cells[place]) for place in places
            ]
            date, amount = date.translate(_NARROW), amount.translate(_NARROW)
            has_date = any(map(str.isdigit, date)) and not _ANY_TOTAL.search(date)
            is_total = not has_date and any(map(_ANY_TOTAL.search, (date, region, cells[0])))
            yield Row(line, text, date, " ".join(region.split()), amount, currency, is_total, self._is_shifted(cells))

    def _lines(self) -> Iterator[str]:
        with open(self.path, encoding=self.encoding) as file:
            for line in file:
                yield _INVISIBLE.sub("", line)

    def _records(self) -> Iterator[tuple[int, str, list[str]]]:
        taken: list[str] = []

        def taking() -> Iterator[str]:
            for text in islice(self._lines(), self.header.line, None):
                taken.append(text)
                yield text.rstrip(" \n") + "\n"

        line = self.header.line + 1
        try:
            # Unless it is strict, a quote that is never closed swallows the rows below it.
            for cells in csv.reader(taking(), delimiter=self.header.separator, skipinitialspace=True, strict=True):
                yield line, "".join(taken).rstrip("\n"), [cell.strip() for cell in cells]
                line += len(taken)
                taken.clear()
        except csv.Error as error:
            message = (
                f"{self.path}, line {line}: a quoted cell does not end where it should ({error}). Mend its quotes."
            )
            raise SkillError(message, "BAD_CSV", retry=False) from None

    def _is_shifted(self, cells: list[str]) -> bool:
        names, place = self.header.cells, self.header.places["amount"]
        if any(cells[len(names) :]):
            return True
        # An unquoted 1,234.50 can also spill into a column that has no name, or push an empty cell off the end.
        has_room = len(cells) > len(names) or not any(names[place + 1 : place + 2])
        may_be_cut = has_room and self.header.separator == "," and len(cells) > place + 1
        return may_be_cut and bool(_CUT_NUMBER.fullmatch(",".join(cells[place : place + 2])))


def _unguarded(cell: str) -> str:
    return _AS_TEXT.sub(r"\1", cell) if cell.startswith(("=", "'")) else cell


def region_key(region: str) -> str:
    """The same for every spelling of one region."""
    return unicodedata.normalize("NFKC", region).casefold().rstrip(".")
