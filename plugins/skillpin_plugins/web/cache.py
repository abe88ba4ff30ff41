"""Keeps costly results for a while, so that open pages take only a small share of the server's time."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from skillpin_plugins.server.service import Service

_REST = 10  # A result is kept for so many times as long as it took.


class Kept:
    """The result of `work`, which runs in a thread, one at a time. It is kept for at least `seconds`."""

    def __init__(self, service: Service, work: Callable[[], Any], seconds: float) -> None:
        self._service = service
        self._work = work
        self._seconds = seconds
        self._task: asyncio.Task[None] | None = None
        self._due = 0.0
        self._error: Exception | None = None
        self._last: Any = None

    def forget(self) -> None:
        self._task = None

    def at_hand(self) -> Any:
        """At once: the last result, or None. A new one is begun if it is due."""
        self._refreshing()
        return self._last

    async def get(self) -> Any:
        await asyncio.shield(self._refreshing())
        if self._error:
            raise self._error
        return self._last

    def _refreshing(self) -> asyncio.Task[None]:
        if not self._task or (self._task.done() and time.monotonic() >= self._due):
            self._task = self._service.spawn(self._refresh())
        return self._task

    async def _refresh(self) -> None:
        started = time.monotonic()
        try:
            result, error = await asyncio.to_thread(self._work), None
        except Exception as failure:
            result, error = None, failure
        if self._task is asyncio.current_task() or self._last is None:  # Else it was forgotten, and may be out of date.
            self._last, self._error = result, error
            self._due = time.monotonic() + max(self._seconds, _REST * (time.monotonic() - started))
