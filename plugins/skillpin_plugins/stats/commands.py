"""`stats`."""

from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal, table

_ALWAYS = {
    "calls": "CALLS",
    "failure_rate": "FAILED",
    "retry_rate": "RETRIED",
    "fallback_rate": "FELL BACK",
    "p50": "P50",
    "p95": "P95",
    "paths": "PATHS",
}
_IF_ANY = {"tokens": "TOKENS", "cost": "COST", "questions": "ASKED", "rejections": "REJECTED"}


def stats(
    context: typer.Context,
    since: Annotated[str, typer.Option(metavar="AGE", help="Count the runs started within this time.")] = "7d",
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a figure is over its `alerts` threshold.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show how each flow and each skill version has done."""
    from skillpin_plugins.stats.report import report

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        document = report(project, since)
    if check and not document["alerts"].keys() - {"min_calls"}:
        hint = "Add to skillpin.yaml, for example: alerts: {failure_rate: 5%, p95: 15s}"
        raise skillpin.CheckError(skillpin.Fault("no-alerts", "there is no threshold to check", hint))
    if document["flows"] or document["skills"]:
        terminal.result(_describe(document))
    elif not as_json:
        terminal.message(f"No runs within {since}.")
    terminal.finish(document, exit_code=int(check and bool(document["breaches"])))


def _describe(document: dict[str, Any]) -> str:
    from skillpin_plugins.stats.alerts import shown

    flows, skills = (
        [{**each, "tokens": sum(each["tokens"].values())} for each in document[key]] for key in ("flows", "skills")
    )
    columns = _ALWAYS | {key: title for key, title in _IF_ANY.items() if any(each[key] for each in flows + skills)}
    parts = [
        table([(title, *columns.values()), *([row["name"], *(shown(k, row[k]) for k in columns)] for row in rows)])
        for title, rows in (("FLOW", flows), ("SKILL", skills))
        if rows
    ]
    for key, field in (("checks", "check"), ("errors", "code")):
        found = [(each["failures"], skill["name"], each[field]) for skill in skills for each in skill[key]]
        if found:
            rows = [(f"{count:,}", *rest) for count, *rest in sorted(found, key=lambda each: -each[0])[:10]]
            parts.append(table([("FAILURES", "SKILL", field.upper()), *rows]))
    if document["breaches"]:
        parts.append(table([("ALERT", each["message"]) for each in document["breaches"]]))
    return "\n\n".join(parts)
