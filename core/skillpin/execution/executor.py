"""Makes attempts in this process."""

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.call_guard import Call, guard_loop
from skillpin.execution.contract import admit_inputs
from skillpin.execution.limiters import Guard
from skillpin.execution.middleware import call_through
from skillpin.execution.threads import Job, Threads
from skillpin.flows.plan import Bound
from skillpin.masking.secrets import current_log, current_step
from skillpin.packs.extensions import SkillCall
from skillpin.packs.interrupts import is_from_signal
from skillpin.packs.kinds import Attempt
from skillpin.packs.surroundings import current_guest, guests, reopen_streams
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
        self._guarded: asyncio.AbstractEventLoop | None = None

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

    def execute(self, bound: Bound, inputs: bytes, context: Attempt, step: str) -> Awaitable[Any]:
        if bound.middleware:
            return self._call_through_middleware(bound, inputs, context, step)
        return self._call_skill(bound, inputs, context, step)

    async def _call_through_middleware(self, bound: Bound, inputs: bytes, context: Attempt, step: str) -> Any:
        def call_skill(call: SkillCall) -> Awaitable[Any]:
            return self._call_skill(bound, admit_inputs(bound, call.inputs)[1], context, step)

        try:
            return await call_through(bound.middleware, SkillCall(bound.skill, from_json(inputs), context), call_skill)
        except (Exception, SystemExit) as error:
            raise SkillError.from_exception(error) from None

    async def _call_skill(self, bound: Bound, inputs: bytes, context: Attempt, step: str) -> Any:
        implementation, job = bound.implementation, None
        assert implementation
        before = current_step.set((context.idempotency_key.partition("/")[0], step, bound.pin))
        keeping = current_log.set(context._host.log)
        call = Call(bound.pin, context)
        hosting = current_guest.set(call)
        guests.add(call)
        try:
            # Parsed afresh, so that nothing a skill does to its inputs can reach another step.
            if implementation.is_async:
                result = await self._on_loop(call, implementation.call(from_json(inputs), context))
            else:
                job = Job(call.run_plain, implementation.call, from_json(inputs), context)
                await self._threads.run(bound.pin, job)
                if job.error:
                    raise job.error
                result = job.value
                if type(result) is not dict and inspect.isawaitable(result):
                    result = await self._on_loop(call, result.__await__())
            if call.exit:  # The skill has swallowed the cancel that was to end it.
                raise call.exit
            return result
        except BaseException as error:
            if job and not job.is_finished:
                self._abandoned = {key: each for key, each in self._abandoned.items() if not each.is_finished}
                self._abandoned[context.idempotency_key] = job
            call.withdraw_cancel()
            if _is_for_the_run(error, job):
                raise
            raise SkillError.from_exception(call.exit or error) from None
        finally:
            guests.discard(call)
            if call.home and call.loop:
                call.go_home()
            reopen_streams()
            current_guest.reset(hosting)
            current_step.reset(before)
            current_log.reset(keeping)

    def _on_loop(self, call: Call, coroutine: Any) -> Awaitable[Any]:
        call.loop = asyncio.get_running_loop()
        if call.loop is not self._guarded:
            guard_loop(call.loop)
            self._guarded = call.loop
        return call.watch(coroutine)

    def close(self) -> None:
        self._threads.close()


def _is_for_the_run(error: BaseException, job: Job | None) -> bool:
    """Whether `error` pauses or stops the run from outside. Any other is the skill's own failure."""
    if isinstance(error, Paused):
        return True
    if job and error is job.error:
        return False
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return bool(task and task.cancelling())
    if isinstance(error, GeneratorExit):  # When a coroutine is closed, it comes out of no deeper frame.
        return not (error.__traceback__ and error.__traceback__.tb_next)
    return not isinstance(error, Exception) and is_from_signal(error)
