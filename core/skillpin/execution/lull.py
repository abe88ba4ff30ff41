"""Lets the calls of one function wait for each other, but only for as long as that function can still move."""

import asyncio
from collections.abc import Callable, Hashable
from enum import IntEnum
from typing import Any

_FIRST_LOOK = 0.005  # Seconds.


class Reason(IntEnum):
    """What a call waits for. When the function falls quiet, those with the first of these reasons give up."""

    OWNER = 0  # Another branch may come for the record that has this call's inputs.
    TURN = 1  # The results that the function got before this one.
    RECORD = 2  # The function has yet to come to side effects that it has had.
    ANSWER = 3


class Lull:
    """Knows which calls of a function are running, and which are waiting.

    Args:
        patience: Gives the seconds of quiet after which the calls that wait for a reason give up.

    Attributes:
        running: The tasks that are in a call.
    """

    def __init__(self, patience: Callable[[Reason], float]) -> None:
        self.running: set[asyncio.Task[Any] | None] = set()
        self._patience = patience
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Reason, dict[Hashable, list[asyncio.Future[bool]]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._quiet_since = 0.0
        self._idle: asyncio.Future[None] | None = None

    def leave(self, task: asyncio.Task[Any] | None) -> None:
        """Note that the call of a task in `running` has ended."""
        self.running.discard(task)
        if self._waiting:
            self._restart()
        if self._idle and not self.running and not self._idle.done():
            self._idle.set_result(None)

    def wait(self, reason: Reason, key: Hashable = None) -> asyncio.Future[bool]:
        """Return a future that is True once `wake` is called, or False once it is time to give up."""
        future: asyncio.Future[bool] = self._loop.create_future()
        self._waiting.setdefault(reason, {}).setdefault(key, []).append(future)
        self._restart()
        return future

    def wake(self, reason: Reason, key: Hashable = None) -> None:
        """Let the calls go on that wait for this."""
        by_key = self._waiting.get(reason)
        if by_key and key in by_key:
            _settle(by_key.pop(key), is_woken=True)
            if not by_key:
                del self._waiting[reason]

    def cancel(self) -> None:
        """Cancel every call that waits."""
        waiting, self._waiting = self._waiting, {}
        for future in (future for by_key in waiting.values() for futures in by_key.values() for future in futures):
            future.cancel()
        if self._timer:
            self._timer.cancel()

    async def until_idle(self) -> None:
        """Wait until no call is running."""
        if self.running:
            self._idle = self._loop.create_future()
            await self._idle

    def _restart(self) -> None:
        self._quiet_since = self._loop.time()
        if not self._timer:
            self._timer = self._loop.call_later(_FIRST_LOOK, self._look)

    def _look(self) -> None:
        """Have calls give up, if nothing has happened for long enough. A call that ends brings on the next look."""
        self._timer = None
        if self.running or not self._waiting:
            return
        reason = min(self._waiting)
        left = self._quiet_since + self._patience(reason) - self._loop.time()
        if left > 0:
            self._timer = self._loop.call_later(min(left, 0.1), self._look)
            return
        for futures in self._waiting.pop(reason).values():
            _settle(futures, is_woken=False)
        self._restart()


def _settle(futures: list[asyncio.Future[bool]], *, is_woken: bool) -> None:
    for future in futures:
        if not future.done():
            future.set_result(is_woken)
