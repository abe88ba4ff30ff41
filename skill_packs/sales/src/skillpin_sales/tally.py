"""Adds up a table. It keeps sums and rejected rows, never a good row."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

from .amounts import MARKS, read_amount
from .conventions import Convention
from .currencies import Currency
from .dates import ORDERS, read_date
from .shapes import Rejected
from .table import GRAND_TOTAL, Row, Table, region_key


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP) + 0  # Adding zero turns -0.00 into 0.00.


def _unread(column: str, cell: str, wanted: str) -> str:
    return f"the {column} {cell!r} is not {wanted}" if cell else f"it has no {column}"


class Tally:
    """Sums are exact, not rounded. `weeks` gives each Monday the sums of its regions.

    `stated` is the line and the amount of the file's own total.
    """

    def __init__(self, table: Table, date_order: str | None, decimal: str | None, currency: str | None) -> None:
        self.table = table
        self.currency = Currency(table, currency)
        self.rows = self.accepted = self.finer_than_cents = 0
        self.first, self.last = date.max, date.min
        self.regions: dict[str, Decimal] = defaultdict(Decimal)
        self.weeks: dict[date, dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        self.rejected: list[Rejected] = []
        self.stated: tuple[int, Decimal] | None = None
        self._names: dict[str, str] = {}
        self._dates = Convention("date_order", ORDERS, read_date, date_order)
        self._amounts = Convention("decimal", MARKS, read_amount, decimal)
        self._learn_conventions()
        for row in table.rows():
            if not row.is_total:
                self.rows += 1
                if reason := self._add(row):
                    self.rejected.append(Rejected(line=row.line, reason=reason, text=row.text))
            elif GRAND_TOTAL.fullmatch(row.date + row.region) and (amount := self._amounts.read(row.amount)):
                self.stated = row.line, amount

    @property
    def total(self) -> Decimal:
        return sum(self.regions.values(), Decimal())

    def _learn_conventions(self) -> None:
        for row in self.table.rows():
            if not row.is_total and not row.is_shifted:
                self._dates.see(row.line, row.date)
                self._amounts.see(row.line, row.amount)
                self.currency.see(row)
        for each in (self.currency, self._dates, self._amounts):
            each.settle(self.table.path)

    def _add(self, row: Row) -> str | None:
        """Gives the reason if it cannot."""
        if row.is_shifted:
            return f"it has more cells than the header; a cell with {self.table.header.separator!r} needs quotes"
        if (day := self._dates.read(row.date)) is None:
            return _unread("date", row.date, "a day like 2026-12-25")
        if not row.region:
            return "it has no region"
        if GRAND_TOTAL.fullmatch(row.region):
            return "it looks like a total, not a sale"
        if objection := self.currency.objection(row):
            return objection
        if (amount := self._amounts.read(row.amount)) is None:
            return _unread("amount", row.amount, "a number written like the others")
        region = self._names.setdefault(region_key(row.region), row.region)
        self.regions[region] += amount
        self.weeks[day - timedelta(day.weekday())][region] += amount
        self.first, self.last = min(self.first, day), max(self.last, day)
        self.accepted += 1
        self.finer_than_cents += abs(amount - cents(amount)) > Decimal("1e-9")  # Less is a spreadsheet's float noise.
        return None
