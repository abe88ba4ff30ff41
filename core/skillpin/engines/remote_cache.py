"""The cache of a run on an engine. Its driver may touch no disk, so workers find and keep the results."""

from collections.abc import Awaitable, Callable

from skillpin.engines.gate import AttemptGate
from skillpin.engines.messages import AttemptRequest, CacheRequest
from skillpin.errors import SkillError
from skillpin.execution.ports import CacheLookup, Frame
from skillpin.flows.plan import PlannedStep
from skillpin.records import Json, StepRecord


class RemoteCache:
    """The `Cache` of a driver. A worker that is lost, or lacks the code, makes a miss.

    Args:
        request: Returns the request for an attempt of a step, which names its code and the steps below it.
        send: Has some worker answer a request.
    """

    def __init__(
        self,
        request: Callable[[PlannedStep, StepRecord, Frame], AttemptRequest],
        send: Callable[[Json], Awaitable[Json | None]],
        gate: AttemptGate,
    ) -> None:
        self._request = request
        self._send = send
        self._gate = gate

    async def find(self, planned: PlannedStep, record: StepRecord, frame: Frame) -> CacheLookup:
        """Return the key for the record's inputs, with the result that is kept under it, if any."""
        async with self._gate:
            reply = await self._ask(planned, record, frame, {"action": "find", "lifetime": planned.policy.cache or 0})
        found: CacheLookup = reply.get("cache", {})
        return found

    async def keep(self, planned: PlannedStep, record: StepRecord, frame: Frame, key: str | None) -> None:
        """Have a worker store the record's outputs. It does not wait at the gate: the step has yet to be recorded."""
        await self._ask(planned, record, frame, {"action": "keep", "lifetime": planned.policy.cache or 0, "key": key})

    async def _ask(self, planned: PlannedStep, record: StepRecord, frame: Frame, cache: CacheRequest) -> Json:
        request = self._request(planned, record, frame)
        request["record"]["outputs"] = None  # The record's `value` is the same, as JSON.
        with self._gate.counting(len(record.inputs or b"") + len(record.outputs or b"")):
            try:
                return await self._send({**request, "cache": cache}) or {}
            except SkillError:
                return {}
