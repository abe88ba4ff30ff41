"""`worker`."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.cli.attending import Daemons, stopping_on_signals
from skillpin_plugins.cli.logs import Log, LogFormat, LogOption
from skillpin_plugins.cli.terminal import Terminal, terminal_of
from skillpin_plugins.cli.upkeep import upkeep

_LOG = logging.getLogger("skillpin.worker")

Duty = Callable[[skillpin.Project], Coroutine[Any, Any, None]]


def _duties() -> list[Duty]:
    """Each goes on until it is cancelled, or returns if the project has no use for it. One that raises ends all."""
    from skillpin_plugins.events.listening import listen

    return [upkeep, listen, _temporal]


async def _temporal(project: skillpin.Project) -> None:
    if project.settings.get("engine", {}).get("temporal"):
        from skillpin_plugins.temporal.worker import work

        await work(project)


def worker(
    context: typer.Context,
    locked: Annotated[bool, typer.Option("--locked", help="Run only what the lock names, and never reload.")] = False,
    log_format: LogOption = LogFormat.TEXT,
) -> None:
    """Serve Temporal and start flows on their events, until it is stopped."""
    terminal = terminal_of(context)
    log = Log(terminal, log_format)
    logging.getLogger("skillpin").setLevel(logging.INFO)
    plugins = [log] if log_format is LogFormat.JSON else []
    with terminal.project(watch=not locked, locked=locked, plugins=plugins) as project:
        os.chdir(project.root)  # So that a path means the same to whichever worker goes on with a run.
        terminal.show_faults(project.faults())
        raise typer.Exit(asyncio.run(_work(terminal, project)))


async def _work(terminal: Terminal, project: skillpin.Project) -> int:
    """Returns the exit code."""
    asyncio.get_running_loop().set_default_executor(Daemons())
    with stopping_on_signals(terminal, project) as signals:
        _LOG.info("Working for %s.", project.root)
        try:
            async with asyncio.TaskGroup() as group:
                for duty in _duties():
                    group.create_task(duty(project))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        except asyncio.CancelledError:
            return 128 + (signals[0] if signals else signal.SIGINT)
    return 0
