"""One opening of a resource that outlives a call, or that another thread uses.

Each has a keeper, which is a thread or, for an async resource, a task. The keeper opens it, waits until nobody holds it
any more, and closes it. So it closes where it opened, whichever thread lets go of it last.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from skillpin_plugins.python.openers import Arguments, Opener

__tracebackhide__ = True

T = TypeVar("T")

_GRACE = 3  # Seconds for which the end of a loop waits for an abandoned call that still holds one of its resources.
_lock = threading.Lock()


class Instance:
    """A resource from its opening to its closing.

    Args:
        opener: Its function.
        holder: Who holds it at first.
        loop: The event loop that it, or a resource below it, belongs to.

    Attributes:
        opened: Gives None once `value` is there, or else what opening it raised.
        closed: Gives None once it is closed, or else what closing it raised.
        holders: The calls, the stores and the other instances that keep it open.
        on_loop_end: Is called when its loop begins to shut down.
    """

    def __init__(self, opener: Opener, holder: object, loop: asyncio.AbstractEventLoop | None) -> None:
        self.opener = opener
        self.loop = loop
        self.loop_thread: int | None = None
        self.value: Any = None
        self.opened: Future[BaseException | None] = _uncancellable()
        self.closed: Future[BaseException | None] = _uncancellable()
        self.holders = {holder}
        self.on_loop_end: Callable[[], object] | None = None
        self._released: Future[BaseException | None] = _uncancellable()  # Gives what is thrown into its generator.
        self._has_ended = False
        self._is_released = False
        self._task: asyncio.Task[None] | None = None

    def start(self, arguments: Arguments, needed: Sequence["Instance"], context: contextvars.Context) -> None:
        """Have its keeper open it, with the context variables of `context`. It keeps the `needed` ones open."""
        for other in needed:
            self.keep_open(other)
        try:
            if not self.opener.is_async:
                name = f"skillpin-resource-{self.opener.name}"
                threading.Thread(target=context.run, args=(self._keep, arguments), name=name, daemon=True).start()
            elif self.loop is running_loop():
                self._start_task(arguments, context)
            else:
                assert self.loop
                self.loop.call_soon_threadsafe(self._start_task, arguments, context)
        except RuntimeError as error:  # There is no thread to be had, or the loop has closed.
            self._end(error)

    def hold(self, holder: object) -> bool:
        """Keep it open until `release`. Return False if it is too late for that."""
        with _lock:
            if not self._is_released:
                self.holders.add(holder)
            return not self._is_released

    def keep_open(self, other: "Instance") -> None:
        """Keep another instance open until this one has closed."""
        if other.hold(self):
            self.closed.add_done_callback(lambda _: other.release(self))

    def release(self, holder: object, error: BaseException | None = None) -> None:
        """Let go of it. After the last holder it closes, and `error` is thrown into its generator."""
        with _lock:
            self.holders.discard(holder)
            if self.holders or self._is_released:
                return
            self._is_released = True
        if self.end_if_stranded():
            return
        self._released.set_result(error)
        if self.opener.is_async and self.loop and not self.opened.done():
            with suppress(RuntimeError):  # The loop has closed just now.
                self.loop.call_soon_threadsafe(self._stop_opening)

    def end_if_stranded(self) -> bool:
        """Give it up, and return True, if the loop on which it would have to close is gone."""
        is_stranded = bool(self.opener.is_async and self.loop and self.loop.is_closed())
        if is_stranded:
            self._end(RuntimeError("its event loop was closed first, without cancelling its tasks"))
        return is_stranded

    def end_with_loop(self) -> None:
        """Close it as soon as its calls have ended, since its loop is shutting down."""
        if self.on_loop_end:
            self.on_loop_end()
        assert self.loop
        self.loop.call_later(_GRACE, self._drop_calls)

    def _drop_calls(self) -> None:
        for holder in list(self.holders):
            if not isinstance(holder, Instance) or holder.holders:
                self.release(holder, asyncio.CancelledError())

    def _keep(self, arguments: Arguments) -> None:
        try:
            manager = self.opener.open(arguments)
            self.value = manager.__enter__()
            self.opened.set_result(None)
            manager.__exit__(*exception_info(self._released.result()))
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    def _start_task(self, arguments: Arguments, context: contextvars.Context) -> None:
        self.loop_thread = threading.get_ident()
        self._task = _KeeperTask(self, self._keep_async(arguments), context)
        # A task that is cancelled before its first turn runs none of its code.
        self._task.add_done_callback(lambda _: self._end(asyncio.CancelledError()))

    async def _keep_async(self, arguments: Arguments) -> None:
        try:
            manager = self.opener.open_async(arguments)
            self.value = await manager.__aenter__()
            self.opened.set_result(None)
            await manager.__aexit__(*exception_info(await self._until_released()))
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    async def _until_released(self) -> BaseException | None:
        released = asyncio.wrap_future(self._released)
        is_ending = False
        while not released.done():
            try:
                await asyncio.wait([released])
            except asyncio.CancelledError:  # The host cancels every task, or a task group in the resource has failed.
                if not is_ending:
                    is_ending = True
                    self.end_with_loop()
        return released.result()

    def _stop_opening(self) -> None:
        if self._task and not self.opened.done():
            self._task.cancel()

    def _end(self, error: BaseException | None) -> None:
        with _lock:
            if self._has_ended:
                return
            self._has_ended = self._is_released = True
        self.value = None
        if self.opened.done():
            self.closed.set_result(error)
        else:
            self.closed.set_result(None)
            self.opened.set_result(error)


class _KeeperTask(asyncio.Task[None]):
    """A task that `asyncio.run` asks to finish when it ends, where a cancel would cut a closing short."""

    def __init__(self, instance: Instance, work: Any, context: contextvars.Context) -> None:
        super().__init__(work, loop=instance.loop, name=f"skillpin-resource-{instance.opener.name}", context=context)
        self._instance = instance

    def cancel(self, msg: Any = None) -> bool:
        """Cancel it, unless the loop stands still, as it does while `asyncio.run` cancels the remaining tasks."""
        if self.get_loop().is_running() or not self._instance.opened.done():
            return super().cancel(msg)
        self._instance.end_with_loop()
        return False


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the event loop that is running in this thread, if there is one."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def exception_info(error: BaseException | None) -> tuple[Any, Any, Any]:
    """Return the arguments with which a context manager is left."""
    return (type(error), error, error.__traceback__) if error else (None, None, None)


def _uncancellable() -> Future[T]:
    """Return a future that outlasts the cancel of one of those who wait for it."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    return future
