"""What a process that runs for long does now and then."""

import asyncio
import logging

import skillpin

_LOG = logging.getLogger("skillpin.upkeep")
_EVERY = 3600


async def upkeep(project: skillpin.Project) -> None:
    while True:
        if project.settings.get("retention") is not None:
            try:
                await asyncio.to_thread(project.gc)
            except skillpin.SkillpinError as error:
                _LOG.warning("Old runs could not be dropped: %s", error)
        await asyncio.sleep(_EVERY)
