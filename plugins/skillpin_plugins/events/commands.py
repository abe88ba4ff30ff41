"""The command `events`."""

import asyncio
import os
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, get_terminal, table


def events(
    context: typer.Context,
    retry: Annotated[bool, typer.Option("--retry", help="First run those that fit their flows now.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the events that were set aside, each with its reason."""
    from skillpin_plugins.events.dead_letters import list_dead_letters

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        runs = asyncio.run(_retry(terminal, project)) if retry else []
        letters = list_dead_letters(project)
    if letters:
        rows = [(letter["flow"], letter["event_type"], letter["code"], letter["reason"][:300]) for letter in letters]
        terminal.result(table([("FLOW", "EVENT", "CODE", "REASON"), *rows]))
    elif not as_json:
        terminal.message("No event is set aside.")
    document = {"set_aside": letters, "runs": [{"id": run.id, "status": run.status} for run in runs]}
    terminal.finish(document, exit_code=int(any(run.error for run in runs)))


async def _retry(terminal: Terminal, project: skillpin.Project) -> list[skillpin.Run]:
    """Run the dead letters that fit their flows now, and show how each run ends."""
    from skillpin_plugins.events.dead_letters import retry_dead_letters
    from skillpin_plugins.events.triggers import subscribed_flows

    os.chdir(project.root)  # As a worker does.
    flows, faults = subscribed_flows(project)
    terminal.show_faults(faults)
    runs = []
    async for run in retry_dead_letters(project, flows):
        terminal.result(f"Run {run.id} {run.status}.")
        runs.append(run)
    return runs
