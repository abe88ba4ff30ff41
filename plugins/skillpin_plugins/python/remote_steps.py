"""The pool's side of a `ctx.step` in a worker. The journal is here and the step's function is there.

So the worker first asks whether to run the function, and then sends what it came to.
"""

import asyncio
import json
from functools import partial
from typing import Any

import skillpin

Json = dict[str, Any]


class _RemoteFunction:
    """Stands for a step's function, which the worker runs."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.is_wanted: asyncio.Future[None] = loop.create_future()
        self.outcome: asyncio.Future[Json] = loop.create_future()

    async def run(self, /, **captured: Any) -> Any:
        """Return what the worker reports. As its arguments, the function's variables are compared with the record."""
        self.is_wanted.set_result(None)
        reported = await self.outcome
        if "error" in reported:
            raise skillpin.SkillError(**reported["error"])
        return reported["result"]


class RemoteSteps:
    """The steps of one attempt."""

    def __init__(self, context: skillpin.Context) -> None:
        self._context = context
        self._steps: list[tuple[asyncio.Task[Any], asyncio.Future[Json]]] = []

    async def begin(self, name: str, effects: Any, captured: str) -> Json:
        """Return the step's recorded `result`, or else the `number` under which the worker is to run it.

        `captured` is the JSON text of the variables that its function takes from around it.
        """
        function = _RemoteFunction()
        work = partial(function.run, **json.loads(captured))
        step = asyncio.create_task(self._context.step(name, work, effects=effects))
        number = len(self._steps)
        self._steps.append((step, function.outcome))
        await asyncio.wait([step, function.is_wanted], return_when=asyncio.FIRST_COMPLETED)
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
