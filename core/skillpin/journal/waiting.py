"""Waits for a journal that is locked.

A `Journal` never waits by itself: it raises `JournalBusyError`. Code on an event loop passes its work to `retry`,
which lets the loop serve others between tries. A synchronous method uses `retry_blocking`.
The work is begun again from its start, so it may only read, or write once, or be one transaction.
"""

import asyncio
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from skillpin.journal.interface import JournalBusyError, JournalError

_FIRST_DELAY = 0.001  # Seconds. Another writer's commit is over by then.
_MAX_DELAY = 0.025

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Backoff:
    """The growing delays between the tries of one piece of work."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._delay = _FIRST_DELAY

    def next_delay(self, busy: JournalBusyError) -> float:
        """Return the seconds until the next try. Raises `JournalError` once the error's `timeout` has passed."""
        if time.monotonic() > self._started + busy.timeout:
            raise JournalError(busy.faults[0]) from None
        delay = self._delay
        self._delay = min(delay * 2, _MAX_DELAY)
        return delay


async def retry(work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
    """Call `work` until the journal is not busy. Unless it is busy, no other task runs meanwhile."""
    backoff = None
    while True:
        try:
            return work(*args, **kwargs)
        except JournalBusyError as busy:
            backoff = backoff or Backoff()
            delay = backoff.next_delay(busy)
        await asyncio.sleep(delay)


def retry_blocking(work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
    """Call `work` until the journal is not busy, and block this thread between tries."""
    backoff = None
    while True:
        try:
            return work(*args, **kwargs)
        except JournalBusyError as busy:
            backoff = backoff or Backoff()
            delay = backoff.next_delay(busy)
        time.sleep(delay)
