"""An event loop on a thread of its own, for connections that outlive the loops of their callers."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

THREAD = "skillpin-remote"
_LONGEST_CLOSE = 10


class Background:
    """It starts on first use. `clean_up` is awaited there when it is closed."""

    def __init__(self, clean_up: Callable[[], Awaitable[object]]) -> None:
        self._clean_up = clean_up
        self._lock = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, asyncio.Event, threading.Thread] | None = None

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Cancelling the caller cancels the work."""
        with self._lock:
            if not self._running:
                loop, closing = asyncio.new_event_loop(), asyncio.Event()
                self._running = (
                    loop,
                    closing,
                    threading.Thread(target=self._serve, args=(loop, closing), name=THREAD, daemon=True),
                )
                self._running[2].start()
            future = asyncio.run_coroutine_threadsafe(work, self._running[0])
        return await asyncio.wrap_future(future)

    def _serve(self, loop: asyncio.AbstractEventLoop, closing: asyncio.Event) -> None:
        async def until_closed() -> None:
            await closing.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._clean_up(), _LONGEST_CLOSE)

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(until_closed())

    def close(self) -> None:
        with self._lock:
            if self._running:
                (loop, closing, thread), self._running = self._running, None
                loop.call_soon_threadsafe(closing.set)
                thread.join(_LONGEST_CLOSE)
