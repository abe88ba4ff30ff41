"""The command `stats`."""

from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal


def stats(
    context: typer.Context,
    since: Annotated[str, typer.Option(metavar="AGE", help="Count the runs started within this time.")] = "7d",
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a figure is over its `alerts` threshold.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show how each flow and each skill version has done."""
    from skillpin_plugins.stats.report import report
    from skillpin_plugins.stats.tables import format_report

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        document = report(project, since)
    thresholds = document["alerts"].keys() - {"min_calls"}
    has_bounds = any(score["min"] is not None or score["max"] is not None for score in document["scores"])
    if check and not thresholds and not has_bounds and not document["canaries"]:
        hint = "Add to skillpin.yaml, for example: alerts: {failure_rate: 5%, p95: 15s}"
        raise skillpin.CheckError(skillpin.Fault("no-alerts", "there is no threshold to check", hint))
    if document["flows"] or document["skills"] or document["breaches"]:
        terminal.result(format_report(document))
    elif not as_json:
        terminal.message(f"No runs within {since}.")
    has_failed = check and document["breaches"]
    terminal.finish(document, exit_code=1 if has_failed else 0)
