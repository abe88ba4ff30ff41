"""From a file to its report."""

from decimal import Context, localcontext
from typing import Literal

from skillpin import SkillError, skill

from .markdown import render
from .shapes import Columns, Report
from .table import Table
from .tally import Tally, cents

# A JSON number is read as a double, which holds 15 digits.
_LARGEST = 10**13
# Room for the longest amount that is read, so that no sum is rounded.
_EXACT = Context(prec=80)


@skill(
    "1.0.0",
    effects="reads",
    when="You have a CSV with the date, region and amount of each sale.",
    checks=[
        {
            "that": "outputs.accepted + (outputs.rejected | length) == outputs.rows",
            "message": "Of ${{ outputs.rows }} rows, ${{ outputs.accepted }} were accepted "
            "and ${{ outputs.rejected | length }} rejected.",
        },
        {
            "uses": "sales/verify@1.0.0",
            "with": {
                "path": "${{ inputs.path }}",
                "decimal": "${{ inputs.decimal }}",
                "encoding": "${{ inputs.encoding }}",
                "columns": "${{ inputs.columns }}",
                "rows": "${{ outputs.rows }}",
                "rejected": "${{ outputs.rejected | map(attribute='line') }}",
                "total": "${{ outputs.total }}",
                "by_region": "${{ outputs.by_region }}",
            },
        },
        {
            "that": "outputs.rejected | length == 0",
            "message": "The totals leave out ${{ outputs.rejected | length }} of ${{ outputs.rows }} rows. "
            "See `rejected`.",
            "severity": "warn",
        },
    ],
    examples=[{"with": {"path": "no such file.csv"}, "error": "NOT_FOUND"}],
)
def report(
    path: str,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    currency: str | None = None,
    encoding: str | None = None,
    columns: Columns | None = None,
) -> Report:
    """Report sales by week and by region, exact to the cent.

    Args:
        path: A CSV file with the columns date, region and amount.
        date_order: How to read 03/04/2026, if the file does not show it.
        decimal: The decimal mark, if the file does not show it.
        currency: The currency to report, such as EUR. Rows in any other are rejected.
        encoding: The file's code page, such as cp1251 or gbk, if it is not Unicode or Western.
        columns: The headers of the date, region and amount, if they are not clear.
    """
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
