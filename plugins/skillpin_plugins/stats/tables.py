"""Lays out the report of `stats` as tables for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from skillpin_plugins.sdk.terminal import table
from skillpin_plugins.stats.alerts import format_figure, with_total_tokens

Row = Mapping[str, Any]  # The figures of a flow or a skill, with its `name`.

# The title of each figure's column. An optional one is shown only if some row has more than 0 in it.
_COLUMNS = {
    "calls": "CALLS",
    "failure_rate": "FAILED",
    "retry_rate": "RETRIED",
    "fallback_rate": "FELL BACK",
    "p50": "P50",
    "p95": "P95",
    "paths": "PATHS",
}
_OPTIONAL_COLUMNS = {"tokens": "TOKENS", "cost": "COST", "questions": "ASKED", "rejections": "REJECTED"}
_MAX_FAILURE_ROWS = 10


def format_report(report: Mapping[str, Any]) -> str:
    """Return the tables of flows, skills, failed checks, errors and alerts, but for those that are empty."""
    flows = [with_total_tokens(figures) for figures in report["flows"]]
    skills = [with_total_tokens(figures) for figures in report["skills"]]
    columns = dict(_COLUMNS)
    for figure, title in _OPTIONAL_COLUMNS.items():
        if any(row[figure] for row in flows + skills):
            columns[figure] = title
    tables = [
        _figures_table("FLOW", flows, columns),
        _figures_table("SKILL", skills, columns),
        _failures_table(skills, key="checks", cause="check"),
        _failures_table(skills, key="errors", cause="code"),
        table([("ALERT", breach["message"]) for breach in report["breaches"]]),
    ]
    return "\n\n".join(filter(None, tables))


def _figures_table(title: str, rows: Sequence[Row], columns: dict[str, str]) -> str:
    if not rows:
        return ""
    lines = [[title, *columns.values()]]
    for row in rows:
        lines.append([row["name"], *(format_figure(figure, row[figure]) for figure in columns)])
    return table(lines)


def _failures_table(skills: Sequence[Row], *, key: str, cause: str) -> str:
    """Return a table of the commonest failures that the skills list under `key`, each named by its field `cause`."""
    failures = [(skill["name"], failure) for skill in skills for failure in skill[key]]
    if not failures:
        return ""
    failures.sort(key=lambda pair: pair[1]["failures"], reverse=True)
    lines = [("FAILURES", "SKILL", cause.upper())]
    for pin, failure in failures[:_MAX_FAILURE_ROWS]:
        lines.append((f"{failure['failures']:,}", pin, failure[cause]))
    return table(lines)
