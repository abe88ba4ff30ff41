"""A remote's `concurrency` and `rate`, which hold over all its skills, threads and event loops."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, nullcontext

import skillpin


class Gate:
    """`rate` is as in skillpin.yaml. With `10/s`, no second sees more than ten calls start."""

    def __init__(self, concurrency: int | None, rate: str | None) -> None:
        self._places = _Places(int(concurrency)) if concurrency else None
        calls, _, period = (rate or "0/s").replace(" ", "").partition("/")
        self._period = skillpin.parse_duration(period) or skillpin.parse_duration(f"1{period}") or 0
        self._starts: deque[float] = deque(maxlen=int(calls))
        self._turn = _Places(1)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        async with self._places or nullcontext():
            if self._starts.maxlen:
                async with self._turn:
                    if len(self._starts) == self._starts.maxlen:
                        await asyncio.sleep(self._starts[0] + self._period - time.monotonic())
                    self._starts.append(time.monotonic())
            yield


class _Places:
    """A semaphore that belongs to no one event loop. Who came first is served first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():  # The place was handed over just now.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        with self._lock:
            while self._waiting:
                if (turn := self._waiting.popleft()).set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1
