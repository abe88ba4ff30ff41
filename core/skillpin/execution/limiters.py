"""Enforces a skill's `concurrency` and `breaker`, which all the runs of a project share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from skillpin.errors import SkillError
from skillpin.packs.controls import Breaker

# What is wrong with the caller's inputs, or by the caller's standards, says nothing of the skill's health.
_CALLER_CODES = ("bad-input", "check-failed", "check-error", "rejected")


class Limiter:
    """The concurrency limit and the circuit breaker of one skill."""

    def __init__(self, pin: str, concurrency: int | None, breaker: Breaker | None, now: Callable[[], float]) -> None:
        self._now = now
        self._pin = pin
        self._concurrency = concurrency
        self._breaker = breaker
        self._semaphores: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}
        self._failures = 0
        self._last_failure = 0.0
        self._has_trial_call = False

    @asynccontextmanager
    async def hold(self, gate: Callable[[], AbstractAsyncContextManager[Any]]) -> AsyncIterator[None]:
        """Wait for a free slot, and hold it and the implementation's `gate` during an attempt.

        Raises:
            SkillError: The breaker is open.
        """
        async with self._slot():
            is_trial = self._pass_breaker()
            try:
                async with gate():
                    yield
                self._failures = 0
            except SkillError as error:
                if error.code not in _CALLER_CODES:
                    self._failures += 1
                    self._last_failure = self._now()
                raise
            finally:
                if is_trial:
                    self._has_trial_call = False

    def _slot(self) -> AbstractAsyncContextManager[None]:
        """Return the semaphore of the running loop. A project may be used from several loops."""
        if not self._concurrency:
            return nullcontext()
        loop = asyncio.get_running_loop()
        if loop not in self._semaphores:
            known = list(self._semaphores.items())
            self._semaphores = {other: semaphore for other, semaphore in known if not other.is_closed()}
            self._semaphores[loop] = asyncio.Semaphore(self._concurrency)
        return self._semaphores[loop]

    def _pass_breaker(self) -> bool:
        """Raise if the breaker is open. Return whether this is the one trial call after its `reset`."""
        if not self._breaker or self._failures < self._breaker.failures:
            return False
        seconds_left = self._last_failure + self._breaker.reset - self._now()
        if seconds_left > 0 or self._has_trial_call:
            when = f"for another {seconds_left:.1f} s" if seconds_left > 0 else "while one trial call is under way"
            message = f"{self._pin} failed {self._failures} times in a row, and is not called {when}"
            raise SkillError(message, "breaker-open", retry=False)
        self._has_trial_call = True
        return True
