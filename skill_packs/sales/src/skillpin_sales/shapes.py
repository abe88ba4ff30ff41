"""What the skills take and give. Their contracts are derived from these."""

from typing import Annotated, TypedDict

from pydantic import Field, with_config

from skillpin import File


@with_config(extra="forbid")
class Columns(TypedDict, total=False):
    date: str
    region: str
    amount: str


class Rejected(TypedDict):
    line: Annotated[int, Field(description="The line of the file on which the row starts.")]
    reason: str
    text: Annotated[str, Field(description="The row as it is written.")]


class Report(TypedDict):
    markdown: str
    total: float
    by_region: dict[str, float]
    rejected: list[Rejected]
    rows: Annotated[int, Field(ge=0, description="Rows below the header, but for empty ones and totals.")]
    accepted: Annotated[int, Field(ge=0, description="The rows that the totals count.")]


class ChartedReport(Report):
    chart: Annotated[File, Field(description="The sales of each week by region, as an SVG picture.")]


class Verdict(TypedDict):
    ok: bool
    message: str
