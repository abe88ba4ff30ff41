"""The drain: the time after SIGTERM in which `serve` and `worker` take nothing new, and finish what is under way."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager


class Drain:
    """Tells a task when to take no new work, and keeps the process alive for the work that is under way.

    The process ends once it drives no run and nothing holds the drain, or else when the time is up. Its tasks are
    cancelled then. Without `--drain`, and at Ctrl-C, they are cancelled at once. Any thread may use this.

    Attributes:
        seconds: The time that `--drain` gives, or 0.
    """

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds
        self._begun = Future[None]()
        self._begun.set_running_or_notify_cancel()  # So that a waiter which is cancelled does not cancel it.
        self._holds: set[object] = set()

    @property
    def has_begun(self) -> bool:
        """Whether the process should take no new work."""
        return self._begun.done()

    async def begun(self) -> None:
        """Wait until the drain begins."""
        await asyncio.wrap_future(self._begun)

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Have a drain wait for this block. Enter it when `has_begun` is false, with no `await` between the two."""
        token = object()
        self._holds.add(token)
        try:
            yield
        finally:
            self._holds.discard(token)

    @property
    def is_held(self) -> bool:
        """Whether any block holds the drain."""
        return bool(self._holds)

    def begin(self) -> None:
        """Begin the drain. Call it once."""
        self._begun.set_result(None)
