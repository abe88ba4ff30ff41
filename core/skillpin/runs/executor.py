"""Makes attempts in this process."""

import asyncio
import inspect
import random
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from skillpin.errors import SkillError
from skillpin.flows.plan import Bound
from skillpin.packs.kinds import Attempt
from skillpin.runs.guards import Guard
from skillpin.runs.masking import current_log, current_step
from skillpin.runs.threads import Job, Threads
from skillpin.values import from_json

__tracebackhide__ = True


class LocalClock:
    now = staticmethod(time.time)
    random = staticmethod(random.SystemRandom().random)  # Not the shared generator, which a skill may have seeded.


class LocalExecutor:
    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._threads = Threads()
        self._guards: dict[object, Guard] = {}
        self._abandoned: dict[str, Job] = {}

    def guard(self, bound: Bound) -> AbstractAsyncContextManager[None] | None:
        skill, given = bound.skill, bound.implementation
        concurrency, gate = skill.concurrency or (given and given.concurrency), given.gate if given else None
        if not concurrency and not skill.breaker:
            return gate() if gate else None
        key = bound.pin, concurrency or None, skill.breaker  # So that it outlasts a reload.
        self._guards[key] = self._guards.get(key) or Guard(*key, self._now)
        return self._guards[key].hold(gate or nullcontext)

    def is_abandoned(self, idempotency_key: str) -> bool:
        job = self._abandoned.get(idempotency_key)
        return job is not None and not job.is_finished

    async def execute(self, bound: Bound, inputs: bytes, context: Attempt, step: str) -> Any:
        implementation, job = bound.implementation, None
        assert implementation
        before = current_step.set((context.idempotency_key.partition("/")[0], step, bound.pin))
        keeping = current_log.set(context._host.log)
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
            if job and not job.is_finished:
                self._abandoned = {key: each for key, each in self._abandoned.items() if not each.is_finished}
                self._abandoned[context.idempotency_key] = job
            task = asyncio.current_task()
            if (task and task.cancelling()) or (isinstance(error, KeyboardInterrupt) and not (job and job.error)):
                raise
            raise SkillError.from_exception(error) from None
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            raise SkillError.from_exception(error) from None
        finally:
            current_step.reset(before)
            current_log.reset(keeping)

    def close(self) -> None:
        self._threads.close()
