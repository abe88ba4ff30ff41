"""A bounded pool of tasks that starts and cancels them in a fixed order, which asyncio's TaskGroup does not."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class WorkerPool:
    """Runs up to `size` copies of `work` at once. Each copy returns when it finds nothing left to do."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]], size: int) -> None:
        self._work = work
        self._size = size
        self._tasks: dict[asyncio.Task[None], None] = {}  # A set that keeps its order.
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_working(self) -> bool:
        """Whether the pool has not finished yet."""
        return not self._done.done()

    def spawn(self, count: int) -> None:
        """Start up to `count` more workers, as far as there is room."""
        for _ in range(min(count, self._size - len(self._tasks))):
            self._tasks[asyncio.create_task(self._worker())] = None

    async def run(self, count: int) -> None:
        """Start `count` workers, and wait until every worker has returned.

        If one raises, or this call is cancelled, the others are cancelled first.
        """
        self.spawn(count)
        try:
            if self._tasks:
                await self._done
        except GeneratorExit:  # The loop is gone, as when an engine's worker stops, so nothing can be awaited.
            raise
        except BaseException:
            self._size = 0
            tasks = list(self._tasks)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise
        del self._work  # It refers to the pool's owner, and the cycle would keep the steps' outputs in memory.

    async def _worker(self) -> None:
        task = asyncio.current_task()
        assert task
        try:
            await self._work()
        except Exception as error:
            if not self._done.done():
                self._done.set_exception(error)
        except asyncio.CancelledError:
            self._done.cancel()
            raise
        finally:
            del self._tasks[task]
            if not self._tasks and not self._done.done():
                self._done.set_result(None)
