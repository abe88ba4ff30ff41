"""The one currency that a report adds up."""

from .amounts import currency_in, currency_key
from .doubts import Doubt
from .table import Row, Table

_SHARED_SIGNS = ("", "$", "¥", "\uffe5", "kr", "kr.", "fr.", "rs", "rs.")
_YEN_SIGN = "¥"
_WRITTEN_WITH_YEN_SIGN = {"CNY", "JPY"}
_MOST_SEEN = 100


class Currency:
    """`see` every row, then `settle`, then ask whether each row is `foreign`. `name` may be empty."""

    def __init__(self, table: Table, given: str | None) -> None:
        self.name = given or ""
        self._of_column = currency_in(table.header.cells[table.header.places["amount"]])
        self._seen: dict[str, tuple[str, int]] = {}
        self._yen_sign_means = _YEN_SIGN

    def see(self, row: Row) -> None:
        if (name := self._of(row)) and len(self._seen) < _MOST_SEEN:
            self._seen.setdefault(currency_key(name), (name, row.line))

    def settle(self) -> Doubt | None:
        """Choose the currency, unless the file has several and none was given."""
        in_file = _WRITTEN_WITH_YEN_SIGN & self._seen.keys()
        meanings = in_file or _WRITTEN_WITH_YEN_SIGN & {currency_key(self.name)}
        if len(meanings) == 1:
            self._yen_sign_means = meanings.pop()
            if self._yen_sign_means in self._seen:
                self._seen.pop(_YEN_SIGN, None)
        if not self.name and len(self._seen) > 1:
            (one, line), (other, other_line), *_ = self._seen.values()
            text = (
                f"line {other_line}: the amount is in {other!r}, but that on line {line} is in {one!r}. Two "
                f"currencies cannot be added up: give the one to report, like -i 'currency={one}'."
            )
            return Doubt("currency", text)
        self.name = self.name or next((name for name, _ in self._seen.values()), "")
        return None

    def foreign(self, row: Row) -> str | None:
        """Give the row's currency if it is not the report's. It is empty if the row should name one and does not."""
        if name := self._of(row):
            return None if self._key(name) == self._key(self.name) else name
        return "" if len(self._seen) > 1 else None

    def _key(self, name: str) -> str:
        key = currency_key(name)
        return self._yen_sign_means if key == _YEN_SIGN else key

    def _of(self, row: Row) -> str:
        sign = currency_in(row.amount)
        # A column or a header tells which dollar or crown a sign stands for.
        return (row.currency or self._of_column or sign) if sign.lower() in _SHARED_SIGNS else sign
