"""Holds a report's figures against its file.

It shares with the report only the cutting of the file into rows. It reads amounts from their digits and adds them as
integers, so that a row lost, counted twice or misread shows here.
"""

import re
from collections import Counter
from typing import Literal

from skillpin import File, skill

from .config import Config
from .shapes import Columns, Verdict
from .table import Source, Table, region_key

_PLACES = 30
_ZEROS = {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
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
    return _verdict(Table(Source(path, path, encoding, columns)), rows, set(rejected), total, by_region, decimal)


@skill("2.0.0", name="verify", effects="none")
def verify_file(
    file: File,
    config: Config,
    rows: int,
    rejected: list[int],
    total: float,
    by_region: dict[str, float],
    sheet: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    columns: Columns | None = None,
) -> Verdict:
    """Add up a CSV file or a workbook of sales again, by other means than the report's, and say whether it holds.

    Args:
        rejected: The lines of the rows that the figures leave out.
    """
    table = Table(Source(str(file.path), file.name, encoding, columns, sheet, config.code_page, may_be_workbook=True))
    return _verdict(table, rows, set(rejected), total, by_region, decimal)


def _verdict(
    table: Table, rows: int, rejected: set[int], total: float, by_region: dict[str, float], decimal: str | None
) -> Verdict:
    marks = {"point": ".", "comma": ",", None: ".,"}[decimal]
    sums: dict[str, Counter[str]] = {mark: Counter() for mark in marks}
    counted = 0
    for row in table.rows():
        counted += not row.is_total
        if not row.is_total and row.line not in rejected:
            for mark, regions in sums.items():
                regions[region_key(row.region)] += _units(row.amount, "." if row.is_number else mark)
    stated = {region_key(region): round(amount * 100) for region, amount in by_region.items()}
    agreeing = [regions for regions in sums.values() if _cents(regions.total()) == round(total * 100)]
    if counted != rows:
        cause = f"the report covers {rows:,} rows, but {table.name} has {counted:,}"
    elif not agreeing:
        found = _cents(sums[marks[0]].total()) / 100
        cause = f"the report's total is {total:,.2f}, but {table.name} adds up to {found:,.2f}"
    elif stated not in [{region: _cents(units) for region, units in regions.items()} for regions in agreeing]:
        cause = f"the report's regions differ from those in {table.name}"
    else:
        return Verdict(ok=True, message="")
    return Verdict(ok=False, message=f"{cause}. If the file changed meanwhile, start a new run.")


def _units(amount: str, mark: str) -> int:
    """`mark` is taken as the decimal one only where the amount itself leaves that open."""
    number = found[0] if (found := _NUMBER.search(re.sub(r"(?<=[^\W\d])\.", "", amount))) else "0"
    zeros = sum(_ZEROS.get(char, 0) for char in amount)
    if zeros:
        mark = "."
    elif not _EITHER.fullmatch(number):
        mark = max(".,", key=number.rfind)
    whole, _, fraction = number.partition(mark) if number.count(mark) == 1 else (number, "", "")
    units = int(re.sub(r"\D", "", whole) + fraction.ljust(_PLACES, "0")[:_PLACES] + "0" * zeros)
    return -units if re.search("[-(\u2212\u2013]", amount) else units


def _cents(units: int) -> int:
    cents = int((abs(units) * 100 + 10**_PLACES // 2) // 10**_PLACES)
    return -cents if units < 0 else cents
