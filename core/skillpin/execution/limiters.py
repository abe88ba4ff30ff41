"""A skill's `concurrency` and `breaker`, which all the runs of a project share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from skillpin.errors import SkillError
from skillpin.packs.controls import Breaker


class Guard:
    def __init__(self, pin: str, concurrency: int | None, breaker: Breaker | None, now: Callable[[], float]) -> None:
        self._now = now
        self._pin = pin
        self._concurrency = concurrency
        self._breaker = breaker
        self._places: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}
        self._failures = 0
        self._opened = 0.0
        self._is_on_trial = False

    @asynccontextmanager
    async def hold(self, gate: Callable[[], AbstractAsyncContextManager[Any]]) -> AsyncIterator[None]:
        """Waits for a place, and then raises `SkillError` if the breaker is open."""
        loop = asyncio.get_running_loop()
        if self._concurrency and loop not in self._places:
            self._places = {each: places for each, places in list(self._places.items()) if not each.is_closed()}
            self._places[loop] = asyncio.Semaphore(self._concurrency)
        async with self._places.get(loop) or nullcontext():
            is_trial = self._admit()
            try:
                async with gate():
                    yield
                self._failures = 0
            except SkillError as error:
                # What is wrong with the caller's input or the caller's standards says nothing of the skill's health.
                if error.code not in ("bad-input", "check-failed", "check-error", "rejected"):
                    self._failures, self._opened = self._failures + 1, self._now()
                raise
            finally:
                self._is_on_trial &= not is_trial

    def _admit(self) -> bool:
        """Whether this is the one call that an open breaker lets through, once `reset` has passed."""
        if not self._breaker or self._failures < self._breaker.failures:
            return False
        left = self._opened + self._breaker.reset - self._now()
        if left > 0 or self._is_on_trial:
            when = f"for another {left:.1f} s" if left > 0 else "while one trial call is under way"
            message = f"{self._pin} failed {self._failures} times in a row, and is not called {when}"
            raise SkillError(message, "breaker-open", retry=False)
        self._is_on_trial = True
        return True
