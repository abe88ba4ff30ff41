"""The times at which a run can go on by itself: the ends of its sleeps, and the deadlines of its questions."""

import asyncio
from collections.abc import Callable


class Alarms:
    """The alarms of one pass through a flow. An engine can replay it, since it uses only `now` and the event loop.

    Args:
        on_ring: Called when the time of an alarm has come.

    Attributes:
        has_rung: That has happened in this pass.
    """

    def __init__(self, now: Callable[[], float], on_ring: Callable[[], None]) -> None:
        self.has_rung = False
        self._now = now
        self._on_ring = on_ring
        self._times: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0

    def earliest(self) -> float | None:
        """Return the time of the next alarm, or None if there is none."""
        return min(self._times.values(), default=None)

    def set(self, key: str, time: float) -> None:
        """Set an alarm, in place of any with this key."""
        self._times[key] = time
        if not self._timer or time < self._timer_due:
            self._start_timer(time)

    def remove(self, key: str) -> None:
        """Remove an alarm, if there is one with this key."""
        self._times.pop(key, None)

    def reset(self) -> None:
        """Remove every alarm."""
        self.has_rung = False
        self._times = {}
        self._stop_timer()

    def catch_up(self) -> None:
        """Ring if the timer is late. The event loop's clock stands still while the machine is suspended."""
        if self._timer and self._timer_due <= self._now():
            self._ring()

    def _ring(self) -> None:
        self._stop_timer()
        now = self._now()
        later = {key: time for key, time in self._times.items() if time > now}
        is_due = len(later) < len(self._times)
        self._times = later
        if later:
            self._start_timer(min(later.values()))
        if is_due:
            self.has_rung = True
            self._on_ring()

    def _start_timer(self, due: float) -> None:
        self._stop_timer()
        self._timer_due = due
        self._timer = asyncio.get_running_loop().call_later(seconds_until(due, self._now()), self._ring)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def seconds_until(time: float, now: float) -> float:
    """Return the length of a timer that ends no sooner than `time`, though an engine rounds it to milliseconds."""
    return max(time - now, 0) + 0.001
