"""Holds the tasks that a worker's task starts."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Self


class Background:
    """A group of tasks that are cancelled when its block ends. Unlike a `TaskGroup`, it raises their errors bare."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def sleep(self, seconds: float) -> None:
        """Wait, and then raise the error of any task that has failed."""
        await asyncio.sleep(seconds)
        if self._error:
            raise self._error

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._error = self._error or task.exception()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
