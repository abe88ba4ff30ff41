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

from skillpin.journal.grouping import Grouping
from skillpin.packs.surroundings import this_thread

__tracebackhide__ = True

_BATCH_TIMEOUT = 0.005  # A shorter timer costs more to set than the call does.
_MAX_IDLE_THREADS = 64
_RETRY_BATCHING_AFTER = 256  # After this many calls, a function that proved slow is tried as a quick one again.


class Job:
    """One call of a plain function, with its result. It runs in a copy of the caller's context variables."""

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
        """Call the function, keep its result or its exception, and wake whoever waits for it."""
        try:
            self.value = self.context.run(self.function, *self.arguments)
        except BaseException as error:
            self.error = error
        self.is_finished = True
        if self.future:
            with suppress(RuntimeError):  # The loop has closed: nobody waits any more.
                self.future.get_loop().call_soon_threadsafe(_wake, self.future)


Inbox = SimpleQueue[tuple[deque[Job], Any] | None]


class _NextBatch(threading.local):
    """The jobs that are about to be dispatched together. Each event loop's thread has its own."""

    def __init__(self) -> None:
        self.jobs: deque[Job] = deque()
        self.grouping = Grouping()


class ThreadPool:
    """Runs jobs on daemon threads, which it keeps for later jobs."""

    def __init__(self) -> None:
        self._idle: list[Inbox] = []
        self._next_batch = _NextBatch()
        self._slow_calls: dict[str, int] = {}
        self._is_closed = False

    async def run(self, name: str, job: Job) -> None:
        """Run a job, and return when it is finished. If this is cancelled, the job either never starts or runs on.

        A function that was too slow for a batch twice in a row gets a thread of its own. `name` identifies it.
        """
        slow_calls = self._slow_calls.pop(name, 0)
        if slow_calls % _RETRY_BATCHING_AFTER < 2:
            await self._run_in_batch(job)
        else:
            self._dispatch(deque([job]))
        if not job.is_finished:
            self._slow_calls[name] = slow_calls + 1
            job.future = asyncio.get_running_loop().create_future()
            if not job.is_finished:  # It may have finished before it saw the future.
                await job.future

    async def _run_in_batch(self, job: Job) -> None:
        """Add the job to the next batch. The first caller to resume dispatches it, and waits for it briefly."""
        batch = self._next_batch.jobs
        batch.append(job)
        try:
            if self._next_batch.grouping.should_yield():
                await asyncio.sleep(0)  # The calls that start at the same time get to join the batch.
        except BaseException:
            if batch is self._next_batch.jobs:
                batch.remove(job)
                job.is_finished = True
            raise
        if batch is self._next_batch.jobs:
            self._next_batch.jobs = deque()
            self._next_batch.grouping.count_batch(len(batch))
            if not self._dispatch(batch).acquire(timeout=_BATCH_TIMEOUT):
                for _ in range(len(batch)):
                    self._dispatch(batch)

    def _dispatch(self, jobs: deque[Job]) -> threading.Lock:
        """Set one more thread to work on the jobs. Return a lock that is released when it finds none left."""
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
        """Run the batches that arrive in `inbox`, for as long as this thread is worth keeping."""
        this_thread.is_disposable = True
        while work := inbox.get():
            jobs, done = work
            with suppress(IndexError):  # Other threads take jobs from the same batch.
                while True:
                    jobs.popleft().run()
            stays = len(self._idle) < _MAX_IDLE_THREADS and not this_thread.has_own_folder
            if stays:
                self._idle.append(inbox)
            done.release()
            if not stays or self._is_closed:
                return

    def close(self) -> None:
        """End the idle threads. A busy one ends after its batch."""
        self._is_closed = True
        while self._idle:
            self._idle.pop().put(None)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
