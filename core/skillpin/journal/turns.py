"""Whether giving the event loop a turn is worth its cost, which is a good part of a quick step's."""

import asyncio
import time

_LONGEST = 0.001


class Turns:
    def __init__(self) -> None:
        self._last = 0.0

    def is_due(self) -> bool:
        """True if other tasks are ready to run, or sockets and timers have not been looked at for a moment."""
        now = time.monotonic()
        # asyncio has no public way to ask. A loop without this attribute gets every turn.
        if getattr(asyncio.get_running_loop(), "_ready", True) or now > self._last + _LONGEST:
            self._last = now
            return True
        return False
