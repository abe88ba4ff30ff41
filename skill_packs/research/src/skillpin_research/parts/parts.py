"""Joins what was read of the reports."""

from skillpin import SkillError

from ..read.read import Report
from ..shapes import Failure


def parts(reports: list[Report], failures: list[Failure], gaps: list[str]) -> Report:
    gaps = [
        *gaps,
        *(f"{_name_of(failure)}: not read: {failure['error']['message']}" for failure in failures),
        *(gap for report in reports for gap in report["gaps"]),
    ]
    if not reports:
        causes = "".join(f"\n  {gap}" for gap in gaps[:10]) or " Put .txt, .md or .pdf files in it."
        raise SkillError(f"there is no report that can be read.{causes}", "NO_REPORTS", {"gaps": gaps}, False)
    return {"parts": [part for report in reports for part in report["parts"]], "gaps": gaps}


def _name_of(failure: Failure) -> str:
    """Return the name of a report that failed, which was given as a name or as a file."""
    report = failure["item"]
    return report if isinstance(report, str) else str(report["name"])
