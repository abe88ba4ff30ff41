"""The command `worker`."""

import asyncio
import logging
import os
import signal
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.foreground import DaemonExecutor, cancel_on_signals
from skillpin_plugins.sdk.logs import LogFormat, LogHandler, LogOption
from skillpin_plugins.sdk.terminal import Terminal, get_terminal
from skillpin_plugins.worker.hooks import WorkerTask

_LOG = logging.getLogger("skillpin.worker")


def worker(
    context: typer.Context,
    locked: Annotated[bool, typer.Option("--locked", help="Run only what the lock names, and never reload.")] = False,
    log_format: LogOption = LogFormat.TEXT,
) -> None:
    """Serve Temporal and start flows on their events, until it is stopped."""
    terminal = get_terminal(context)
    log_handler = LogHandler(terminal, log_format)
    logging.getLogger("skillpin").setLevel(logging.INFO)
    plugins = [log_handler] if log_format is LogFormat.JSON else []
    with terminal.open_project(watch=not locked, locked=locked, plugins=plugins) as project:
        os.chdir(project.root)  # So that a relative path means the same to whichever worker resumes a run.
        terminal.show_faults(project.faults())
        exit_code = asyncio.run(_run_tasks(terminal, project))
    raise typer.Exit(exit_code)


async def _run_tasks(terminal: Terminal, project: skillpin.Project) -> int:
    """Run the plugins' tasks until one fails or a signal comes, and return the exit code."""
    asyncio.get_running_loop().set_default_executor(DaemonExecutor())
    with cancel_on_signals(terminal, project) as signals:
        _LOG.info("Working for %s.", project.root)
        tasks = _collect_tasks(project)
        try:
            async with asyncio.TaskGroup() as group:
                for task in tasks:
                    group.create_task(task(project))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        except asyncio.CancelledError:
            signal_number = signals[0] if signals else signal.SIGINT
            return 128 + signal_number
    return 0


def _collect_tasks(project: skillpin.Project) -> list[WorkerTask]:
    """Ask the plugins for their tasks. Raises `CheckError` if one fails, so that no work is left undone in silence."""
    faults: list[skillpin.Fault] = []
    answers = project.plugins.call("skillpin_worker_tasks", faults)
    if faults:
        raise skillpin.CheckError(faults)
    return [task for tasks in answers for task in tasks]
