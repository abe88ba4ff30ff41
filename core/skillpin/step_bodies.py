"""Calls the function of a `ctx.step`. Isolated workers import this module, so it uses the standard library alone."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

__tracebackhide__ = True


async def run_body(function: Callable[[], Any]) -> Any:
    """Return a function's result. A plain one gets a thread, and what it returns is awaited if it can be."""
    result = function() if inspect.iscoroutinefunction(function) else await _in_thread(function)
    return await result if inspect.isawaitable(result) else result


def _in_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """Start a function on a daemon thread. One of asyncio's own would hold up the exit of the process."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(function())
        except StopIteration as error:  # A future of asyncio cannot hold it.
            outcome.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="skillpin-step", daemon=True).start()
    return asyncio.wrap_future(outcome)
