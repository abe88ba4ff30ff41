"""The command `worker`."""

import asyncio
import logging
import signal
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.foreground import DaemonExecutor
from skillpin_plugins.sdk.logs import LogFormat, LogHandler, LogOption
from skillpin_plugins.sdk.run_folders import enter_root
from skillpin_plugins.sdk.stopping import DrainOption, cancel_on_signals, parse_drain
from skillpin_plugins.sdk.terminal import Terminal, get_terminal
from skillpin_plugins.sdk.worker_tasks import run_worker_tasks


def worker(
    context: typer.Context,
    locked: Annotated[bool, typer.Option("--locked", help="Run only what the lock names, and never reload.")] = False,
    drain: DrainOption = None,
    log_format: LogOption = LogFormat.TEXT,
) -> None:
    """Serve Temporal and start flows on their events, until it is stopped."""
    terminal = get_terminal(context)
    parsed_drain = parse_drain(drain)
    log_handler = LogHandler(terminal, log_format)
    logging.getLogger("skillpin").setLevel(logging.INFO)
    plugins = [log_handler] if log_format is LogFormat.JSON else []
    with terminal.open_project(watch=not locked, locked=locked, plugins=plugins) as project:
        enter_root(project)
        terminal.show_faults(project.faults())
        exit_code = asyncio.run(_work(terminal, project, parsed_drain))
    raise typer.Exit(exit_code)


async def _work(terminal: Terminal, project: skillpin.Project, drain: Drain) -> int:
    """Run the plugins' tasks until one fails or a signal comes, and return the exit code."""
    asyncio.get_running_loop().set_default_executor(DaemonExecutor())
    with cancel_on_signals(terminal, project, drain) as signals:
        try:
            await run_worker_tasks(project, drain)
        except asyncio.CancelledError:
            return 128 + (signals[0] if signals else signal.SIGINT)
    return 0
