"""Caches costly results for a while, so that open pages take only a small share of the server's time."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar, cast

from skillpin_plugins.server.service import Service

T = TypeVar("T")

_LIFETIME_FACTOR = 10  # A result is cached for so many times as long as it took.


class Cached(Generic[T]):
    """The result of `compute`, which runs in a thread, one call at a time. It is cached for at least `seconds`."""

    def __init__(self, service: Service, compute: Callable[[], T], *, seconds: float) -> None:
        self._service = service
        self._compute = compute
        self._seconds = seconds
        self._task: asyncio.Task[None] | None = None
        self._expires = 0.0
        self._error: Exception | None = None
        self._result: T | None = None

    def invalidate(self) -> None:
        """Have the next reader compute a new result."""
        self._task = None

    def peek(self) -> T | None:
        """Return the last result at once, or None. If it has expired, start computing a new one."""
        self._current_task()
        return self._result

    async def get(self) -> T:
        """Return a result that has not expired, or raise the error that computing it gave."""
        await asyncio.shield(self._current_task())
        if self._error:
            raise self._error
        return cast(T, self._result)

    def _current_task(self) -> asyncio.Task[None]:
        if not self._task or (self._task.done() and time.monotonic() >= self._expires):
            self._task = self._service.spawn(self._refresh())
        return self._task

    async def _refresh(self) -> None:
        started = time.monotonic()
        result = None
        error = None
        try:
            result = await asyncio.to_thread(self._compute)
        except Exception as failure:
            error = failure
        was_invalidated = self._task is not asyncio.current_task()
        if was_invalidated and self._result is not None:
            return  # This result may be out of date.
        self._result = result
        self._error = error
        self._expires = time.monotonic() + max(self._seconds, _LIFETIME_FACTOR * (time.monotonic() - started))
