"""Drops old runs now and then, in a process that runs for long."""

import asyncio
import logging

import skillpin

_LOG = logging.getLogger("skillpin.upkeep")
_INTERVAL = 3600  # Seconds.


async def upkeep(project: skillpin.Project) -> None:
    """Apply the project's `retention`, if it has one, every hour until this task is cancelled."""
    while True:
        if project.settings.get("retention") is not None:
            try:
                await asyncio.to_thread(project.gc)
            except skillpin.SkillpinError as error:
                _LOG.warning("Old runs could not be dropped: %s", error)
        await asyncio.sleep(_INTERVAL)
