"""Stops a command on a signal: at once, or after a drain."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import FrameType
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.durations import format_duration
from skillpin_plugins.sdk.outcomes import format_status
from skillpin_plugins.sdk.terminal import Terminal, pluralize

DrainOption = Annotated[
    str | None,
    typer.Option("--drain", metavar="TIME", help="On SIGTERM take no new run, and wait this long for those under way."),
]

_STOP_TIMEOUT = 3  # Seconds for a run to stop once it is cancelled.
_RECORD_TIMEOUT = 1
_IDLE_POLL_SECONDS = 0.05
_LAST_REPLY_SECONDS = 0.1
_LOG = logging.getLogger("skillpin.drain")


def parse_drain(text: str | None) -> Drain:
    """Return the drain that `--drain` asks for. Raises `CheckError`."""
    seconds = 0 if text is None else skillpin.parse_duration(text)
    if seconds is None:
        hint = "Write it as 30s or 5m, a little below the time after which the process is killed."
        raise skillpin.CheckError(skillpin.Fault("bad-duration", f'--drain "{text}" is not a length of time', hint))
    return Drain(seconds)


@contextmanager
def cancel_on_signals(
    terminal: Terminal | None, project: skillpin.Project, drain: Drain | None = None
) -> Iterator[list[int]]:
    """Make Ctrl-C and SIGTERM cancel the current task, and yield the list of the signals that have come.

    With a `drain`, a first SIGTERM begins that, and the task is cancelled at its end or at the next signal.

    A skill may block the loop or ignore its cancellation. So the process exits a few seconds after the task was
    cancelled, or at a further signal. That is safe, because the journal is consistent at every moment.
    """
    stopper = _Stopper(terminal, project, drain or Drain())
    previous = {number: signal.signal(number, stopper.on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopper.signals
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Stopper:
    """Takes the current task from running, perhaps through a drain, to being cancelled."""

    def __init__(self, terminal: Terminal | None, project: skillpin.Project, drain: Drain) -> None:
        task = asyncio.current_task()
        assert task
        self.signals: list[int] = []
        self._task = task
        self._terminal = terminal
        self._project = project
        self._drain = drain
        self._pid = os.getpid()
        self._cancelled = threading.Lock()  # Taken for good by whichever thread cancels the task.
        self._draining: asyncio.Task[None] | None = None

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        """Begin the drain, cancel the task or exit, whichever is next."""
        if os.getpid() != self._pid:  # This is a child that a skill has forked.
            os._exit(128 + number)
        if self._cancelled.locked():
            self._exit_now(number)
        self.signals.append(number)
        if number == signal.SIGTERM:
            self._project.recovery.hand_over()
        if self.signals == [signal.SIGTERM] and self._drain.seconds:
            self._task.get_loop().call_soon_threadsafe(self._begin_drain)
            _call_later(self._drain.seconds, self._cancel)
        else:
            self._cancel()

    def _begin_drain(self) -> None:
        self._drain.begin()
        runs = pluralize(len(self._project.running()), "run")
        _LOG.info("Draining: waiting up to %s for %s under way.", format_duration(self._drain.seconds), runs)
        self._draining = asyncio.create_task(self._cancel_when_idle())

    async def _cancel_when_idle(self) -> None:
        await asyncio.sleep(_IDLE_POLL_SECONDS)  # The tasks that await the drain may have something to hold it for.
        while self._drain.is_held or self._project.running():
            await asyncio.sleep(_IDLE_POLL_SECONDS)
        await asyncio.sleep(_LAST_REPLY_SECONDS)
        self._cancel()

    def _cancel(self) -> None:
        if self._cancelled.acquire(blocking=False):
            with suppress(RuntimeError):  # The loop has closed.
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)
            _call_later(_STOP_TIMEOUT, lambda: self._exit_now(self.signals[0]))

    def _exit_now(self, number: int) -> None:
        try:
            run_ids = self._project.running()
            # In a thread, since this may be the signal's handler, in the middle of a transaction of the same thread.
            _call_later(0, self._record_exit).join(_RECORD_TIMEOUT)
            if run_ids and self._terminal:
                run = replace(self._project.get_run(run_ids[0], whole=False), status="interrupted")
                self._terminal.message(format_status(run))
                self._terminal.write_outcome(run.to_json())
        finally:
            os._exit(128 + number)

    def _record_exit(self) -> None:
        with suppress(skillpin.SkillpinError):
            self._project.recovery.before_exit()


def _call_later(seconds: float, function: Callable[[], None]) -> threading.Timer:
    """Call a function on a thread, and so even if a skill blocks the event loop."""
    timer = threading.Timer(seconds, function)
    timer.daemon = True
    timer.start()
    return timer
