"""Lays out the report of `stats` as tables for people."""

from collections.abc import Iterator, Mapping, Sequence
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
_MAX_DIGEST_ROWS = 5  # For one pin. A working pack has a digest for each edit.
_DIGEST_LENGTH = 12


def format_report(report: Mapping[str, Any]) -> str:
    """Return the tables of flows, skills, canaries, scores, failed checks, errors and alerts, if they are not empty."""
    flows = [with_total_tokens(figures) for figures in report["flows"]]
    skills = [with_total_tokens(figures) for figures in report["skills"]]
    columns = columns_of(report)
    tables = [
        _figures_table("FLOW", flows, columns),
        _figures_table("SKILL", [row for skill in skills for row in _with_digests(skill)], columns),
        *(_canary_table(canary, columns) for canary in report["canaries"]),
        _scores_table(report["scores"]),
        _failures_table(skills, key="checks", cause="check"),
        _failures_table(skills, key="errors", cause="code"),
        table([("ALERT", breach["message"]) for breach in report["breaches"]]),
    ]
    return "\n\n".join(filter(None, tables))


def columns_of(report: Mapping[str, Any]) -> dict[str, str]:
    """Return the title of each figure that a report's tables have."""
    rows = [with_total_tokens(figures) for figures in (*report["flows"], *report["skills"])]
    optional = {figure: title for figure, title in _OPTIONAL_COLUMNS.items() if any(row[figure] for row in rows)}
    return _COLUMNS | optional


def format_figures(figures: Row) -> dict[str, str]:
    """Return each figure of a flow or a skill as the tables show it."""
    values = with_total_tokens(figures)
    return {figure: format_figure(figure, values[figure]) for figure in (*_COLUMNS, *_OPTIONAL_COLUMNS)}


def listed_digests(skill: Row) -> Sequence[Row]:
    """Return the figures of a pin's latest digests, if it has run as different code."""
    digests: Sequence[Row] = skill["digests"]
    return digests[:_MAX_DIGEST_ROWS] if len(digests) > 1 else []


def _with_digests(skill: Row) -> Iterator[Row]:
    """Yield a skill's row and, if its pin has run as different code, one for each of the latest digests."""
    yield skill
    for figures in listed_digests(skill):
        yield {**with_total_tokens(figures), "name": f"  digest {figures['digest'][:_DIGEST_LENGTH]}"}


def _canary_table(canary: Mapping[str, Any], columns: dict[str, str]) -> str:
    """Return a line on how a canary stands, and the figures of its two arms."""
    standing = "halted" if canary["halted"] else f"{canary['share'] * 100:g}% of the runs"
    failures = f"failed in {len(canary['failed_runs'])}, halts at {canary['halt']}"
    rows = [{**with_total_tokens(canary[arm]), "name": f"{arm}  {canary[arm]['uses']}"} for arm in ("stable", "canary")]
    heading = f'Canary of step "{canary["step"]}" in {canary["flow"]}: {standing} ({failures})'
    return f"{heading}\n{_figures_table('ARM', rows, columns)}"


def _figures_table(title: str, rows: Sequence[Row], columns: dict[str, str]) -> str:
    if not rows:
        return ""
    lines = [[title, *columns.values()]]
    for row in rows:
        lines.append([row["name"], *(format_figure(figure, row[figure]) for figure in columns)])
    return table(lines)


def _scores_table(scores: Sequence[Row]) -> str:
    if not scores:
        return ""
    lines = [["SCORE", "SKILL", "COUNT", "MISSING", "MEAN", "LOWEST", "HIGHEST"]]
    for score in scores:
        values = ["-" if score[key] is None else f"{score[key]:.4g}" for key in ("mean", "lowest", "highest")]
        lines.append([score["output"], score["name"], f"{score['count']:,}", f"{score['missing']:,}", *values])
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
