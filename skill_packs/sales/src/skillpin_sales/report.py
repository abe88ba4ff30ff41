"""From a file to its report."""

from decimal import Context, localcontext
from typing import Literal

from skillpin import File, SkillError, skill

from .config import Config
from .markdown import render
from .shapes import ChartedReport, Columns, Report
from .table import Source, Table
from .tally import Tally, cents
from .words import Words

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
    table = Table(Source(path, path, encoding, columns))
    with localcontext(_EXACT):
        return _report(Tally(table, Words(), date_order, decimal, currency), Words())


@skill(
    "2.0.0",
    name="report",
    effects="none",
    when="You have a CSV file or an .xlsx workbook with the date, region and amount of each sale.",
    checks=[
        {
            "that": "outputs.accepted + (outputs.rejected | length) == outputs.rows",
            "message": "Of ${{ outputs.rows }} rows, ${{ outputs.accepted }} were accepted "
            "and ${{ outputs.rejected | length }} rejected.",
        },
        {
            "uses": "sales/verify@2.0.0",
            "with": {
                "file": "${{ inputs.file }}",
                "sheet": "${{ inputs.sheet }}",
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
)
def report_with_chart(
    file: File,
    config: Config,
    sheet: str | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    currency: str | None = None,
    encoding: str | None = None,
    columns: Columns | None = None,
) -> ChartedReport:
    """Report sales by week and by region, exact to the cent, with a chart.

    Args:
        file: A CSV file or an .xlsx workbook with the date, region and amount of each sale.
        sheet: The workbook's sheet, if several have sales.
        date_order: How to read 03/04/2026, if the file does not show it.
        decimal: The decimal mark, if the file does not show it.
        currency: The currency to report, such as EUR. Rows in any other are rejected.
        encoding: A CSV file's encoding, such as cp1251 or gbk, if it is not Unicode or the configured code page.
        columns: The headers of the date, region and amount, if they are not clear.
    """
    from .chart import draw  # Its library is slow to import.

    words = Words(config.language)
    table = Table(Source(str(file.path), file.name, encoding, columns, sheet, config.code_page, may_be_workbook=True))
    with localcontext(_EXACT):
        tally = Tally(table, words, date_order, decimal, currency)
        return ChartedReport(**_report(tally, words), chart=draw(tally, words))


def _report(tally: Tally, words: Words) -> Report:
    name = tally.table.name
    if tally.rejected and not tally.accepted:
        reasons = [f"line {row['line']}: {row['reason']}." for row in tally.rejected[:3]]
        message = "\n  ".join([f"every row of {name} was rejected. Mend them, starting with:", *reasons])
        raise SkillError(message, "NO_SALES", retry=False)
    if max(map(abs, [tally.total, *tally.regions.values()])) >= _LARGEST:
        message = (
            f"a sum in {name} reaches {_LARGEST:,}, where a JSON number loses cents. "
            "Look for an ID among the amounts, or give them in thousands."
        )
        raise SkillError(message, "TOO_LARGE", retry=False)
    return Report(
        markdown=render(tally, words),
        total=float(cents(tally.total)),
        by_region={region: float(cents(amount)) for region, amount in sorted(tally.regions.items())},
        rejected=tally.rejected,
        rows=tally.rows,
        accepted=tally.accepted,
    )
