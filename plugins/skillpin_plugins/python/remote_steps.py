"""The pool's side of a `ctx.step` in a worker. The journal is here and the step's function is there.

So the worker first asks whether to run the function, and then sends what it came to.
"""

import asyncio
from typing import Any

import skillpin

Json = dict[str, Any]


class RemoteSteps:
    """The steps of one attempt."""

    def __init__(self, context: skillpin.Context) -> None:
        self._context = context
        self._steps: list[tuple[asyncio.Task[Any], asyncio.Future[Json]]] = []

    async def begin(self, name: str, effects: Any) -> Json:
        """Return the step's recorded `result`, or else the `number` under which the worker is to run it."""
        loop = asyncio.get_running_loop()
        is_wanted: asyncio.Future[None] = loop.create_future()
        outcome: asyncio.Future[Json] = loop.create_future()

        async def work() -> Any:
            is_wanted.set_result(None)
            reported = await outcome
            if "error" in reported:
                raise skillpin.SkillError(**reported["error"])
            return reported["result"]

        step = asyncio.create_task(self._context.step(name, work, effects=effects))
        number = len(self._steps)
        self._steps.append((step, outcome))
        await asyncio.wait([step, is_wanted], return_when=asyncio.FIRST_COMPLETED)
        return {"result": step.result()} if step.done() else {"number": number}

    async def end(self, number: int, outcome: Json) -> Json:
        """Record a step's `result` or its `error`, and return the result as the journal has it."""
        step, future = self._steps[number]
        future.set_result(outcome)
        return {"result": await step}

    def cancel(self) -> None:
        """Give up on the steps that the worker has not ended."""
        for step, _ in self._steps:
            step.cancel()
