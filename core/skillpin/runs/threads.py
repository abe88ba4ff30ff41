"""Runs plain functions beside the event loop.

The threads are daemons, unlike asyncio's, so that one which is abandoned neither holds up the process's exit nor
keeps a place in the pool.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

__tracebackhide__ = True

# Waking the event loop from a thread costs several times what a quick function does. So the caller first waits this
# long for the result, and stops doing so for a function that has proved slower.
_BRIEFLY = 0.0005
_MOST_IDLE = 64


class Job:
    __slots__ = ("done", "error", "future", "is_finished", "run", "value")

    def __init__(self, run: Callable[[], Any]) -> None:
        self.run = run
        self.value: Any = None
        self.error: BaseException | None = None
        self.future: asyncio.Future[None] | None = None
        self.is_finished = False
        self.done = threading.Lock()
        self.done.acquire()


class Threads:
    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Job | None]] = []
        self._slow: dict[str, int] = {}
        self._is_closed = False

    async def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        context = contextvars.copy_context()
        job = Job(lambda: context.run(function, *arguments))
        (self._idle.pop() if self._idle else self._start()).put(job)
        misses = self._slow.get(name, 0)
        if misses % 64 < 3 and job.done.acquire(timeout=_BRIEFLY):
            if misses:
                del self._slow[name]
        else:
            self._slow[name] = misses + 1
            job.future = asyncio.get_running_loop().create_future()
            if not job.is_finished:
                await job.future
        if job.error:
            raise job.error
        return job.value

    def _start(self) -> SimpleQueue[Job | None]:
        inbox: SimpleQueue[Job | None] = SimpleQueue()
        threading.Thread(target=self._serve, args=(inbox,), name="skillpin-skill", daemon=True).start()
        return inbox

    def _serve(self, inbox: SimpleQueue[Job | None]) -> None:
        while job := inbox.get():
            try:
                job.value = job.run()
            except BaseException as error:
                job.error = error
            stays = len(self._idle) < _MOST_IDLE and not self._is_closed
            if stays:
                self._idle.append(inbox)
            job.is_finished = True
            if job.future:
                with suppress(RuntimeError):  # The loop has closed: nobody waits any more.
                    job.future.get_loop().call_soon_threadsafe(_wake, job.future)
            job.done.release()
            if not stays:
                return
            del job

    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().put(None)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
