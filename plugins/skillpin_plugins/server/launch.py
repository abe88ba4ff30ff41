"""Drives a run in the background, so that it outlives the request that began it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.service import RefusalError, Service, stopping_refusal

Work = Coroutine[Any, Any, skillpin.Run]
Observer = Callable[[skillpin.Event], None]

_LOG = logging.getLogger("skillpin.serve")


class _Watcher:
    """Learns from the first event which run a launch is about, and passes on that run's events.

    The launch's task refers to it. Were it the launch itself, that cycle would keep each run's outputs in memory.
    """

    def __init__(self, observe: Observer) -> None:
        self.run_id: str | None = None
        self._observe = observe
        self._loop = asyncio.get_running_loop()
        self._thread_id = threading.get_ident()
        self.begun: asyncio.Future[None] = self._loop.create_future()

    def on_event(self, event: skillpin.Event) -> None:
        """Receive an event, on any thread."""
        if not self.run_id:
            self.run_id = event.run_id
            with suppress(RuntimeError):  # The loop has closed.
                if threading.get_ident() == self._thread_id:
                    self.begin()
                else:
                    self._loop.call_soon_threadsafe(self.begin)
        if event.run_id == self.run_id:
            self._observe(event)

    def begin(self) -> None:
        """Wake those who wait for `begun`."""
        if not self.begun.done():
            self.begun.set_result(None)


class Launch:
    """The work that starts, answers, resumes or cancels a run. Cancelling a wait for it leaves it running.

    Args:
        work: Returns the run when that next ends or pauses, or raises `RefusalError`.
        observe: Is given the run's events, on any thread.

    Attributes:
        task: The task that does the work.
        user: For whom it is done.
        begun: Is done once the run is under way, or the work has ended.
    """

    def __init__(self, service: Service, work: Work, observe: Observer) -> None:
        self.user = current_user()
        self._watcher = _Watcher(observe)
        self.begun = self._watcher.begun
        with service.project.following(self._watcher.on_event):
            self.task: asyncio.Task[skillpin.Run] = service.spawn(work)
        self.task.add_done_callback(self._on_done)

    @property
    def run_id(self) -> str | None:
        """The run's id, from its first event on."""
        return self._watcher.run_id

    async def under_way(self) -> None:
        """Wait until the journal shows the work as begun. Raise `RefusalError` if it was refused."""
        await asyncio.shield(self.begun)
        if not self.run_id:
            self.result()

    async def finished(self) -> skillpin.Run:
        """Wait for the work to end, and return its `result`."""
        await asyncio.wait([self.task])
        return self.result()

    def result(self) -> skillpin.Run:
        """Return the run that the finished work gave, or raise `RefusalError` with what its caller may learn."""
        if self.task.cancelled():
            raise stopping_refusal()
        error = self.task.exception()
        if error and not isinstance(error, RefusalError):
            raise RefusalError("internal", "the server failed. Its log says why")
        return self.task.result()

    def _on_done(self, task: asyncio.Task[skillpin.Run]) -> None:
        self._watcher.begin()
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, RefusalError):
            _LOG.error("The run %s broke off.", self.run_id or "of a call", exc_info=error)
