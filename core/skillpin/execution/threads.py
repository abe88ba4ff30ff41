"""Runs plain functions beside the event loop.

The threads are daemons, unlike asyncio's, so that one which is abandoned neither holds up the process's exit nor
keeps a place in the pool.

Waking a thread, and the event loop after it, costs several times what a quick function does. So calls that start
together go to one thread, and the loop waits a moment for them. Whatever is not done by then gets a thread of its own.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from skillpin.packs.surroundings import this_thread

__tracebackhide__ = True

_MOMENT = 0.005  # A shorter timer costs more to set than the call does.
_MOST_IDLE = 64
_SECOND_CHANCE = 256  # After this many calls, a function that proved slow is tried as a quick one again.


class Job:
    __slots__ = ("arguments", "context", "error", "function", "future", "is_finished", "value")

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments
        self.context = contextvars.copy_context()
        self.value: Any = None
        self.error: BaseException | None = None
        self.future: asyncio.Future[None] | None = None
        self.is_finished = False

    def run(self) -> None:
        try:
            self.value = self.context.run(self.function, *self.arguments)
        except BaseException as error:
            self.error = error
        self.is_finished = True
        if self.future:
            with suppress(RuntimeError):  # The loop has closed: nobody waits any more.
                self.future.get_loop().call_soon_threadsafe(_wake, self.future)


Inbox = SimpleQueue[tuple[deque[Job], Any] | None]


class _Gathering(threading.local):
    def __init__(self) -> None:
        self.jobs: deque[Job] = deque()


class Threads:
    def __init__(self) -> None:
        self._idle: list[Inbox] = []
        self._gathering = _Gathering()
        self._misses: dict[str, int] = {}
        self._is_closed = False

    async def run(self, name: str, job: Job) -> None:
        """Returns when the job is finished. If this is cancelled, the job either never starts or runs on."""
        misses = self._misses.pop(name, 0)
        if misses % _SECOND_CHANCE < 2:
            await self._run_with_others(job)
        else:
            self._hand_over(deque([job]))
        if not job.is_finished:
            self._misses[name] = misses + 1
            job.future = asyncio.get_running_loop().create_future()
            if not job.is_finished:
                await job.future

    async def _run_with_others(self, job: Job) -> None:
        batch = self._gathering.jobs
        batch.append(job)
        try:
            await asyncio.sleep(0)  # The calls that start at the same time get to join the batch.
        except BaseException:
            if batch is self._gathering.jobs:
                batch.remove(job)
                job.is_finished = True
            raise
        if batch is self._gathering.jobs:
            self._gathering.jobs = deque()
            if not self._hand_over(batch).acquire(timeout=_MOMENT):
                for _ in range(len(batch)):
                    self._hand_over(batch)

    def _hand_over(self, jobs: deque[Job]) -> threading.Lock:
        """Set one more thread to work on the jobs. The lock is released when it finds none left."""
        done = threading.Lock()
        done.acquire()
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="skillpin-skill", daemon=True).start()
        inbox.put((jobs, done))
        return done

    def _serve(self, inbox: Inbox) -> None:
        this_thread.is_disposable = True
        while work := inbox.get():
            with suppress(IndexError):
                while True:
                    work[0].popleft().run()
            stays = len(self._idle) < _MOST_IDLE and not this_thread.has_own_folder
            if stays:
                self._idle.append(inbox)
            work[1].release()
            if not stays or self._is_closed:
                return

    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().put(None)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
