"""Adds up a table. It keeps sums and rejected rows, never a good row."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

from .amounts import MARKS, read_amount, unit_in
from .conventions import Convention
from .currencies import Currency
from .dates import ORDERS, read_date
from .doubts import refusal
from .shapes import Rejected
from .table import GRAND_TOTAL, Row, Table, region_key
from .words import Words

_FLOAT_NOISE = Decimal("1e-9")


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP) + 0  # Adding zero turns -0.00 into 0.00.


class Tally:
    """The sums of a table, exact and not rounded.

    Attributes:
        weeks: For each Monday, the sums of its regions.
        stated: The line and the amount of the file's own total.
        unit: What the header says that the amounts count, such as 万. The sums are in that unit too.
    """

    def __init__(
        self, table: Table, words: Words, date_order: str | None, decimal: str | None, currency: str | None
    ) -> None:
        self.table = table
        self.currency = Currency(table, currency)
        self.unit = unit_in(table.header.cells[table.header.places["amount"]])
        self.rows = self.accepted = self.finer_than_cents = 0
        self.first, self.last = date.max, date.min
        self.regions: dict[str, Decimal] = defaultdict(Decimal)
        self.weeks: dict[date, dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        self.rejected: list[Rejected] = []
        self.stated: tuple[int, Decimal] | None = None
        self._say = words.say
        self._names: dict[str, str] = {}
        self._dates = Convention("date_order", ORDERS, read_date, date_order)
        self._amounts = Convention("decimal", MARKS, read_amount, decimal)
        self._learn_conventions()
        for row in table.rows():
            if not row.is_total:
                self.rows += 1
                if reason := self._add(row):
                    self.rejected.append(Rejected(line=row.line, reason=reason, text=row.text))
            elif GRAND_TOTAL.fullmatch(row.date + row.region) and (amount := self._amount(row)):
                self.stated = row.line, amount

    @property
    def total(self) -> Decimal:
        return sum(self.regions.values(), Decimal())

    @property
    def money_name(self) -> str:
        """What the sums count, such as `EUR` or `万元`. It may be empty."""
        return self.unit + self.currency.name

    def _learn_conventions(self) -> None:
        for row in self.table.rows():
            if not row.is_total and not row.is_shifted:
                self._dates.see(row.line, row.date)
                self.currency.see(row)
                if not row.is_number:
                    self._amounts.see(row.line, row.amount)
        settled = [self.currency.settle(), self._dates.settle(), self._amounts.settle()]
        if doubts := [doubt for doubt in settled if doubt]:
            raise refusal(self.table.name, doubts)

    def _add(self, row: Row) -> str | None:
        """Add a row to the sums, or give the reason why it cannot be."""
        if row.is_shifted:
            reason = "it has more cells than the header; a cell with {separator!r} needs quotes"
            return self._say(reason, separator=self.table.header.sheet.separator)
        if not row.date:
            return self._lacks("date")
        if (day := self._dates.read(row.date)) is None:
            return self._say("the date {cell!r} is not a day like 2026-12-25", cell=row.date)
        if not row.region:
            return self._lacks("region")
        if GRAND_TOTAL.fullmatch(row.region):
            return self._say("it looks like a total, not a sale")
        if other := self.currency.foreign(row):
            return self._say("it is in {other}, not {currency}", other=other, currency=self.currency.name)
        if other is not None:
            return self._say("it names no currency, and the file has several")
        if not row.amount:
            return self._lacks("amount")
        if (amount := self._amount(row)) is None:
            return self._say("the amount {cell!r} is not a number written like the others", cell=row.amount)
        region = self._names.setdefault(region_key(row.region), row.region)
        self.regions[region] += amount
        self.weeks[day - timedelta(day.weekday())][region] += amount
        self.first, self.last = min(self.first, day), max(self.last, day)
        self.accepted += 1
        self.finer_than_cents += abs(amount - cents(amount)) > _FLOAT_NOISE
        return None

    def _amount(self, row: Row) -> Decimal | None:
        if row.is_number:
            return read_amount(row.amount).get("point")
        if self.unit and unit_in(row.amount):  # Under 万元, 1.2万 could be 1.2 of them or 12,000.
            return None
        return self._amounts.read(row.amount)

    def _lacks(self, role: str) -> str:
        if self.table.text:
            return self._say("it has no {role}", role=self._say(role))
        reason = "it has no {role}: the cell is empty, merged, or a formula that was never calculated"
        return self._say(reason, role=self._say(role))
