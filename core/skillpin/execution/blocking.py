"""Lets a synchronous method wait for a coroutine."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def run_blocking(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine to its end: here, where Ctrl-C reaches it, or in a thread if this one has an event loop."""
    if not has_running_loop():
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # It leaves the thread's own loop set.
            return runner.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def has_running_loop() -> bool:
    """Return whether this thread is running an event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
