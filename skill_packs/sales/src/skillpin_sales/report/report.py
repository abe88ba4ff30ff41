"""From a file to its report."""

from decimal import Context, localcontext
from typing import Literal, TypedDict

from skillpin import SkillError

from ..table import Table
from ..tally import Rejected, Tally, cents
from .markdown import render

# A JSON number is read as a double, which holds 15 digits.
_LARGEST = 10**13
# Room for the longest amount that is read, so that no sum is rounded.
_EXACT = Context(prec=80)


class Report(TypedDict):
    markdown: str
    total: float
    by_region: dict[str, float]
    rejected: list[Rejected]
    rows: int
    accepted: int


def report(
    path: str,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    currency: str | None = None,
    encoding: str | None = None,
    columns: dict[str, str] | None = None,
) -> Report:
    with localcontext(_EXACT):
        tally = Tally(Table(path, encoding, columns), date_order, decimal, currency)
        if tally.rejected and not tally.accepted:
            reasons = [f"line {row['line']}: {row['reason']}." for row in tally.rejected[:3]]
            message = "\n  ".join([f"every row of {path} was rejected. Mend them, starting with:", *reasons])
            raise SkillError(message, "NO_SALES", retry=False)
        if max(map(abs, [tally.total, *tally.regions.values()])) >= _LARGEST:
            message = (
                f"a sum in {path} reaches {_LARGEST:,}, where a JSON number loses cents. "
                "Look for an ID among the amounts, or give them in thousands."
            )
            raise SkillError(message, "TOO_LARGE", retry=False)
        return Report(
            markdown=render(tally),
            total=float(cents(tally.total)),
            by_region={region: float(cents(amount)) for region, amount in sorted(tally.regions.items())},
            rejected=tally.rejected,
            rows=tally.rows,
            accepted=tally.accepted,
        )
