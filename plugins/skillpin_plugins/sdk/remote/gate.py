"""Enforces a remote's `concurrency` and `rate`, over all its skills, threads and event loops."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, nullcontext

import skillpin


class Gate:
    """Limits calls. `rate` is as in skillpin.yaml: with `10/s`, no second sees more than ten calls start."""

    def __init__(self, concurrency: int | None, rate: str | None) -> None:
        self._slots = _Semaphore(int(concurrency)) if concurrency else None
        calls, _, period = (rate or "0/s").replace(" ", "").partition("/")
        self._period = skillpin.parse_duration(period) or skillpin.parse_duration(f"1{period}") or 0
        self._starts: deque[float] = deque(maxlen=int(calls))  # When the latest calls started.
        self._rate_lock = _Semaphore(1)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Wait until a call may start, and count it as under way during the block."""
        async with self._slots or nullcontext():
            if self._starts.maxlen:
                async with self._rate_lock:
                    if len(self._starts) == self._starts.maxlen:
                        await asyncio.sleep(self._starts[0] + self._period - time.monotonic())
                    self._starts.append(time.monotonic())
            yield


class _Semaphore:
    """A semaphore that belongs to no one event loop. Who came first is served first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiters: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            waiter: Future[None] = Future()
            self._waiters.append(waiter)
        try:
            await asyncio.wrap_future(waiter)
        except asyncio.CancelledError:
            if not waiter.cancel():  # It was given a slot just now, which it must pass on.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        with self._lock:
            while self._waiters:
                waiter = self._waiters.popleft()
                if waiter.set_running_or_notify_cancel():
                    waiter.set_result(None)
                    return
            self._free += 1
