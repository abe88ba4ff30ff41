"""The command `replay`."""

from typing import Annotated

import typer

from skillpin_plugins.sdk.arguments import Format, FormatOption, IgnoreOption, Target
from skillpin_plugins.sdk.terminal import JsonOption, exit_code_for, get_terminal


def replay(
    context: typer.Context,
    target: Target,
    code: Annotated[
        str | None,
        typer.Option("--with", metavar="PIN|FOLDER|WHEEL", help="The code to try. By default the newest at hand."),
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="AGE", help="Only what is no older, such as 7d.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most cases, spread over the period.")] = 200,
    ignore: IgnoreOption = None,
    save: Annotated[str | None, typer.Option(metavar="FILE", help="Write the cases as a data set for `eval`.")] = None,
    report_format: FormatOption = Format.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Run recorded calls or runs on other code, with no side effect. Exits 1 if a result differs or fails."""
    import asyncio

    from skillpin_plugins.sdk.replay_report import as_markdown, as_text, progress_bar

    terminal = get_terminal(context)
    with terminal.open_project() as project, progress_bar(terminal) as on_progress:
        replaying = project.replay(
            target, with_=code, since=since, limit=limit, ignore=ignore or (), save=save, on_progress=on_progress
        )
        report = asyncio.run(replaying)
    data = report.data
    if report_format is Format.GITHUB:
        untried = [fault.message for fault in report.faults if fault.code == "not-replayed"]
        terminal.result(as_markdown(data, untried=untried))
    elif data["cases"]:
        terminal.result(as_text(data))
    has_changed = data["different"] or data["failed"]
    terminal.finish(data, report.faults, exit_code=1 if has_changed else exit_code_for(report.faults))
