"""Watches a skill's call, so that it cannot end the event loop that it shares, or hold it in silence.

asyncio lets `SystemExit` and `KeyboardInterrupt` out of any task or callback end the loop. So the loop gets a task
factory, which watches the tasks that a skill starts as the skill itself is watched, and a handler for its callbacks.
Tasks and callbacks of the host program pass through both unchanged.
"""

import asyncio
import logging
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from time import monotonic
from typing import Any

from skillpin.execution.deadlines import enclosing_deadlines
from skillpin.packs.interrupts import is_from_signal
from skillpin.packs.kinds import Attempt
from skillpin.packs.surroundings import FOLDER_REMEDY, SkillCode, current_code, running_code

__tracebackhide__ = True

_LONG_TURN_SECONDS = 0.1
_LOG = logging.getLogger("skillpin")


class GuardedCall(SkillCode):
    """One call of a skill, while it runs.

    A turn is the stretch in which a coroutine holds the loop: from one wait to the next.

    Attributes:
        exit: What one of its tasks or callbacks raised to end the program.
        task: Its task, which is known once it has had to wait.
        excused_until: A long turn that began before this time was caused by another skill, which this one called.
    """

    exit: BaseException | None = None
    loop: asyncio.AbstractEventLoop | None = None
    task: asyncio.Task[Any] | None = None
    has_blocked = False
    _has_cancelled = False
    excused_until = 0.0

    def __init__(self, attempt: Attempt, step: str) -> None:
        self.pin = attempt.pin
        self.attempt = attempt
        self.deadlines = enclosing_deadlines()
        self._step = step

    @property
    def origin(self) -> tuple[str, str, str]:
        """The run's id, the step's path and the pin."""
        return self.attempt.idempotency_key.partition("/")[0], self._step, self.pin

    def keep_log(self, record: logging.LogRecord) -> None:
        """Keep a log record with the step."""
        self.attempt._backend.log(record)

    def moved(self, folder: str) -> None:
        """Note that the skill changed the current folder, and warn the first time."""
        is_over = self not in running_code
        if not self.folder and not is_over:
            message = f"{self.pin} changed the current folder, which all skills share. It is put back after the call"
            self.attempt.warn("changed-folder", f"{message}. {FOLDER_REMEDY}")
        self.folder = folder
        if is_over and self.loop:  # A callback or a thread that it left behind has no turn that ends.
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self.restore_folder)

    def run_plain(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a plain function, and then restore the current folder. Its thread may outlive the attempt."""
        try:
            return function(*arguments)
        finally:
            if self.outer_folder:
                self.restore_folder()

    @types.coroutine
    def watch(self, coroutine: Any) -> Generator[Any, Any, Any]:
        """Await `coroutine`. Around each of its turns, switch the current folder and measure the time."""
        resume, value = coroutine.send, None
        while True:
            if self.folder:
                self.reenter_folder()
            began = monotonic()
            try:
                awaited = resume(value)
            except StopIteration as stop:
                return stop.value
            finally:
                value = None
                if self.outer_folder:
                    self.restore_folder()
                if monotonic() - began > _LONG_TURN_SECONDS:
                    self._after_long_turn(began)
            self.task = self.task or asyncio.current_task()
            try:
                resume, value = coroutine.send, (yield awaited)
            except GeneratorExit:
                coroutine.close()
                raise
            except BaseException as error:
                resume, value = coroutine.throw, error

    async def watch_task(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Await a task that the skill started. If it tries to exit the program, end the call instead."""
        try:
            return await self.watch(coroutine)
        except (SystemExit, KeyboardInterrupt) as error:
            if is_from_signal(error):
                raise
            self.abort(error)
            raise asyncio.CancelledError from None

    def abort(self, error: BaseException) -> None:
        """End this call, where `error` would have ended the program."""
        if self not in running_code:
            _LOG.warning("Work that %s left behind raised %r, which is ignored.", self.pin, error)
        elif not self.exit:
            self.exit = error
            if self.task:
                self.task.cancel()
                self._has_cancelled = True

    def withdraw_cancel(self) -> None:
        """Undo `abort`'s cancel, which would otherwise pass for an interruption of the run."""
        if self.task and self._has_cancelled:
            self._has_cancelled = False
            self.task.uncancel()

    def _after_long_turn(self, began: float) -> None:
        """Give the other calls back the time that this one took, and warn if a timeout fell due in it."""
        if began < self.excused_until or not self.loop:
            return
        seconds = monotonic() - began
        now = self.loop.time()
        others = [call for call in list(running_code) if isinstance(call, GuardedCall) and call.loop is self.loop]
        for other in others:
            other.excused_until = began + seconds
        theirs = {other.deadlines[-1] for other in others if other.deadlines}.difference(self.deadlines)
        is_late = False
        for deadline in (*self.deadlines, *theirs):
            due = deadline.when()
            if due is not None and not deadline.expired():
                is_late |= due <= now
                if deadline in theirs:
                    deadline.reschedule(due + seconds)
        if is_late and not self.has_blocked and self in running_code:
            self.has_blocked = True
            self.attempt.warn(
                "blocked-loop",
                f"{self.pin} blocked the event loop for {seconds:.1f} s, so no timeout could stop it and other steps "
                "had to wait. Make it a plain `def`, or await the slow part with `asyncio.to_thread`",
            )


def guard_loop(loop: Any) -> None:
    """Prepare a loop for skills, for the rest of its life."""
    if not isinstance(loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(loop.get_task_factory()))
    with suppress(AttributeError, TypeError):  # A loop that takes no attributes, or is not asyncio's own.
        if "stop" not in vars(loop):
            loop.stop = _refusing_skills(loop, loop.stop)
            # asyncio has no public hook around callbacks, nor one that costs as little.
            loop._run_once = _catching_exits(loop._run_once)


def _call_on(loop: asyncio.AbstractEventLoop) -> GuardedCall | None:
    """Return the skill's call that the current code belongs to, if that call runs on `loop`."""
    code = current_code.get()
    return code if isinstance(code, GuardedCall) and code.loop is loop else None


class _TaskFactory:
    """Makes tasks as the factory `inner` would, but watches those that a skill starts."""

    def __init__(self, inner: Callable[..., asyncio.Task[Any]] | None) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        call = _call_on(loop)
        if not call or not asyncio.iscoroutine(coroutine):
            return self._create(loop, coroutine, options)
        task = self._create(loop, call.watch_task(coroutine), options)
        # One that is cancelled before its first turn would be reported as never awaited.
        task.add_done_callback(lambda _: coroutine.close())
        return task

    def _create(self, loop: asyncio.AbstractEventLoop, coroutine: Any, options: dict[str, Any]) -> asyncio.Task[Any]:
        if self._inner:
            return self._inner(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


def _refusing_skills(loop: asyncio.AbstractEventLoop, stop: Callable[[], None]) -> Callable[[], None]:
    """Wrap `loop.stop`, so that a skill cannot call it."""

    def stop_unless_skill() -> None:
        if _call_on(loop):
            raise RuntimeError("a skill may not stop the event loop, which other runs share")
        stop()

    return stop_unless_skill


def _catching_exits(run_once: Callable[[], None]) -> Callable[[], None]:
    """Wrap one iteration of a loop, so that an exit from a skill's callback ends only that skill's call."""

    def run_once_catching() -> None:
        try:
            run_once()
        except (SystemExit, KeyboardInterrupt) as error:
            call = _call_that_scheduled(error)
            if not call or is_from_signal(error):
                raise
            call.abort(error)

    return run_once_catching


def _call_that_scheduled(error: BaseException) -> GuardedCall | None:
    """Return the call that scheduled the callback which raised `error`."""
    entry = error.__traceback__
    while entry:
        if isinstance(handle := entry.tb_frame.f_locals.get("self"), asyncio.Handle):
            code = handle._context.get(current_code)  # type: ignore[attr-defined]
            return code if isinstance(code, GuardedCall) else None
        entry = entry.tb_next
    return None
