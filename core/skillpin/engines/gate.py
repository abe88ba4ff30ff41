"""Limits the attempts that one driver has under way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any

from pydantic_core import to_json

from skillpin.engines.messages import AttemptRequest
from skillpin.execution.executor import LocalExecutor
from skillpin.flows.plan import BoundSkill
from skillpin.packs.kinds import Attempt

# What may be under way at once, so that one batch of requests stays within what an engine takes.
_MAX_ATTEMPTS = 500
_MAX_BYTES = 2_000_000
_MAX_INLINE_BYTES = 250_000  # An engine carries larger inputs by reference.
# The parts of a request that may be large. When an attempt is sent depends on them, so a change needs new `RULES`.
_LARGE_PARTS = ("steps", "blobs", "answers", "caller", "pins", "snapshots", "libraries", "options", "offer", "python")


def size_beside_inputs(request: AttemptRequest) -> int:
    """Return about how many bytes a request has beside the step's inputs."""
    state = request["record"]["state"]
    return len(to_json([state.get("feedback"), *(request.get(part) for part in _LARGE_PARTS)]))


class AttemptGate:
    """The `Executor` of a driver. It makes no attempt itself, and only says when one may be sent to a worker.

    A worker applies a skill's own `concurrency` and `breaker`. Those of a `flow:` skill apply here, within this run.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self.attempts = 0
        self.is_draining = False
        self._bytes = 0
        self._attempt_ended = asyncio.Event()
        self._flow_guards = LocalExecutor(now)

    def execute(self, bound: BoundSkill, inputs: bytes, context: Attempt, step: str) -> Awaitable[Any]:
        """Refuse, since the scheduler hands a driver's attempts to its delegate."""
        raise AssertionError("a driver's attempts are delegated")

    def guard(self, bound: BoundSkill) -> AbstractAsyncContextManager[None] | None:
        """Return what an attempt of this skill must enter first."""
        return self._flow_guards.guard(bound) if bound.plan else self

    def is_abandoned(self, idempotency_key: str) -> bool:
        """Return False: it is the worker that waits for an attempt that it gave up on."""
        return False

    @contextmanager
    def counting(self, input_bytes: int) -> Iterator[None]:
        """Count an attempt as under way within the block."""
        weight = min(input_bytes, _MAX_INLINE_BYTES)
        self.attempts += 1
        self._bytes += weight
        try:
            yield
        finally:
            self.attempts -= 1
            self._bytes -= weight
            self._attempt_ended.set()

    async def __aenter__(self) -> None:
        while self.is_draining or self.attempts >= _MAX_ATTEMPTS or self._bytes >= _MAX_BYTES:
            self._attempt_ended.clear()
            await self._attempt_ended.wait()

    async def __aexit__(self, *error: object) -> None:
        """Do nothing. This is no async generator, which would raise when an engine drops a run after a checkpoint."""
