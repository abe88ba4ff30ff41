"""Runs the code of skills in this process: async ones on the event loop, and plain ones on threads."""

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from skillpin.context import Paused, current_context
from skillpin.errors import SkillError
from skillpin.execution.call_guard import GuardedCall, guard_loop
from skillpin.execution.contract import validate_inputs
from skillpin.execution.limiters import Limiter
from skillpin.execution.middleware import call_through
from skillpin.execution.threads import Job, ThreadPool
from skillpin.flows.plan import BoundSkill
from skillpin.masking.outlets import current_step
from skillpin.packs.extensions import SkillCall
from skillpin.packs.interrupts import is_from_signal
from skillpin.packs.kinds import Attempt
from skillpin.packs.surroundings import current_code, reopen_streams, running_code
from skillpin.records import StepError
from skillpin.values import from_json

__tracebackhide__ = True


class LocalClock:
    """The real time, and real randomness."""

    now = staticmethod(time.time)
    random = staticmethod(random.SystemRandom().random)  # Not the shared generator, which a skill may have seeded.


class LocalExecutor:
    """The `Executor` of a project. All its runs share it, and so the limits of its skills."""

    def __init__(self, now: Callable[[], float] = time.monotonic, *, has_breakers: bool = True) -> None:
        self._now = now
        self._has_breakers = has_breakers
        self._threads = ThreadPool()
        self._limiters: dict[object, Limiter] = {}
        self._abandoned: dict[str, Job] = {}  # By idempotency key.
        self._guarded_loop: asyncio.AbstractEventLoop | None = None

    def guard(self, bound: BoundSkill) -> AbstractAsyncContextManager[None] | None:
        """Return what an attempt must hold, if the skill has a `concurrency`, a `breaker` or a gate."""
        concurrency, gate = bound.skill.concurrency, None
        breaker = bound.skill.breaker if self._has_breakers else None
        if bound.implementation:
            concurrency = concurrency or bound.implementation.concurrency
            gate = bound.implementation.gate
        if not concurrency and not breaker:
            return gate() if gate else None

        key = bound.pin, concurrency or None, breaker  # By value, so that the limiter outlasts a reload.
        if key not in self._limiters:
            self._limiters[key] = Limiter(bound.pin, concurrency, breaker, self._now)
        return self._limiters[key].hold(gate or nullcontext)

    def is_abandoned(self, idempotency_key: str) -> bool:
        """Return whether a plain function that was given up on is still running."""
        job = self._abandoned.get(idempotency_key)
        return job is not None and not job.is_finished

    def execute(self, bound: BoundSkill, inputs: bytes, context: Attempt, step: str) -> Awaitable[Any]:
        """Make one attempt, on inputs given as JSON text. Whatever goes wrong is raised as `SkillError`."""
        if bound.middleware:
            return self._call_through_middleware(bound, inputs, context, step)
        return self._call_skill(bound, inputs, context, step)

    async def _call_through_middleware(self, bound: BoundSkill, inputs: bytes, context: Attempt, step: str) -> Any:
        def call_skill(call: SkillCall) -> Awaitable[Any]:
            _, text = validate_inputs(bound, call.inputs)
            return self._call_skill(bound, text, context, step)

        try:
            return await call_through(bound.middleware, SkillCall(bound.skill, from_json(inputs), context), call_skill)
        except (Exception, SystemExit) as error:
            raise _failure_of(error)  # noqa: B904

    async def _call_skill(self, bound: BoundSkill, inputs: bytes, context: Attempt, step: str) -> Any:
        """Call the implementation, and keep what it does to the process from reaching other runs."""
        implementation = bound.implementation
        assert implementation
        call = GuardedCall(context, step)
        step_token = current_step.set(call)
        code_token = current_code.set(call)
        context_token = current_context.set(context)
        running_code.add(call)
        job = None
        try:
            arguments = from_json(inputs)  # Parsed afresh, so that nothing a skill does to it can reach another step.
            if bound.skill.inputs.has_files:
                arguments = await context._backend.open_files(arguments)
            if implementation.is_async:
                result = await self._watch(call, implementation.call(arguments, context))
            else:
                job = Job(call.run_plain, implementation.call, arguments, context)
                await self._threads.run(bound.pin, job)
                if job.error:
                    raise job.error
                result = job.value
                if type(result) is not dict and inspect.isawaitable(result):
                    result = await self._watch(call, result.__await__())
            if call.exit:  # The skill has swallowed the cancel that was to end it.
                raise call.exit
            return result
        except BaseException as error:
            if job and not job.is_finished:
                self._abandon(context.idempotency_key, job)
            call.withdraw_cancel()
            if _is_for_the_run(error, job):
                raise
            raise _failure_of(call.exit or error)  # noqa: B904
        finally:
            running_code.discard(call)
            if call.outer_folder and call.loop:
                call.restore_folder()
            reopen_streams()
            current_context.reset(context_token)
            current_code.reset(code_token)
            current_step.reset(step_token)

    def _abandon(self, idempotency_key: str, job: Job) -> None:
        self._abandoned = {key: other for key, other in self._abandoned.items() if not other.is_finished}
        self._abandoned[idempotency_key] = job

    def _watch(self, call: GuardedCall, coroutine: Any) -> Awaitable[Any]:
        """Return an awaitable that runs a skill's coroutine under the guard of `call`."""
        call.loop = asyncio.get_running_loop()
        if call.loop is not self._guarded_loop:
            guard_loop(call.loop)
            self._guarded_loop = call.loop
        return call.watch(coroutine)

    def close(self) -> None:
        """End the idle threads."""
        self._threads.close()


def _failure_of(error: BaseException) -> SkillError:
    """Return the error that fails an attempt. Raise it without `from`, which would replace a skill's own cause."""
    failure = SkillError.from_exception(error)
    if not failure.raised and not isinstance(failure, StepError):  # That is the failure of a skill which it called.
        failure.raised = error
    return failure


def _is_for_the_run(error: BaseException, job: Job | None) -> bool:
    """Return whether `error` pauses the run, or stops it from outside. Any other error is the skill's own failure."""
    if isinstance(error, Paused):
        return True
    if job and error is job.error:
        return False
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return bool(task and task.cancelling())
    if isinstance(error, GeneratorExit):  # When a coroutine is closed, the error comes out of no deeper frame.
        return not (error.__traceback__ and error.__traceback__.tb_next)
    return not isinstance(error, Exception) and is_from_signal(error)
