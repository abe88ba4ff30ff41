"""Holds a report's figures against its file.

It shares with the report only the cutting of the file into rows. It reads amounts from their digits and adds them as
integers, so that a row lost, counted twice or misread shows here.
"""

import re
from collections import Counter
from typing import Literal

from skillpin import skill

from .shapes import Columns, Verdict
from .table import Table, region_key

_PLACES = 30
_NUMBER = re.compile(r"[.,]?\d(?:.*\d)?")
# Only before exactly three digits can a mark be either kind.
_EITHER = re.compile(r"(?!0)\d{1,3}[.,]\d{3}")


@skill(
    "1.0.0",
    effects="reads",
    examples=[
        {
            "with": {"path": "no such file.csv", "rows": 0, "rejected": [], "total": 0, "by_region": {}},
            "error": "NOT_FOUND",
        }
    ],
)
def verify(
    path: str,
    rows: int,
    rejected: list[int],
    total: float,
    by_region: dict[str, float],
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    columns: Columns | None = None,
) -> Verdict:
    """Add up a CSV of sales again, by other means than the report's, and say whether its figures hold.

    Args:
        rejected: The lines of the rows that the figures leave out.
    """
    skipped, counted = set(rejected), 0
    sums: dict[str, Counter[str]] = {".": Counter(), ",": Counter()}
    for row in Table(path, encoding, columns).rows():
        counted += not row.is_total
        if not row.is_total and row.line not in skipped:
            for mark, regions in sums.items():
                regions[region_key(row.region)] += _units(row.amount, mark)
    stated = {region_key(region): round(amount * 100) for region, amount in by_region.items()}
    marks = {"point": ".", "comma": ",", None: ".,"}[decimal]
    if counted != rows:
        cause = f"the report covers {rows:,} rows, but {path} has {counted:,}"
    elif not (agreeing := [sums[mark] for mark in marks if _cents(sums[mark].total()) == round(total * 100)]):
        cause = f"the report's total is {total:,.2f}, but {path} adds up to {_cents(sums[marks[0]].total()) / 100:,.2f}"
    elif stated not in [{region: _cents(units) for region, units in regions.items()} for regions in agreeing]:
        cause = f"the report's regions differ from those in {path}"
    else:
        return Verdict(ok=True, message="")
    return Verdict(ok=False, message=f"{cause}. If the file changed meanwhile, start a new run.")


def _units(amount: str, mark: str) -> int:
    """`mark` is taken as the decimal one only where the amount itself leaves that open."""
    number = found[0] if (found := _NUMBER.search(re.sub(r"(?<=[^\W\d])\.", "", amount))) else "0"
    if not _EITHER.fullmatch(number):
        mark = max(".,", key=number.rfind)
    whole, _, fraction = number.partition(mark) if number.count(mark) == 1 else (number, "", "")
    units = int(re.sub(r"\D", "", whole) + fraction.ljust(_PLACES, "0")[:_PLACES])
    return -units if re.search("[-(\u2212\u2013]", amount) else units


def _cents(units: int) -> int:
    cents = int((abs(units) * 100 + 10**_PLACES // 2) // 10**_PLACES)
    return -cents if units < 0 else cents
