"""Runs the tasks that plugins give to `skillpin worker`, and so to `skillpin serve --worker`."""

import asyncio
import logging

import skillpin
from skillpin_plugins.sdk.draining import Drain

_LOG = logging.getLogger("skillpin.worker")


async def run_worker_tasks(project: skillpin.Project, drain: Drain) -> None:
    """Run the plugins' tasks side by side, until one raises or this is cancelled.

    Raises:
        CheckError: A plugin failed to give its tasks. None is run then, so that no work is left undone in silence.
    """
    _LOG.info("Working for %s.", project.root)
    faults: list[skillpin.Fault] = []
    answers = project.plugins.call("skillpin_worker_tasks", faults, drain=drain)
    if faults:
        raise skillpin.CheckError(faults)
    try:
        async with asyncio.TaskGroup() as group:
            for tasks in answers:
                for task in tasks:
                    group.create_task(task(project))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
