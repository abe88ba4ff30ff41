"""`events`."""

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
    from skillpin_plugins.events.dead_letters import events_aside

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        runs = asyncio.run(_retry(terminal, project)) if retry else []
        aside = events_aside(project)
    if aside:
        rows = [(each["flow"], each["event_type"], each["code"], each["reason"][:300]) for each in aside]
        terminal.result(table([("FLOW", "EVENT", "CODE", "REASON"), *rows]))
    elif not as_json:
        terminal.message("No event is set aside.")
    document = {"set_aside": aside, "runs": [{"id": run.id, "status": run.status} for run in runs]}
    terminal.finish(document, exit_code=int(any(run.error for run in runs)))


async def _retry(terminal: Terminal, project: skillpin.Project) -> list[skillpin.Run]:
    from skillpin_plugins.events.dead_letters import try_again
    from skillpin_plugins.events.triggers import waiting_flows

    os.chdir(project.root)  # As a worker does.
    flows, faults = waiting_flows(project)
    terminal.show_faults(faults)
    runs = []
    async for run in try_again(project, flows):
        terminal.result(f"Run {run.id} {run.status}.")
        runs.append(run)
    return runs
