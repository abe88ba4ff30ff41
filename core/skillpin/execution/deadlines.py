"""Timeouts that the work below them can ask about.

A timeout, a cancel and an interruption all reach that work as `CancelledError`. Only the first two end it for good.
"""

import asyncio
from contextvars import ContextVar
from typing import Any

__tracebackhide__ = True

_ENCLOSING: ContextVar[tuple[asyncio.Timeout, ...]] = ContextVar("skillpin_deadlines", default=())


class Deadline:
    """An `asyncio.timeout` that `enclosing_deadlines` lists while it is entered."""

    def __init__(self, seconds: float | None) -> None:
        self._limit = asyncio.timeout(seconds)

    async def __aenter__(self) -> asyncio.Timeout:
        self._token = _ENCLOSING.set((*_ENCLOSING.get(), self._limit))
        return await self._limit.__aenter__()

    async def __aexit__(self, kind: type[BaseException] | None, *more: Any) -> None:
        if kind is not GeneratorExit:  # After GeneratorExit the task is gone, and its context with it.
            _ENCLOSING.reset(self._token)
            await self._limit.__aexit__(kind, *more)


def enclosing_deadlines() -> tuple[asyncio.Timeout, ...]:
    """Return the deadlines over the current work, the innermost last."""
    return _ENCLOSING.get()


def is_past_deadline() -> bool:
    """Return whether a timeout or a cancel is stopping the current work."""
    return any(limit.expired() for limit in _ENCLOSING.get())
