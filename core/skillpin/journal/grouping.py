"""Decides whether a task should let others run first, so that they can join a batch that it is about to send."""

import time

_MIN_LONE_BATCHES = 16
_MAX_SECONDS_BETWEEN_TURNS = 0.001


class Grouping:
    """Learns from the last batches whether a turn of the event loop is worth its cost: a sixth of a quick step.

    In a long chain of steps nobody ever joins. So after many lone batches in a row, the loop gets a turn only once a
    millisecond, which is enough to serve its sockets and timers. The first batch that is shared ends that.
    """

    def __init__(self) -> None:
        self._lone_batches = 0
        self._last_turn = 0.0

    def should_yield(self) -> bool:
        """Return whether to `await asyncio.sleep(0)` before the batch is sent."""
        now = time.monotonic()
        if self._lone_batches >= _MIN_LONE_BATCHES and now < self._last_turn + _MAX_SECONDS_BETWEEN_TURNS:
            return False
        self._last_turn = now
        return True

    def count_batch(self, members: int) -> None:
        """Note how many tasks had a part in a batch that is being sent."""
        self._lone_batches = self._lone_batches + 1 if members == 1 else 0
