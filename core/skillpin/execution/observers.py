"""Delivers events to each observer on a thread of its own, so that a slow or broken one holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from queue import SimpleQueue

from skillpin.records import Event

_BACKLOG = 100_000
_LAST_WAIT = 2
_BRISK = 2000  # One that takes so many events in that wait is merely behind, and is waited for again.
_REST = 0.005  # Waking a thread for each event would cost a quick run more than its steps do.
_LOG = logging.getLogger("skillpin")


class Observers:
    """`follower` is called at once, with the events of the runs that are taken up while it is set."""

    def __init__(self, observers: Sequence[Callable[[Event], object]]) -> None:
        self.are_watching = bool(observers)
        self.follower: ContextVar[Callable[[Event], object] | None] = ContextVar("skillpin_follower", default=None)
        self._observers = observers
        self._lanes: list[_Lane] = []
        self._lock = threading.Lock()

    def tell(self, event: Event) -> None:
        with self._lock:
            self._lanes = self._lanes or [_Lane(observer) for observer in self._observers]
            for lane in self._lanes:
                if lane.queue.qsize() < _BACKLOG:
                    lane.queue.put(event)
                else:
                    lane.has_missed = True

    def close(self) -> None:
        with self._lock:
            lanes, self._lanes = self._lanes, []
        for lane in lanes:
            lane.queue.put(None)
        while lanes:
            until, behind = time.monotonic() + _LAST_WAIT, {lane: lane.queue.qsize() for lane in lanes}
            for lane in lanes:
                lane.join(max(until - time.monotonic(), 0))
            lanes = [lane for lane in lanes if lane.is_alive() and behind[lane] - lane.queue.qsize() >= _BRISK]


class _Lane(threading.Thread):
    def __init__(self, observer: Callable[[Event], object]) -> None:
        super().__init__(name="skillpin-observer", daemon=True)
        self.queue: SimpleQueue[Event | None] = SimpleQueue()
        self.has_missed = False
        self._observer = observer
        self.start()

    def run(self) -> None:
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
                time.sleep(_REST)
