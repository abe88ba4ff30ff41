"""The memory engine as a project sees it."""

import asyncio
import threading
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

import skillpin
from skillpin_plugins.memory_engine.workflow import Json, Workflow, through_json

_READ_WAIT = 0.02  # Seconds for which `read` waits to see whether the run ends.

_Result = TypeVar("_Result")


class MemoryEngine(skillpin.Engine):
    """Keeps the runs of one project on an event loop of its own, since it is called from any loop and outlasts each."""

    reports_on_workers = True

    def __init__(self, *, checkpoint_after: int | None = None) -> None:
        self._checkpoint_after = checkpoint_after
        self._workflows: dict[str, Workflow] = {}  # By run id, the oldest first. Only the engine's loop touches it.

    def open(self, project: skillpin.Project) -> None:
        """Start the engine's thread. `project` makes the attempts."""
        self._project = project
        self._observe = project.driver_observer()
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="skillpin-memory-engine", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Abort the runs that have not ended, have the project copy every run, and end the thread.

        The copies are all that a later project has. From a stale one, a resume would repeat finished steps.
        """
        if not self._thread.is_alive():
            return
        try:
            for run_id in asyncio.run_coroutine_threadsafe(self._abort_all(), self._loop).result():
                self._project.get_run(run_id, whole=False)
        finally:
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    async def start(self, run_id: str, bundle: Json, is_new: bool) -> bool:
        """Start a driver for the run."""
        return await self._on_own_loop(self._start(run_id, bundle, is_new=is_new))

    async def signal(self, run_id: str, message: Json) -> bool:
        """Pass a message to the run's driver."""
        return await self._on_own_loop(self._signal(run_id, message))

    async def read(self, run_id: str, cursor: str | None, wait: bool) -> tuple[str, Json | None]:
        """Return how the run stands, and its bundle."""
        return await self._on_own_loop(self._read(run_id, cursor, wait=wait))

    async def recent(self, limit: int) -> list[tuple[str, float | None]]:
        """Return the latest runs."""
        return await self._on_own_loop(self._recent(limit))

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())

    async def _abort_all(self) -> list[str]:
        """End every driver, and return the ids of all runs."""
        for workflow in self._workflows.values():
            workflow.abort()
        await asyncio.gather(*(workflow.task for workflow in self._workflows.values()), return_exceptions=True)
        return list(self._workflows)

    async def _on_own_loop(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Run a coroutine on the engine's loop. Like a remote worker, it has none of the caller's context."""
        if self._loop.is_closed():
            work.close()
            raise skillpin.CheckError(skillpin.Fault("engine-down", "the engine was closed", "Open the project again."))
        return await asyncio.wrap_future(Context().run(asyncio.run_coroutine_threadsafe, work, self._loop))

    async def _start(self, run_id: str, bundle: Json, *, is_new: bool) -> bool:
        earlier = self._workflows.get(run_id)
        if earlier and (is_new or not earlier.task.done()):
            return False
        self._workflows.pop(run_id, None)
        self._workflows[run_id] = Workflow(self._project, self._observe, bundle, self._checkpoint_after)
        return True

    async def _signal(self, run_id: str, message: Json) -> bool:
        workflow = self._workflows.get(run_id)
        if not workflow or workflow.task.done():
            return False
        workflow.driver.signal(through_json(message))
        return True

    async def _read(self, run_id: str, cursor: str | None, *, wait: bool) -> tuple[str, Json | None]:
        workflow = self._workflows.get(run_id)
        if not workflow:
            return "unknown", None
        if wait:
            await asyncio.wait([workflow.task], timeout=_READ_WAIT)
        while workflow.is_handing_over and not workflow.task.done():
            await asyncio.sleep(0)
        if not workflow.task.done():
            return "open", through_json(workflow.driver.changes(cursor))
        workflow.task.result()  # If the driver crashed, the test should see why.
        return "closed", through_json(workflow.driver.changes(cursor))

    async def _recent(self, limit: int) -> list[tuple[str, float | None]]:
        return [(run_id, workflow.ended_at) for run_id, workflow in reversed(self._workflows.items())][:limit]
