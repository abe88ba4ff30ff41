"""Delivers events to each observer on a thread of its own, so that a slow or broken one holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from queue import SimpleQueue

from skillpin.records import Event

Observer = Callable[[Event], object]

_BACKLOG = 100_000  # An observer that is this many events behind misses the next ones.
_CLOSE_TIMEOUT = 2
_MIN_PROGRESS = 2000  # An observer that takes this many events within that timeout is only behind, and gets more time.
_IDLE_SECONDS = 0.025  # Waking a thread for each event would cost a quick run more than its steps do.
_LOG = logging.getLogger("skillpin")


class Observers:
    """The observers of a project.

    Attributes:
        are_watching: Whether there is any.
        is_worker: Whether drivers give their events to them. They then get no copies, which might be repeats.
        follower: A callback that is called at once, with the events of the runs that start while it is set.
    """

    def __init__(self, observers: Sequence[Observer]) -> None:
        self.are_watching = bool(observers)
        self.is_worker = False
        self.follower: ContextVar[Observer | None] = ContextVar("skillpin_follower", default=None)
        self._observers = observers
        self._threads: list[_ObserverThread] = []
        self._lock = threading.Lock()

    def emit(self, event: Event) -> None:
        """Queue an event for every observer. The threads start with the first event."""
        if event.is_copy and self.is_worker:
            return
        with self._lock:
            if not self._threads:
                self._threads = [_ObserverThread(observer) for observer in self._observers]
            for thread in self._threads:
                if thread.queue.qsize() < _BACKLOG:
                    thread.queue.put(event)
                else:
                    thread.has_missed = True

    def close(self) -> None:
        """Wait for the observers to take their last events, for as long as they make good progress."""
        with self._lock:
            threads, self._threads = self._threads, []
        for thread in threads:
            thread.queue.put(None)
            thread.closing.set()
        while threads:
            deadline = time.monotonic() + _CLOSE_TIMEOUT
            backlogs = {thread: thread.queue.qsize() for thread in threads}
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            busy = [thread for thread in threads if thread.is_alive()]
            threads = [thread for thread in busy if backlogs[thread] - thread.queue.qsize() >= _MIN_PROGRESS]


class _ObserverThread(threading.Thread):
    """Passes queued events to one observer, until it gets None."""

    def __init__(self, observer: Observer) -> None:
        super().__init__(name="skillpin-observer", daemon=True)
        self.queue: SimpleQueue[Event | None] = SimpleQueue()
        self.closing = threading.Event()
        self.has_missed = False
        self._observer = observer
        self.start()

    def run(self) -> None:
        """Deliver the events. Log the first failure, and the first time that events were missed."""
        has_failed = has_warned = False
        while event := self.queue.get():
            try:
                self._observer(event)
            except BaseException:
                if not has_failed:
                    _LOG.exception("An observer failed; its later failures are not shown.")
                has_failed = True
            if self.has_missed and not has_warned:
                has_warned = True
                _LOG.warning("An observer was too slow, and has missed events.")
            if self.queue.empty():
                self.closing.wait(_IDLE_SECONDS)
