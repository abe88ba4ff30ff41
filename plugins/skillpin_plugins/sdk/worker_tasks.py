"""The background work of `skillpin worker` and of `skillpin serve`."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from typing import Any

import skillpin
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.local_disk import warn_unless_local
from skillpin_plugins.sdk.recovering import recover
from skillpin_plugins.sdk.upkeep import upkeep

_LOG = logging.getLogger("skillpin.worker")


async def run_own_tasks(project: skillpin.Project, drain: Drain) -> None:
    """Drop old runs and recover interrupted ones, in a server that is no worker, until this is cancelled."""
    warn_unless_local(project)
    await _run_all([upkeep(project), recover(project, drain, takes_events=True)])


async def run_worker_tasks(project: skillpin.Project, drain: Drain) -> None:
    """Do as `run_own_tasks`, and run the plugins' tasks too, until one raises or this is cancelled.

    Raises:
        CheckError: A plugin failed to give its tasks. None is run then, so that no work is left undone in silence.
    """
    _LOG.info("Working for %s.", project.root)
    faults: list[skillpin.Fault] = []
    answers = project.plugins.call("skillpin_worker_tasks", faults, drain=drain)
    if faults:
        raise skillpin.CheckError(faults)
    warn_unless_local(project)
    of_plugins = [task(project) for tasks in answers for task in tasks]
    await _run_all([upkeep(project), recover(project, drain, takes_events=False), *of_plugins])


async def _run_all(tasks: Iterable[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for task in tasks:
                group.create_task(task)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
