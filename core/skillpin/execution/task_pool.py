"""A bounded group of workers that starts and cancels them in a fixed order, which asyncio's TaskGroup does not."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class Crew:
    """Runs copies of `work`, each of which returns when it finds nothing left to do."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]], most: int) -> None:
        self._work = work
        self._most = most
        self._tasks: dict[asyncio.Task[None], None] = {}
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_working(self) -> bool:
        return not self._done.done()

    def hire(self, count: int) -> None:
        for _ in range(min(count, self._most - len(self._tasks))):
            self._tasks[asyncio.create_task(self._worker())] = None

    async def run(self, count: int) -> None:
        """Wait until every worker has returned. If one raises, or this is cancelled, the others are cancelled first."""
        self.hire(count)
        try:
            if self._tasks:
                await self._done
        except GeneratorExit:  # Its loop is gone, as when an engine's worker stops.
            raise
        except BaseException:
            self._most, tasks = 0, list(self._tasks)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise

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
