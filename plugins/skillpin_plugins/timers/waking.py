"""Wakes the paused runs whose sleep is over, or whose question has expired. `Project.wake` lets one worker succeed."""

import asyncio
import logging

import skillpin
from skillpin_plugins.sdk.background import Background
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.run_folders import act_in_child, is_here
from skillpin_plugins.sdk.schedules import log_outcome

_LOG = logging.getLogger("skillpin.timers")
_POLL_SECONDS = 1
_RETRY_SECONDS = 30
_MAX_RUNS = 100  # At once, in this process.
_MAX_CHILDREN = 8


async def wake_due_runs(project: skillpin.Project, *, drain: Drain) -> None:
    """Wake runs as they fall due, until this is cancelled."""
    waker = _Waker(project, drain)
    async with Background() as background:
        while True:
            try:
                due = await asyncio.to_thread(project.due_runs)
            except skillpin.SkillpinError as error:
                _LOG.warning("Cannot look for runs to wake: %s", error)
                await background.sleep(_RETRY_SECONDS)
                continue
            for run_id in due:
                if run_id not in waker.taken:
                    waker.taken.add(run_id)
                    background.spawn(waker.wake(run_id))
            await background.sleep(_POLL_SECONDS)


class _Waker:
    """Wakes so many runs at once. `taken` has the ids of those that it is busy with."""

    def __init__(self, project: skillpin.Project, drain: Drain) -> None:
        self.taken: set[str] = set()
        self._project = project
        self._drain = drain
        self._slots = asyncio.Semaphore(_MAX_RUNS)
        self._child_slots = asyncio.Semaphore(_MAX_CHILDREN)

    async def wake(self, run_id: str) -> None:
        """Take a run to its end or its next pause. One that cannot go on stays paused, and is left for a while."""
        try:
            await self._wake_in_its_folder(run_id)
        except skillpin.RunError as error:
            log_outcome(_LOG, error.run)
        except (skillpin.SkillpinError, OSError) as error:
            _LOG.warning("Run %s cannot be woken yet: %s", run_id, error)
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            self.taken.discard(run_id)

    async def _wake_in_its_folder(self, run_id: str) -> None:
        """Wake a run where it was started, since its relative paths count from there."""
        async with self._slots:
            run = await self._read(run_id)
            if self._drain.has_begun:
                return
            if is_here(run):
                with self._drain.hold():
                    log_outcome(_LOG, await self._project.wake(run_id))
                return
        async with self._child_slots:
            if self._drain.has_begun:
                return
            with self._drain.hold():
                log_outcome(_LOG, await act_in_child(self._project, run, "wake", {}))

    async def _read(self, run_id: str) -> skillpin.Run:
        return await asyncio.to_thread(self._project.get_run, run_id, whole=False)
