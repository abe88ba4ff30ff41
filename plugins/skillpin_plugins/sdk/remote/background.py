"""An event loop on a thread of its own, for connections that outlive the loops of their callers.

anyio's blocking portal does a like job, but would change what happens here:

- A `BaseException` in one call ends the whole portal, with all its connections. A skill that asks a question raises
  one to pause its run.
- It cancels by a scope, which raises again at every `await`. Here a call is cancelled once, and can then clean up.
- It waits for its thread without a limit, so a connection that does not close would hang the program's exit.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

THREAD_NAME = "skillpin-remote"
_CLOSE_TIMEOUT = 10


class _Running(NamedTuple):
    """A loop that runs on `thread` until `closing` is set."""

    loop: asyncio.AbstractEventLoop
    closing: asyncio.Event
    thread: threading.Thread


class Background:
    """Runs coroutines on its own loop, which starts on first use. `clean_up` is awaited there when it is closed."""

    def __init__(self, clean_up: Callable[[], Awaitable[object]]) -> None:
        self._clean_up = clean_up
        self._lock = threading.Lock()
        self._running: _Running | None = None

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the background loop. Cancelling the caller cancels the work."""
        with self._lock:
            if not self._running:
                self._running = self._start()
            future = asyncio.run_coroutine_threadsafe(work, self._running.loop)
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        """Clean up and stop the loop. A later `run` starts a new one."""
        with self._lock:
            running, self._running = self._running, None
            if running:
                running.loop.call_soon_threadsafe(running.closing.set)
                running.thread.join(_CLOSE_TIMEOUT)

    def _start(self) -> _Running:
        loop = asyncio.new_event_loop()
        closing = asyncio.Event()
        thread = threading.Thread(target=self._run_loop, args=(loop, closing), name=THREAD_NAME, daemon=True)
        thread.start()
        return _Running(loop, closing, thread)

    def _run_loop(self, loop: asyncio.AbstractEventLoop, closing: asyncio.Event) -> None:
        async def until_closed() -> None:
            await closing.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._clean_up(), _CLOSE_TIMEOUT)

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(until_closed())
