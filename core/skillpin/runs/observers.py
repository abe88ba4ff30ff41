"""Delivers events to observers on a thread of its own, so that a slow or broken one cannot hold up a run."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from queue import SimpleQueue

from skillpin.runs.records import Event

_BACKLOG = 100_000
_LAST_WAIT = 2
_REST = 0.005  # Waking this thread for each event would cost a quick run more than its steps do.


class Observers:
    """`follower` is called at once, with the events of the runs that are taken up while it is set."""

    def __init__(self, observers: Sequence[Callable[[Event], object]]) -> None:
        self.are_watching = bool(observers)
        self.follower: ContextVar[Callable[[Event], object] | None] = ContextVar("skillpin_follower", default=None)
        self._observers = observers
        self._queue: SimpleQueue[Event | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def tell(self, event: Event) -> None:
        """Events past the backlog are dropped."""
        with self._lock:
            if not self._thread:
                self._thread = threading.Thread(target=self._deliver, name="skillpin-observers", daemon=True)
                self._thread.start()
        if self._queue.qsize() < _BACKLOG:
            self._queue.put(event)

    def _deliver(self) -> None:
        reported = set()
        while event := self._queue.get():
            for observer in self._observers:
                try:
                    observer(event)
                except (Exception, SystemExit):
                    if observer not in reported:
                        reported.add(observer)
                        logging.getLogger("skillpin").exception("An observer failed; its later failures are not shown.")
            if self._queue.empty():
                time.sleep(_REST)

    def close(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            self._queue.put(None)
            thread.join(_LAST_WAIT)
