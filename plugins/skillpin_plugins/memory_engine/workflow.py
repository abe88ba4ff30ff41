"""One run in the memory engine: its driver, and the drivers that follow that one after a checkpoint."""

import asyncio
import json
import random
import time
from collections.abc import Callable
from typing import Any

import skillpin

Json = dict[str, Any]

_IDLE_POLL_INTERVAL = 0.005


def through_json(value: Json) -> Json:
    """Return a copy that has been JSON text, as everything has that a real engine carries."""
    copy: Json = json.loads(json.dumps(value))
    return copy


class Workflow:
    """Drives one run, from the moment that it is created on the engine's event loop.

    Attributes:
        driver: The current driver, or the last one.
        task: Ends when the run does.
        is_handing_over: The driver has been stopped for a checkpoint, so it shows the run as interrupted.
        ended_at: When that was, in seconds since 1970.
    """

    def __init__(
        self,
        project: skillpin.Project,
        observe: Callable[[skillpin.Event], object],
        bundle: Json,
        checkpoint_after: int | None,
    ) -> None:
        self._project = project
        self._observe = observe
        self._checkpoint_after = checkpoint_after
        self._attempts = 0  # Of the current driver.
        self._checkpoint_is_due = asyncio.Event()
        self._is_aborted = False
        self.driver = self._new_driver(bundle)
        self.ended_at: float | None = None
        self.task = asyncio.create_task(self._run())

    def abort(self) -> None:
        """Cancel the attempts under way and end the driver, as if its engine had died."""
        self._is_aborted = True
        self.driver.drain()
        self.driver.stop()

    def _new_driver(self, bundle: Json) -> skillpin.WorkflowDriver:
        self._attempts = 0
        self.is_handing_over = False
        self._checkpoint_is_due.clear()
        draw = random.SystemRandom().random
        return skillpin.WorkflowDriver(through_json(bundle), time.time, draw, self._attempt, observe=self._observe)

    async def _run(self) -> None:
        try:
            while not await self._run_driver() and not self._is_aborted:
                self.driver = self._new_driver(self.driver.checkpoint())
        finally:
            self.ended_at = time.time()

    async def _run_driver(self) -> bool:
        """Run the current driver. Return True if the run has ended, and False if it is to continue in another."""
        stopping = asyncio.create_task(self._stop_for_checkpoint())
        try:
            return await self.driver.run() is not None
        finally:
            stopping.cancel()

    async def _stop_for_checkpoint(self) -> None:
        await self._checkpoint_is_due.wait()
        while not self.driver.is_idle:
            await asyncio.sleep(_IDLE_POLL_INTERVAL)
        self.is_handing_over = True
        self.driver.stop()

    async def _attempt(self, request: Json) -> Json:
        self._attempts += 1
        if self._attempts == self._checkpoint_after:
            self.driver.drain()
            self._checkpoint_is_due.set()
        return through_json(await self._project.attempt(through_json(request), self._report))

    async def _report(self, message: Json) -> None:
        self.driver.signal(through_json(message))
