"""The one currency that a report adds up."""

from skillpin import SkillError

from .amounts import currency_in, currency_key
from .table import Row, Table

_SHARED_SIGNS = ("", "$", "¥", "\uffe5", "kr", "kr.", "fr.", "rs", "rs.")


class Currency:
    """`see` every row, then `settle`, then ask for each row's `objection`. `name` is empty if the file has none."""

    def __init__(self, table: Table, given: str | None) -> None:
        self.name = given or ""
        self._of_column = currency_in(table.header.cells[table.header.places["amount"]])
        self._seen: dict[str, tuple[str, int]] = {}

    def see(self, row: Row) -> None:
        if (name := self._of(row)) and len(self._seen) < 2:
            self._seen.setdefault(currency_key(name), (name, row.line))

    def settle(self, path: str) -> None:
        if not self.name and len(self._seen) > 1:
            (one, line), (other, other_line) = self._seen.values()
            message = (
                f"{path}, line {other_line}: the amount is in {other!r}, but that on line {line} is in {one!r}. Two "
                f"currencies cannot be added up: give the one to report, like -i 'currency={one}'."
            )
            raise SkillError(message, "AMBIGUOUS", {"input": "currency"}, retry=False)
        self.name = self.name or next((name for name, _ in self._seen.values()), "")

    def objection(self, row: Row) -> str | None:
        if name := self._of(row):
            return None if currency_key(name) == currency_key(self.name) else f"it is in {name}, not {self.name}"
        return "it names no currency, and the file has several" if len(self._seen) > 1 else None

    def _of(self, row: Row) -> str:
        sign = currency_in(row.amount)
        # A column or a header tells which dollar or crown a sign stands for.
        return (row.currency or self._of_column or sign) if sign.lower() in _SHARED_SIGNS else sign
