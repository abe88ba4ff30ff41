"""Tells a timeout or a cancel from an interruption. To the code that is stopped, each is a `CancelledError`."""

import asyncio
from contextvars import ContextVar
from typing import Any

__tracebackhide__ = True

_ENCLOSING: ContextVar[tuple[asyncio.Timeout, ...]] = ContextVar("skillpin_deadlines", default=())


class Deadline:
    """`asyncio.timeout`, which the work below it can ask about."""

    def __init__(self, seconds: float | None) -> None:
        self._limit = asyncio.timeout(seconds)

    async def __aenter__(self) -> asyncio.Timeout:
        self._before = _ENCLOSING.set((*_ENCLOSING.get(), self._limit))
        return await self._limit.__aenter__()

    async def __aexit__(self, kind: type[BaseException] | None, *more: Any) -> None:
        if kind is not GeneratorExit:  # Then its task is gone, with its context.
            _ENCLOSING.reset(self._before)
            await self._limit.__aexit__(kind, *more)


def enclosing_deadlines() -> tuple[asyncio.Timeout, ...]:
    """Those over the current work, the innermost last."""
    return _ENCLOSING.get()


def is_past_deadline() -> bool:
    return any(limit.expired() for limit in _ENCLOSING.get())
