"""Makes attempts in this process."""

import asyncio
import inspect
import time
from typing import Any

from pydantic_core import from_json

from skillpin.context import Context
from skillpin.errors import SkillError
from skillpin.flows.plan import Bound
from skillpin.runs.threads import Job, Threads

__tracebackhide__ = True


class LocalClock:
    now = staticmethod(time.time)


class LocalExecutor:
    def __init__(self) -> None:
        self._threads = Threads()

    async def execute(self, bound: Bound, inputs: bytes, context: Context) -> Any:
        implementation = bound.implementation
        assert implementation
        try:
            # Parsed afresh, so that nothing a skill does to its inputs can reach another step.
            if implementation.is_async:
                return await implementation.call(from_json(inputs), context)
            job = Job(implementation.call, from_json(inputs), context)
            await self._threads.run(bound.pin, job)
            if job.error:
                raise job.error
            return job.value if type(job.value) is dict or not inspect.isawaitable(job.value) else await job.value
        except (asyncio.CancelledError, KeyboardInterrupt) as error:
            task = asyncio.current_task()
            if (task and task.cancelling()) or (isinstance(error, KeyboardInterrupt) and implementation.is_async):
                raise
            raise SkillError.from_exception(error) from None
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            raise SkillError.from_exception(error) from None

    def close(self) -> None:
        self._threads.close()
