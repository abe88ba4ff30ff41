"""Tells a timeout or a cancel from an interruption. To the code that is stopped, each is a `CancelledError`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

__tracebackhide__ = True

_ENCLOSING: ContextVar[tuple[asyncio.Timeout, ...]] = ContextVar("skillpin_deadlines", default=())


@asynccontextmanager
async def deadline(seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
    """`asyncio.timeout`, which the work below it can ask about."""
    async with asyncio.timeout(seconds) as limit:
        before = _ENCLOSING.set((*_ENCLOSING.get(), limit))
        try:
            yield limit
        finally:
            _ENCLOSING.reset(before)


def is_past_deadline() -> bool:
    return any(limit.expired() for limit in _ENCLOSING.get())
